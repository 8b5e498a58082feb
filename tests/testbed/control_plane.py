"""Real etcd, kube-apiserver and kube-controller-manager. Pods name their node, unless `start_scheduler` is called."""

import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .kube import Kube
from .paths import BUSYBOX_IMAGE, HOST_FROM_GUEST, scratch
from .pki import Cert, Identity, kubeconfig
from .process import Argument, Process, Result, Service, run, wait_for

PORT = 6443
RBAC = "/apis/rbac.authorization.k8s.io/v1"
CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
CONTROLLERS = (
    "bootstrapsigner",
    "csrapproving",
    "csrsigning",
    "disruption",
    "nodelifecycle",
    "root-ca-cert-publisher",
    "serviceaccount",
)
CSR_ROLES = "system:certificates.k8s.io:certificatesigningrequests"
BINDINGS = {
    "bootstrap-csr": ("system:node-bootstrapper", "system:bootstrappers"),
    "bootstrap-approve": (f"{CSR_ROLES}:nodeclient", "system:bootstrappers"),
    "renew-approve": (f"{CSR_ROLES}:selfnodeclient", "system:nodes"),
}


def _binding(name: str, kind: str, role: str, group: str) -> dict[str, Any]:
    subjects = [{"kind": "Group", "name": group}]
    return {"metadata": {"name": name}, "roleRef": {"kind": kind, "name": role}, "subjects": subjects}


def _is_ready(item: Any) -> bool:
    status = item["status"]
    if not any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", [])):
        raise AssertionError(f"not Ready: {status.get('conditions')} {status.get('containerStatuses', '')}")
    return True


