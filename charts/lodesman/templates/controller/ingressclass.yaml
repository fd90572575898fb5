{{- if and .Values.controller.enabled .Values.controller.ingressClassResource.enabled -}}
{{- $class := .Values.controller.ingressClassResource -}}
{{- range $name := prepend ($class.aliases | default list) $class.name | uniq }}
{{- $annotations := deepCopy ($class.annotations | default dict) }}
{{- if and $class.default (eq $name $class.name) }}{{ $_ := set $annotations "ingressclass.kubernetes.io/is-default-class" "true" }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ quote $name }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  controller: {{ $class.controllerValue | quote }}
  {{- include "lodesman.fields" (list $class "parameters") | nindent 2 }}
{{- end }}
{{- end }}
