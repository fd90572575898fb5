{{- $rule := .Values.controller.metrics.prometheusRule -}}
{{- if and .Values.controller.enabled ($rule).enabled -}}
{{- $groups := list -}}
{{- if include "lodesman.isOn" $rule.defaultRules }}{{ $groups = (.Files.Get "files/alerts.yaml" | fromYaml).groups }}{{ end -}}
{{- with $rule.rules }}{{ $groups = append $groups (dict "name" "custom" "rules" .) }}{{ end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "lodesman.globalName" (list . "controller") }}
  namespace: {{ $rule.namespace | default (include "lodesman.namespace" .) | quote }}
  labels: {{- include "lodesman.labels" (list . "controller-metrics" $rule.additionalLabels) | nindent 4 }}
  {{- include "lodesman.fields" (list $rule "annotations") | nindent 2 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
