# An account that may read the manager's metrics, and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab-scraper
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-scraper
rules:
  - nonResourceURLs: [/metrics, /metrics/slis]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-scraper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-scraper}
subjects:
  - {kind: ServiceAccount, name: trimtab-scraper, namespace: kube-system}
