"""What the real `kubeadm join` needs of a cluster and of a machine."""

import shutil
from pathlib import Path

from .control_plane import RBAC, ControlPlane
from .paths import REPOSITORY
from .process import run

_PACKAGED_ROOT = REPOSITORY / "tests/cases/kubeadm-1.34-spot/root"
_PACKAGED_PATHS = (
    "usr/lib/systemd/system/kubelet.service",
    "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
    "etc/default/kubelet",
)


def program() -> Path:
    found = shutil.which("kubeadm")
    if not found:
        raise RuntimeError("kubeadm is missing: run `tests/testbed/install`")
    return Path(found)


def packaged_files() -> dict[str, str]:
    """kubelet's unit files, as the packages of kubelet and kubeadm install them, by path."""
    return {f"/{path}": (_PACKAGED_ROOT / path).read_text() for path in _PACKAGED_PATHS}


def join_command(plane: ControlPlane) -> str:
    address = plane.guest_url.removeprefix("https://")
    return f"kubeadm join {address} --token {plane.token} --discovery-token-ca-cert-hash {plane.ca.kubeadm_hash}"


def publish_config(plane: ControlPlane) -> None:
    """Put into the cluster what `kubeadm init` leaves there for nodes that join, with kubeadm's own defaults."""
    defaults = run("kubeadm", "config", "print", "init-defaults", "--component-configs", "KubeletConfiguration").stdout
    documents = defaults.split("---\n")
    for name, key, kind in [
        ("kubeadm-config", "ClusterConfiguration", "ClusterConfiguration"),
        ("kubelet-config", "kubelet", "KubeletConfiguration"),
    ]:
        (document,) = [text for text in documents if f"kind: {kind}\n" in text]
        config_map = {"metadata": {"name": name}, "data": {key: document}}
        plane.admin.post("/api/v1/namespaces/kube-system/configmaps", config_map)
    rule = {"apiGroups": [""], "resources": ["configmaps", "nodes"], "verbs": ["get"]}
    plane.admin.post(f"{RBAC}/clusterroles", {"metadata": {"name": "kubeadm-join"}, "rules": [rule]})
    binding = {
        "metadata": {"name": "kubeadm-join"},
        "roleRef": {"kind": "ClusterRole", "name": "kubeadm-join"},
        "subjects": [{"kind": "Group", "name": group} for group in ("system:bootstrappers", "system:nodes")],
    }
    plane.admin.post(f"{RBAC}/clusterrolebindings", binding)
