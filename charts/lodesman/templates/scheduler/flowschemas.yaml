{{- /*
By default the API server queues a ServiceAccount's requests with those of every workload, so a busy
operator could delay binds or cost the Lease. These give the priority levels that kube-scheduler has.
*/ -}}
{{- if and .Values.scheduler.enabled (include "lodesman.isOn" (.Values.scheduler.flowSchema).create) -}}
{{- $version := ternary "v1" "v1beta3" (semverCompare ">=1.29.0-0" .Capabilities.KubeVersion.Version) -}}
{{- $account := dict "name" (include "lodesman.scheduler.account" .) "namespace" (include "lodesman.namespace" .) -}}
{{- $subjects := list (dict "kind" "ServiceAccount" "serviceAccount" $account) -}}
{{- with include "lodesman.scheduler.lease" . }}
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
metadata:
  name: {{ include "lodesman.globalName" (list $ "scheduler-lease") }}
  labels: {{- include "lodesman.labels" (list $ "scheduler") | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: {{- toYaml $subjects | nindent 8 }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ dir . | quote }}]
{{- end }}
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
metadata:
  name: {{ include "lodesman.globalName" (list . "scheduler") }}
  labels: {{- include "lodesman.labels" (list . "scheduler") | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects: {{- toYaml $subjects | nindent 8 }}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
