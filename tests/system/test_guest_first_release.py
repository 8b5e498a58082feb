"""A node that the first release's package has made takes this one's. The tests share the guest and run in order."""

import json

import pytest
from packages import VERSION, package

from testbed import Guest, simulate, wait_for
from testbed.paths import TESTBED, require

pytestmark = pytest.mark.guest

CONFIG_FILE = "/etc/nodestrap/config.toml"
CONFIG = """
apply.health-timeout = "240s"
kubelet.config.maxPods = {max_pods}
[cluster]
api-server = "{plane.guest_url}"
ca-hash = "{plane.ca.kubeadm_hash}"
bootstrap-token = "{plane.token}"
"""


@pytest.fixture(scope="module")
def node(plane):
    old = require(TESTBED / "first-release/nodestrap_0.1.0_amd64.deb", "tests/testbed/install guest")
    with simulate("spot"), Guest(install=False, files={"/root/old.deb": old, "/root/new.deb": package("deb")}) as guest:
        guest.run("dpkg --install /root/old.deb")
        for max_pods in (50, 60):
            guest.put(CONFIG_FILE, CONFIG.format(plane=plane, max_pods=max_pods))
            guest.run("nodestrap apply --wait ready", timeout=600)
        await_max_pods(plane, 60)
        plane.create_pod("survivor")
        plane.wait_pod_ready("survivor")
        yield guest


def await_max_pods(plane, count):
    wait_for("kubelet's report", lambda: plane.node()["status"]["capacity"]["pods"] == str(count), 240, 0.5)
    plane.wait_node_ready()


def history(node):
    generations = json.loads(node.out("nodestrap history --output json"))["generations"]
    return [(each["number"], each["time"], each["verdict"], each["changed"]) for each in generations]


def assert_the_pod_never_restarted(plane):
    (container,) = plane.wait_pod_ready("survivor")["status"]["containerStatuses"]
    assert (container["restartCount"], list(container["state"])) == (0, ["running"])


def test_the_new_package_keeps_the_programs_the_pod_and_the_history(node, plane):
    assert node.out("nodestrap --version") == "nodestrap 0.1.0"
    pids, before = node.show("kubelet containerd", "MainPID"), history(node)
    node.run("dpkg --install /root/new.deb")

    assert node.out("nodestrap --version") == f"nodestrap {VERSION}"
    assert (node.show("kubelet containerd", "MainPID"), history(node)) == (pids, before)
    wait_for("the new agent", lambda: plane.node()["metadata"]["annotations"]["nodestrap/version"] == VERSION, 240, 1)
    node.run("nodestrap apply --wait ready", timeout=600)
    assert history(node)[:2] == before
    assert_the_pod_never_restarted(plane)


def test_it_rolls_back_to_a_generation_of_the_first_release(node, plane):
    node.run("nodestrap rollback 1", timeout=600)
    await_max_pods(plane, 50)
    assert history(node)[-1][2] == "good"
    assert_the_pod_never_restarted(plane)
    node.run("nodestrap doctor")
