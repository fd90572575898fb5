{{- if and .Values.controller.enabled .Values.controller.metrics.enabled -}}
{{- $metrics := .Values.controller.metrics -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lodesman.name" (list $ "metrics") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller-metrics" $metrics.service.labels) | nindent 4 }}
  {{- with $metrics.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "lodesman.selector" (list . "controller") | nindent 4 }}
  ports:
    - name: metrics
      port: 10254
      targetPort: healthz
{{- with $metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lodesman.globalName" (list $ "controller") }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller-metrics" .additionalLabels) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ $.Release.Namespace | quote }}]
  selector:
    matchLabels: {{- include "lodesman.selector" (list $ "controller-metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .scrapeInterval | quote }}
      {{- include "lodesman.fields" (list . "honorLabels" "relabelings" "metricRelabelings") | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
