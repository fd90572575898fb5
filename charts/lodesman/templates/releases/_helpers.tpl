{{/* Not empty if the release controller is wanted. `--reuse-values` can leave `releases` unset. */}}
{{- define "lodesman.releases.enabled" -}}
{{- if (.Values.releases).enabled -}}
{{- if not .Values.releases.webhook -}}
{{- fail "the defaults under releases are missing: use --reset-then-reuse-values instead of --reuse-values" -}}
{{- end -}}
true
{{- end -}}
{{- end -}}

{{- define "lodesman.releases.account" -}}
{{- with .Values.releases.serviceAccount -}}
{{- if .create -}}
{{- .name | default (include "lodesman.name" (list $ "releases")) -}}
{{- else -}}
{{- required "releases.serviceAccount.name is needed when the chart does not create the account" .name -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The fields of a pod's spec that the controller and the Job that opens the gates have in common. */}}
{{- define "lodesman.releases.pod" -}}
automountServiceAccountToken: true
enableServiceLinks: false
securityContext: {{- toYaml .Values.releases.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{ include "lodesman.fields" (list .Values.releases "nodeSelector" "tolerations" "priorityClassName") }}
{{- end -}}

{{/* The fields that their containers have in common. */}}
{{- define "lodesman.releases.container" -}}
image: {{ include "lodesman.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - name: POD_NAME
    valueFrom:
      fieldRef:
        fieldPath: metadata.name
  - name: POD_NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
  {{- with .Values.releases.extraEnvs }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
securityContext: {{- toYaml .Values.releases.containerSecurityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "lodesman.fields" (list .Values.releases "resources") }}
{{- end -}}
