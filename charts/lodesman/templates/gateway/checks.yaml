{{- /* Refuses values that contradict each other, in plainer words than a schema has. */ -}}
{{- if include "lodesman.gateway.enabled" . -}}
{{- if not .Values.controller.enabled -}}
{{- fail "gateway.enabled needs controller.enabled: the same proxies serve Ingresses and Gateways" -}}
{{- end -}}

{{- range $flag, $value := dict "gateway-controller-name" "controllerName" "gateway-service-type" "service.type" -}}
{{- if hasKey ($.Values.controller.extraArgs | default dict) $flag -}}
{{- fail (printf "set gateway.%s instead of controller.extraArgs.%s" $value $flag) -}}
{{- end -}}
{{- end -}}
{{- if hasKey (.Values.controller.extraArgs | default dict) "gateway-service-selector" -}}
{{- fail "remove controller.extraArgs.gateway-service-selector: the chart sets it to its own pods' labels" -}}
{{- end -}}
{{- end -}}
