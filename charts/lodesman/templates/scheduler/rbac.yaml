{{- define "lodesman.scheduler.grants" -}}
- {apiGroups: [""], resources: [namespaces, nodes, replicationcontrollers, services], verbs: [list, watch]}
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], verbs: [list, watch],
   resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]}
# `patch` gives a volume to a claim, or asks for a new one, and `get` settles a patch in doubt.
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, list, watch, patch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [list, watch]}
# `create` and `delete` are for the claims that stand for extended resources.
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, create, patch, delete]}
# From 1.36, writing an allocation also takes the right to `binding`.
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding, resourceclaims/status], verbs: [patch, update]}
# `get` settles a bind whose answer was lost, and `delete` is preemption.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- with include "lodesman.scheduler.lease" . }}

# A name cannot limit `create`.
- {namespace: {{ dir . | quote }}, apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {namespace: {{ dir . | quote }}, apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update],
   resourceNames: [{{ base . | quote }}]}
{{- end }}
{{- end -}}

{{- if and .Values.scheduler.enabled .Values.rbac.create -}}
{{- $grants := include "lodesman.scheduler.grants" . | fromYamlArray -}}
{{- include "lodesman.roles" (list . "scheduler" (include "lodesman.scheduler.account" .) $grants) -}}
{{- end }}