class ControlPlane(Service):
    url = f"https://127.0.0.1:{PORT}"
    guest_url = f"https://{HOST_FROM_GUEST}:{PORT}"
    token: str  # a bootstrap token that has signed cluster-info

    def __init__(
        self, *, anonymous: bool = True, flags: Sequence[str] = (), controllers: Sequence[str] = CONTROLLERS
    ) -> None:
        """`flags` go last on the API server's command line. Like `anonymous`, they are read at each of its starts."""
        self.anonymous, self.flags, self.controllers = anonymous, list(flags), controllers
        self.dir = scratch("control-plane")
        self.ca = Cert.authority("kubernetes")
        self.serving = self.ca.issue("kube-apiserver", sans=["127.0.0.1", "localhost", HOST_FROM_GUEST, "10.96.0.1"])
        self.admin_cert = self.ca.issue("admin", groups=["system:masters"])
        self.admin = self.client(self.admin_cert)
        self.admin_kubeconfig = self.dir / "admin.kubeconfig"
        self.kubeconfig(self.admin_cert, self.admin_kubeconfig)
        self._signing_key = Cert.create("service-accounts", encoding="traditional").key_path
        self.processes: dict[str, Process] = {}

    def _spawn(self, name: str, *flags: str) -> Process:
        self.processes[name] = Process(name, *flags, log=self.dir / f"{name}.log")
        return self.processes[name]

    def start(self) -> None:
        self.start_etcd()
        self.start_apiserver()
        manager = self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.admin_kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            f"--root-ca-file={self.ca.path}",
            f"--cluster-signing-cert-file={self.ca.path}",
            f"--cluster-signing-key-file={self.ca.key_path}",
            f"--flex-volume-plugin-dir={self.dir}/flex",
            f"--controllers={','.join(self.controllers)}",
        )
        for name in BINDINGS:
            self.bind(name)
        self._publish_cluster_info()
        self.token = self.create_token()
        if "serviceaccount" in self.controllers:
            account = "/api/v1/namespaces/default/serviceaccounts/default"
            manager.wait_for("the default service account", lambda: self.admin.get(account), 60)

    def stop(self) -> None:
        while self.processes:
            self.processes.popitem()[1].kill()
        run("rm", "-rf", self.dir / "etcd")

    def start_scheduler(self) -> None:
        self._spawn(
            "kube-scheduler", f"--kubeconfig={self.admin_kubeconfig}", "--leader-elect=false", "--secure-port=0"
        )

    def start_etcd(self) -> None:
        self._spawn(
            "etcd",
            f"--data-dir={self.dir}/etcd",
            "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379",
            "--listen-peer-urls=http://127.0.0.1:2380",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        ).wait_for_port(2379)

    def stop_etcd(self) -> None:
        self.processes.pop("etcd").kill()

    def start_apiserver(self) -> None:
        self._spawn(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.serving.path}",
            f"--tls-private-key-file={self.serving.key_path}",
            f"--client-ca-file={self.ca.path}",
            f"--anonymous-auth={str(self.anonymous).lower()}",
            "--enable-bootstrap-token-auth",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--allow-privileged",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self._signing_key}",
            f"--service-account-signing-key-file={self._signing_key}",
            "--service-cluster-ip-range=10.96.0.0/12",
            *self.flags,
        ).wait_for("kube-apiserver to be ready", lambda: self.admin.get("/readyz"), 120, 0.2)

    def stop_apiserver(self) -> None:
        self.processes.pop("kube-apiserver").kill()

    def client(self, identity: Identity) -> Kube:
        return Kube(PORT, self.ca, identity)

    def kubectl(self, *args: Argument, **options: Any) -> Result:
        return run("kubectl", f"--kubeconfig={self.admin_kubeconfig}", f"--cache-dir={self.dir}", *args, **options)

    def kubeconfig(self, identity: Identity, path: Path | None = None, *, guest: bool = False) -> str:
        return kubeconfig(self.guest_url if guest else self.url, self.ca, identity, path)

    def node_cert(self, name: str = "node1", **options: Any) -> Cert:
        return self.ca.issue(f"system:node:{name}", groups=["system:nodes"], **options)

    def node_kubeconfig(self, name: str = "node1", path: Path | None = None, *, guest: bool = False) -> str:
        return self.kubeconfig(self.node_cert(name), path, guest=guest)

    def bind(self, name: str) -> None:
        """Create one of BINDINGS. All exist at the start."""
        self.admin.post(f"{RBAC}/clusterrolebindings", _binding(name, "ClusterRole", *BINDINGS[name]))

    def unbind(self, name: str) -> None:
        self.admin.delete(f"{RBAC}/clusterrolebindings/{name}")

    def _publish_cluster_info(self) -> None:
        info = {"metadata": {"name": "cluster-info"}, "data": {"kubeconfig": self.kubeconfig(None, guest=True)}}
        wait_for("kube-public", lambda: self.admin.post(CLUSTER_INFO.rpartition("/")[0], info))
        rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["cluster-info"], "verbs": ["get"]}
        namespace = f"{RBAC}/namespaces/kube-public"
        self.admin.post(f"{namespace}/roles", {"metadata": {"name": "cluster-info"}, "rules": [rule]})
        binding = _binding("cluster-info", "Role", "cluster-info", "system:unauthenticated")
        self.admin.post(f"{namespace}/rolebindings", binding)

    def create_token(self, *, signing: bool = True, authentication: bool = True, expiration: str = "") -> str:
        """A bootstrap token. Waits for its signature, unless it has an `expiration` (RFC 3339), which may be past."""
        name, secret = secrets.token_hex(3), secrets.token_hex(8)
        data = {
            "token-id": name,
            "token-secret": secret,
            "usage-bootstrap-signing": str(signing).lower(),
            "usage-bootstrap-authentication": str(authentication).lower(),
            "expiration": expiration,
        }
        self.admin.post(
            "/api/v1/namespaces/kube-system/secrets",
            {"metadata": {"name": f"bootstrap-token-{name}"}, "type": "bootstrap.kubernetes.io/token"}
            | {"stringData": data},
        )
        if signing and not expiration and "bootstrapsigner" in self.controllers:
            self.processes["kube-controller-manager"].wait_for(
                "cluster-info to be signed", lambda: self.admin.get(CLUSTER_INFO)["data"][f"jws-kubeconfig-{name}"], 60
            )
        return f"{name}.{secret}"

    def create_node(self, name: str = "node1", *, labels: Mapping[str, str] | None = None, **spec: Any) -> Any:
        return self.admin.post("/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "spec": spec})

    def create_pod(
        self,
        name: str,
        node: str = "node1",
        *,
        image: str = BUSYBOX_IMAGE,
        script: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        fake_ready: bool = False,
        **spec: Any,
    ) -> Any:
        """A pod in `default`, labelled app=NAME. `fake_ready` reports it Running and Ready, as a kubelet would."""
        container = {"name": "main", "image": image, "command": script and ["sh", "-c", script]}
        pods = "/api/v1/namespaces/default/pods"
        pod = self.admin.post(
            pods,
            {
                "metadata": {"name": name, "labels": {"app": name}, **(metadata or {})},
                "spec": {"nodeName": node, "containers": [container], **spec},
            },
        )
        if fake_ready:
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            return self.admin.patch(f"{pods}/{name}/status", {"status": status})
        return pod

    def node(self, name: str = "node1") -> Any:
        return self.admin.get(f"/api/v1/nodes/{name}")

    def pod(self, name: str) -> Any:
        return self.admin.get(f"/api/v1/namespaces/default/pods/{name}")

    def wait_node_ready(self, name: str = "node1", timeout: float = 240, *, boot_id: str | None = None) -> Any:
        """After a reboot pass `Guest.boot_id()`, because the Node stays Ready for a while without its kubelet."""

        def ready() -> Any:
            node = self.node(name)
            return _is_ready(node) and boot_id in (None, node["status"]["nodeInfo"]["bootID"]) and node

        return wait_for(f"node {name} to be Ready", ready, timeout, 0.5)

    def wait_pod_ready(self, name: str, timeout: float = 240) -> Any:
        return wait_for(f"pod {name} to be Ready", lambda: _is_ready(pod := self.pod(name)) and pod, timeout, 0.5)
