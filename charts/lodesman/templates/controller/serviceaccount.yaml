{{- $account := include "lodesman.controller.accountValues" . | fromYaml -}}
{{- if and .Values.controller.enabled $account.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lodesman.controller.account" . | quote }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "controller") | nindent 4 }}
  {{- with $account.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if not $account.automountServiceAccountToken }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
