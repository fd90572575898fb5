# The names follow ingress-nginx's chart, so that its values files can be used as they are. A few
# names that exist only for such files are in docs/values.md. Any other name is refused.
#
# Values marked "templated" may hold Helm templates, such as '{{ .Release.Name }}'.

global:
  image:
    # Put in front of any image's repository that names no registry.
    registry: ""

image:
  # No image is published: build and push one, as docs/install.md says.
  repository: lodesman
  # Empty means the chart's appVersion.
  tag: ""
  # A digest of the form sha256:... If set, it is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The objects' names start with FULLNAME, which is RELEASE-lodesman. nameOverride replaces the word
# lodesman in it, and fullnameOverride all of it.
nameOverride: ""
fullnameOverride: ""
# Installs into this namespace instead of the Helm release's.
namespaceOverride: ""
# Added to every object.
commonLabels: {}
revisionHistoryLimit: 10

rbac:
  create: true
  # With controller.scope.enabled, gives the controller no cluster-wide role.
  scope: false

controller:
  enabled: true
  # Deployment or DaemonSet.
  kind: Deployment
  # Ends the names of the Deployment or DaemonSet, its Service and its ConfigMap.
  name: controller
  containerName: controller

  # The keys of the controller's ConfigMap; see docs/annotations.md. Changes need no restart.
  # Templated.
  config: {}
  configAnnotations: {}
  # Sets the key allow-snippet-annotations; see docs/snippets.md.
  allowSnippetAnnotations: false
  # NAME: VALUE, for every response and for every request to a backend.
  addHeaders: {}
  proxySetHeaders: {}
  # Prefers a Service's endpoints that have a hint for the replica's zone.
  enableTopologyAwareRouting: false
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
    # The names of more IngressClasses for the same controller.
    aliases: []
    # Copied to the IngressClass. Lodesman does not read them.
    parameters: {}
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
    # Writes the address of the controller's Service to each Ingress's status. If this is false, or
    # there is no Service, the addresses of the replicas' nodes are written.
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
  # Should exceed shutdownGracePeriod plus config.worker-shutdown-timeout (240s by default). If it is
  # under a minute, the default shutdownGracePeriod is cut to half of it.
  terminationGracePeriodSeconds: 300

  # Backends see the HTTP port in X-Forwarded-Port. For a port under 1024, the pod gets the safe
  # sysctl net.ipv4.ip_unprivileged_port_start, so it needs no capability. You may add named ports,
  # such as one that an http-snippet opens. If https equals http, that name leads to plain HTTP.
  containerPort:
    http: 80
    https: 443
    healthz: 10254
  # The address that the healthz port listens on. Empty means all addresses.
  healthCheckHost: ""

  # Runs the replicas in their nodes' network. They then get the capability NET_BIND_SERVICE.
  hostNetwork: false
  hostPort:
    # Forwards ports of each replica's node to it, including those of tcp and udp.
    enabled: false
    ports:
      http: 80
      https: 443
  networkPolicy:
    # Admits connections to the replicas' own ports only, and lets them connect anywhere.
    enabled: false

  service:
    enabled: true
    type: LoadBalancer
    # Templated.
    annotations: {}
    # For both this Service and the internal one.
    labels: {}
    external:
      # If this is false, only the internal Service is made.
      enabled: true
      labels: {}
    # A second Service, for an internal load balancer. It takes the same values as the first, and
    # inherits type, ports and targetPorts from it. A LoadBalancer needs annotations.
    internal:
      enabled: false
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
    # allocateLoadBalancerNodePorts and healthCheckNodePort are also passed on, if you set them.
    clusterIP: ""
    clusterIPs: []
    externalIPs: []
    ipFamilies: []
    ipFamilyPolicy: ""
    loadBalancerClass: ""
    loadBalancerIP: ""
    loadBalancerSourceRanges: []
    sessionAffinity: ""
    trafficDistribution: ""

  admissionWebhooks:
    enabled: true
    # Ends the names of the webhook's objects.
    name: admission
    failurePolicy: Fail
    timeoutSeconds: 10
    port: 8443
    annotations: {}
    labels: {}
    # Also takes servicePort, and the fields of a Service's spec that controller.service takes.
    service:
      annotations: {}
    namespaceSelector: {}
    objectSelector: {}
    # By default the chart makes a certificate and keeps it across upgrades. `helm template` and
    # Argo CD cannot read the existing certificate, so with them set certManager or existingSecret.
    certManager:
      enabled: false
      # Empty means a CA that is created for this Helm release.
      issuerRef: {}
      # The duration and revisionHistoryLimit of that CA's Certificate, and of the webhook's.
      rootCert: {}
      admissionCert: {}
    # A kubernetes.io/tls Secret for FULLNAME-admission.NAMESPACE.svc, and its CA in PEM.
    existingSecret: ""
    caBundle: ""

  metrics:
    enabled: true
    # The name of the port in the metrics Service.
    portName: metrics
    # Also takes nodePort, and the fields of a Service's spec that controller.service takes.
    service:
      enabled: true
      servicePort: 10254
      annotations: {}
      labels: {}
    # Also takes namespaceSelector, scrapeTimeout, jobLabel, targetLabels, sampleLimit, targetLimit,
    # labelLimit, labelNameLengthLimit and labelValueLengthLimit.
    serviceMonitor:
      enabled: false
      namespace: ""
      additionalLabels: {}
      annotations: {}
      scrapeInterval: 30s
      honorLabels: false
      relabelings: []
      metricRelabelings: []
    # Alerts for the Prometheus operator; see docs/observability.md.
    prometheusRule:
      enabled: false
      namespace: ""
      additionalLabels: {}
      annotations: {}
      # Includes the rules in files/alerts.yaml.
      defaultRules: true
      # Your own rules.
      rules: []
    # A ConfigMap with files/dashboard.json, labelled for Grafana's sidecar.
    dashboard:
      enabled: false
      namespace: ""
      labels:
        grafana_dashboard: "1"
      annotations: {}

  # Empty means 2, or 1 with hostNetwork or hostPort. A DaemonSet has one replica on each node.
  replicaCount: ""
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    # 0 leaves a target out.
    targetCPUUtilizationPercentage: 70
    targetMemoryUtilizationPercentage: 0
    behavior: {}
    annotations: {}
  # More metrics for that autoscaler.
  autoscalingTemplate: []
  # Scales by a ScaledObject of KEDA instead.
  keda:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    pollingInterval: 30
    cooldownPeriod: 300
    restoreToOriginalReplicaCount: false
    triggers: []
    fallback: {}
    behavior: {}
    scaledObject:
      annotations: {}
  # The PodDisruptionBudget, which is created when there are several replicas. If minAvailable is
  # set, it is used instead of maxUnavailable.
  maxUnavailable: 1
  minAvailable: ""
  unhealthyPodEvictionPolicy: AlwaysAllow
  updateStrategy:
    type: RollingUpdate
    # By default a new replica starts before an old one stops: maxUnavailable 0 and maxSurge 1. With
    # hostNetwork or hostPort it is the other way round.
    rollingUpdate: {}
  # 0 means Kubernetes' default.
  progressDeadlineSeconds: 0
  # Gives load balancers time to find a new replica before an old one stops.
  minReadySeconds: 10

  # Lodesman runs one worker thread for each CPU of the limit, or of the node if there is no limit.
  # extraArgs.workers overrides that.
  resources:
    requests:
      cpu: 100m
      memory: 90Mi
  resizePolicy: []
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
  startupProbe: {}
  # The image has no shell, so a hook cannot run a command. Draining needs no hook.
  lifecycle: {}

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
    # If this is false, mount a token yourself.
    automountServiceAccountToken: true

  # A constraint without a labelSelector gets one that selects these replicas. Templated.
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
  # Templated.
  affinity: {}
  tolerations: []
  priorityClassName: ""
  runtimeClassName: ""

  # Empty means ClusterFirst, or ClusterFirstWithHostNet with hostNetwork.
  dnsPolicy: ""
  dnsConfig: {}
  # Templated. The pod's hostname is also passed on, if you set it.
  hostAliases: []

  annotations: {}
  labels: {}
  podAnnotations: {}
  podLabels: {}
  extraEnvs: []
  extraVolumes: []
  extraVolumeMounts: []
  # These run as the user that their image or securityContext names. The second is templated.
  extraContainers: []
  extraInitContainers: []
  shareProcessNamespace: false

  # For the ConfigMaps of the TCP and UDP services.
  tcp:
    annotations: {}
  udp:
    annotations: {}

