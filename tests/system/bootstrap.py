"""What the tests of config, facts and planning share: a scratch root, sample inputs, and readers of what is written."""

import base64
import json
import shlex
import tomllib

from scratch_node import CONTAINERD_CONFIG, DROP_IN, ScratchNode

from testbed import REPOSITORY, nodestrap

CASES = REPOSITORY / "tests/cases"
CA = (CASES / "token-1.23-on-demand/root/opt/join/ca.pem").read_text()
CA_FILE = "/etc/kubernetes/pki/ca.crt"
KUBELET_CONFIG = "/etc/kubernetes/kubelet/config.json"
TOKEN = "abcdef.t0ps3cr3tv4lu3xy"
CLUSTER = f'[cluster]\napi-server = "https://api.example.test"\nbootstrap-token = "{TOKEN}"\nca-data = """\n{CA}"""\n'
TOML_TYPE, EKS_TYPE = "application/vnd.nodestrap+toml", "application/node.eks.aws"
HEAD = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"
EKS_CLUSTER = {
    "name": "demo",
    "apiServerEndpoint": "https://demo.eks.example.test",
    "certificateAuthority": base64.b64encode(CA.encode()).decode(),
    "cidr": "10.100.0.0/16",
}


def node_config(**spec):
    """A NodeConfig with only these fields, as JSON."""
    return json.dumps({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})


def eks(**spec):
    """A whole NodeConfig that needs no EC2 call."""
    return node_config(**{"cluster": EKS_CLUSTER, "featureGates": {"InstanceIdNodeName": True}, **spec})


def mime(*parts, boundary="//"):
    """Each part is a content type, which further header lines may follow, and a body."""
    body = "".join(f"--{boundary}\nContent-Type: {kind}\n\n{text}\n" for kind, text in parts)
    return f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{boundary}"\n\n{body}--{boundary}--\n'


class Node(ScratchNode):
    """A machine with kubelet and containerd installed, and no more."""

    def __init__(self, directory, kubelet="1.34.3", containerd="2.1.4"):
        super().__init__(directory)
        self.put("/etc/hostname", "node1\n")
        self.put("/sys/devices/system/cpu/online", "0-1\n")
        self.put("/etc/eks/image-credential-provider/ecr-credential-provider", "", 0o755)
        for name, version in [("kubelet", f"Kubernetes v{kubelet}"), ("containerd", f"containerd x v{containerd} 0f")]:
            self.put(f"/usr/bin/{name}", f"#!/bin/sh\necho {version}\n", 0o755)
            self.put(f"/usr/lib/systemd/system/{name}.service", f"[Service]\nExecStart=/usr/bin/{name}\n")

    def copy_case(self, name):
        """Add the files that a golden case starts from."""
        root = CASES / name / "root"
        for path in filter(lambda path: path.is_file(), root.rglob("*")):
            self.put(str(path.relative_to(root)), path.read_bytes())

    def call(self, *args, config=None, **options):
        """Run with this config, as text or bytes, or else with the default search."""
        if config is not None:
            (self.dir / "config").write_bytes(config if isinstance(config, bytes) else config.encode())
            args = ("--config", "config", *args)
        return nodestrap("--root", self.root, *args, cwd=self.dir, **options)

    def boot(self, config, *args, scenario="spot", **options):
        """Apply on a simulated instance."""
        return self.call("apply", "--simulate", scenario, *args, config=config, **options)

    def ask(self, *args, **options):
        return json.loads(self.call("--output", "json", *args, **options).stdout)

    def refusal(self, *args, status=2, **options):
        """The message of an `apply` that fails and changes nothing."""
        before = sorted(self.root.rglob("*")), self.snapshot()
        result = self.call("apply", *args, status=status, **options)
        assert (sorted(self.root.rglob("*")), self.snapshot()) == before
        assert result.stdout == ""
        return result.stderr

    def flags(self):
        """The last value of each --name=value in our drop-in."""
        words = shlex.split(self.read(DROP_IN).rpartition("ExecStart=")[2].replace("\\\n", " "))
        return dict(word[2:].split("=", 1) for word in words if word.startswith("--") and "=" in word)

    def labels(self):
        return dict(label.split("=") for label in self.flags()["node-labels"].split(","))

    def kubelet_config(self):
        return json.loads(self.read(KUBELET_CONFIG))

    def containerd_config(self):
        return tomllib.loads(self.read(CONTAINERD_CONFIG))
