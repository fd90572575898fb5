{{- /*
How replicas are replaced. A new one normally starts before an old one stops. With host ports it
could not start beside the old one, so there the old one stops first.
*/ -}}
{{- define "lodesman.controller.strategy" -}}
{{- $given := .Values.controller.updateStrategy | default dict -}}
{{- $type := $given.type | default "RollingUpdate" -}}
{{- $isDaemonSet := not (empty (include "lodesman.controller.isDaemonSet" .)) -}}
{{- $usesHostPorts := not (empty (include "lodesman.controller.usesHostPorts" .)) -}}
{{- if eq $type (ternary "Recreate" "OnDelete" $isDaemonSet) -}}
{{- fail (printf "controller.updateStrategy.type %s does not suit this controller.kind: use RollingUpdate or %s" $type (ternary "OnDelete" "Recreate" $isDaemonSet)) -}}
{{- end -}}
type: {{ $type }}
{{- if eq $type "RollingUpdate" }}
{{- $unavailable := include "lodesman.given" ($given.rollingUpdate).maxUnavailable }}
{{- $surge := include "lodesman.given" ($given.rollingUpdate).maxSurge }}
{{- $zero := list "0" "0%" }}
{{- if not $unavailable }}
{{- $unavailable = ternary "1" "0" (or (has $surge $zero) (and $usesHostPorts (not (and $isDaemonSet $surge)))) }}
{{- end }}
{{- if not $surge }}
{{- /* A DaemonSet allows only one of the two to be above zero. */}}
{{- $surge = ternary "0" "1" (and (or $isDaemonSet $usesHostPorts) (not (has $unavailable $zero))) }}
{{- end }}
rollingUpdate:
  maxUnavailable: {{ $unavailable }}
  maxSurge: {{ $surge }}
{{- end }}
{{- end -}}

{{- if .Values.controller.enabled -}}
{{- $controller := .Values.controller -}}
apiVersion: apps/v1
kind: {{ $controller.kind | default "Deployment" }}
metadata:
  name: {{ include "lodesman.controller.name" . }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "controller" $controller.labels) | nindent 4 }}
  {{- with $controller.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if include "lodesman.controller.isDaemonSet" . }}
  updateStrategy: {{- include "lodesman.controller.strategy" . | nindent 4 }}
  {{- else }}
  {{- if not (or $controller.autoscaling.enabled ($controller.keda).enabled) }}
  replicas: {{ include "lodesman.controller.replicas" . }}
  {{- end }}
  {{- include "lodesman.fields" (list $controller "progressDeadlineSeconds") | nindent 2 }}
  strategy: {{- include "lodesman.controller.strategy" . | nindent 4 }}
  {{- end }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  minReadySeconds: {{ $controller.minReadySeconds }}
  selector:
    matchLabels: {{- include "lodesman.selector" (list . "controller") | nindent 6 }}
  template: {{- include "lodesman.controller.pod" . | nindent 4 }}
{{- end }}
