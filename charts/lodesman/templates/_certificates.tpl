{{/*
A webhook's certificate, which comes from one of three sources: the chart, cert-manager or a Secret
of the user's. WEBHOOK is the webhook's values, and SUFFIX ends the name of its Service.
*/}}

{{/* (list $ SUFFIX WEBHOOK): the name of the Secret that holds the certificate. */}}
{{- define "lodesman.certificate.secret" -}}
{{- $webhook := last . -}}
{{- $suffix := printf "%s%s" (index . 1) (ternary "-issued" "" $webhook.certManager.enabled) -}}
{{- $webhook.existingSecret | default (include "lodesman.name" (list (first .) $suffix)) -}}
{{- end -}}

{{/* (list PATH WEBHOOK): refuses sources that contradict each other. PATH names WEBHOOK to the user. */}}
{{- define "lodesman.certificate.checks" -}}
{{- $path := first . -}}
{{- with last . -}}
{{- if and .existingSecret .certManager.enabled -}}
{{- fail (printf "choose one of %s.existingSecret and certManager.enabled" $path) -}}
{{- end -}}
{{- if and .caBundle (not .existingSecret) -}}
{{- fail (printf "%s.caBundle needs existingSecret" $path) -}}
{{- end -}}
{{- if and .existingSecret (not (or .caBundle .annotations)) -}}
{{- fail (printf "%s.existingSecret needs caBundle, or annotations that have it injected" $path) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/*
(list $ COMPONENT SUFFIX WEBHOOK TRUST): the objects that provide the certificate. It also sets
`caBundle` and `annotations` in the dictionary TRUST, for the webhook's configuration. One call does
both, because a second call would make a different CA.
*/}}
{{- define "lodesman.certificate" -}}
{{- $root := first . -}}
{{- $suffix := index . 2 -}}
{{- $webhook := index . 3 -}}
{{- $trust := last . -}}
{{- $namespace := include "lodesman.namespace" $root -}}
{{- $name := include "lodesman.name" (list $root $suffix) -}}
{{- $_ := set $trust "caBundle" (b64enc ($webhook.caBundle | default "")) -}}
{{- $_ := set $trust "annotations" (deepCopy ($webhook.annotations | default dict)) -}}
{{- if $webhook.certManager.enabled }}
{{- $_ := set $trust.annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $namespace $name) }}
{{- include "lodesman.certificate.certManager" (initial .) }}
{{- else if not $webhook.existingSecret }}
{{- /* A new CA at each upgrade would fail every call until the kubelets had the new Secret. */}}
{{- $data := (lookup "v1" "Secret" $namespace $name).data | default dict }}
{{- if not (and (get $data "ca.crt") (get $data "tls.crt") (get $data "tls.key")) }}
{{- $issuer := genCA (printf "lodesman-%s-ca" $suffix) 3650 }}
{{- $issued := genSignedCert $name nil (list (printf "%s.%s.svc" $name $namespace)) 3650 $issuer }}
{{- $data = dict "ca.crt" (b64enc $issuer.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
{{- $_ := set $trust "caBundle" (get $data "ca.crt") }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "lodesman.labels" (slice . 0 2) | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end -}}

{{/* (list $ COMPONENT SUFFIX WEBHOOK): the objects that have cert-manager issue the certificate. */}}
{{- define "lodesman.certificate.certManager" -}}
{{- $root := first . -}}
{{- $suffix := index . 2 -}}
{{- $issuer := (last .).certManager.issuerRef -}}
{{- $namespace := include "lodesman.namespace" $root -}}
{{- $labels := include "lodesman.labels" (slice . 0 2) -}}
{{- $name := include "lodesman.name" (list $root $suffix) -}}
{{- $authority := include "lodesman.name" (list $root (printf "%s-ca" $suffix)) -}}
{{- $selfSigned := include "lodesman.name" (list $root (printf "%s-self-signed" $suffix | trimPrefix "admission-")) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  secretName: {{ include "lodesman.certificate.secret" (list $root $suffix (last .)) }}
  dnsNames:
    - {{ $name }}.{{ $namespace }}.svc
  {{- include "lodesman.fields" (list (last .).certManager.admissionCert "duration" "revisionHistoryLimit") | nindent 2 }}
  issuerRef: {{- $issuer | default (dict "name" $authority) | toYaml | nindent 4 }}
{{- if not $issuer }}
---
# A lasting CA, so that a renewed certificate is trusted before every replica has it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $authority }}
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  isCA: true
  commonName: lodesman-{{ $suffix }}-ca
  duration: {{ ((last .).certManager.rootCert).duration | default "87600h" }}
  {{- include "lodesman.fields" (list (last .).certManager.rootCert "revisionHistoryLimit") | nindent 2 }}
  secretName: {{ $authority }}
  issuerRef:
    name: {{ $selfSigned }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $selfSigned }}
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $authority }}
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  ca:
    secretName: {{ $authority }}
{{- end }}
{{- end -}}
