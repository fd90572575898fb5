{{/* What the controller and the default backend have in common. VALUES is either one's values. */}}

{{/* The fields of a Service's spec that are copied from its values. */}}
{{- define "lodesman.serviceFields" -}}
{{- include "lodesman.fields" (list .
  "type" "clusterIP" "clusterIPs" "externalIPs" "externalTrafficPolicy" "healthCheckNodePort" "ipFamilies" "ipFamilyPolicy"
  "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges" "sessionAffinity" "trafficDistribution"
) -}}
{{- if kindIs "bool" .allocateLoadBalancerNodePorts }}
allocateLoadBalancerNodePorts: {{ .allocateLoadBalancerNodePorts }}
{{- end -}}
{{- end -}}

{{/* (list $ COMPONENT VALUES): the fields of a pod's spec that say where it runs. */}}
{{- define "lodesman.placement" -}}
{{- $root := first . -}}
{{- $values := last . -}}
{{- $own := dict "matchLabels" (include "lodesman.selector" (initial .) | fromYaml) -}}
{{- include "lodesman.fields" (list $values "nodeSelector" "tolerations" "priorityClassName" "runtimeClassName") }}
{{- with $values.affinity }}
affinity: {{- include "lodesman.expand" (list $root (toYaml .)) | nindent 2 }}
{{- end }}
{{- with $values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range . }}
  {{- $constraint := set (deepCopy .) "labelSelector" (.labelSelector | default $own) }}
  - {{ include "lodesman.expand" (list $root (toYaml $constraint)) | indent 4 | trim }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* The fields of a container's security context that ingress-nginx's chart keeps under `image`. */}}
{{- define "lodesman.imageSecurity" -}}
{{- $context := dict -}}
{{- range $key, $value := pick (. | default dict) "runAsNonRoot" "runAsUser" "runAsGroup" "seccompProfile" "allowPrivilegeEscalation" "readOnlyRootFilesystem" -}}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $context $key $value }}{{ end -}}
{{- end -}}
{{- toYaml $context -}}
{{- end -}}

{{/* (list $ COMPONENT NAME VALUES): the HorizontalPodAutoscaler of the Deployment NAME. */}}
{{- define "lodesman.autoscaler" -}}
{{- $autoscaling := (last .).autoscaling -}}
{{- $metrics := list -}}
{{- range $resource, $percentage := dict "cpu" $autoscaling.targetCPUUtilizationPercentage "memory" $autoscaling.targetMemoryUtilizationPercentage -}}
{{- if $percentage -}}
{{- $target := dict "type" "Utilization" "averageUtilization" (int $percentage) -}}
{{- $metrics = append $metrics (dict "type" "Resource" "resource" (dict "name" $resource "target" $target)) -}}
{{- end -}}
{{- end -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ index . 2 }}
  namespace: {{ include "lodesman.namespace" (first .) | quote }}
  labels: {{- include "lodesman.labels" (slice . 0 2) | nindent 4 }}
  {{- include "lodesman.fields" (list $autoscaling "annotations") | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ index . 2 }}
  {{- include "lodesman.fields" (list $autoscaling "minReplicas" "maxReplicas" "behavior") | nindent 2 }}
  metrics: {{- concat $metrics ((last .).autoscalingTemplate | default list) | toYaml | nindent 4 }}
{{- end -}}

{{/* (list $ COMPONENT NAME VALUES): a PodDisruptionBudget. */}}
{{- define "lodesman.disruptionBudget" -}}
{{- $values := last . -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ index . 2 }}
  namespace: {{ include "lodesman.namespace" (first .) | quote }}
  labels: {{- include "lodesman.labels" (slice . 0 2) | nindent 4 }}
spec:
  {{- if include "lodesman.given" $values.minAvailable }}
  minAvailable: {{ $values.minAvailable }}
  {{- else }}
  maxUnavailable: {{ include "lodesman.given" $values.maxUnavailable | default 1 }}
  {{- end }}
  {{- /* By default, a replica that serves nothing does not hold up a node's drain. */}}
  unhealthyPodEvictionPolicy: {{ $values.unhealthyPodEvictionPolicy | default "AlwaysAllow" }}
  selector:
    matchLabels: {{- include "lodesman.selector" (slice . 0 2) | nindent 6 }}
{{- end -}}
