{{- if and (include "lodesman.gateway.enabled" .) (include "lodesman.gateway.createsClass" .) -}}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .Values.gateway.className | quote }}
  labels: {{- include "lodesman.labels" (list . "controller") | nindent 4 }}
spec:
  controllerName: {{ .Values.gateway.controllerName | quote }}
{{- end }}
