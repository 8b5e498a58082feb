"""The shell script with which a bare machine usually becomes a node: download, configure, and `kubeadm join`."""

import hashlib
import shlex

from testbed import ControlPlane, Mirror, kubeadm
from testbed.publishers import LAYOUTS, REAL, Publishers

# Where each download goes: a program's path, or the directory that an archive is unpacked in.
TARGETS = {
    "containerd": "/usr/local",
    "runc": "/usr/local/sbin/runc",
    "cni-plugins": "/opt/cni/bin",
    "kubelet": "/usr/bin/kubelet",
}
KUBEADM = "/usr/bin/kubeadm"
CONTAINERD_UNIT = """[Unit]
After=network.target
[Service]
ExecStartPre=-/sbin/modprobe overlay
ExecStart=/usr/local/bin/containerd
Type=notify
Delegate=yes
KillMode=process
Restart=always
[Install]
WantedBy=multi-user.target
"""
SET_UP = """modprobe -a overlay br_netfilter
sysctl -q -p /etc/sysctl.d/k8s.conf
mkdir -p /etc/containerd
containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' >/etc/containerd/config.toml
systemctl enable --now containerd
systemctl enable --no-reload kubelet"""


def usual_script(publishers: Publishers, mirror: Mirror, plane: ControlPlane) -> tuple[str, str]:
    """The script, and the commands that take its work off the machine again. It puts kubeadm on the mirror."""

    def download(path: str, target: str, is_archive: bool) -> str:
        digest = hashlib.sha256((mirror.dir / path).read_bytes()).hexdigest()
        fetch = f"curl -fsSL -o /root/download {mirror.guest_url}/{path}"
        verify = f"echo '{digest}  /root/download' | sha256sum --check --quiet"
        unpack = f"mkdir -p {target}; tar -xzf /root/download -C {target}"
        move = f"chmod 755 /root/download; mv /root/download {target}"
        return f"{fetch}\n{verify}\n{unpack if is_archive else move}"

    steps = []
    for component, target in TARGETS.items():
        path = publishers.path(component, REAL[component]).relative_to(mirror.dir)
        steps.append(download(str(path), target, is_archive=LAYOUTS[component][1] is not None))
    (mirror.dir / "kubeadm").write_bytes(kubeadm.program().read_bytes())
    steps.append(download("kubeadm", KUBEADM, is_archive=False))

    files = kubeadm.packaged_files() | {
        "/etc/systemd/system/containerd.service": CONTAINERD_UNIT,
        "/etc/modules-load.d/k8s.conf": "overlay\nbr_netfilter\n",
        "/etc/sysctl.d/k8s.conf": "net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\n",
    }
    steps.append("mkdir -p /usr/lib/systemd/system/kubelet.service.d")
    steps += [f"printf %s {shlex.quote(text)} >{path}" for path, text in files.items()]
    steps += [SET_UP, kubeadm.join_command(plane)]

    programs = f"/usr/local/bin/* /opt/cni {TARGETS['runc']} {TARGETS['kubelet']} {KUBEADM}"
    undo = (
        f"systemctl disable --no-reload containerd kubelet; rm -rf {programs} {' '.join(files)} /etc/containerd;"
        "systemctl daemon-reload; modprobe -r br_netfilter"
    )
    return "\n".join(steps), undo
