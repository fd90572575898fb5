{{- if include "lodesman.defaultBackend.enabled" . -}}
{{- range .Values.defaultBackend.extraConfigMaps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote .name }}
  namespace: {{ include "lodesman.namespace" $ | quote }}
  labels: {{- include "lodesman.labels" (list $ "default-backend" .labels $.Values.defaultBackend.labels) | nindent 4 }}
data: {{- include "lodesman.strings" .data | nindent 2 }}
{{- end }}
{{- end }}
