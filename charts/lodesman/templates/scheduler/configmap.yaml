{{- if .Values.scheduler.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lodesman.name" (list . "scheduler") }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "scheduler") | nindent 4 }}
data:
  config.yaml: |
    {{- include (.Values.scheduler.packing | default false | ternary "lodesman.scheduler.packed" "lodesman.scheduler.config") . | nindent 4 }}
{{- end }}
