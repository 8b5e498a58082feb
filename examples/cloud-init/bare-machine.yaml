#cloud-config
# For a stock image without kubelet or a container runtime. Put in where you keep the deb, and its line of SHA256SUMS.
# `kubeadm token create --print-join-command` prints the three values of [cluster], and `nodestrap components pin` the
# hashes.
write_files:
  - path: /etc/nodestrap/config.toml
    permissions: "0600"
    content: |
      [cluster]
      api-server = "https://api.example.test:6443"
      ca-hash = "sha256:0000000000000000000000000000000000000000000000000000000000000000"
      bootstrap-token = "abcdef.0123456789abcdef"

      [components.kubelet]
      version = "1.34.3"
      sha256 = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

      [components.containerd]
      version = "2.1.9"
      sha256 = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"

      [components.runc]
      version = "1.3.3"
      sha256 = "cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc"

      [components.cni-plugins]
      version = "1.8.0"
      sha256 = "dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd"

# This runs once. On later boots nodestrap.service, which the package enables, does the work.
runcmd:
  - set -e
  - curl -fsSL --retry 5 -o /root/nodestrap.deb https://packages.example.test/nodestrap_amd64.deb
  - echo "1111111111111111111111111111111111111111111111111111111111111111  /root/nodestrap.deb" | sha256sum --check
  - dpkg --install /root/nodestrap.deb
  - nodestrap apply
