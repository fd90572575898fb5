{{- if and .Values.controller.enabled .Values.rbac.create }}
{{- $labels := include "lodesman.labels" (list . "controller") }}
# What `lodesman release` needs. The chart binds neither role to anybody.
# Bind this one with a RoleBinding in each namespace in which the account releases.
apiVersion: rbac.authorization.k8s.io/v1
{{- if .Values.rbac.scope }}
kind: Role
metadata:
  name: {{ include "lodesman.globalName" (list . "scoped-releaser") }}
  namespace: {{ include "lodesman.controller.scope" . | quote }}
{{- else }}
kind: ClusterRole
metadata:
  name: {{ include "lodesman.globalName" (list . "releaser") }}
{{- end }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, patch]}
  {{- if include "lodesman.gateway.enabled" . }}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes], verbs: [get, list, patch]}
  {{- end }}
  - {apiGroups: [""], resources: [services], verbs: [get, list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if include "lodesman.releases.enabled" . }}
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
---
# Bind this one in the controller's namespace. It lets the account read the replicas' figures.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "lodesman.name" (list . "releaser") }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
  {{- if include "lodesman.releases.enabled" . }}
  # The state of each Deployment's canary is in a ConfigMap.
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
  {{- end }}
{{- end }}
