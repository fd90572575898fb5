{{/* The command line of `lodesman ingress`. */}}

{{- define "lodesman.controller.arguments" -}}
{{- include "lodesman.controller.ownArguments" . }}
{{- include "lodesman.flags" (include "lodesman.controller.extraFlags" . | fromJson) }}
{{- end -}}

{{/* The arguments that follow from the chart's values, as a YAML list. */}}
{{- define "lodesman.controller.ownArguments" -}}
{{- $controller := .Values.controller -}}
{{- $namespace := include "lodesman.namespace" . -}}
{{- $listeners := include "lodesman.controller.listeners" . | fromYaml -}}
- ingress
- --configmap={{ $namespace }}/{{ include "lodesman.controller.name" . }}
- --controller-class={{ $controller.ingressClassResource.controllerValue }}
- --ingress-class={{ $controller.ingressClass | default $controller.ingressClassResource.name }}
- --election-id={{ include "lodesman.controller.lease" . }}
- --http-port={{ $listeners.http }}
- --https-port={{ $listeners.https }}
- --healthz-port={{ $listeners.healthz }}
- --shutdown-grace-period={{ include "lodesman.controller.shutdownGrace" . }}
- --enable-metrics={{ $controller.metrics.enabled | default false }}
{{- range $flag, $value := dict
  "default-backend-service" (include "lodesman.defaultBackend.reference" .)
  "election-ttl" $controller.electionTTL
  "enable-topology-aware-routing" $controller.enableTopologyAwareRouting
  "healthz-host" $controller.healthCheckHost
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
- --{{ $protocol }}-services-configmap={{ $namespace }}/{{ include "lodesman.name" (list $ $protocol) }}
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
{{- end -}}

{{/* controller.extraArgs as JSON, without the flags that only repeat one of the chart's own. */}}
{{- define "lodesman.controller.extraFlags" -}}
{{- $own := include "lodesman.controller.ownArguments" . | fromYamlArray -}}
{{- $flags := dict -}}
{{- range $flag, $value := .Values.controller.extraArgs -}}
{{- $argument := printf "--%s=%s" $flag (include "lodesman.controller.inNamespace" (list $ $value) | default "true") -}}
{{- if not (has $argument $own) }}{{ $_ := set $flags $flag $value }}{{ end -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}

{{/*
The seconds that a stopping replica keeps serving while unready. The kubelet kills the replica after
terminationGracePeriodSeconds. If that is short, our default gives way, so that open requests still
get half of it. Times that the user chose are refused if they do not fit.
*/}}
{{- define "lodesman.controller.shutdownGrace" -}}
{{- $controller := .Values.controller -}}
{{- $grace := int64 $controller.shutdownGracePeriod -}}
{{- $limit := int64 $controller.terminationGracePeriodSeconds -}}
{{- $chosen := get ($controller.config | default dict) "worker-shutdown-timeout" -}}
{{- $timeout := include "lodesman.expand" (list . ($chosen | default "240s" | include "lodesman.text")) -}}
{{- $drain := 0 -}}
{{- range regexFindAll "[0-9]+[a-z]*" $timeout -1 -}}
{{- $unit := get (dict "" 1 "s" 1 "m" 60 "h" 3600 "d" 86400) (regexFind "[a-z]+" .) | default 0 -}}
{{- $drain = add $drain (mul (regexFind "[0-9]+" . | atoi) $unit) -}}
{{- end -}}
{{- if gt $limit (add $grace $drain) -}}
{{- $grace -}}
{{- else if and (has (toString $grace) (list "0" "30")) (or (not $chosen) (le $drain $limit)) -}}
{{- min $grace (div $limit 2) -}}
{{- else -}}
{{- fail (printf "controller.terminationGracePeriodSeconds must exceed %d: controller.shutdownGracePeriod plus controller.config.worker-shutdown-timeout (%s)" (add $grace $drain) $timeout) -}}
{{- end -}}
{{- end -}}
