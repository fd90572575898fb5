{{- if and (include "lodesman.defaultBackend.enabled" .) ((.Values.defaultBackend).networkPolicy).enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lodesman.defaultBackend.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lodesman.selector" (list . "default-backend") | nindent 6 }}
  {{- /* With no egress rule, the pods can open no connection. */}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {protocol: TCP, port: {{ .Values.defaultBackend.port }}}
{{- end }}
