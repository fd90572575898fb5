{{- if and .Values.controller.enabled .Values.controller.admissionWebhooks.enabled -}}
{{- $webhook := .Values.controller.admissionWebhooks -}}
{{- $suffix := $webhook.name | default "admission" -}}
{{- $name := include "lodesman.name" (list . $suffix) -}}
{{- $service := $webhook.service | default dict -}}
{{- $trust := dict -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ include "lodesman.namespace" $ | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- include "lodesman.serviceFields" $service | nindent 2 }}
  selector: {{- include "lodesman.selector" (list . "controller") | nindent 4 }}
  ports:
    - name: https-webhook
      port: {{ $service.servicePort | default 443 }}
      targetPort: webhook
      appProtocol: https
{{- include "lodesman.certificate" (list . "controller" $suffix $webhook $trust) }}
{{- $namespaces := deepCopy ($webhook.namespaceSelector | default dict) }}
{{- with include "lodesman.controller.scope" . }}
{{- $namespaces = merge $namespaces (dict "matchLabels" (dict "kubernetes.io/metadata.name" .)) }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "lodesman.globalName" (list . $suffix) }}
  labels: {{- include "lodesman.labels" (list . "controller" $webhook.labels) | nindent 4 }}
  {{- with $trust.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: validate.ingress.lodesman
    admissionReviewVersions: [v1]
    sideEffects: None
    {{- include "lodesman.fields" (list $webhook "failurePolicy" "timeoutSeconds" "objectSelector") | nindent 4 }}
    {{- with $namespaces }}
    namespaceSelector: {{- toYaml . | nindent 6 }}
    {{- end }}
    rules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [ingresses]
        operations: [CREATE, UPDATE]
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ include "lodesman.namespace" . | quote }}
        {{- with $service.servicePort }}
        port: {{ . }}
        {{- end }}
        path: /networking/v1/ingresses
      {{- with $trust.caBundle }}
      caBundle: {{ . }}
      {{- end }}
{{- end }}
