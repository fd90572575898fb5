{{- if and .Values.controller.enabled .Values.controller.ingressClassResource.enabled -}}
{{- $class := .Values.controller.ingressClassResource -}}
{{- $annotations := deepCopy $class.annotations -}}
{{- if $class.default }}{{ $_ := set $annotations "ingressclass.kubernetes.io/is-default-class" "true" }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ $class.name | quote }}
  labels: {{- include "lodesman.labels" (list . "controller") | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  controller: {{ $class.controllerValue | quote }}
{{- end }}
