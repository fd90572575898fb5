{{- /* Refuses values that contradict each other, in plainer words than a schema has. */ -}}
{{- if .Values.controller.enabled -}}
{{- $controller := .Values.controller -}}

{{- /* Ports, permissions and other objects follow these values, and would not follow the flags. */ -}}
{{- range $flag, $value := dict
  "configmap" "config"
  "controller-class" "ingressClassResource.controllerValue"
  "election-id" "electionID"
  "election-ttl" "electionTTL"
  "enable-metrics" "metrics.enabled"
  "healthz-port" "containerPort.healthz"
  "http-port" "containerPort.http"
  "https-port" "containerPort.https"
  "ingress-class" "ingressClass"
  "ingress-class-by-name" "ingressClassByName"
  "publish-service" "publishService.pathOverride"
  "report-node-internal-ip-address" "reportNodeInternalIp"
  "shutdown-grace-period" "shutdownGracePeriod"
  "validating-webhook" "admissionWebhooks.port"
  "validating-webhook-certificate" "admissionWebhooks.existingSecret"
  "validating-webhook-key" "admissionWebhooks.existingSecret"
  "watch-ingress-without-class" "watchIngressWithoutClass"
  "watch-namespace" "scope.namespace"
  "watch-namespace-selector" "scope.namespaceSelector"
-}}
{{- if hasKey $controller.extraArgs $flag -}}
{{- fail (printf "set controller.%s instead of controller.extraArgs.%s" $value $flag) -}}
{{- end -}}
{{- end -}}

{{- $timeout := get $controller.config "worker-shutdown-timeout" | default "240s" | include "lodesman.text" -}}
{{- $drain := 0 -}}
{{- range regexFindAll "[0-9]+[a-z]*" $timeout -1 -}}
{{- $unit := get (dict "" 1 "s" 1 "m" 60 "h" 3600 "d" 86400) (regexFind "[a-z]+" .) | default 0 -}}
{{- $drain = add $drain (mul (regexFind "[0-9]+" . | atoi) $unit) -}}
{{- end -}}
{{- $needed := add $drain $controller.shutdownGracePeriod -}}
{{- if le (int64 $controller.terminationGracePeriodSeconds) $needed -}}
{{- fail (printf "controller.terminationGracePeriodSeconds must exceed %d: controller.shutdownGracePeriod plus controller.config.worker-shutdown-timeout (%s)" $needed $timeout) -}}
{{- end -}}

{{- $ports := values $controller.containerPort -}}
{{- if $controller.admissionWebhooks.enabled }}{{ $ports = append $ports $controller.admissionWebhooks.port }}{{ end -}}
{{- if ne (len $ports) (toStrings $ports | uniq | len) -}}
{{- fail "controller.containerPort and controller.admissionWebhooks.port must all differ" -}}
{{- end -}}

{{- range $port, $_ := .Values.tcp -}}
{{- if has $port (toStrings $ports) }}{{ fail (printf "tcp.%s is one of the controller's own ports" $port) }}{{ end -}}
{{- end -}}
{{- range $protocol, $services := pick .Values "tcp" "udp" -}}
{{- if and $services (hasKey $controller.extraArgs (printf "%s-services-configmap" $protocol)) -}}
{{- fail (printf "choose one of %s and controller.extraArgs.%s-services-configmap" $protocol $protocol) -}}
{{- end -}}
{{- end -}}

{{- with $controller.scope -}}
{{- if and .namespace (not .enabled) -}}
{{- fail "controller.scope.namespace needs controller.scope.enabled" -}}
{{- end -}}
{{- if and .enabled .namespaceSelector -}}
{{- fail "choose one of controller.scope.enabled and controller.scope.namespaceSelector" -}}
{{- end -}}
{{- end -}}

{{- include "lodesman.certificate.checks" (list "controller.admissionWebhooks" $controller.admissionWebhooks) -}}

{{- if and $controller.metrics.serviceMonitor.enabled (not $controller.metrics.enabled) -}}
{{- fail "controller.metrics.serviceMonitor needs controller.metrics.enabled" -}}
{{- end -}}
{{- end -}}
