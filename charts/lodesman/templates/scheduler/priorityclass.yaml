{{- /* Some clusters keep system-cluster-critical to kube-system with a quota, so the chart has its own class. */ -}}
{{- if and .Values.scheduler.enabled (not .Values.scheduler.priorityClassName) -}}
{{- with include "lodesman.scheduler.priorityClass" . -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ . }}
  labels: {{- include "lodesman.labels" (list $ "scheduler") | nindent 4 }}
# The highest value below the system's classes.
value: 1000000000
description: For Lodesman's scheduler, which other pods wait for.
{{- end }}
{{- end }}
