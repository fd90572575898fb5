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
  "webhook" "webhook.enabled"
  "webhook-scheduler-name" "webhook.schedulerName"
-}}
{{- if hasKey $scheduler.extraArgs $flag -}}
{{- fail (printf "set scheduler.%s instead of scheduler.extraArgs.%s" $value $flag) -}}
{{- end -}}
{{- end -}}

{{- if and (gt (int $scheduler.replicaCount) 1) (not (include "lodesman.scheduler.lease" .)) -}}
{{- fail "without leader election, scheduler.replicaCount must be 1" -}}
{{- end -}}

{{- with include "lodesman.scheduler.webhookProfile" . -}}
{{- if or (eq . "default-scheduler") (not (include "lodesman.scheduler.names" $ | fromYamlArray | has .)) -}}
{{- fail (printf "scheduler.webhook.schedulerName must be a profile other than default-scheduler, and %s is not" .) -}}
{{- end -}}
{{- if not (regexMatch "^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$" .) -}}
{{- fail (printf "scheduler.webhook needs a profile whose name can be a label's value, and %s cannot" .) -}}
{{- end -}}
{{- if eq (int $scheduler.containerPort) 8443 -}}
{{- fail "scheduler.containerPort cannot be 8443, which is the webhook's port" -}}
{{- end -}}
{{- include "lodesman.certificate.checks" (list "scheduler.webhook" $scheduler.webhook) -}}
{{- end -}}

{{- if and $scheduler.metrics.serviceMonitor.enabled (not $scheduler.metrics.enabled) -}}
{{- fail "scheduler.metrics.serviceMonitor needs scheduler.metrics.enabled" -}}
{{- end -}}
{{- end -}}
