image:
  repository: queuesight
  tag: ""  # default: the chart's appVersion
  digest: ""  # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []  # - name: NAME

# The address that browsers use, such as https://tools.example.com/queuesight. It gives the Ingress or HTTPRoute its
# host, and its path is the path prefix. Without it, use kubectl port-forward.
url: ""

# Each has a name, and either inCluster or a kubeconfig in an existing Secret.
clusters:
  - name: default
    inCluster: true
  # - name: east
  #   kubeconfig: {name: queuesight-east, key: kubeconfig}
  #   context: ""
  #   kueueVersion: 0.19.2
  #   yunikornVersion: 1.9.0
  #   yunikornUrl: http://yunikorn-service.yunikorn:9080
  #   multikueueName: east
  #   prometheus:  # to measure the use of GPUs
  #     url: http://prometheus-operated.monitoring:9090
  #     selector: cluster="east"
  #     username: ""
  #     headers: {X-Scope-OrgID: research}
  #     secrets:  # keys of existing Secrets: any of token, password, headers and ca
  #       token: {name: queuesight-prometheus, key: token}

# Keys of existing Secrets, which are mounted as files. The chart makes no Secret. One with no name is not used.
secrets:
  adminPassword: {name: "", key: admin-password}  # of the user `admin`; without it, run `queuesight link` in the pod
  metricsToken: {name: "", key: metrics-token}  # at least 32 characters
  oidcClientSecret: {name: "", key: oidc-client-secret}
  oidcCa: {name: "", key: ca.crt}  # the identity provider's private CA, as PEM
  secretKey: {name: "", key: secret-key}  # at least 50 characters; in sqlite mode, one is made on the volume
  databaseUrl: {name: "", key: database-url}
  redisUrl: {name: "", key: redis-url}

# sqlite: one pod, with its database on a volume.
# postgres: web replicas, Celery workers and beat. It needs secrets.secretKey, databaseUrl and redisUrl.
mode: sqlite

# Each is a QUEUESIGHT_* setting: pollSeconds is QUEUESIGHT_POLL_SECONDS. An empty one keeps its default.
settings:
  pollSeconds: 15
  logFormat: json
  historyDays:
  historyMonths:
  idleMinutes:
  requestsPerMinute:
  runSeconds:
  teamLabel: ""
  groupLabel: ""
  submitterKey: ""
  adminContact: ""
  clusterName: ""  # the cluster that a grant means when it names none (default: default)
  showTeams: false
  roleBindings: false  # also lets the ClusterRole list roles and bindings
  passwords: true

# Each is a QUEUESIGHT_OIDC_* setting.
oidc:
  issuer: ""
  clientId: ""
  name: ""
  scopes: []
  usernameClaim: ""
  groupsClaim: ""
  adminGroups: []  # one whole name to an item, such as /admins or "CN=Ops,OU=Groups,DC=example,DC=com"
  reviewerGroups: []
  bindingClaim: ""  # the API server's username claim, for RoleBindings that name a user
  userPrefix: ""
  groupPrefix: ""

persistence:  # in sqlite mode. The claim outlives the release
  existingClaim: ""
  storageClass: ""  # default: the cluster's. SQLite needs a block volume, not NFS
  size: 10Gi

web:
  replicas: 2  # in postgres mode
  resources:
    requests: {cpu: 250m, memory: 768Mi}
    limits: {memory: 4Gi}
worker:
  replicas: 1
  concurrency: 2  # polls at once, in each replica
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
runs:
  replicas: 1
  concurrency: 1  # previews, plans and lints at once, in each replica
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {memory: 4Gi}
chores:
  replicas: 1
  concurrency: 2  # so that a slow notification holds up no roll-up
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {memory: 2Gi}
beat:
  resources:
    requests: {cpu: 20m, memory: 192Mi}
    limits: {memory: 512Mi}
migration:
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}

serviceAccount:
  create: true
  name: ""  # default: the name of the Service
  annotations: {}

rbac:
  create: true
  kueueConfigMap: kueue-manager-config
  extraResources: []  # Kueue's external frameworks, to list and watch: - {apiGroup: example.com, resource: myjobs}
  yunikorn:
    enabled: false  # a Role in its namespace, to find its Service and read its ConfigMaps
    namespace: yunikorn
    # A second Role, to read its REST API through the service proxy. RBAC cannot limit the path, so this also opens
    # the scheduler's state dump and profiler. Leave it off if the cluster has a yunikornUrl.
    proxy: false
    service: yunikorn-service:9080

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  enabled: false
  className: ""
  tlsSecret: ""
  annotations: {}

httpRoute:
  enabled: false
  parentRefs: []  # - {name: GATEWAY, namespace: NAMESPACE}
  annotations: {}

networkPolicy:
  enabled: true  # closes every port but the web pods' one
  from: []  # who may reach that port, as NetworkPolicy peers (default: anyone)
  egress: []  # NetworkPolicy egress rules. With any, all else but DNS is refused, Prometheus too

serviceMonitor:
  enabled: false  # needs secrets.metricsToken
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
grafanaDashboard:
  enabled: false  # a ConfigMap, for Grafana's sidecar
  labels: {grafana_dashboard: "1"}

# For every pod.
podSecurityContext: {}  # such as runAsUser. fsGroup is 10001, except on OpenShift, which assigns one
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
extraEnv: {}  # NAME: "value"
extraVolumes: []
extraVolumeMounts: []
