{{- $controller := .Values.controller -}}
{{- $name := include "lodesman.controller.name" . -}}
{{- if and $controller.enabled $controller.autoscaling.enabled -}}
{{- include "lodesman.autoscaler" (list . "controller" $name $controller) }}
{{- else if and $controller.enabled ($controller.keda).enabled -}}
{{- $keda := $controller.keda -}}
{{- /* KEDA's own default for the least number of replicas is zero. */ -}}
{{- if not (hasKey $keda "minReplicas") -}}
{{- fail "the defaults under controller.keda are missing: use --reset-then-reuse-values instead of --reuse-values" -}}
{{- end -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "controller") | nindent 4 }}
  {{- include "lodesman.fields" (list $keda.scaledObject "annotations") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ $name }}
  triggers: {{- $keda.triggers | default nil | required "controller.keda.enabled needs controller.keda.triggers" | toYaml | nindent 4 }}
  minReplicaCount: {{ $keda.minReplicas }}
  maxReplicaCount: {{ $keda.maxReplicas }}
  pollingInterval: {{ $keda.pollingInterval }}
  cooldownPeriod: {{ $keda.cooldownPeriod }}
  {{- with $keda.fallback }}
  fallback: {{- merge (deepCopy .) (dict "failureThreshold" 3 "replicas" $keda.maxReplicas) | toYaml | nindent 4 }}
  {{- end }}
  advanced:
    restoreToOriginalReplicaCount: {{ $keda.restoreToOriginalReplicaCount | default false }}
    {{- with $keda.behavior }}
    horizontalPodAutoscalerConfig:
      behavior: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
