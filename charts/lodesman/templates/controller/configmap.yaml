{{- if .Values.controller.enabled -}}
{{- $controller := .Values.controller -}}
{{- $headerMaps := include "lodesman.controller.headerMaps" . | fromYaml -}}
{{- $data := include "lodesman.expandStrings" (list . $controller.config) | fromYaml -}}
{{- if $controller.allowSnippetAnnotations -}}
{{- $data = merge $data (dict "allow-snippet-annotations" "true") -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lodesman.controller.name" . }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "controller") | nindent 4 }}
  {{- with $controller.configAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- with merge $data $headerMaps }}
data: {{- include "lodesman.strings" . | nindent 2 }}
{{- end }}
{{- range $key, $reference := $headerMaps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ base $reference }}
  namespace: {{ dir $reference | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
data: {{- include "lodesman.strings" (ternary $controller.addHeaders $controller.proxySetHeaders (eq $key "add-headers")) | nindent 2 }}
{{- end }}
{{- end }}
