# All that `nodestrap labeler` needs from the cluster. The Deployment uses the service account;
# the systemd unit can use a client certificate with the common name nodestrap-labeler.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodestrap-labeler
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodestrap-labeler
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodestrap-labeler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodestrap-labeler
subjects:
  - kind: ServiceAccount
    name: nodestrap-labeler
    namespace: kube-system
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: nodestrap-labeler
