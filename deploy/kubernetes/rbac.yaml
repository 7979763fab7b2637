apiVersion: v1
kind: ServiceAccount
metadata:
  name: navrad
  namespace: navra
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: navrad
  namespace: navra-agents
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: navrad
  namespace: navra-agents
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: navrad
subjects:
  - kind: ServiceAccount
    name: navrad
    namespace: navra
