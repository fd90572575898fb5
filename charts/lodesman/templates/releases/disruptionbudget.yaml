{{- if and (include "lodesman.releases.enabled" .) (gt (int .Values.releases.replicaCount) 1) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "lodesman.name" (list . "releases") }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "releases") | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lodesman.selector" (list . "releases") | nindent 6 }}
{{- end }}
