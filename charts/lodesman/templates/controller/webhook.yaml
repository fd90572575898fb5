{{- if and .Values.controller.enabled .Values.controller.admissionWebhooks.enabled -}}
{{- $webhook := .Values.controller.admissionWebhooks -}}
{{- $name := include "lodesman.name" (list . "admission") -}}
{{- $authority := $webhook.caBundle | b64enc -}}
{{- $annotations := deepCopy $webhook.annotations -}}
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
{{- if $webhook.certManager.enabled }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
{{- else if not $webhook.existingSecret }}
{{- /* A new CA at each upgrade would fail every call until the kubelets had the new Secret. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- if not (and (get $data "ca.crt") (get $data "tls.crt") (get $data "tls.key")) }}
{{- $issuer := genCA "lodesman-admission-ca" 3650 }}
{{- $issued := genSignedCert $name nil (list (printf "%s.%s.svc" $name .Release.Namespace)) 3650 $issuer }}
{{- $data = dict "ca.crt" (b64enc $issuer.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "lodesman.name" (list $ "admission") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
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
  {{- with $annotations }}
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
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
{{- end }}
