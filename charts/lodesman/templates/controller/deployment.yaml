{{- if .Values.controller.enabled -}}
{{- $controller := .Values.controller -}}
{{- $selector := include "lodesman.selector" (list . "controller") | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "lodesman.name" (list $ "controller") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lodesman.labels" (list $ "controller" $controller.labels) | nindent 4 }}
  {{- with $controller.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if not $controller.autoscaling.enabled }}
  replicas: {{ $controller.replicaCount }}
  {{- end }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  minReadySeconds: {{ $controller.minReadySeconds }}
  {{- if eq $controller.updateStrategy.type "Recreate" }}
  strategy:
    type: Recreate
  {{- else }}
  strategy: {{- toYaml $controller.updateStrategy | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lodesman.labels" (list . "controller" $controller.podLabels) | nindent 8 }}
      {{- $annotations := deepCopy ($controller.podAnnotations | default dict) }}
      {{- with $controller.trustedCAs }}
      {{- $_ := set $annotations "checksum/authorities" (sha256sum .) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "lodesman.controller.account" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $controller.terminationGracePeriodSeconds }}
      securityContext: {{- include "lodesman.controller.podSecurityContext" . | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "lodesman.fields" (list $controller "nodeSelector" "affinity" "tolerations" "priorityClassName") | nindent 6 }}
      {{- with $controller.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $own := dict "matchLabels" $selector }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $own) | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "lodesman.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "lodesman.controller.arguments" . | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with $controller.extraEnvs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- range $name, $port := $controller.containerPort }}
            - name: {{ $name }}
              containerPort: {{ $port }}
            {{- end }}
            {{- range $protocol, $services := pick .Values "tcp" "udp" }}
            {{- range $port, $_ := $services }}
            - name: {{ $port }}-{{ $protocol }}
              containerPort: {{ $port }}
              protocol: {{ upper $protocol }}
            {{- end }}
            {{- end }}
            {{- if $controller.admissionWebhooks.enabled }}
            - name: webhook
              containerPort: {{ $controller.admissionWebhooks.port }}
            {{- end }}
          {{- include "lodesman.fields" (list $controller "livenessProbe" "readinessProbe" "resources") | nindent 10 }}
          securityContext: {{- toYaml $controller.containerSecurityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: spool
              mountPath: /tmp
            {{- if $controller.admissionWebhooks.enabled }}
            - name: webhook
              mountPath: /etc/lodesman/webhook
              readOnly: true
            {{- end }}
            {{- if $controller.trustedCAs }}
            - name: authorities
              mountPath: /etc/lodesman/authorities
              readOnly: true
            {{- end }}
            {{- with $controller.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: spool
          emptyDir: {{- toYaml ($controller.spool | default dict) | nindent 12 }}
        {{- if $controller.admissionWebhooks.enabled }}
        - name: webhook
          secret:
            secretName: {{ include "lodesman.certificate.secret" (list . "admission" $controller.admissionWebhooks) | quote }}
        {{- end }}
        {{- if $controller.trustedCAs }}
        - name: authorities
          configMap:
            name: {{ include "lodesman.name" (list $ "authorities") }}
        {{- end }}
        {{- with $controller.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
