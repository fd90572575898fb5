{{- if and .Values.controller.enabled .Values.controller.trustedCAs -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lodesman.name" (list $ "authorities") }}
  namespace: {{ include "lodesman.namespace" $ | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
data:
  ca.crt: {{ quote .Values.controller.trustedCAs }}
{{- end }}
