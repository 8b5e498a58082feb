"""Going back on blank instance-store disks, and retiring a real node. The tests share the guest and run in order."""

import json

import pytest

from testbed import Guest, Imds, wait_for

pytestmark = pytest.mark.guest

CONFIG = """
[cloud]
provider = "aws"
timeout = "120s"
[cluster]
api-server = "{plane.guest_url}"
ca-hash = "{plane.ca.kubeadm_hash}"
bootstrap-token = "{plane.token}"
[node]
name = "node1"
labels."example.test/pods" = "{pods}"
[kubelet.config]
maxPods = {pods}
[storage]
strategy = "raid0"
[apply]
health-timeout = "240s"
"""
HOLD = "/run/nodestrap/hold"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
# What stopping and starting an instance does to the node, without the minutes that an emulated boot takes.
STOP_AND_START = """systemctl stop nodestrap kubelet containerd
umount -R /var/lib/kubelet /var/lib/containerd /var/log/pods /mnt/k8s-disks/0
mdadm --stop --scan
for disk in /dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_*; do head -c8M /dev/zero >$disk; done
sync; rm -rf /run/nodestrap"""


@pytest.fixture(scope="module")
def node(plane):
    with Imds(), Guest(disks=2) as guest:
        for pods in (41, 42):
            guest.put("/etc/nodestrap/config.toml", CONFIG.format(plane=plane, pods=pods))
            guest.run("nodestrap apply --wait ready", timeout=600)
        yield guest


def assert_runs_on_the_disks(node):
    wait_for("kubelet", lambda: node.run("curl -sf 127.0.0.1:10248/healthz"), 240, 1)
    node.run(f"test ! -e {HOLD}")
    assert node.out("findmnt -n -o FSTYPE /var/lib/kubelet") == "xfs"
    assert json.loads(node.read("/etc/kubernetes/kubelet/config.json"))["maxPods"] == 41


def test_a_rollback_gives_the_node_its_earlier_labels(node, plane):
    for number, label in [(1, "41"), (2, "42")]:
        assert json.loads(node.out(f"nodestrap rollback {number} --output json"))["verdict"] == "good"
        assert plane.node()["metadata"]["labels"]["example.test/pods"] == label


def test_a_rollback_sets_up_blank_disks_and_lets_kubelet_start(node):
    node.run(STOP_AND_START)
    node.run("echo 'no-such-key = 1' | nodestrap apply --config -", status=2)
    assert node.read(HOLD) == "storage\n"
    node.run("nodestrap rollback", timeout=600)
    assert_runs_on_the_disks(node)


def test_a_rejected_config_leaves_kubelet_running_on_blank_disks(node):
    node.run(STOP_AND_START)
    node.run("systemctl start nodestrap", status=None)
    assert node.verdict()["finding"]["code"] == "generation-rejected"
    assert_runs_on_the_disks(node)


def test_retiring_stops_at_a_pod_disruption_budget_and_changes_nothing(node, plane):
    plane.create_pod("db")
    plane.wait_pod_ready("db")
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    plane.admin.post(BUDGETS, {"metadata": {"name": "db"}, "spec": budget})

    assert "drain " in node.out("nodestrap reset --retire --dry-run")
    assert "unschedulable" not in plane.node()["spec"]
    said = node.run("nodestrap reset --retire --drain-timeout 15s", status=1).stderr
    assert "default/db" in said and "kubectl uncordon node1" in said
    assert "deletionTimestamp" not in plane.pod("db")["metadata"] and plane.node()["spec"]["unschedulable"]
    assert_runs_on_the_disks(node)


def test_retiring_drains_the_node_stops_kubelet_and_removes_its_keys(node, plane):
    plane.admin.delete(f"{BUDGETS}/db")
    keys = "grep -rl 'PRIVATE KEY' /var/lib/kubelet /var/lib/nodestrap /etc/kubernetes || true"
    assert "kubelet-client-" in node.out(keys)
    report = json.loads(node.run("nodestrap reset --retire --output json", timeout=600).stdout)
    assert report["drained"] and "kubelet.service" in report["stopped"]
    assert [each["kind"] for each in report["left"]] == ["config", "disks"]
    assert plane.admin.get("/api/v1/namespaces/default/pods")["items"] == []
    assert (node.show("kubelet", "ActiveState"), node.out(keys)) == ("inactive", "")
