# Names are ingress-nginx's where they fit. values.schema.json refuses any that is not listed here.

image:
  # No image is published: build and push one, as docs/install.md says.
  repository: lodesman
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""
# Added to every object.
commonLabels: {}
revisionHistoryLimit: 10

rbac:
  create: true

controller:
  enabled: true

  # The controller's ConfigMap. Changes apply with no restart.
  config: {}
  # Flags of `lodesman ingress`, without their dashes. The permissions follow update-status,
  # publish-status-address, default-ssl-certificate and default-backend-service.
  extraArgs: {}
  # PEM certificates of authorities that auth servers, mirrors and ExternalNames may be signed by,
  # beside the public ones and the cluster's. A change replaces the pods.
  trustedCAs: ""

  ingressClassResource:
    # Creates the IngressClass. Those that name controllerValue are served either way.
    enabled: true
    name: nginx
    default: false
    controllerValue: k8s.io/ingress-nginx
    annotations: {}
  # What the kubernetes.io/ingress.class annotation must say. Empty means the name above.
  ingressClass: ""
  ingressClassByName: false
  watchIngressWithoutClass: false

  scope:
    # Serves one namespace, and reads no other's Secrets.
    enabled: false
    # Empty means the release's.
    namespace: ""
    # Or serves the namespaces with these labels, such as team=shop. Permissions stay cluster-wide.
    namespaceSelector: ""

  publishService:
    # Ingresses' status shows the Service's address; if false, those of the replicas' nodes.
    enabled: true
    # NAMESPACE/NAME of another Service.
    pathOverride: ""
  reportNodeInternalIp: false
  # The Lease. Empty means FULLNAME-leader.
  electionID: ""
  # Such as 30s.
  electionTTL: ""

  # Seconds that a stopping replica serves on, unready, while load balancers take it out.
  shutdownGracePeriod: 30
  # Must exceed that plus the drain, config.worker-shutdown-timeout (240s).
  terminationGracePeriodSeconds: 300

  # The HTTP port is also what X-Forwarded-Port says. For a port under 1024 the pod gets the safe
  # sysctl net.ipv4.ip_unprivileged_port_start, and needs no capability.
  containerPort:
    http: 80
    https: 443
    healthz: 10254

  service:
    enabled: true
    type: LoadBalancer
    annotations: {}
    labels: {}
    enableHttp: true
    enableHttps: true
    ports:
      http: 80
      https: 443
    targetPorts:
      http: http
      https: https
    nodePorts:
      http: ""
      https: ""
      # PORT: NODEPORT
      tcp: {}
      udp: {}
    appProtocol: true
    # Local keeps clients' addresses.
    externalTrafficPolicy: ""
    clusterIP: ""
    externalIPs: []
    ipFamilies: []
    ipFamilyPolicy: ""
    loadBalancerClass: ""
    loadBalancerIP: ""
    loadBalancerSourceRanges: []
    sessionAffinity: ""

  admissionWebhooks:
    enabled: true
    failurePolicy: Fail
    timeoutSeconds: 10
    port: 8443
    annotations: {}
    namespaceSelector: {}
    objectSelector: {}
    # By default the chart makes a certificate and keeps it across upgrades. `helm template` cannot
    # see the one to keep, so with it, or with Argo CD, use one of the next two.
    certManager:
      enabled: false
      # Empty means a CA of the release's own.
      issuerRef: {}
    # A kubernetes.io/tls Secret for FULLNAME-admission.NAMESPACE.svc, and its CA in PEM.
    existingSecret: ""
    caBundle: ""

  metrics:
    enabled: true
    service:
      annotations: {}
      labels: {}
    serviceMonitor:
      enabled: false
      namespace: ""
      additionalLabels: {}
      scrapeInterval: 30s
      honorLabels: false
      relabelings: []
      metricRelabelings: []

  replicaCount: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    targetCPUUtilizationPercentage: 70
    behavior: {}
  # The disruption budget, made when there are several replicas. Set minAvailable to use it instead.
  maxUnavailable: 1
  minAvailable: ""
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  # Gives load balancers time to find a new replica before an old one stops.
  minReadySeconds: 10

  # There is a worker per CPU of the limit, or else of the node; extraArgs.workers overrides that.
  resources:
    requests:
      cpu: 100m
      memory: 90Mi
  # The emptyDir at /tmp, which is all that the container can write to.
  spool: {}

  livenessProbe:
    httpGet:
      path: /livez
      port: healthz
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 5
  readinessProbe:
    httpGet:
      path: /readyz
      port: healthz
    periodSeconds: 2
    timeoutSeconds: 2
    failureThreshold: 3

  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  # NAME: VALUE
  sysctls: {}

  serviceAccount:
    create: true
    name: ""
    annotations: {}

  # One without a labelSelector gets the replicas' own.
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      matchLabelKeys: [pod-template-hash]
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      matchLabelKeys: [pod-template-hash]
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  priorityClassName: ""

  annotations: {}
  labels: {}
  podAnnotations: {}
  podLabels: {}
  extraEnvs: []
  extraVolumes: []
  extraVolumeMounts: []

# PORT: NAMESPACE/SERVICE:PORT, as docs/connections.md says. Each port is added to the Service.
tcp: {}
udp: {}

scheduler:
  enabled: false

  # A v1 KubeSchedulerConfiguration; apiVersion and kind may be left out.
  # Changes apply with no restart, except those to clientConnection and leaderElection.
  # The Lease is FULLNAME-scheduler in the release's namespace, or kube-system/kube-scheduler if a
  # profile is default-scheduler. leaderElection.resourceName and .resourceNamespace override that.
  config:
    profiles:
      - schedulerName: lodesman
  # Flags of `lodesman scheduler`, without their dashes.
  extraArgs: {}

  # HTTPS, for probes and metrics.
  containerPort: 10259

  metrics:
    enabled: true
    service:
      annotations: {}
      labels: {}
    serviceMonitor:
      enabled: false
      namespace: ""
      additionalLabels: {}
      scrapeInterval: 30s
      honorLabels: false
      relabelings: []
      metricRelabelings: []
      # The certificate is self-signed, unless extraArgs names one.
      tlsConfig:
        insecureSkipVerify: true

  # One leads, and the others stand by.
  replicaCount: 2
  resources:
    requests:
      cpu: 100m
      memory: 64Mi

  livenessProbe:
    httpGet:
      path: /livez
      port: https
      scheme: HTTPS
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 5
  readinessProbe:
    httpGet:
      path: /readyz
      port: https
      scheme: HTTPS
    periodSeconds: 5
    timeoutSeconds: 5
    failureThreshold: 3

  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]

  serviceAccount:
    create: true
    name: ""
    annotations: {}

  # One without a labelSelector gets the replicas' own.
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      matchLabelKeys: [pod-template-hash]
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  priorityClassName: ""

  annotations: {}
  labels: {}
  podAnnotations: {}
  podLabels: {}
  extraEnvs: []
  extraVolumes: []
  extraVolumeMounts: []
