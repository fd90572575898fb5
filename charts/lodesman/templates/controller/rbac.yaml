{{- define "lodesman.controller.grants" -}}
{{- $flags := .Values.controller.extraArgs -}}
{{- $own := .Release.Namespace | quote -}}
{{- $scope := include "lodesman.controller.scope" . -}}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list, watch]}
{{- /* A Gateway's listener, too, may choose namespaces by their labels. */}}
{{- if or .Values.controller.scope.namespaceSelector (include "lodesman.gateway.enabled" .) }}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{- end }}
- {namespace: {{ quote $scope }}, apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
- {namespace: {{ quote $scope }}, apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {namespace: {{ quote $scope }}, apiGroups: [""], resources: [services], verbs: [list, watch]}
- {namespace: {{ quote $scope }}, apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
- {namespace: {{ quote $scope }}, apiGroups: [""], resources: [events], verbs: [create, patch]}

# A name cannot limit `create`.
- {namespace: {{ $own }}, apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {namespace: {{ $own }}, apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update],
   resourceNames: [{{ include "lodesman.controller.lease" . | quote }}]}

{{- if include "lodesman.controller.updatesStatus" . }}
- {namespace: {{ quote $scope }}, apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}
{{- end }}
{{- if include "lodesman.controller.readsAddress" . }}
{{- with include "lodesman.controller.published" . }}
- {namespace: {{ dir . | quote }}, apiGroups: [""], resources: [services], verbs: [get], resourceNames: [{{ base . | quote }}]}
{{- else }}
{{- if not (get $flags "publish-status-address") }}
- {namespace: {{ $own }}, apiGroups: [""], resources: [pods], verbs: [get, list]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
{{- end }}
{{- end }}
{{- end }}

{{- if include "lodesman.gateway.enabled" . }}
{{ include "lodesman.gateway.grants" . }}
{{- end }}

{{- if and $scope (include "lodesman.releases.enabled" .) }}

# The release controller publishes each canary's share in a ConfigMap.
- {namespace: {{ $own }}, apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
{{- end }}

# What flags name outside the scope is watched by name.
{{- range $resource, $object := dict
  "configmaps" (printf "%s/%s" .Release.Namespace (include "lodesman.name" (list . "controller")))
  "secrets" (get $flags "default-ssl-certificate")
  "services" (get $flags "default-backend-service")
}}
{{- if and $scope $object (ne (dir $object) $scope) }}
- {namespace: {{ dir $object | quote }}, apiGroups: [""], resources: [{{ $resource }}], verbs: [get, list, watch],
   resourceNames: [{{ base $object | quote }}]}
{{- if eq $resource "services" }}
- {namespace: {{ dir $object | quote }}, apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- end }}
{{- end }}
{{- end }}
{{- range $protocol, $services := pick .Values "tcp" "udp" }}
{{- $own := printf "%s/%s" $.Release.Namespace (include "lodesman.name" (list $ $protocol)) }}
{{- $object := ternary (get $flags (printf "%s-services-configmap" $protocol)) $own (empty $services) }}
{{- if and $scope $object (ne (dir $object) $scope) }}
- {namespace: {{ dir $object | quote }}, apiGroups: [""], resources: [configmaps], verbs: [get, list, watch],
   resourceNames: [{{ base $object | quote }}]}
{{- end }}
{{- end }}
{{- end -}}

{{- if and .Values.controller.enabled .Values.rbac.create -}}
{{- $grants := include "lodesman.controller.grants" . | fromYamlArray -}}
{{- include "lodesman.roles" (list . "controller" (include "lodesman.controller.account" .) $grants) -}}
{{- end }}
