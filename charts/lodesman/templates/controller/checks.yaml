{{- /* Refuses values that contradict each other, in plainer words than a schema has. */ -}}
{{- if .Values.controller.enabled -}}
{{- $controller := .Values.controller -}}
{{- $flags := include "lodesman.controller.extraFlags" . | fromJson -}}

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
{{- if hasKey $flags $flag -}}
{{- fail (printf "set controller.%s instead of controller.extraArgs.%s" $value $flag) -}}
{{- end -}}
{{- end -}}

{{- range $flag, $value := dict
  "default-backend-service" (and (.Values.defaultBackend).enabled "defaultBackend.enabled")
  "enable-topology-aware-routing" (and $controller.enableTopologyAwareRouting "controller.enableTopologyAwareRouting")
  "healthz-host" (and $controller.healthCheckHost "controller.healthCheckHost")
  "tcp-services-configmap" (and .Values.tcp "tcp")
  "udp-services-configmap" (and .Values.udp "udp")
-}}
{{- if and $value (hasKey $flags $flag) -}}
{{- fail (printf "choose one of %s and controller.extraArgs.%s" $value $flag) -}}
{{- end -}}
{{- end -}}

{{- range $key, $value := dict "add-headers" "addHeaders" "proxy-set-headers" "proxySetHeaders" -}}
{{- if and (get $controller $value) (get ($controller.config | default dict) $key) -}}
{{- fail (printf "choose one of controller.%s and controller.config.%s" $value $key) -}}
{{- end -}}
{{- end -}}

{{- $ports := include "lodesman.controller.listeners" . | fromYaml | values -}}
{{- $ports = concat $ports (omit $controller.containerPort "http" "https" "healthz" | values) -}}
{{- if $controller.admissionWebhooks.enabled }}{{ $ports = append $ports $controller.admissionWebhooks.port }}{{ end -}}
{{- if ne (len $ports) (toStrings $ports | uniq | len) -}}
{{- fail "controller.containerPort and controller.admissionWebhooks.port must all differ, except that https may equal http" -}}
{{- end -}}

{{- range $port, $_ := .Values.tcp -}}
{{- if has $port (toStrings $ports) }}{{ fail (printf "tcp.%s is one of the controller's own ports" $port) }}{{ end -}}
{{- end -}}

{{- /* The C library removes TMPDIR from the environment of a binary that receives a capability. */ -}}
{{- $capabilities := (include "lodesman.controller.containerSecurityContext" . | fromYaml).capabilities -}}
{{- range $controller.extraEnvs -}}
{{- if and (eq (toString .name) "TMPDIR") (ne (toString .value) "/tmp") (has "NET_BIND_SERVICE" (($capabilities).add | default list)) -}}
{{- fail "TMPDIR in controller.extraEnvs has no effect with the capability NET_BIND_SERVICE, which hostNetwork adds: mount that volume at /tmp instead" -}}
{{- end -}}
{{- end -}}

{{- if and $controller.autoscaling.enabled ($controller.keda).enabled -}}
{{- fail "choose one of controller.autoscaling.enabled and controller.keda.enabled" -}}
{{- end -}}
{{- if and (include "lodesman.controller.isDaemonSet" .) (or $controller.autoscaling.enabled ($controller.keda).enabled) -}}
{{- fail "a DaemonSet cannot be scaled: turn off controller.autoscaling and controller.keda, or set controller.kind to Deployment" -}}
{{- end -}}

{{- if and .Values.rbac.scope (not $controller.scope.enabled) -}}
{{- fail "rbac.scope needs controller.scope.enabled" -}}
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

{{- with $controller.admissionWebhooks -}}
{{- if and .enabled (not (or (include "lodesman.isOn" (.patch).enabled) .certManager.enabled .existingSecret)) -}}
{{- fail "controller.admissionWebhooks.patch.enabled is false, so name your certificate in controller.admissionWebhooks.existingSecret, or set certManager.enabled" -}}
{{- end -}}
{{- end -}}

{{- range $name, $part := pick $controller.metrics "serviceMonitor" "prometheusRule" "dashboard" -}}
{{- if and ($part).enabled (not $controller.metrics.enabled) -}}
{{- fail (printf "controller.metrics.%s needs controller.metrics.enabled" $name) -}}
{{- end -}}
{{- end -}}
{{- if and ($controller.metrics.serviceMonitor).enabled (not (include "lodesman.isOn" ($controller.metrics.service).enabled)) -}}
{{- fail "controller.metrics.serviceMonitor needs controller.metrics.service.enabled" -}}
{{- end -}}
{{- end -}}
