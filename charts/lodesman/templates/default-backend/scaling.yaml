{{- if include "lodesman.defaultBackend.enabled" . -}}
{{- $backend := .Values.defaultBackend -}}
{{- $arguments := list . "default-backend" (include "lodesman.defaultBackend.name" .) $backend -}}
{{- $replicas := $backend.replicaCount -}}
{{- if ($backend.autoscaling).enabled }}
{{- $replicas = $backend.autoscaling.minReplicas }}
---
{{ include "lodesman.autoscaler" $arguments }}
{{- end }}
{{- if gt (int $replicas) 1 }}
---
{{ include "lodesman.disruptionBudget" $arguments }}
{{- end }}
{{- end }}
