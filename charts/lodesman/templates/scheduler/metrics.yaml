{{- if and .Values.scheduler.enabled .Values.scheduler.metrics.enabled -}}
{{- $metrics := .Values.scheduler.metrics -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lodesman.name" (list $ "scheduler-metrics") }}
  namespace: {{ include "lodesman.namespace" $ | quote }}
  labels: {{- include "lodesman.labels" (list $ "scheduler-metrics" $metrics.service.labels) | nindent 4 }}
  {{- with $metrics.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "lodesman.selector" (list . "scheduler") | nindent 4 }}
  ports:
    - name: metrics
      port: 10259
      targetPort: https
{{- with $metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lodesman.globalName" (list $ "scheduler") }}
  namespace: {{ .namespace | default (include "lodesman.namespace" $) | quote }}
  labels: {{- include "lodesman.labels" (list $ "scheduler-metrics" .additionalLabels) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ include "lodesman.namespace" $ | quote }}]
  selector:
    matchLabels: {{- include "lodesman.selector" (list $ "scheduler-metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: https
      tlsConfig: {{- toYaml .tlsConfig | nindent 8 }}
      interval: {{ .scrapeInterval | quote }}
      {{- include "lodesman.fields" (list . "honorLabels" "relabelings" "metricRelabelings") | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
