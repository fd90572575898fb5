{{- if .Values.scheduler.enabled -}}
{{- $scheduler := .Values.scheduler -}}
{{- $selector := include "lodesman.selector" (list . "scheduler") | fromYaml -}}
{{- $hasWebhook := include "lodesman.scheduler.webhookProfile" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "lodesman.name" (list . "scheduler") }}
  namespace: {{ include "lodesman.namespace" . | quote }}
  labels: {{- include "lodesman.labels" (list . "scheduler" $scheduler.labels) | nindent 4 }}
  {{- with $scheduler.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ $scheduler.replicaCount }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  strategy:
    {{- if include "lodesman.scheduler.lease" . }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    # Nothing else would keep an old replica and a new one from placing pods at once.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lodesman.labels" (list . "scheduler" $scheduler.podLabels) | nindent 8 }}
      {{- /* The scheduler reloads the rest of its configuration. */}}
      {{- $fixed := pick $scheduler.config "clientConnection" "leaderElection" }}
      {{- $checksum := dict "checksum/connection" (toYaml $fixed | sha256sum) }}
      annotations: {{- merge $checksum ($scheduler.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "lodesman.scheduler.account" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext: {{- toYaml $scheduler.podSecurityContext | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "lodesman.fields" (list $scheduler "nodeSelector" "affinity" "tolerations") | nindent 6 }}
      {{- with include "lodesman.scheduler.priorityClass" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $scheduler.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $own := dict "matchLabels" $selector }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $own) | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: scheduler
          image: {{ include "lodesman.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "lodesman.scheduler.arguments" . | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            {{- with $scheduler.extraEnvs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: https
              containerPort: {{ $scheduler.containerPort }}
            {{- if $hasWebhook }}
            - name: webhook
              containerPort: 8443
            {{- end }}
          {{- include "lodesman.fields" (list $scheduler "livenessProbe" "readinessProbe" "resources") | nindent 10 }}
          securityContext: {{- toYaml $scheduler.containerSecurityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/lodesman/scheduler
              readOnly: true
            {{- if $hasWebhook }}
            - name: webhook
              mountPath: /etc/lodesman/webhook
              readOnly: true
            {{- end }}
            {{- with $scheduler.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "lodesman.name" (list . "scheduler") }}
        {{- if $hasWebhook }}
        - name: webhook
          secret:
            secretName: {{ include "lodesman.certificate.secret" (list . "scheduler-webhook" $scheduler.webhook) | quote }}
        {{- end }}
        {{- with $scheduler.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
