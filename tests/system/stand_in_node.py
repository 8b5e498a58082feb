"""A container that has joined a real API server, with a stand-in for kubelet that is installed as a component."""

import json
import threading
from contextlib import contextmanager
from pathlib import Path

from scratch_node import CLIENT_CERT, KUBECONFIG, TOKEN

from testbed import Container
from testbed.publishers import Publishers

COMPONENTS = "/etc/nodestrap/config.d/components.toml"
DAEMON = Path(__file__).with_name("stand_in_daemon.py").read_text()
# Installed as kubelet or as containerd, it stands in for that program.
DAEMON_PROGRAM = "#!/usr/bin/python3 -IS\n" + DAEMON
CONFIG = """
cloud.provider = "none"
containerd.version = "2.1.4"
node.name = "{name}"
kubelet.args = ["--healthz-port={port}"]
apply = {{ count = 1, health-timeout = "20s" }}
cluster = {{ api-server = "{plane.url}", ca-data = '''{plane.ca.pem}''', bootstrap-token = "{token}" }}
components = {{ mirrors = ["{mirror.url}"], upstream = false }}
"""


def kubelet_table(mirror, version, *, fault=None):
    """Publishes a stand-in of this version, and returns its table. It `exits` at once, or `late`, if told to."""
    head = f"#!/usr/bin/python3 -IS\nimport sys\nif '--version' in sys.argv: sys.exit(print('Kubernetes v{version}'))\n"
    program = head + (f"sys.argv.append('={fault}')\n" if fault else "") + DAEMON
    return Publishers(mirror.dir).table("kubelet", version, program.encode())


class StandInNode(Container):
    """Containers share our loopback, so each needs a `port` of its own for kubelet's health."""

    def __init__(self, plane, mirror, name="node1", port=10248):
        super().__init__()
        self.plane, self.mirror, self.name, self.port = plane, mirror, name, port
        self.path = f"/api/v1/nodes/{name}"

    def join(self, version):
        self.put("/usr/bin/containerd", DAEMON_PROGRAM, 0o755)
        unit = "[Service]\nExecStart=/usr/bin/containerd\nRuntimeDirectory=containerd\n"
        self.put("/usr/lib/systemd/system/containerd.service", unit)
        self.put("/etc/nodestrap/config.toml", CONFIG.format(**vars(self), token=TOKEN))
        self.apply(version)
        cert = self.plane.node_cert(self.name)
        self.put(CLIENT_CERT, cert.pem + cert.key_pem, 0o600)
        self.put(KUBECONFIG, self.plane.kubeconfig(cert), 0o600)
        # Without a field to record at its creation, the API server never tracks who sets what on an object.
        self.plane.create_node(self.name, labels={"kubernetes.io/hostname": self.name})

    def choose(self, version, **options):
        self.put(COMPONENTS, kubelet_table(self.mirror, version, **options))

    def apply(self, version, arguments="", status=0, **options):
        self.choose(version, **options)
        return self.run(f"nodestrap apply {arguments}", status=status)

    def version(self):
        """That of the kubelet that runs."""
        words = self.out("tr '\\0' ' ' </proc/$(systemctl show --value -p MainPID kubelet)/cmdline").split()
        program = next(word for word in words if word.endswith("/kubelet"))
        return self.out(f"{program} --version").removeprefix("Kubernetes v")

    def cordon(self):
        """Whether the Node is cordoned, and nodestrap's reasons for that."""
        node = self.plane.node(self.name)
        reasons = node["metadata"].get("annotations", {}).get("nodestrap/cordoned-for")
        return node["spec"].get("unschedulable", False), reasons

    def last_verdict(self):
        return json.loads(self.out("nodestrap history --output json"))["generations"][-1]["verdict"]

    @contextmanager
    def reporting(self):
        """Reports the Node as Ready for as long as this lasts, which the stand-in does not do."""
        done, boot_id = threading.Event(), self.out("cat /proc/sys/kernel/random/boot_id")

        def report():
            while not done.wait(0.3):
                now = self.out("date -u +%FT%TZ")
                ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now}
                status = {"conditions": [ready], "nodeInfo": {"bootID": boot_id}}
                self.plane.admin.patch(f"{self.path}/status", {"status": status})

        reporter = threading.Thread(target=report)
        reporter.start()
        try:
            yield
        finally:
            done.set()
            reporter.join()
