{{- if and (include "lodesman.releases.enabled" .) .Values.releases.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lodesman.releases.account" . | quote }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "releases") | nindent 4 }}
  {{- with .Values.releases.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
