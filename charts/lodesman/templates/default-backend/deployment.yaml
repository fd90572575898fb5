{{- if include "lodesman.defaultBackend.enabled" . -}}
{{- $backend := .Values.defaultBackend -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lodesman.defaultBackend.metadata" . | nindent 2 }}
spec:
  {{- if not ($backend.autoscaling).enabled }}
  replicas: {{ $backend.replicaCount }}
  {{- end }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- include "lodesman.fields" (list $backend "minReadySeconds") | nindent 2 }}
  {{- with $backend.updateStrategy }}
  strategy: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- include "lodesman.selector" (list . "default-backend") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lodesman.labels" (list . "default-backend" $backend.podLabels $backend.labels) | nindent 8 }}
      {{- with $backend.podAnnotations }}
      annotations: {{- include "lodesman.strings" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "lodesman.defaultBackend.account" . | quote }}
      automountServiceAccountToken: {{ ($backend.serviceAccount).automountServiceAccountToken | default false }}
      {{- with $backend.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "lodesman.fields" (list .Values "imagePullSecrets") | nindent 6 }}
      {{- include "lodesman.placement" (list . "default-backend" $backend) | nindent 6 }}
      containers:
        - name: default-backend
          image: {{ include "lodesman.defaultBackend.image" . | quote }}
          imagePullPolicy: {{ $backend.image.pullPolicy }}
          {{- with $backend.extraArgs }}
          args: {{- include "lodesman.flags" . | indent 12 }}
          {{- end }}
          {{- with $backend.extraEnvs }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: http
              containerPort: {{ $backend.port }}
          {{- include "lodesman.fields" (list $backend "livenessProbe" "readinessProbe" "resources") | nindent 10 }}
          {{- $context := set (include "lodesman.imageSecurity" $backend.image | fromYaml) "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{- $backend.containerSecurityContext | default $context | toYaml | nindent 12 }}
          {{- with $backend.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $backend.extraVolumes }}
      volumes: {{- include "lodesman.expand" (list $ (toYaml .)) | nindent 8 }}
      {{- end }}
{{- end }}
