{{- if and .Values.scheduler.enabled (gt (int .Values.scheduler.replicaCount) 1) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "lodesman.name" (list . "scheduler") }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "scheduler") | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lodesman.selector" (list . "scheduler") | nindent 6 }}
{{- end }}
