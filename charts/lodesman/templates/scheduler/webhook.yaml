{{- if include "lodesman.scheduler.webhookProfile" . -}}
{{- $name := include "lodesman.name" (list . "scheduler-webhook") -}}
{{- $trust := dict -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "scheduler") | nindent 4 }}
spec:
  selector: {{- include "lodesman.selector" (list . "scheduler") | nindent 4 }}
  ports:
    - name: https-webhook
      port: 443
      targetPort: webhook
      appProtocol: https
{{- include "lodesman.certificate" (list . "scheduler" "scheduler-webhook" .Values.scheduler.webhook $trust) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "lodesman.globalName" (list . "scheduler") }}
  labels: {{- include "lodesman.labels" (list . "scheduler") | nindent 4 }}
  {{- with $trust.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: scheduler-name.pods.lodesman
    admissionReviewVersions: [v1]
    sideEffects: None
    # While no replica answers, pods go to the default scheduler.
    failurePolicy: Ignore
    timeoutSeconds: 3
    namespaceSelector:
      matchLabels:
        lodesman/scheduler: {{ include "lodesman.scheduler.webhookProfile" . | quote }}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [lodesman]}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ include "lodesman.namespace" . | quote }}
        path: /pods
      {{- with $trust.caBundle }}
      caBundle: {{ . }}
      {{- end }}
{{- end }}
