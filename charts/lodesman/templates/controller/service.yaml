{{- /* The Services for clients. The internal one shares only its type, ports and labels with the other. */ -}}
{{- if .Values.controller.enabled -}}
{{- $common := .Values.controller.service -}}
{{- range $side, $name := include "lodesman.controller.services" . | fromYaml }}
{{- $service := $common }}
{{- if eq $side "internal" }}
{{- $service = merge (deepCopy $common.internal) (pick (deepCopy $common) "type" "ports" "targetPorts") }}
{{- if and (eq $service.type "LoadBalancer") (not (or $service.annotations $service.loadBalancerClass)) }}
{{- fail "controller.service.internal needs the annotations that make your cloud's load balancer internal: without them it would be public" }}
{{- end }}
{{- end }}
{{- $nodePorts := ternary dict ($service.nodePorts | default dict) (eq $service.type "ClusterIP") }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ include "lodesman.namespace" $ | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller" (get $common $side | default dict).labels $common.labels) | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- include "lodesman.expandStrings" (list $ .) | nindent 4 }}
  {{- end }}
spec:
  {{- include "lodesman.serviceFields" $service | nindent 2 }}
  selector: {{- include "lodesman.selector" (list $ "controller") | nindent 4 }}
  ports:
    {{- range $port, $enabled := dict "http" $common.enableHttp "https" $common.enableHttps }}
    {{- if $enabled }}
    - name: {{ $port }}
      port: {{ get $service.ports $port }}
      targetPort: {{ include "lodesman.controller.targetPort" (list $ (get $service.targetPorts $port)) }}
      {{- if include "lodesman.isOn" $service.appProtocol }}
      appProtocol: {{ $port }}
      {{- end }}
      {{- with get $nodePorts $port }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
    {{- end }}
    {{- range include "lodesman.controller.streamPorts" $ | fromYamlArray }}
    - name: {{ .name }}
      port: {{ .containerPort }}
      protocol: {{ .protocol }}
      targetPort: {{ .name }}
      {{- with get (get $nodePorts (lower .protocol) | default dict) (toString .containerPort) }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
