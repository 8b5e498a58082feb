# Apply rbac.yaml first, and give the control plane's instance role iam-policy.json.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodestrap-labeler
  namespace: kube-system
spec:
  replicas: 1 # more do no harm, and need no leader
  selector:
    matchLabels:
      app.kubernetes.io/name: nodestrap-labeler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodestrap-labeler
    spec:
      serviceAccountName: nodestrap-labeler
      priorityClassName: system-cluster-critical
      # The instance role's credentials do not reach a pod network at the default hop limit.
      # With a role for the service account, as on EKS, drop this line and the node selector.
      hostNetwork: true
      dnsPolicy: Default
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: labeler
          image: localhost/nodestrap:0.2.0 # replace with where you pushed it
          args: [labeler]
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
