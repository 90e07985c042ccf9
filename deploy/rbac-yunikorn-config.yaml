# Lets Queuesight find YuniKorn's Service and read its ConfigMaps.
# Made by `queuesight rbac --yunikorn config`; -n names another namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: queuesight-config, namespace: yunikorn}
rules:
- apiGroups: ['']
  resources: [services]
  verbs: [list]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [get]
  resourceNames: [yunikorn-defaults, yunikorn-configs]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: queuesight-config, namespace: yunikorn}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: queuesight-config}
subjects:
- {kind: ServiceAccount, name: queuesight, namespace: queuesight}
