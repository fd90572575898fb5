{{/* What every part shares. A part's own objects and helpers are in the folder named after it. */}}

{{- define "lodesman.namespace" -}}
{{- .Values.namespaceOverride | default .Release.Namespace -}}
{{- end -}}

{{- define "lodesman.fullname" -}}
{{- $word := .Values.nameOverride | default "lodesman" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $word) (contains $word .Release.Name) -}}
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
{{- $stem := list (include "lodesman.namespace" $root) (include "lodesman.fullname" $root) | uniq | join "-" -}}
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

{{/*
The image of every part. A values file from ingress-nginx names its image in controller.image, so
that is used unless image.repository is set.
*/}}
{{- define "lodesman.image" -}}
{{- $image := pick .Values.image "repository" "tag" "digest" -}}
{{- $other := .Values.controller.image | default dict -}}
{{- $registry := $other.registry | default ((.Values.global).image).registry | default "" -}}
{{- if eq $image.repository "lodesman" -}}
{{- $repository := $other.repository | default $other.image | default "" -}}
{{- if or (and (contains "nginx" $repository) (not (contains "lodesman" $repository))) (and (not $repository) (or $other.tag $other.digest)) -}}
{{- fail "controller.image names an image of ingress-nginx: set image.repository to Lodesman's, or remove controller.image" -}}
{{- end -}}
{{- if $other.repository }}{{ $registry = "" }}{{ end -}}
{{- $image = merge (dict "repository" $repository "tag" $other.tag "digest" $other.digest) $image -}}
{{- end -}}
{{- /* Kubernetes' own registries are ingress-nginx's default, and do not hold Lodesman. */ -}}
{{- $hasRegistry := regexMatch "^(localhost|[^/]*[.:][^/]*)/" $image.repository -}}
{{- if not (or $hasRegistry (has $registry (list "" "registry.k8s.io" "k8s.gcr.io"))) }}{{ $registry }}/{{ end -}}
{{- $image.repository }}:{{ $image.tag | default .Chart.AppVersion | include "lodesman.text" }}{{ with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* Not empty unless the value is false. It is for switches that are on when they are not set. */}}
{{- define "lodesman.isOn" -}}
{{- if ne (toString .) "false" }}true{{ end -}}
{{- end -}}

{{/* A scalar as it was written: toString would turn 31536000 into 3.1536e+07. */}}
{{- define "lodesman.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/* A scalar as text, or nothing if it is not set. Unlike with `default`, a zero counts as set. */}}
{{- define "lodesman.given" -}}
{{- if not (kindIs "invalid" .) }}{{ include "lodesman.text" . }}{{ end -}}
{{- end -}}

{{/*
A map of scalars as YAML, with every value as a string. Null values are left out. toYaml is not used,
because it would drop a newline at the end of the last value.
*/}}
{{- define "lodesman.strings" -}}
{{- $lines := list -}}
{{- range $key, $value := . -}}
{{- if not (kindIs "invalid" $value) }}{{ $lines = append $lines (printf "%q: %q" $key (include "lodesman.text" $value)) }}{{ end -}}
{{- end -}}
{{- join "\n" $lines | default "{}" -}}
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
{{- with get (first $ | default dict) $key }}{{ $_ := set $fields $key . }}{{ end -}}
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
{{- $name := include (ternary "lodesman.name" "lodesman.globalName" (eq $namespace (include "lodesman.namespace" $root))) (list $root $component) }}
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
    namespace: {{ include "lodesman.namespace" $root | quote }}
{{- end }}
{{- end -}}
