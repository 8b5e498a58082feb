"""The drain on an API server that knows evictions only as policy/v1beta1."""

import os

from spot_node import SPOT, SpotNode, spot

from testbed import ControlPlane
from testbed.paths import TESTBED, require


def test_pods_are_evicted_on_kubernetes_1_21(imds, tmp_path, monkeypatch):
    programs = require(TESTBED / "kube-server-1.21/bin", "tests/testbed/install")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    # The controller manager of that release would make service accounts' tokens only with a key of its own.
    flags = ["--disable-admission-plugins=ServiceAccount"]
    with ControlPlane(controllers=["disruption"], flags=flags) as plane, SpotNode.made(plane, imds, tmp_path) as node:
        resources = {resource["name"]: resource for resource in plane.admin.get("/api/v1")["resources"]}
        assert resources["pods/eviction"]["version"] == "v1beta1"
        pod = node.pod("web")
        imds.items[SPOT] = spot(600)
        node.start()
        assert node.wait_evicted(pod) == 30
