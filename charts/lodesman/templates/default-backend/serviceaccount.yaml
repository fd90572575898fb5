{{- if and (include "lodesman.defaultBackend.enabled" .) (include "lodesman.isOn" ((.Values.defaultBackend).serviceAccount).create) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lodesman.defaultBackend.account" . | quote }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "default-backend" .Values.defaultBackend.labels) | nindent 4 }}
  {{- include "lodesman.fields" (list .Values.defaultBackend.serviceAccount "annotations") | nindent 2 }}
{{- end }}
