{{/* Not empty if Gateway API is wanted. `--reuse-values` can leave `gateway` unset. */}}
{{- define "lodesman.gateway.enabled" -}}
{{- if (.Values.gateway).enabled -}}
{{- if not (and .Values.gateway.controllerName .Values.gateway.className (.Values.gateway.service).type) -}}
{{- fail "the defaults under gateway are missing: use --reset-then-reuse-values instead of --reuse-values" -}}
{{- end -}}
true
{{- end -}}
{{- end -}}

{{/* Not empty if the cluster has Gateway API's CRDs, in the version that Lodesman reads. */}}
{{- define "lodesman.gateway.isInstalled" -}}
{{- if .Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass" }}true{{ end -}}
{{- end -}}

{{/* Not empty if the chart makes the GatewayClass. Without its CRD, that would fail the installation. */}}
{{- define "lodesman.gateway.createsClass" -}}
{{- $wish := toString .Values.gateway.createClass -}}
{{- if or (eq $wish "true") (and (ne $wish "false") (include "lodesman.gateway.isInstalled" .)) }}true{{ end -}}
{{- end -}}

{{/* The controller's flags, as items of a YAML list. */}}
{{- define "lodesman.gateway.arguments" -}}
{{- $labels := list -}}
{{- range $key, $value := include "lodesman.selector" (list . "controller") | fromYaml -}}
{{- $labels = append $labels (printf "%s=%s" $key $value) -}}
{{- end -}}
{{- include "lodesman.flags" (dict
  "gateway-controller-name" .Values.gateway.controllerName
  "gateway-service-selector" (join "," $labels)
  "gateway-service-type" .Values.gateway.service.type
) -}}
{{- end -}}

{{/* The rules that the controller's account gains, in the form that lodesman.roles takes. */}}
{{- define "lodesman.gateway.grants" -}}
{{- $scope := include "lodesman.controller.scope" . | quote -}}
{{- $kinds := list "gateways" "listenersets" "httproutes" "grpcroutes" "tlsroutes" "tcproutes" "udproutes" "backendtlspolicies" -}}
{{- $statuses := list -}}
{{- range $kinds }}{{ $statuses = append $statuses (printf "%s/status" .) }}{{ end -}}
- {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [get, list, watch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses/status], verbs: [update, patch]}
- {namespace: {{ $scope }}, apiGroups: [gateway.networking.k8s.io], resources: {{ append $kinds "referencegrants" | toJson }},
   verbs: [get, list, watch]}
- {namespace: {{ $scope }}, apiGroups: [gateway.networking.k8s.io], resources: {{ toJson $statuses }}, verbs: [update, patch]}

# Each Gateway gets a Service. One that selects the proxies must be in their namespace.
- {namespace: {{ include "lodesman.namespace" . | quote }}, apiGroups: [""], resources: [services],
   verbs: [get, list, watch, create, update, patch, delete]}
{{- end -}}
