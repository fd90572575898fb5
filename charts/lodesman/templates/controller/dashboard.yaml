{{- $dashboard := .Values.controller.metrics.dashboard -}}
{{- if and .Values.controller.enabled ($dashboard).enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lodesman.globalName" (list . "dashboard") }}
  namespace: {{ $dashboard.namespace | default (include "lodesman.namespace" .) | quote }}
  labels: {{- include "lodesman.labels" (list . "controller-metrics" $dashboard.labels) | nindent 4 }}
  {{- include "lodesman.fields" (list $dashboard "annotations") | nindent 2 }}
data:
  lodesman.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
