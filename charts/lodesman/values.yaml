# The names follow ingress-nginx's chart where they can. values.schema.json refuses any value that
# is not listed here.

image:
  # No image is published: build and push one, as docs/install.md says.
  repository: lodesman
  # Empty means the chart's appVersion.
  tag: ""
  # A digest of the form sha256:... If set, it is used instead of the tag.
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

  # The keys of the controller's ConfigMap; see docs/annotations.md. Changes need no restart.
  config: {}
  # Flags of `lodesman ingress`, without their dashes. The chart adjusts its RBAC rules to
  # update-status, publish-status-address, default-ssl-certificate and default-backend-service.
  extraArgs: {}
  # PEM certificates of CAs to trust for auth servers, mirrors and ExternalNames, in addition to the
  # public CAs and the cluster's own. A change replaces the pods.
  trustedCAs: ""

  ingressClassResource:
    # Creates the IngressClass. Even if this is false, Lodesman serves every IngressClass whose
    # spec.controller equals controllerValue.
    enabled: true
    name: nginx
    default: false
    controllerValue: k8s.io/ingress-nginx
    annotations: {}
  # The value of the kubernetes.io/ingress.class annotation to serve. Empty means
  # ingressClassResource.name.
  ingressClass: ""
  ingressClassByName: false
  watchIngressWithoutClass: false

  scope:
    # Serves only one namespace, and does not read other namespaces' Secrets.
    enabled: false
    # That namespace. Empty means the Helm release's.
    namespace: ""
    # Instead of one namespace, serves those with these labels, such as team=shop. The controller
    # then keeps its cluster-wide permissions.
    namespaceSelector: ""

  publishService:
    # Writes the address of the controller's Service to each Ingress's status. If false, the
    # addresses of the replicas' nodes are written.
    enabled: true
    # Publishes another Service's address instead. Give it as NAMESPACE/NAME.
    pathOverride: ""
  reportNodeInternalIp: false
  # The name of the Lease for leader election. Empty means FULLNAME-leader.
  electionID: ""
  # How long replicas wait before they replace a silent leader, such as 30s.
  electionTTL: ""

  # Seconds that a stopping replica keeps serving while unready, so that load balancers can drop it.
  shutdownGracePeriod: 30
  # Must exceed shutdownGracePeriod plus config.worker-shutdown-timeout (240s by default).
  terminationGracePeriodSeconds: 300

  # Backends see the HTTP port in X-Forwarded-Port. For a port under 1024, the pod gets the safe
  # sysctl net.ipv4.ip_unprivileged_port_start, so it needs no capability.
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
      # Node ports for the TCP and UDP services, as PORT: NODEPORT.
      tcp: {}
      udp: {}
    appProtocol: true
    # Set this to Local to preserve clients' addresses.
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
    # By default the chart makes a certificate and keeps it across upgrades. `helm template` and
    # Argo CD cannot read the existing certificate, so with them set certManager or existingSecret.
    certManager:
      enabled: false
      # Empty means a CA that is created for this Helm release.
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
  # The PodDisruptionBudget, which is created when there are several replicas. If minAvailable is
  # set, it is used instead of maxUnavailable.
  maxUnavailable: 1
  minAvailable: ""
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  # Gives load balancers time to find a new replica before an old one stops.
  minReadySeconds: 10

  # Lodesman runs one worker thread for each CPU of the limit, or of the node if there is no limit.
  # extraArgs.workers overrides that.
  resources:
    requests:
      cpu: 100m
      memory: 90Mi
  # The emptyDir at /tmp, which holds large request bodies. The container can write nowhere else.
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

  # A constraint without a labelSelector gets one that selects these replicas.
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

# Gateway API, which the controller's proxies serve beside the Ingresses; see docs/gateway.md.
# The chart does not install its CRDs.
gateway:
  # Grants the permissions for it, which include managing Services in the Helm release's namespace.
  # It needs controller.enabled, and follows controller.scope.
  enabled: false
  # Lodesman serves every GatewayClass whose spec.controllerName equals this. Two installations that
  # watch the same namespaces need different names here, and for className.
  controllerName: lodesman/gateway
  className: lodesman
  # true, false or auto, which creates the GatewayClass if the cluster has its CRD. `helm template`
  # cannot see the cluster, so with it set true.
  createClass: auto
  service:
    # The type of the Service that each Gateway gets: LoadBalancer, NodePort or ClusterIP.
    type: LoadBalancer

# The release controller, which runs a canary for each new revision of an annotated Deployment.
# It needs controller.enabled, and follows controller.scope.
releases:
  enabled: false

  # The webhook that holds new pods.
  webhook:
    annotations: {}
    # By default the chart makes a certificate and keeps it across upgrades. `helm template` and
    # Argo CD cannot read the existing certificate, so with them set certManager or existingSecret.
    certManager:
      enabled: false
      # Empty means a CA that is created for this Helm release.
      issuerRef: {}
    # A kubernetes.io/tls Secret for FULLNAME-releases.NAMESPACE.svc, and its CA in PEM.
    existingSecret: ""
    caBundle: ""

  metrics:
    serviceMonitor:
      enabled: false
      namespace: ""
      additionalLabels: {}
      scrapeInterval: 30s
      # The metrics' `namespace` label is the Deployment's, and Prometheus would otherwise rename it.
      honorLabels: true
      relabelings: []
      metricRelabelings: []
      # Metrics are served with the webhook's certificate, which Prometheus does not trust.
      tlsConfig:
        insecureSkipVerify: true

  # Every replica answers the webhook, and one of them judges.
  replicaCount: 2
  resources:
    requests:
      cpu: 50m
      memory: 64Mi

  livenessProbe:
    httpGet:
      path: /livez
      port: webhook
      scheme: HTTPS
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 5
  readinessProbe:
    httpGet:
      path: /readyz
      port: webhook
      scheme: HTTPS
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

  serviceAccount:
    create: true
    name: ""
    annotations: {}

  # A constraint without a labelSelector gets one that selects these replicas.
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

  # One replica is the leader, and the others are on standby.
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

  # A constraint without a labelSelector gets one that selects these replicas.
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