# PORT: NAMESPACE/SERVICE:PORT, as docs/connections.md says. Each port is added to the Service.
# Templated.
tcp: {}
udp: {}
# Put in front of those ports' names.
portNamePrefix: ""

# A server for the requests that no rule matches, and for custom error pages. Without it, Lodesman
# answers them with 404 itself.
defaultBackend:
  enabled: false
  name: defaultbackend
  image:
    # Empty means global.image.registry, or else registry.k8s.io.
    registry: ""
    image: defaultbackend-amd64
    # If set, it is used instead of registry and image.
    repository: ""
    tag: "1.5"
    digest: ""
    pullPolicy: IfNotPresent
    # These make the container's security context, unless containerSecurityContext is set.
    runAsNonRoot: true
    runAsUser: 65534
    runAsGroup: 65534
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    seccompProfile:
      type: RuntimeDefault
  port: 8080
  # Also takes the fields of a Service's spec that controller.service takes.
  service:
    servicePort: 80
    annotations: {}
  networkPolicy:
    enabled: false
  serviceAccount:
    create: true
    name: ""
    automountServiceAccountToken: false
  # ConfigMaps to create, such as for error pages. Each has a name, data, and labels if you like.
  extraConfigMaps: []

  # The rest mean what they do under controller.
  replicaCount: 1
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 2
    targetCPUUtilizationPercentage: 50
    targetMemoryUtilizationPercentage: 50
    annotations: {}
  maxUnavailable: 1
  minAvailable: ""
  unhealthyPodEvictionPolicy: AlwaysAllow
  updateStrategy: {}
  minReadySeconds: 0
  resources: {}
  livenessProbe:
    httpGet:
      path: /healthz
      port: http
    initialDelaySeconds: 30
    timeoutSeconds: 5
  readinessProbe:
    httpGet:
      path: /healthz
      port: http
    periodSeconds: 5
    timeoutSeconds: 5
    failureThreshold: 6
  podSecurityContext: {}
  containerSecurityContext: {}
  topologySpreadConstraints: []
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  priorityClassName: ""
  runtimeClassName: ""
  labels: {}
  podAnnotations: {}
  podLabels: {}
  extraArgs: {}
  extraEnvs: []
  # Templated.
  extraVolumes: []
  extraVolumeMounts: []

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
  # Makes every profile fill one node before it starts on the next.
  packing: false
  # Flags of `lodesman scheduler`, without their dashes.
  extraArgs: {}

  # HTTPS, for probes and metrics.
  containerPort: 10259

  # Gives the scheduler the new pods of each namespace with the label lodesman/scheduler=PROFILE.
  webhook:
    enabled: false
    # The profile. Empty means the first.
    schedulerName: ""
    annotations: {}
    # The certificate has the same sources as that of releases.webhook.
    certManager:
      enabled: false
      issuerRef: {}
    # A kubernetes.io/tls Secret for FULLNAME-scheduler-webhook.NAMESPACE.svc, and its CA in PEM.
    existingSecret: ""
    caBundle: ""

  # FlowSchemas that give its requests the priority that kube-scheduler's have in the API server.
  flowSchema:
    create: true
  # A PriorityClass for its pods, unless priorityClassName names another.
  priorityClass:
    create: true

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
