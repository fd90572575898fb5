{{- $webhook := .Values.controller.admissionWebhooks -}}
{{- if and .Values.controller.enabled $webhook.enabled $webhook.certManager.enabled -}}
{{- $root := include "lodesman.name" (list . "admission-ca") -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ include "lodesman.name" (list $ "admission") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
spec:
  secretName: {{ include "lodesman.controller.webhookSecret" . }}
  dnsNames:
    - {{ include "lodesman.name" (list . "admission") }}.{{ .Release.Namespace }}.svc
  issuerRef: {{- $webhook.certManager.issuerRef | default (dict "name" $root) | toYaml | nindent 4 }}
{{- if not $webhook.certManager.issuerRef }}
---
# A lasting CA, so that a renewed certificate is trusted before every replica has it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ include "lodesman.name" (list $ "admission-ca") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
spec:
  isCA: true
  commonName: lodesman-admission-ca
  duration: 87600h
  secretName: {{ $root }}
  issuerRef:
    name: {{ include "lodesman.name" (list . "self-signed") }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ include "lodesman.name" (list $ "self-signed") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ include "lodesman.name" (list $ "admission-ca") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller") | nindent 4 }}
spec:
  ca:
    secretName: {{ $root }}
{{- end }}
{{- end }}
