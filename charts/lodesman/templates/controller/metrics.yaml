{{- $metrics := .Values.controller.metrics -}}
{{- $service := $metrics.service | default dict -}}
{{- $port := $metrics.portName | default "metrics" -}}
{{- if and .Values.controller.enabled $metrics.enabled (include "lodesman.isOn" $service.enabled) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lodesman.name" (list $ "metrics") }}
  namespace: {{ include "lodesman.namespace" $ | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller-metrics" $service.labels) | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- include "lodesman.serviceFields" $service | nindent 2 }}
  selector: {{- include "lodesman.selector" (list . "controller") | nindent 4 }}
  ports:
    - name: {{ $port }}
      port: {{ $service.servicePort | default 10254 }}
      targetPort: healthz
      {{- if and $service.nodePort (has $service.type (list "NodePort" "LoadBalancer")) }}
      nodePort: {{ $service.nodePort }}
      {{- end }}
{{- with $metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lodesman.globalName" (list $ "controller") }}
  namespace: {{ .namespace | default (include "lodesman.namespace" $) | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller-metrics" .additionalLabels) | nindent 4 }}
  {{- include "lodesman.fields" (list . "annotations") | nindent 2 }}
spec:
  namespaceSelector: {{- .namespaceSelector | default (dict "matchNames" (list (include "lodesman.namespace" $))) | toYaml | nindent 4 }}
  selector:
    matchLabels: {{- include "lodesman.selector" (list $ "controller-metrics") | nindent 6 }}
  {{- include "lodesman.fields" (list .
    "jobLabel" "targetLabels" "labelLimit" "labelNameLengthLimit" "labelValueLengthLimit" "sampleLimit" "targetLimit"
  ) | nindent 2 }}
  endpoints:
    - port: {{ $port }}
      interval: {{ .scrapeInterval | quote }}
      {{- include "lodesman.fields" (list . "scrapeTimeout" "honorLabels" "relabelings" "metricRelabelings") | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
