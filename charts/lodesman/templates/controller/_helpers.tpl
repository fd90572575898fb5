{{- define "lodesman.controller.account" -}}
{{- with .Values.controller.serviceAccount -}}
{{- if .create -}}
{{- .name | default (include "lodesman.name" (list $ "controller")) -}}
{{- else -}}
{{- required "controller.serviceAccount.name is needed when the chart does not create the account" .name -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "lodesman.controller.lease" -}}
{{- .Values.controller.electionID | default (include "lodesman.name" (list . "leader")) -}}
{{- end -}}

{{/* The one namespace that is served, or nothing. */}}
{{- define "lodesman.controller.scope" -}}
{{- with .Values.controller.scope -}}
{{- if .enabled }}{{ .namespace | default $.Release.Namespace }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Not empty unless update-status is false, in any of Go's spellings. */}}
{{- define "lodesman.controller.updatesStatus" -}}
{{- if not (has (get .Values.controller.extraArgs "update-status" | toString | lower) (list "false" "f" "0")) }}true{{ end -}}
{{- end -}}

{{/* Not empty if the controller reads the Ingresses' address. A Gateway that shares it shows it too. */}}
{{- define "lodesman.controller.readsAddress" -}}
{{- or (include "lodesman.controller.updatesStatus" .) (include "lodesman.gateway.enabled" .) -}}
{{- end -}}

{{/* NAMESPACE/NAME of the Service that has the Ingresses' address, or nothing. */}}
{{- define "lodesman.controller.published" -}}
{{- with .Values.controller -}}
{{- if and .publishService.enabled (include "lodesman.controller.readsAddress" $) (not (get .extraArgs "publish-status-address")) -}}
{{- if not (or .service.enabled .publishService.pathOverride) -}}
{{- fail "controller.service is disabled, so set controller.publishService.pathOverride, or disable controller.publishService" -}}
{{- end -}}
{{- .publishService.pathOverride | default (printf "%s/%s" $.Release.Namespace (include "lodesman.name" (list $ "controller"))) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "lodesman.controller.arguments" -}}
{{- $controller := .Values.controller -}}
- ingress
- --configmap={{ .Release.Namespace }}/{{ include "lodesman.name" (list . "controller") }}
- --controller-class={{ $controller.ingressClassResource.controllerValue }}
- --ingress-class={{ $controller.ingressClass | default $controller.ingressClassResource.name }}
- --election-id={{ include "lodesman.controller.lease" . }}
- --http-port={{ $controller.containerPort.http }}
- --https-port={{ $controller.containerPort.https }}
- --healthz-port={{ $controller.containerPort.healthz }}
- --shutdown-grace-period={{ $controller.shutdownGracePeriod }}
- --enable-metrics={{ $controller.metrics.enabled }}
{{- range $flag, $value := dict
  "election-ttl" $controller.electionTTL
  "ingress-class-by-name" $controller.ingressClassByName
  "publish-service" (include "lodesman.controller.published" .)
  "report-node-internal-ip-address" $controller.reportNodeInternalIp
  "watch-ingress-without-class" $controller.watchIngressWithoutClass
  "watch-namespace" (include "lodesman.controller.scope" .)
  "watch-namespace-selector" $controller.scope.namespaceSelector
}}
{{- if $value }}
- {{ printf "--%s=%v" $flag $value | quote }}
{{- end }}
{{- end }}
{{- range $protocol, $services := pick .Values "tcp" "udp" }}
{{- if $services }}
- --{{ $protocol }}-services-configmap={{ $.Release.Namespace }}/{{ include "lodesman.name" (list $ $protocol) }}
{{- end }}
{{- end }}
{{- if $controller.admissionWebhooks.enabled }}
- --validating-webhook=:{{ $controller.admissionWebhooks.port }}
- --validating-webhook-certificate=/etc/lodesman/webhook/tls.crt
- --validating-webhook-key=/etc/lodesman/webhook/tls.key
{{- end }}
{{- if $controller.trustedCAs }}
- --trusted-ca-file=/etc/lodesman/authorities/ca.crt
{{- end }}
{{- if include "lodesman.gateway.enabled" . }}
{{- include "lodesman.gateway.arguments" . }}
{{- end }}
{{- include "lodesman.flags" $controller.extraArgs }}
{{- end -}}

{{- define "lodesman.controller.podSecurityContext" -}}
{{- $controller := .Values.controller -}}
{{- $sysctls := deepCopy $controller.sysctls -}}
{{- $lowest := 1024 -}}
{{- $streams := keys (.Values.tcp | default dict) (.Values.udp | default dict) -}}
{{- range concat (values $controller.containerPort) (list $controller.admissionWebhooks.port) (toJson $streams | fromJsonArray) -}}
{{- $lowest = min $lowest . -}}
{{- end -}}
{{- if and (lt $lowest 1024) (not (hasKey $sysctls "net.ipv4.ip_unprivileged_port_start")) -}}
{{- $_ := set $sysctls "net.ipv4.ip_unprivileged_port_start" $lowest -}}
{{- end -}}
{{- $context := deepCopy ($controller.podSecurityContext | default dict) -}}
{{- range $name, $value := $sysctls -}}
{{- $sysctl := dict "name" $name "value" (include "lodesman.text" $value) -}}
{{- $_ := set $context "sysctls" (append ($context.sysctls | default list) $sysctl) -}}
{{- end -}}
{{- toYaml $context -}}
{{- end -}}
