"""The EKS machine image in outline, and what nodeadm leaves on it."""

MARKER = "/run/nodeadm/init"
ARGUMENTS_FILE = "/etc/eks/kubelet/environment"
SOCI_SOCKET = "/run/soci-snapshotter-grpc/soci-snapshotter-grpc.sock"
SOCI_DROP_IN = "/etc/systemd/system/containerd.service.d/10-soci-snapshotter.conf"
PROVIDER = "/etc/eks/image-credential-provider/ecr-credential-provider"
KUBELET_UNIT = f"""[Unit]
Wants=containerd.service
After=containerd.service
[Service]
Slice=runtime.slice
EnvironmentFile={ARGUMENTS_FILE}
ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS
Restart=on-failure
RestartSec=5
"""
# nodeadm's output for a NodeConfig with FastImagePull, a taint and a variable for containerd.
LEFT_BY_NODEADM = {
    ARGUMENTS_FILE: 'NODEADM_KUBELET_ARGS="--register-with-taints=old=1:NoSchedule"\n',
    "/etc/containerd/config.toml": f"""version = 3
[plugins.'io.containerd.cri.v1.images']
snapshotter = "soci"
[proxy_plugins.soci]
type = "snapshot"
address = "{SOCI_SOCKET}"
""",
    SOCI_DROP_IN: "[Unit]\nRequires=soci-snapshotter.service\nAfter=soci-snapshotter.service\n",
    "/etc/systemd/system/containerd.service.d/environment.conf": '[Service]\nEnvironment="NO_PROXY=old.test"\n',
}
