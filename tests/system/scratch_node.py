"""A node's files below a directory, for `--root`, with all that makes going back hard: foreign credentials, a link,
odd modes and owners, and bytes that a rewrite would not keep."""

import functools
import json
import os
import re
import shutil
import stat
from collections import Counter

from testbed import BINARY, Cert, kubeconfig, nodestrap, run

STATE = "/var/lib/nodestrap/state.json"
HOLD = "/run/nodestrap/hold"
DROP_IN = "/etc/systemd/system/kubelet.service.d/20-nodestrap.conf"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
CA = "/etc/kubernetes/pki/ca.crt"
KUBECONFIG = "/var/lib/kubelet/kubeconfig"
CLIENT_CERT = "/var/lib/kubelet/pki/kubelet-client-current.pem"
DMI = "/sys/class/dmi/id/product_uuid"
TOKEN = "abcdef.0123456789abcdef"
POD = "kind: Pod\nspec:\n  containers:\n  - image: a.test/web:1\n"

BASE = '[cloud]\nprovider = "none"\n[kubelet]\nversion = "1.34.3"\n[containerd]\nversion = "2.1.4"\n'
MIRROR = '[[images.mirror]]\nregistry = "{}"\nendpoints = ["https://mirror.example.test"]\n'
ADDON = '[[addon]]\nsource = "/opt/addons"\n[[images.rewrite]]\nfrom = "a.test"\nto = "b.test"\n'
INVALID = "no-such-key = 1\n"


@functools.cache
def authority(name):
    return Cert.authority(name)


def cluster(name):
    return (
        f'[cluster]\napi-server = "https://{name}.example.test"\nbootstrap-token = "{TOKEN}"\n'
        f'ca-data = """{authority(name).pem}"""\n'
    )


def labelled(value):
    return f'{BASE}[node.labels]\n"example.test/v" = "{value}"\n'


def snapshot(root):
    """Kind, mode, owner and contents of every path, but for nodestrap's state and status."""
    found = {}
    for path in root.rglob("*"):
        name, info = f"/{path.relative_to(root)}", path.lstat()
        if not name.startswith(("/var/lib/nodestrap", "/run/nodestrap")):
            held = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[name] = (stat.filemode(info.st_mode), info.st_uid, info.st_gid, held)
    return found


def calls(log):
    """Each system call in an strace log: its name, its number among those of that name, and its line."""
    seen = Counter()
    for line in log.splitlines():
        if name := re.match(r"\w+(?=\()", line):
            seen[name[0]] += 1
            yield name[0], seen[name[0]], line


class ScratchNode:
    def __init__(self, directory):
        self.dir, self.root = directory, directory / "root"
        self.root.mkdir(parents=True)

    def furnish(self):
        self.put("/etc/hostname", "node1\n")
        self.put(DMI, "11111111-1111-1111-1111-111111111111\n")
        for name in ("kubelet", "containerd"):
            self.put(f"/usr/bin/{name}", "", 0o755)
            self.put(f"/usr/lib/systemd/system/{name}.service", f"[Service]\nExecStart=/usr/bin/{name}\n")
        self.put(CONTAINERD_CONFIG, "# the operator's, é\r\nversion = 3\r\noom_score = -9", 0o2640, (12, 34))
        self.put("/etc/kubernetes/pki/ca.crt", authority("old").pem, 0o444, (0, 56))
        self.put("/etc/kubernetes/manifests/web.yaml", b"\xff\x00 not text", 0o400, (78, 0))
        self.put("/opt/addons/web.yaml", POD)
        self.path("/run").mkdir()
        self.join("old")
        return self

    def join(self, name):
        """Leave what kubelet does when it joins."""
        cert = authority(name).issue("system:node:node1")
        self.put(f"/var/lib/kubelet/pki/kubelet-client-{name}.pem", cert.pem + cert.key_pem, 0o600)
        self.path(CLIENT_CERT).unlink(missing_ok=True)
        self.path(CLIENT_CERT).symlink_to(f"kubelet-client-{name}.pem")
        self.put(KUBECONFIG, kubeconfig(f"https://{name}.example.test", authority(name), cert), 0o600, (0, 90))

    def path(self, name):
        return self.root / name.lstrip("/")

    def put(self, name, content, mode=0o644, owner=(0, 0)):
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.chown(path, *owner)
        path.chmod(mode)

    def read(self, name):
        return self.path(name).read_text()

    def arguments(self, *args, config=BASE):
        (self.dir / "config.toml").write_text(config)
        return ["--root", self.root, "--config", self.dir / "config.toml", *args]

    def run(self, *args, config=BASE, **options):
        return nodestrap(*self.arguments(*args, config=config), **options)

    def apply(self, config, *args, **options):
        return self.run("apply", *args, config=config, **options)

    def json(self, *args, **options):
        return json.loads(self.run("--output", "json", *args, **options).stdout)

    def traced(self, options, *args, config=BASE):
        """Run under strace, and return the result and the log."""
        log = self.dir / "strace.log"
        result = run("strace", "-y", "-o", log, *options, BINARY, *self.arguments(*args, config=config), status=None)
        return result, log.read_text()

    def state(self):
        return json.loads(self.read(STATE)) if self.path(STATE).exists() else {}

    def snapshot(self):
        return snapshot(self.root)

    def save(self):
        run("cp", "-a", self.root, self.dir / "saved")

    def restore(self):
        shutil.rmtree(self.root)
        run("cp", "-a", self.dir / "saved", self.root)
