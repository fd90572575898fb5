{{- if .Values.controller.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lodesman.name" (list $ "controller") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
{{- with .Values.controller.config }}
data:
  {{- range $key, $value := . }}
  {{- if not (kindIs "invalid" $value) }}
  {{ quote $key }}: {{ include "lodesman.text" $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
