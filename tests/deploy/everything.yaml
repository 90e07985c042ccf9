# Values that turn on every part of the chart.
mode: postgres
url: https://tools.example.com/queuesight
clusters:
  - {name: hub, inCluster: true, kueueVersion: 0.19.2}
  - name: east
    kubeconfig: {name: east}
    multikueueName: worker-east
    prometheus:
      url: https://mimir.example.com/prometheus
      selector: cluster="east"
      headers: {X-Scope-OrgID: research, X-Team: ops}
      secrets:
        token: {name: mimir, key: token}
secrets:
  adminPassword: {name: queuesight}
  metricsToken: {name: queuesight}
  oidcClientSecret: {name: queuesight}
  oidcCa: {name: corp-ca}
  secretKey: {name: queuesight}
  databaseUrl: {name: postgres, key: uri}
  redisUrl: {name: queuesight}
settings:
  pollSeconds: 2
  historyDays: 7
  historyMonths: 13
  idleMinutes: 90
  requestsPerMinute: 2000000
  teamLabel: example.com/team
  groupLabel: example.com/group
  submitterKey: example.com/user
  adminContact: 'the "platform" team: #help, $(HOME)'
  clusterName: hub
  showTeams: true
  roleBindings: true
oidc:
  issuer: https://id.example.com
  clientId: "12345"
  name: Example
  scopes: [openid, groups]
  usernameClaim: sub
  groupsClaim: teams
  reviewerGroups: [finance, capacity planning, "CN=R&D,DC=example,DC=com"]
  bindingClaim: oid
  userPrefix: "oidc:"
  groupPrefix: "oidc:"
rbac:
  extraResources: [{apiGroup: example.com, resource: trainings}]
  yunikorn: {enabled: true, proxy: true}
ingress: {enabled: true, className: nginx, tlsSecret: tools-tls}
httpRoute: {enabled: true, parentRefs: [{name: public, namespace: gateways}]}
networkPolicy:
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gateways}}}]
  egress: [{ports: [{port: 443}, {port: 5432}, {port: 6379}, {port: 6443}]}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true}
grafanaDashboard: {enabled: true}
imagePullSecrets: [{name: registry}]
podLabels: {team: platform}
podAnnotations: {example.com/owner: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: system, operator: Exists}]
extraEnv: {TZ: UTC}
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /mnt}]
