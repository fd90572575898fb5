{{- if include "lodesman.releases.enabled" . -}}
{{- $name := include "lodesman.name" (list . "releases") -}}
{{- $trust := dict -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "releases") | nindent 4 }}
spec:
  selector: {{- include "lodesman.selector" (list . "releases") | nindent 4 }}
  ports:
    - name: https-webhook
      port: 443
      targetPort: webhook
      appProtocol: https
{{- include "lodesman.certificate" (list . "releases" "releases" .Values.releases.webhook $trust) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "lodesman.globalName" (list . "releases") }}
  labels: {{- include "lodesman.labels" (list . "releases") | nindent 4 }}
  {{- with $trust.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
# Just after a replica crashes, the Service may still lead to it. The API server never repeats a call
# that failed, so the webhook is listed three times. A pod that is held is not asked about again.
webhooks:
  {{- range list "hold" "hold-retry-1" "hold-retry-2" }}
  - name: {{ . }}.pods.lodesman
    admissionReviewVersions: [v1]
    sideEffects: None
    # A controller that is away must never keep a pod from being created.
    failurePolicy: Ignore
    timeoutSeconds: 3
    objectSelector:
      matchExpressions:
        - {key: pod-template-hash, operator: Exists}
        - {key: lodesman/held-by, operator: DoesNotExist}
    namespaceSelector:
      {{- with include "lodesman.controller.scope" $ }}
      matchLabels:
        kubernetes.io/metadata.name: {{ quote . }}
      {{- end }}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" (include "lodesman.namespace" $) | uniq | toJson }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ include "lodesman.namespace" $ | quote }}
        path: /pods
      {{- with $trust.caBundle }}
      caBundle: {{ . }}
      {{- end }}
  {{- end }}
{{- end }}
