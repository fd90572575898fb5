{{- if .Values.controller.enabled -}}
{{- range $protocol, $services := pick .Values "tcp" "udp" }}
{{- with $services }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lodesman.name" (list $ $protocol) }}
  namespace: {{ include "lodesman.namespace" $ | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
  {{- include "lodesman.fields" (list (get $.Values.controller $protocol) "annotations") | nindent 2 }}
data: {{- include "lodesman.expandStrings" (list $ .) | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
