{{- $controller := .Values.controller -}}
{{- $replicas := include "lodesman.controller.replicas" . -}}
{{- range list $controller.autoscaling $controller.keda -}}
{{- if and . .enabled }}{{ $replicas = .minReplicas }}{{ end -}}
{{- end -}}
{{- /* Draining a node does not evict a DaemonSet's pods, so they need no budget. */ -}}
{{- if and $controller.enabled (gt (int $replicas) 1) (not (include "lodesman.controller.isDaemonSet" .)) -}}
{{- include "lodesman.disruptionBudget" (list . "controller" (include "lodesman.controller.name" .) $controller) }}
{{- end }}
