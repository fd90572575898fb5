{{/* What every part shares. A part's own objects and helpers are in the folder named after it. */}}

{{- define "lodesman.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-lodesman" .Release.Name) (contains "lodesman" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" -}}
{{- /* A Service's name starts with a letter; a release's need not. */ -}}
{{- if regexMatch "^[0-9]" $name }}lodesman-{{ end }}{{ $name -}}
{{- end -}}

{{/* (list STEM SUFFIX): joined in 63 characters. A hash keeps shortened stems apart. */}}
{{- define "lodesman.join" -}}
{{- $stem := first . -}}
{{- $room := sub 62 (len (last .)) | int -}}
{{- if gt (len $stem) $room -}}
{{- $stem = printf "%s-%s" (trunc (sub $room 7 | int) $stem) (sha256sum $stem | trunc 6) -}}
{{- end -}}
{{- printf "%s-%s" $stem (last .) -}}
{{- end -}}

{{/* (list $ SUFFIX): the name of an object in the release's namespace. */}}
{{- define "lodesman.name" -}}
{{- include "lodesman.join" (list (include "lodesman.fullname" (first .)) (last .)) -}}
{{- end -}}

{{/* (list $ SUFFIX): the name of one outside it, where another namespace's release may have ours. */}}
{{- define "lodesman.globalName" -}}
{{- $root := first . -}}
{{- $stem := list $root.Release.Namespace (include "lodesman.fullname" $root) | uniq | join "-" -}}
{{- include "lodesman.join" (list $stem (last .)) -}}
{{- end -}}

{{/* (list $ COMPONENT) */}}
{{- define "lodesman.selector" -}}
app.kubernetes.io/name: lodesman
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* (list $ COMPONENT [LABELS]): users' labels never replace those that selectors need. */}}
{{- define "lodesman.labels" -}}
{{- $root := first . -}}
{{- $labels := include "lodesman.selector" (slice . 0 2) | fromYaml -}}
{{- range append (slice . 2) $root.Values.commonLabels -}}
{{- $labels = merge $labels (. | default dict) -}}
{{- end -}}
{{- merge $labels (dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "lodesman-%s" $root.Chart.Version | replace "+" "_" | trunc 63)
) | toYaml -}}
{{- end -}}

{{- define "lodesman.image" -}}
{{- with .Values.image -}}
{{- .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* A scalar as it was written: toString would turn 31536000 into 3.1536e+07. */}}
{{- define "lodesman.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/* A map of flags, as items of a YAML list. */}}
{{- define "lodesman.flags" -}}
{{- range $flag, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $text := include "lodesman.text" $value }}
- {{ ternary (printf "--%s" $flag) (printf "--%s=%s" $flag $text) (empty $text) | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{/* (list MAP KEY...): those of the keys that are not empty, as YAML. */}}
{{- define "lodesman.fields" -}}
{{- $fields := dict -}}
{{- range $key := rest . -}}
{{- with get (first $) $key }}{{ $_ := set $fields $key . }}{{ end -}}
{{- end -}}
{{- with $fields }}{{ toYaml . }}{{ end -}}
{{- end -}}

{{/*
(list $ COMPONENT ACCOUNT GRANTS): a role and a binding for each namespace in GRANTS, a list of
rules that each have a `namespace`. Rules with an empty one hold in the whole cluster.
*/}}
{{- define "lodesman.roles" -}}
{{- $root := first . -}}
{{- $component := index . 1 -}}
{{- $account := index . 2 -}}
{{- $rules := dict -}}
{{- range last . -}}
{{- $namespace := .namespace | default "" -}}
{{- $_ := set $rules $namespace (append (get $rules $namespace | default list) (omit . "namespace")) -}}
{{- end -}}
{{- range $namespace, $granted := $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $name := include (ternary "lodesman.name" "lodesman.globalName" (eq $namespace $root.Release.Namespace)) (list $root $component) }}
{{- $metadata := dict "name" $name "labels" (include "lodesman.labels" (list $root $component) | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $granted | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $account | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
{{- end -}}
