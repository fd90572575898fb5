{{- if .Values.controller.enabled -}}
{{- range $protocol, $services := pick .Values "tcp" "udp" }}
{{- with $services }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lodesman.name" (list $ $protocol) }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
