{{- if and .Values.controller.enabled .Values.controller.service.enabled -}}
{{- $service := .Values.controller.service -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lodesman.name" (list $ "controller") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller" $service.labels) | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- include "lodesman.fields" (list $service
    "type" "clusterIP" "externalIPs" "externalTrafficPolicy" "ipFamilies" "ipFamilyPolicy"
    "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges" "sessionAffinity"
  ) | nindent 2 }}
  selector: {{- include "lodesman.selector" (list . "controller") | nindent 4 }}
  ports:
    {{- range $name, $enabled := dict "http" $service.enableHttp "https" $service.enableHttps }}
    {{- if $enabled }}
    - name: {{ $name }}
      port: {{ get $service.ports $name }}
      targetPort: {{ get $service.targetPorts $name }}
      {{- if $service.appProtocol }}
      appProtocol: {{ $name }}
      {{- end }}
      {{- with get $service.nodePorts $name }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
    {{- end }}
    {{- range $protocol, $services := pick .Values "tcp" "udp" }}
    {{- range $port, $_ := $services }}
    - name: {{ $port }}-{{ $protocol }}
      port: {{ $port }}
      protocol: {{ upper $protocol }}
      targetPort: {{ $port }}-{{ $protocol }}
      {{- with get (get $service.nodePorts $protocol | default dict) $port }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
