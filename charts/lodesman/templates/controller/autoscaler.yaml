{{- if and .Values.controller.enabled .Values.controller.autoscaling.enabled -}}
{{- $autoscaling := .Values.controller.autoscaling -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "lodesman.name" (list $ "controller") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "lodesman.name" (list . "controller") }}
  {{- include "lodesman.fields" (list $autoscaling "minReplicas" "maxReplicas" "behavior") | nindent 2 }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ $autoscaling.targetCPUUtilizationPercentage }}
{{- end }}
