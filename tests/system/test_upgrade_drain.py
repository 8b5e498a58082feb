"""The drain and the cordon of an upgrade. systemd and the API server are real; kubelet is a stand-in."""

import json
from contextlib import contextmanager

import pytest
from scratch_node import STATE
from spot_node import PODS, SPOT, light_control_plane, spot
from stand_in_node import StandInNode

from testbed import Mirror, wait_for

BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
IN_SERVICE, UPGRADING = (False, None), (True, "upgrade")
OLD, PATCH, NEW = "1.33.4", "1.33.5", "1.34.3"


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture(scope="module")
def joined(plane):
    with Mirror() as mirror, StandInNode(plane, mirror) as node:
        node.join(OLD)
        yield node


@pytest.fixture
def node(joined, plane):
    """On the old version, with the pod `web`, which goes at once when it is evicted."""
    joined.run("rm -f /run/nodestrap/notices.json")
    plane.admin.request("DELETE", BUDGETS)
    joined.apply(OLD, "--force")
    plane.admin.request("DELETE", PODS)
    plane.kubectl("uncordon", joined.name)
    plane.create_pod("web", fake_ready=True, terminationGracePeriodSeconds=0)
    return joined


def has_pod(plane):
    return bool(plane.admin.get(PODS)["items"])


def protect_pod(plane):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    plane.admin.post(BUDGETS, {"metadata": {"name": "web-budget"}, "spec": spec})
    wait_for("the budget's status", lambda: plane.admin.get(f"{BUDGETS}/web-budget")["status"]["currentHealthy"])


@contextmanager
def stuck_upgrade(node):
    """A run of `apply` whose drain a budget holds up. /run/apply.pid has its ID."""
    protect_pod(node.plane)
    node.choose(NEW)
    with node.spawn("echo $$ >/run/apply.pid; exec nodestrap apply") as apply:
        apply.wait_for("the drain", lambda: "draining the Node" in apply.output(), 60)
        assert node.cordon() == UPGRADING
        yield apply


def test_a_patch_version_leaves_the_pods_unless_a_drain_is_asked_for(node, plane):
    node.apply(PATCH)
    assert (node.version(), has_pod(plane)) == (PATCH, True)
    assert node.apply(OLD, "--set apply.drain=always").stdout.startswith("The node was drained.")
    assert (node.version(), has_pod(plane), node.cordon()) == (OLD, False, IN_SERVICE)


def test_a_minor_version_is_planned_with_a_drain_and_so_is_the_way_back(node, plane):
    node.choose(NEW)
    assert f"drained first: kubelet changes its minor version, from {OLD} to {NEW}" in node.out("nodestrap plan")
    assert has_pod(plane)
    node.apply(NEW)
    assert (node.version(), has_pod(plane), node.cordon()) == (NEW, False, IN_SERVICE)

    plane.create_pod("web", fake_ready=True, terminationGracePeriodSeconds=0)
    assert json.loads(node.out("nodestrap rollback --dry-run --output json"))["drain"]["needed"]
    node.run("nodestrap rollback")
    assert (node.version(), has_pod(plane), node.cordon()) == (OLD, False, IN_SERVICE)


def test_a_budget_is_named_and_never_passed_over(node, plane):
    protect_pod(plane)
    look = f"cat {STATE}; systemctl show -p MainPID kubelet"
    before = node.out(look)
    error = node.apply(NEW, "--set apply.drain-timeout=2s", status=1).stderr
    assert "[drain-failed]" in error and "default/web (" in error and "web-budget" in error
    assert (node.out(look), has_pod(plane), node.cordon()) == (before, True, IN_SERVICE)


def test_an_upgrade_that_is_rolled_back_lifts_its_cordon(node):
    node.apply("1.34.9", fault="exits", status=1)
    assert (node.version(), node.last_verdict(), node.cordon()) == (OLD, "rolled-back", IN_SERVICE)


def test_a_kubelet_that_exits_after_its_health_checks_is_rolled_back_on_a_node_that_was_not_ready(node, plane):
    plane.admin.patch(f"{node.path}/status", {"status": {"nodeInfo": {"bootID": "an earlier boot"}}})
    try:
        node.apply("1.33.8", "--set apply.health-timeout=40s", fault="late", status=1)
    finally:
        plane.admin.patch(f"{node.path}/status", {"status": {"nodeInfo": {"bootID": ""}}})
    assert (node.version(), node.last_verdict()) == (OLD, "rolled-back")


def test_an_operators_cordon_stays(node, plane):
    plane.kubectl("cordon", node.name)
    node.apply(NEW)
    assert (node.version(), has_pod(plane), node.cordon()) == (NEW, False, (True, None))


def test_a_cordon_that_an_operator_makes_anew_during_the_drain_stays(node, plane):
    with stuck_upgrade(node) as apply:
        plane.kubectl("uncordon", node.name)
        plane.kubectl("cordon", node.name)
        plane.admin.delete(f"{BUDGETS}/web-budget")
        assert apply.wait(60) == 0
    assert (node.version(), node.cordon()) == (NEW, (True, None))


def test_a_clouds_notice_ends_the_upgrade_and_keeps_the_cordon(node, plane, imds):
    on_aws = "--set cloud.provider=aws --set agent.poll-interval=50ms --set agent.diagnose=false"
    node.run(f"systemd-run -u test-agent nodestrap agent {on_aws}")
    try:
        with stuck_upgrade(node) as apply:
            imds.items[SPOT] = spot()
            assert apply.wait(60) == 1 and "[upgrade-interrupted]" in apply.output()
        wait_for("the notice to have the cordon", lambda: node.cordon() == (True, "spot"))
        assert node.version() == OLD
    finally:
        node.run("systemctl stop test-agent")
        plane.admin.patch(node.path, {"metadata": {"annotations": {"nodestrap/cordoned-for": None}}})


def test_an_interrupted_run_lifts_its_cordon(node):
    with stuck_upgrade(node) as apply:
        node.run("kill -TERM $(cat /run/apply.pid)")
        assert apply.wait(60) != 0
    assert (node.version(), node.cordon()) == (OLD, IN_SERVICE)


@pytest.mark.parametrize("successor", ["apply", "agent"])
def test_the_cordon_of_a_killed_run_is_lifted_by_whatever_runs_next(node, successor):
    with stuck_upgrade(node) as apply:
        node.run("kill -KILL $(cat /run/apply.pid)")
        apply.wait(60)
    assert node.cordon() == UPGRADING
    node.choose(OLD)
    node.run(f"systemd-run -u test-{successor} nodestrap {successor} --set agent.diagnose=false")
    try:
        wait_for("the cordon to be lifted", lambda: node.cordon() == IN_SERVICE, 60)
    finally:
        node.run(f"systemctl stop test-{successor}", status=None)
    assert node.version() == OLD


def test_without_the_api_server_a_rollback_goes_on_and_a_newer_minor_version_is_refused(node, plane):
    node.apply(NEW)
    plane.stop_apiserver()
    try:
        assert "goes on without a drain" in node.run("nodestrap rollback").stderr
        assert "cannot tell whether the API server takes" in node.apply(NEW, status=1).stderr
    finally:
        plane.start_apiserver()
    assert node.version() == OLD
