{{/* Not empty if the default backend is wanted. `--reuse-values` can leave `defaultBackend` unset. */}}
{{- define "lodesman.defaultBackend.enabled" -}}
{{- if and .Values.controller.enabled (.Values.defaultBackend).enabled -}}
{{- if not (and .Values.defaultBackend.port .Values.defaultBackend.image) -}}
{{- fail "the defaults under defaultBackend are missing: use --reset-then-reuse-values instead of --reuse-values" -}}
{{- end -}}
true
{{- end -}}
{{- end -}}

{{- define "lodesman.defaultBackend.name" -}}
{{- include "lodesman.name" (list . ((.Values.defaultBackend).name | default "defaultbackend")) -}}
{{- end -}}

{{/* NAMESPACE/NAME of its Service, or nothing. */}}
{{- define "lodesman.defaultBackend.reference" -}}
{{- if include "lodesman.defaultBackend.enabled" . }}{{ include "lodesman.namespace" . }}/{{ include "lodesman.defaultBackend.name" . }}{{ end -}}
{{- end -}}

{{/* The metadata of its objects. */}}
{{- define "lodesman.defaultBackend.metadata" -}}
name: {{ include "lodesman.defaultBackend.name" . }}
namespace: {{ include "lodesman.namespace" . | quote }}
labels: {{- include "lodesman.labels" (list . "default-backend" .Values.defaultBackend.labels) | nindent 2 }}
{{- end -}}

{{- define "lodesman.defaultBackend.account" -}}
{{- $account := .Values.defaultBackend.serviceAccount | default dict -}}
{{- if include "lodesman.isOn" $account.create -}}
{{- $account.name | default (include "lodesman.defaultBackend.name" .) -}}
{{- else -}}
{{- required "defaultBackend.serviceAccount.name is needed when the chart does not create the account" $account.name -}}
{{- end -}}
{{- end -}}

{{- define "lodesman.defaultBackend.image" -}}
{{- with .Values.defaultBackend.image -}}
{{- $registry := .registry | default (($.Values.global).image).registry | default "registry.k8s.io" -}}
{{- .repository | default (printf "%s/%s" $registry .image) }}:{{ include "lodesman.text" .tag }}{{ with .digest }}@{{ . }}{{ end -}}
{{- end -}}
{{- end -}}
