# Lets Queuesight read YuniKorn's REST API through the service proxy. RBAC cannot limit the path, so this
# also opens the scheduler's state dump and profiler. Leave it out if you give --yunikorn-url.
# Made by `queuesight rbac --yunikorn proxy`; -n names another namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: queuesight-proxy, namespace: yunikorn}
rules:
- apiGroups: ['']
  resources: [services/proxy]
  verbs: [get]
  resourceNames: ['yunikorn-service:9080']
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: queuesight-proxy, namespace: yunikorn}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: queuesight-proxy}
subjects:
- {kind: ServiceAccount, name: queuesight, namespace: queuesight}
