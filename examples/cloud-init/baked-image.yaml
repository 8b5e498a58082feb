#cloud-config
# For an image that has nodestrap, containerd and kubelet. nodestrap.service finds this file, at every boot.
# `kubeadm token create --print-join-command` prints the three values of [cluster].
write_files:
  - path: /etc/nodestrap/config.toml
    permissions: "0600"
    content: |
      [cluster]
      api-server = "https://api.example.test:6443"
      ca-hash = "sha256:0000000000000000000000000000000000000000000000000000000000000000"
      bootstrap-token = "abcdef.0123456789abcdef"

      [node]
      name = "{instance-id}"
      labels = { "example.test/zone" = "{zone}" }
