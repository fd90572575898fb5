{{- define "lodesman.releases.grants" -}}
{{- $own := include "lodesman.namespace" . | quote -}}
{{- $scope := include "lodesman.controller.scope" . | quote -}}
- {namespace: {{ $scope }}, apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
- {namespace: {{ $scope }}, apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
- {namespace: {{ $scope }}, apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {namespace: {{ $scope }}, apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {namespace: {{ $scope }}, apiGroups: [""], resources: [services], verbs: [get, list]}
- {namespace: {{ $scope }}, apiGroups: [""], resources: [events], verbs: [create]}

# The controller also carries out `lodesman release run`, which edits the Ingress or route.
- {namespace: {{ $scope }}, apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, patch]}
{{- if include "lodesman.gateway.enabled" . }}
- {namespace: {{ $scope }}, apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes],
   verbs: [get, list, watch, patch]}
{{- end }}
- {namespace: {{ $scope }}, apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}

# It keeps each Deployment's state in a ConfigMap, and reads the proxies' figures.
- {namespace: {{ $own }}, apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
- {namespace: {{ $own }}, apiGroups: [""], resources: [pods], verbs: [list]}
- {namespace: {{ $own }}, apiGroups: [""], resources: [pods/proxy], verbs: [get]}

# A name cannot limit `create`.
- {namespace: {{ $own }}, apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {namespace: {{ $own }}, apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update],
   resourceNames: [lodesman-releases]}
{{- end -}}

{{- if and (include "lodesman.releases.enabled" .) .Values.rbac.create -}}
{{- $grants := include "lodesman.releases.grants" . | fromYamlArray -}}
{{- include "lodesman.roles" (list . "releases" (include "lodesman.releases.account" .) $grants) -}}
{{- end }}
