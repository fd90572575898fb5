{{- define "lodesman.controller.grants" -}}
{{- $flags := .Values.controller.extraArgs | default dict -}}
{{- $own := include "lodesman.namespace" . | quote -}}
{{- $scope := include "lodesman.controller.scope" . -}}
{{- /* Without this rule, the controller serves the class that --ingress-class names. */}}
{{- if not .Values.rbac.scope }}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list, watch]}
{{- end }}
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

{{- if regexMatch `--enable-topology-aware-routing(=(?i:true|t|1))?"` (include "lodesman.controller.arguments" .) }}

# A replica learns its zone from its node.
- {namespace: {{ $own }}, apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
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
  "configmaps" (printf "%s/%s" (include "lodesman.namespace" .) (include "lodesman.controller.name" .))
  "secrets" (include "lodesman.controller.inNamespace" (list . (get $flags "default-ssl-certificate")))
  "services" (include "lodesman.defaultBackend.reference" . | default (include "lodesman.controller.inNamespace" (list . (get $flags "default-backend-service"))))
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
{{- $own := printf "%s/%s" (include "lodesman.namespace" $) (include "lodesman.name" (list $ $protocol)) }}
{{- $named := include "lodesman.controller.inNamespace" (list $ (get $flags (printf "%s-services-configmap" $protocol))) }}
{{- $object := ternary $named $own (empty $services) }}
{{- if and $scope $object (ne (dir $object) $scope) }}
- {namespace: {{ dir $object | quote }}, apiGroups: [""], resources: [configmaps], verbs: [get, list, watch],
   resourceNames: [{{ base $object | quote }}]}
{{- end }}
{{- end }}

# The ConfigMaps of headers are polled if they lie outside the scope.
{{- range include "lodesman.controller.headerMaps" . | fromYaml }}
{{- if and $scope (ne (dir .) $scope) }}
- {namespace: {{ $own }}, apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [{{ base . | quote }}]}
{{- end }}
{{- end }}
{{- end -}}

{{- if and .Values.controller.enabled .Values.rbac.create -}}
{{- $grants := include "lodesman.controller.grants" . | fromYamlArray -}}
{{- range $grants -}}
{{- if and $.Values.rbac.scope $.Values.controller.scope.enabled (not .namespace) -}}
{{- fail (printf "these values need to read %s in the whole cluster, so remove rbac.scope" (first .resources)) -}}
{{- end -}}
{{- end -}}
{{- include "lodesman.roles" (list . "controller" (include "lodesman.controller.account" .) $grants) -}}
{{- end }}
