{{- if include "lodesman.defaultBackend.enabled" . -}}
{{- $service := .Values.defaultBackend.service | default dict -}}
apiVersion: v1
kind: Service
metadata: {{- include "lodesman.defaultBackend.metadata" . | nindent 2 }}
  {{- include "lodesman.fields" (list $service "annotations") | nindent 2 }}
spec:
  {{- include "lodesman.serviceFields" $service | nindent 2 }}
  selector: {{- include "lodesman.selector" (list . "default-backend") | nindent 4 }}
  ports:
    - name: http
      port: {{ $service.servicePort | default 80 }}
      targetPort: http
      appProtocol: http
{{- end }}
