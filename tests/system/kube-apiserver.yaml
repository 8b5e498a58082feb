# A static pod in the shape that kubeadm writes, with fewer flags and volumes.
apiVersion: v1
kind: Pod
metadata:
  annotations:
    kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
  labels: {component: kube-apiserver, tier: control-plane}
  name: kube-apiserver
  namespace: kube-system
spec:
  containers:
  - command:
    - kube-apiserver
    - --advertise-address=192.0.2.10
    - --anonymous-auth=false
    - --secure-port=6443
    env:
    - {name: LOOKS_LIKE_A_BOOLEAN, value: "on"}
    - {name: LOOKS_LIKE_A_NUMBER, value: "0644"}
    image: registry.k8s.io/kube-apiserver:v1.34.3
    livenessProbe:
      timeoutSeconds: 15
      failureThreshold: 8
      httpGet: {host: 192.0.2.10, path: /livez, port: probe-port, scheme: HTTPS}
      initialDelaySeconds: 10
    name: kube-apiserver
    ports:
    - {containerPort: 6443, name: probe-port, protocol: TCP}
    readinessProbe:
      timeoutSeconds: 15
      httpGet: {host: 192.0.2.10, path: "/readyz?exclude=etcd", port: probe-port, scheme: HTTPS}
      periodSeconds: 1
    resources:
      requests: {cpu: 250m}
    startupProbe:
      timeoutSeconds: 15
      failureThreshold: 24
      httpGet: {host: 192.0.2.10, path: /livez, port: probe-port, scheme: HTTPS}
    volumeMounts:
    - {mountPath: /etc/kubernetes/pki, name: k8s-certs, readOnly: true}
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  securityContext:
    seccompProfile: {type: RuntimeDefault}
  volumes:
  - hostPath: {path: /etc/kubernetes/pki, type: DirectoryOrCreate}
    name: k8s-certs
status: {}
