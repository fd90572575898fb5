{{/*
Expands the templates that users write inside values, in the same values as ingress-nginx's chart does.

Such a template often includes one of that chart's named templates. Those calls are redirected to
the ones below. Defining them under their own names would break a parent chart that has both
charts, because all of its subcharts share one set of names.
*/}}

{{/* (list $ TEXT) */}}
{{- define "lodesman.expand" -}}
{{- if contains "{{" (last .) -}}
{{- tpl (regexReplaceAll `(include|template)\s+"ingress-nginx\.` (last .) `$1 "lodesman.alias.`) (first .) -}}
{{- else -}}
{{- last . -}}
{{- end -}}
{{- end -}}

{{/* (list $ MAP): a map of scalars as YAML, with every value as an expanded string. */}}
{{- define "lodesman.expandStrings" -}}
{{- $strings := dict -}}
{{- range $key, $value := include "lodesman.strings" (last .) | fromYaml -}}
{{- $_ := set $strings $key (include "lodesman.expand" (list (first $) $value)) -}}
{{- end -}}
{{- include "lodesman.strings" $strings -}}
{{- end -}}

{{- define "lodesman.alias.name" }}lodesman{{ end -}}
{{- define "lodesman.alias.namespace" }}{{ include "lodesman.namespace" . }}{{ end -}}
{{- define "lodesman.alias.fullname" }}{{ include "lodesman.fullname" . }}{{ end -}}
{{- define "lodesman.alias.controller.fullname" }}{{ include "lodesman.controller.name" . }}{{ end -}}
{{- define "lodesman.alias.defaultBackend.fullname" }}{{ include "lodesman.defaultBackend.name" . }}{{ end -}}
{{- define "lodesman.alias.serviceAccountName" }}{{ include "lodesman.controller.account" . }}{{ end -}}
