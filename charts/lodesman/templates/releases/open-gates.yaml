{{- /* A held pod would stay unready for good without the controller, so this Job opens its gate. */ -}}
{{- define "lodesman.releases.openGatesGrants" -}}
{{- $scope := include "lodesman.controller.scope" . | quote -}}
- {namespace: {{ $scope }}, apiGroups: [""], resources: [pods], verbs: [list]}
- {namespace: {{ $scope }}, apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [delete],
   resourceNames: [{{ include "lodesman.globalName" (list . "releases") | quote }}]}
{{- end -}}

{{- $component := "releases-open-gates" -}}
{{- $name := include "lodesman.name" (list . $component) -}}
{{- $hook := "" -}}
{{- if include "lodesman.releases.enabled" . -}}
{{- $hook = "pre-delete" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . $component) | nindent 4 }}
{{- if .Values.rbac.create }}
{{- include "lodesman.roles" (list . $component $name (include "lodesman.releases.openGatesGrants" . | fromYamlArray)) }}
{{- end }}
{{- else if and .Release.IsUpgrade (.Values.releases).webhook (lookup "v1" "ServiceAccount" (include "lodesman.namespace" .) $name) }}
{{- /* This upgrade turns the controller off. The account and its roles exist until it is applied. */}}
{{- $hook = "pre-upgrade" }}
{{- end }}
{{- if $hook }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . $component) | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  # This is less than the five minutes that Helm waits, so the Job cannot act after Helm gave up.
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- include "lodesman.labels" (list . $component .Values.releases.podLabels) | nindent 8 }}
      {{- with .Values.releases.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "lodesman.releases.pod" . | nindent 6 }}
      containers:
        - name: open-gates
          {{- include "lodesman.releases.container" . | nindent 10 }}
          args:
            - release
            - open-gates
            - --delete-webhook={{ include "lodesman.globalName" (list . "releases") }}
            {{- with include "lodesman.controller.scope" . }}
            - --watch-namespace={{ . }}
            {{- end }}
{{- end }}
