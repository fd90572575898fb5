{{- define "lodesman.scheduler.account" -}}
{{- with .Values.scheduler.serviceAccount -}}
{{- if .create -}}
{{- .name | default (include "lodesman.name" (list $ "scheduler")) -}}
{{- else -}}
{{- required "scheduler.serviceAccount.name is needed when the chart does not create the account" .name -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "lodesman.scheduler.config" -}}
{{- $head := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" -}}
{{- merge $head (deepCopy .Values.scheduler.config) | toYaml -}}
{{- end -}}

{{/* The profiles' names, as a YAML list. */}}
{{- define "lodesman.scheduler.names" -}}
{{- range .Values.scheduler.config.profiles | default (list dict) }}
- {{ .schedulerName | default "default-scheduler" | quote }}
{{- end -}}
{{- end -}}

{{/*
NAMESPACE/NAME of the Lease, or nothing without an election. A scheduler that takes the cluster's own
pods shares kube-scheduler's Lease, so that the two never place them at once.
*/}}
{{- define "lodesman.scheduler.lease" -}}
{{- $election := .Values.scheduler.config.leaderElection | default dict -}}
{{- if ne (toString $election.leaderElect) "false" -}}
{{- $isDefault := include "lodesman.scheduler.names" . | fromYamlArray | has "default-scheduler" -}}
{{- $election.resourceNamespace | default (ternary "kube-system" (include "lodesman.namespace" .) $isDefault) -}}
/{{- $election.resourceName | default (ternary "kube-scheduler" (include "lodesman.name" (list . "scheduler")) $isDefault) -}}
{{- end -}}
{{- end -}}

{{/* The pods' priority class, if they have one. */}}
{{- define "lodesman.scheduler.priorityClass" -}}
{{- if .Values.scheduler.priorityClassName -}}
{{- .Values.scheduler.priorityClassName -}}
{{- else if include "lodesman.isOn" (.Values.scheduler.priorityClass).create -}}
{{- include "lodesman.globalName" (list . "scheduler") -}}
{{- end -}}
{{- end -}}

{{/* The profile that the webhook gives pods to, or nothing if there is no webhook. */}}
{{- define "lodesman.scheduler.webhookProfile" -}}
{{- if and .Values.scheduler.enabled (.Values.scheduler.webhook).enabled -}}
{{- if not .Values.scheduler.webhook.certManager -}}
{{- fail "the defaults under scheduler.webhook are missing: use --reset-then-reuse-values instead of --reuse-values" -}}
{{- end -}}
{{- .Values.scheduler.webhook.schedulerName | default (include "lodesman.scheduler.names" . | fromYamlArray | first) -}}
{{- end -}}
{{- end -}}

{{- define "lodesman.scheduler.arguments" -}}
- scheduler
- --config=/etc/lodesman/scheduler/config.yaml
- --secure-port={{ .Values.scheduler.containerPort }}
{{- with include "lodesman.scheduler.lease" . }}
- --leader-elect-resource-namespace={{ dir . }}
- --leader-elect-resource-name={{ base . }}
{{- end }}
{{- with include "lodesman.scheduler.webhookProfile" . }}
- --webhook=:8443
- --webhook-certificate=/etc/lodesman/webhook/tls.crt
- --webhook-key=/etc/lodesman/webhook/tls.key
- --webhook-scheduler-name={{ . }}
{{- end }}
{{- include "lodesman.flags" .Values.scheduler.extraArgs }}
{{- end -}}
