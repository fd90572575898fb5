{{- if and .Values.controller.enabled (.Values.controller.networkPolicy).enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "lodesman.controller.name" . }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "controller") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "lodesman.selector" (list . "controller") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- /* The healthz port is open even without metrics, because releases are judged through it. */}}
    - ports:
        {{- range include "lodesman.controller.ports" . | fromYamlArray }}
        - {protocol: {{ .protocol | default "TCP" }}, port: {{ .containerPort }}}
        {{- end }}
        {{- if include "lodesman.gateway.enabled" . }}
        {{- /* The controller picks a port from this range for each listener of a Gateway. */}}
        - {protocol: TCP, port: 20000, endPort: 29999}
        - {protocol: UDP, port: 20000, endPort: 29999}
        {{- end }}
  {{- /* Backends, auth servers, name servers and the API server can be anywhere. */}}
  egress:
    - {}
{{- end }}
