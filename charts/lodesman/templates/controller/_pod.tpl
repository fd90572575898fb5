{{/* The template of the controller's pods, which is the same in a Deployment and a DaemonSet. */}}

{{- define "lodesman.controller.pod" -}}
{{- $controller := .Values.controller -}}
{{- $annotations := include "lodesman.strings" $controller.podAnnotations | fromYaml -}}
{{- with $controller.trustedCAs }}{{ $_ := set $annotations "checksum/authorities" (sha256sum .) }}{{ end -}}
metadata:
  labels: {{- include "lodesman.labels" (list . "controller" $controller.podLabels) | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "lodesman.controller.account" . | quote }}
  automountServiceAccountToken: {{ (include "lodesman.controller.accountValues" . | fromYaml).automountServiceAccountToken }}
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ int64 $controller.terminationGracePeriodSeconds }}
  securityContext: {{- include "lodesman.controller.podSecurityContext" . | nindent 4 }}
  {{- include "lodesman.fields" (list .Values "imagePullSecrets") | nindent 2 }}
  {{- include "lodesman.fields" (list $controller "hostNetwork" "hostname" "dnsPolicy" "dnsConfig" "shareProcessNamespace") | nindent 2 }}
  {{- if and $controller.hostNetwork (not $controller.dnsPolicy) }}
  {{- /* The node's own name servers do not know the Services that auth-url and ExternalNames use. */}}
  dnsPolicy: ClusterFirstWithHostNet
  {{- end }}
  {{- with $controller.hostAliases }}
  hostAliases: {{- include "lodesman.expand" (list $ (toYaml .)) | nindent 4 }}
  {{- end }}
  {{- include "lodesman.placement" (list . "controller" $controller) | nindent 2 }}
  {{- with $controller.extraInitContainers }}
  initContainers: {{- include "lodesman.expand" (list $ (toYaml .)) | nindent 4 }}
  {{- end }}
  containers:
    - {{ include "lodesman.controller.container" . | indent 6 | trim }}
    {{- with $controller.extraContainers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  volumes:
    - name: spool
      emptyDir: {{- toYaml ($controller.spool | default dict) | nindent 8 }}
    {{- with $controller.admissionWebhooks }}
    {{- if .enabled }}
    - name: webhook
      secret:
        secretName: {{ include "lodesman.certificate.secret" (list $ (.name | default "admission") .) | quote }}
    {{- end }}
    {{- end }}
    {{- if $controller.trustedCAs }}
    - name: authorities
      configMap:
        name: {{ include "lodesman.name" (list $ "authorities") }}
    {{- end }}
    {{- with $controller.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{- define "lodesman.controller.container" -}}
{{- $controller := .Values.controller -}}
name: {{ $controller.containerName | default "controller" }}
image: {{ include "lodesman.image" . | quote }}
imagePullPolicy: {{ ($controller.image).pullPolicy | default .Values.image.pullPolicy }}
args: {{- include "lodesman.controller.arguments" . | nindent 2 }}
env:
  - name: POD_NAME
    valueFrom:
      fieldRef:
        fieldPath: metadata.name
  - name: POD_NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
  {{- with $controller.extraEnvs }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports: {{- include "lodesman.controller.ports" . | nindent 2 }}
{{ include "lodesman.controller.probes" . }}
{{ include "lodesman.controller.lifecycle" . }}
{{ include "lodesman.fields" (list $controller "resources" "resizePolicy") }}
securityContext: {{- include "lodesman.controller.containerSecurityContext" . | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  {{- $paths := list }}
  {{- range $controller.extraVolumeMounts }}{{ $paths = append $paths (clean (toString .mountPath)) }}{{ end }}
  {{- if not (has "/tmp" $paths) }}
  - name: spool
    mountPath: /tmp
  {{- end }}
  {{- if $controller.admissionWebhooks.enabled }}
  - name: webhook
    mountPath: /etc/lodesman/webhook
    readOnly: true
  {{- end }}
  {{- if $controller.trustedCAs }}
  - name: authorities
    mountPath: /etc/lodesman/authorities
    readOnly: true
  {{- end }}
  {{- with $controller.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/*
ingress-nginx answers every probe at /healthz. Here that path passes before the routes are loaded and
fails while the replica drains, so each probe is sent to the path that answers its question.
*/}}
{{- define "lodesman.controller.probes" -}}
{{- range $name, $path := dict "livenessProbe" "/livez" "readinessProbe" "/readyz" "startupProbe" "/readyz" }}
{{- with get $.Values.controller $name }}
{{- $probe := deepCopy . }}
{{- if eq (toString (.httpGet).path) "/healthz" }}{{ $_ := set $probe.httpGet "path" $path }}{{ end }}
{{ $name }}: {{- toYaml $probe | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The hook /wait-shutdown is left out, because the controller drains by itself on SIGTERM. */}}
{{- define "lodesman.controller.lifecycle" -}}
{{- $hooks := dict -}}
{{- range $name, $hook := .Values.controller.lifecycle -}}
{{- $command := "" -}}
{{- if kindIs "map" $hook }}{{ $command = ($hook.exec).command | default list | join " " }}{{ end -}}
{{- if and $command (not (and (eq $name "preStop") (eq $command "/wait-shutdown"))) -}}
{{- fail (printf "remove controller.lifecycle.%s: the image has no shell, and the controller drains by itself. To have it wait first, set controller.shutdownGracePeriod" $name) -}}
{{- else if and $hook (not $command) -}}
{{- $_ := set $hooks $name $hook -}}
{{- end -}}
{{- end -}}
{{- with $hooks }}lifecycle: {{- toYaml . | nindent 2 }}{{ end -}}
{{- end -}}
