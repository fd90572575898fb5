{{- if and .Values.controller.enabled .Values.controller.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lodesman.controller.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list . "controller") | nindent 4 }}
  {{- with .Values.controller.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
