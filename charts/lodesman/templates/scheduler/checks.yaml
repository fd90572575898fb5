{{- /* Refuses values that contradict each other, in plainer words than a schema has. */ -}}
{{- if .Values.scheduler.enabled -}}
{{- $scheduler := .Values.scheduler -}}

{{- /* The port, the permissions and the rollout follow these values, and would not follow the flags. */ -}}
{{- range $flag, $value := dict
  "config" "config"
  "kube-api-burst" "config.clientConnection.burst"
  "kube-api-qps" "config.clientConnection.qps"
  "leader-elect" "config.leaderElection.leaderElect"
  "leader-elect-resource-name" "config.leaderElection.resourceName"
  "leader-elect-resource-namespace" "config.leaderElection.resourceNamespace"
  "secure-port" "containerPort"
-}}
{{- if hasKey $scheduler.extraArgs $flag -}}
{{- fail (printf "set scheduler.%s instead of scheduler.extraArgs.%s" $value $flag) -}}
{{- end -}}
{{- end -}}

{{- if and (gt (int $scheduler.replicaCount) 1) (not (include "lodesman.scheduler.lease" .)) -}}
{{- fail "without leader election, scheduler.replicaCount must be 1" -}}
{{- end -}}

{{- if and $scheduler.metrics.serviceMonitor.enabled (not $scheduler.metrics.enabled) -}}
{{- fail "scheduler.metrics.serviceMonitor needs scheduler.metrics.enabled" -}}
{{- end -}}
{{- end -}}
