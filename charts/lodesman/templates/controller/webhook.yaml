{{- if and .Values.controller.enabled .Values.controller.admissionWebhooks.enabled -}}
{{- $webhook := .Values.controller.admissionWebhooks -}}
{{- $name := include "lodesman.name" (list . "admission") -}}
{{- $trust := dict -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lodesman.name" (list $ "admission") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
spec:
  selector: {{- include "lodesman.selector" (list . "controller") | nindent 4 }}
  ports:
    - name: https-webhook
      port: 443
      targetPort: webhook
      appProtocol: https
{{- include "lodesman.certificate" (list . "controller" "admission" $webhook $trust) }}
{{- $namespaces := deepCopy $webhook.namespaceSelector }}
{{- with include "lodesman.controller.scope" . }}
{{- $namespaces = merge $namespaces (dict "matchLabels" (dict "kubernetes.io/metadata.name" .)) }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "lodesman.globalName" (list . "admission") }}
  labels: {{- include "lodesman.labels" (list . "controller") | nindent 4 }}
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
        namespace: {{ .Release.Namespace | quote }}
        path: /networking/v1/ingresses
      {{- with $trust.caBundle }}
      caBundle: {{ . }}
      {{- end }}
{{- end }}
