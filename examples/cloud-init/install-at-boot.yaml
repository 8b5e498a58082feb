#cloud-config
# For an image that has only containerd and kubelet. Put in where you keep the deb, and its line of SHA256SUMS.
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

# This runs once. On later boots nodestrap.service, which the package enables, does the work.
runcmd:
  - set -e
  - curl -fsSL --retry 5 -o /root/nodestrap.deb https://packages.example.test/nodestrap_amd64.deb
  - echo "1111111111111111111111111111111111111111111111111111111111111111  /root/nodestrap.deb" | sha256sum --check
  - dpkg --install /root/nodestrap.deb
  - nodestrap apply
