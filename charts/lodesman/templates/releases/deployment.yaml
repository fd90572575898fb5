{{- if include "lodesman.releases.enabled" . -}}
{{- $releases := .Values.releases -}}
{{- $selector := include "lodesman.selector" (list . "releases") | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "lodesman.name" (list . "releases") }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "releases" $releases.labels) | nindent 4 }}
  {{- with $releases.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ $releases.replicaCount }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  # Pods that are created while no replica answers the webhook roll out unjudged.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lodesman.labels" (list . "releases" $releases.podLabels) | nindent 8 }}
      {{- with $releases.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "lodesman.releases.account" . | quote }}
      {{- include "lodesman.releases.pod" . | nindent 6 }}
      {{- with $releases.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $releases.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $own := dict "matchLabels" $selector }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $own) | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: releases
          {{- include "lodesman.releases.container" . | nindent 10 }}
          args:
            - release
            - controller
            - --webhook=:8443
            - --webhook-certificate=/etc/lodesman/webhook/tls.crt
            - --webhook-key=/etc/lodesman/webhook/tls.key
            {{- with include "lodesman.controller.scope" . }}
            - --watch-namespace={{ . }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: 8443
          {{- include "lodesman.fields" (list $releases "livenessProbe" "readinessProbe") | nindent 10 }}
          volumeMounts:
            - name: webhook
              mountPath: /etc/lodesman/webhook
              readOnly: true
      volumes:
        - name: webhook
          secret:
            secretName: {{ include "lodesman.certificate.secret" (list . "releases" $releases.webhook) | quote }}
{{- end }}
