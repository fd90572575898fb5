{{- $controller := .Values.controller -}}
{{- $replicas := ternary $controller.autoscaling.minReplicas $controller.replicaCount $controller.autoscaling.enabled -}}
{{- if and $controller.enabled (gt (int $replicas) 1) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "lodesman.name" (list $ "controller") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
spec:
  {{- if ne (toString $controller.minAvailable) "" }}
  minAvailable: {{ $controller.minAvailable }}
  {{- else }}
  maxUnavailable: {{ $controller.maxUnavailable }}
  {{- end }}
  # A replica that serves nothing must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lodesman.selector" (list . "controller") | nindent 6 }}
{{- end }}
