"""A joined guest whose config is changed step by step, for the tests of day two."""

import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from testbed import HOST_FROM_GUEST, Guest, wait_for
from testbed.control_plane import PORT

CONFIG = "/etc/nodestrap/config.toml"
CERTIFICATE = "/var/lib/kubelet/pki/kubelet-client-current.pem"
CRI = 'containerd.config.plugins."io.containerd.grpc.v1.cri"'
RUNTIMES = f"{CRI}.containerd.runtimes"
TYPO = f"https://{HOST_FROM_GUEST}:6444"
SECOND_PORT = 6445
SECOND_ADDRESS = f"https://{HOST_FROM_GUEST}:{SECOND_PORT}"
PODS = "/api/v1/namespaces/default/pods"


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", PORT)) as server:
            other_end = {self.request: server, server: self.request}
            while True:
                for source in select.select(list(other_end), [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    other_end[source].sendall(data)


@contextmanager
def second_address():
    """Makes the API server answer at SECOND_ADDRESS too, as a load balancer would."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", SECOND_PORT), _Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            relay.shutdown()


class LiveNode(Guest):
    """`settings` is the config that is in force, by dotted key."""

    def __init__(self, plane, **options):
        super().__init__(**options)
        self.plane = plane
        self.settings = {
            "cloud.provider": "none",
            "cluster.api-server": plane.guest_url,
            "cluster.ca-data": plane.ca.pem,
            "cluster.bootstrap-token": plane.token,
            "apply.health-timeout": "240s",
            "apply.count": 2,
        }

    def configure(self, change):
        """Writes the settings with this change, in which None removes a key."""
        settings = {key: value for key, value in (self.settings | change).items() if value is not None}
        self.put(CONFIG, "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()), 0o600)
        return settings

    def apply(self, change, options="", status=0):
        settings = self.configure(change)
        result = self.run(f"nodestrap apply {options}", status=status, timeout=900)
        if result.returncode == 0:
            self.settings = settings
        return result

    def join(self):
        """Joins, starts the pod `old`, and lets the bootstrap token lapse, as it has on any node after a day."""
        self.apply({}, "--wait ready")
        self.plane.create_pod("old", terminationGracePeriodSeconds=1)
        self.old_container = self.plane.wait_pod_ready("old")["status"]["containerStatuses"][0]["containerID"]
        self.plane.admin.delete(f"/api/v1/namespaces/kube-system/secrets/bootstrap-token-{self.plane.token[:6]}")
        with_token = self.plane.client(self.plane.token)
        wait_for("the token to be refused", lambda: with_token.request("GET", "/version")[0] == 401, 60, 0.5)

    def is_cordoned(self):
        return self.plane.node()["spec"].get("unschedulable", False)

    def pin_versions(self):
        """Saves each later command the seconds that an emulated kubelet takes to tell its version."""
        reported = self.plane.node()["status"]["nodeInfo"]
        self.settings["kubelet.version"] = reported["kubeletVersion"]
        self.settings["containerd.version"] = reported["containerRuntimeVersion"].removeprefix("containerd://")

    def pids(self):
        return self.show("kubelet containerd", "MainPID").split()

    def verdicts(self):
        return [each["verdict"] for each in json.loads(self.out("nodestrap history --output json"))["generations"]]

    def findings(self):
        """What `doctor` finds, by code."""
        findings = json.loads(self.run("nodestrap doctor --output json", status=None).stdout)["findings"]
        return {finding["code"]: finding for finding in reversed(findings)}

    def assert_works(self, pod):
        """The Node is Ready, a new pod of this name starts, and the old pod still runs its first container."""
        self.plane.wait_node_ready(timeout=0)
        self.plane.create_pod(pod, terminationGracePeriodSeconds=1)
        self.plane.wait_pod_ready(pod, timeout=120)
        self.plane.admin.delete(f"{PODS}/{pod}")
        (container,) = self.plane.pod("old")["status"]["containerStatuses"]
        assert container["containerID"] == self.old_container, self._evidence_for(container)
        assert container["restartCount"] == 0, self._evidence_for(container)
        assert "running" in container["state"], self._evidence_for(container)

    def _evidence_for(self, container):
        """A container's status with containerd's log, which tells what ended it and is lost when the guest stops."""
        log = self.journal("containerd")
        return f"{container}\n{log}"
