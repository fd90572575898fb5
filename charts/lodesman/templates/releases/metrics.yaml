{{- if and (include "lodesman.releases.enabled" .) .Values.releases.metrics.serviceMonitor.enabled -}}
{{- with .Values.releases.metrics.serviceMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lodesman.globalName" (list $ "releases") }}
  namespace: {{ .namespace | default (include "lodesman.namespace" $) | quote }}
  labels: {{- include "lodesman.labels" (list $ "releases" .additionalLabels) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ include "lodesman.namespace" $ | quote }}]
  selector:
    matchLabels: {{- include "lodesman.selector" (list $ "releases") | nindent 6 }}
  endpoints:
    - port: https-webhook
      scheme: https
      tlsConfig: {{- toYaml .tlsConfig | nindent 8 }}
      interval: {{ .scrapeInterval | quote }}
      {{- include "lodesman.fields" (list . "honorLabels" "relabelings" "metricRelabelings") | nindent 6 }}
{{- end }}
{{- end }}
