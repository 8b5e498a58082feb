"""A spot interruption on a real node, with the shipped unit. The tests share the guest and run in order."""

import json

import pytest
from spot_node import EXCLUDE, PODS, SPOT, spot, start_polite_pod

from testbed import Guest, Imds, wait_for

pytestmark = pytest.mark.guest

CONFIG = """
[cluster]
api-server = "{plane.guest_url}"
ca-hash = "{plane.ca.kubeadm_hash}"
bootstrap-token = "{plane.token}"
[node]
name = "node1"
[apply]
health-timeout = "240s"
[[agent.hook]]
command = ["sh", "-c", "echo $NODESTRAP_NOTICE >/var/lib/told"]
"""
AGENT = "nodestrap-agent"


@pytest.fixture(scope="module")
def metadata():
    with Imds() as imds:
        yield imds


@pytest.fixture(scope="module")
def node(plane, metadata):
    files = {"/etc/nodestrap/config.toml": CONFIG.format(plane=plane)}
    with Guest(files=files, uuid="ec2e1916-9099-7caf-fd21-012345abcdef") as guest:
        guest.run(f"systemctl enable nodestrap {AGENT}; nodestrap apply --wait ready")
        yield guest


def test_a_spot_notice_cordons_the_node_and_its_pods_end_on_sigterm(node, plane, metadata):
    for name in ("web", "db"):
        start_polite_pod(plane, name)
    plane.wait_pod_ready("web")
    plane.wait_pod_ready("db")
    wait_for("the pods", lambda: node.out("ls /var/out").split() == ["db.started", "web.started"], 240, 1)
    assert node.show(AGENT, "ActiveState") == "active" and "unschedulable" not in plane.node()["spec"]

    metadata.items[SPOT] = spot(300, "stop")
    wait_for("the pods to go", lambda: plane.admin.get(PODS)["items"] == [], 240, 0.5)
    assert plane.node()["spec"]["unschedulable"] and EXCLUDE in plane.node()["metadata"]["labels"]
    assert node.out("cd /var/out; ls *.stopped").split() == ["db.stopped", "web.stopped"]
    assert "RUNNING" not in node.out("ctr -n k8s.io tasks list")


def test_the_confined_agent_runs_its_hook_and_keeps_its_records(node):
    wait_for("the drain's end", lambda: "drained node1" in node.journal(AGENT), 60, 1)
    entry = json.loads(node.out(f"journalctl -o json -u {AGENT} NODESTRAP_CODE=notice"))
    assert [entry[f"NODESTRAP_{name}"] for name in ("SOURCE", "EVENT", "ACTION")] == ["spot", "stop", "drain"]
    assert json.loads(node.read("/var/lib/told"))["node"] == "node1"
    assert json.loads(node.read("/run/nodestrap/notices.json"))[0]["event"] == "stop"
    assert "spot/stop" in node.read("/var/lib/nodestrap/agent.json")
    assert node.show(AGENT, "StatusText").startswith("spot notice: stop at ")
    assert node.show(AGENT, "NRestarts") == "0"


def test_the_node_is_uncordoned_when_the_stopped_instance_runs_again(node, plane, metadata):
    node.power_off()
    del metadata.items[SPOT]
    assert plane.node()["spec"]["unschedulable"]
    node.boot()
    wait_for("the cordon to be lifted", lambda: "unschedulable" not in plane.node()["spec"], 240, 0.5)
    assert EXCLUDE not in plane.wait_node_ready(boot_id=node.boot_id())["metadata"]["labels"]
    log = node.out("journalctl -o cat _PID=1")
    assert "ordering cycle" not in log
    assert log.rindex("Stopped kubelet.service") < log.rindex(f"Stopping {AGENT}.service")
