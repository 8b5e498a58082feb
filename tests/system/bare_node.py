"""A machine below a `--root` that has no kubelet or runtime, and a mirror with components for it."""

import os
import re

from bootstrap import CLUSTER
from scratch_node import ScratchNode

from testbed.publishers import Publishers

STORE = "/opt/nodestrap/store"
PROGRAMS = "/opt/nodestrap/bin"
PLUGINS = "/opt/cni/bin"
CONTAINERD_DROP_IN = "/etc/systemd/system/containerd.service.d/zz-nodestrap-programs.conf"
TASKS = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"
VERSIONS = {
    "kubelet": "1.34.3",
    "containerd": "2.1.4",
    "runc": "1.3.0",
    "cni-plugins": "1.8.0",
    "crictl": "1.34.0",
    "credential-provider": "1.31.7",
}


class BareNode(ScratchNode):
    """`tables` are the components' tables, and `settings` the other lines of `[components]`."""

    def __init__(self, directory, mirror, components=VERSIONS):
        super().__init__(directory)
        self.publishers = Publishers(mirror.dir)
        self.settings = {"mirrors": f'["{mirror.url}"]', "upstream": "false"}
        self.cluster = CLUSTER
        self.tables = {}
        for component in components:
            self.choose(component, VERSIONS[component])
        self.put("/etc/hostname", "node1\n")
        for tool in ("iptables", "conntrack", "mount"):
            self.put(f"/usr/sbin/{tool}", "", 0o755)

    def choose(self, component, version, contents=None):
        """Publishes a version, and has the config pin it."""
        self.tables[component] = self.publishers.table(component, version, contents)

    def config(self, more=""):
        settings = "".join(f"{key} = {value}\n" for key, value in self.settings.items())
        tables = "".join(self.tables.values())
        return f'cloud.provider = "none"\n{more}\n{self.cluster}[components]\n{settings}{tables}'

    def call(self, *args, more="", **options):
        return self.run(*args, config=self.config(more), **options)

    def ask(self, *args, more="", **options):
        return self.json(*args, config=self.config(more), **options)

    def refusal(self, *args, status=1, **options):
        """The message of an `apply` that fails and leaves every file and directory as it was."""
        before = self.snapshot()
        error = self.call("apply", *args, status=status, **options).stderr
        assert self.snapshot() == before
        return error

    def resolved(self, link):
        """The path on the node that a link leads to."""
        return os.readlink(self.path(link))

    def program(self, link):
        """The text of the stand-in that a link leads to."""
        return self.read(self.resolved(link))

    def stored(self):
        """What is in the store, each as COMPONENT-VERSION. Anything else there is listed by its whole name."""
        names = os.listdir(self.path(STORE)) if self.path(STORE).exists() else []
        return sorted(re.sub(r"-[0-9a-f]{64}$", "", name) for name in names)

    def start_container(self, name):
        """Leaves what the current containerd does when it starts a container."""
        self.put(f"{TASKS}/{name}/shim-binary-path", self.resolved(f"{PROGRAMS}/containerd-shim-runc-v2"))
