"""How the agent drains, against a real API server with NodeRestriction and real disruption budgets."""

import json
import signal
import time

import pytest
import yaml
from spot_node import EXCLUDE, LIFECYCLE_STATE, PODS, REBALANCE, SPOT, SpotNode, after, light_control_plane, spot
from webhook import admission

from testbed.aws_api import GROUP, TERMINATING, AwsApi
from testbed.imds import INSTANCE_ID

HEARTBEAT, COMPLETE = "RecordLifecycleActionHeartbeat", "CompleteLifecycleAction"


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture
def node(plane, imds, tmp_path):
    with SpotNode.made(plane, imds, tmp_path) as node:
        yield node


@pytest.fixture
def aws():
    with AwsApi() as aws:
        yield aws


def test_daemon_set_mirror_finished_and_other_nodes_pods_are_left(node, plane, imds):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1", "controller": True}
    left = [
        node.pod("daemon", metadata={"ownerReferences": [owner]}),
        node.pod("mirror", metadata={"annotations": {"kubernetes.io/config.mirror": "1"}}),
        node.pod("done"),
        plane.create_pod("elsewhere", "other")["metadata"]["name"],
    ]
    plane.admin.patch(f"{PODS}/{left[2]}/status", {"status": {"phase": "Succeeded"}})
    going = [node.pod("bare"), node.pod("scratch", volumes=[{"name": "data", "emptyDir": {}}])]
    imds.items[SPOT] = spot()
    node.start("exclude-from-load-balancers = false")
    for pod in going:
        node.wait_evicted(pod)
        node.finish(pod)
    node.wait_log("drained")
    assert [node.grace(pod) for pod in left] == [None] * 4
    assert EXCLUDE not in node.labels()


def test_a_pod_bound_during_the_drain_goes_too(node, imds):
    first = node.pod("first")
    imds.items[SPOT] = spot()
    node.start()
    node.wait_evicted(first)
    assert node.wait_evicted(node.pod("late")) == 30


def test_grace_periods_are_cut_only_to_fit_a_hard_deadline(node, imds):
    slow, quick = node.pod("slow", 3600), node.pod("quick", 7)
    imds.items[REBALANCE] = {"noticeTime": after(0)}
    node.start('rebalance = "drain"')
    assert (node.wait_evicted(slow), node.wait_evicted(quick)) == (3600, 7)
    imds.items[SPOT] = spot(120)
    node.wait("a shorter grace period", lambda: 50 < node.grace(slow) <= 115)
    assert node.grace(quick) == 7


def test_a_deadline_that_has_passed_still_lets_pods_stop(node, imds):
    pod = node.pod("web")
    imds.items[SPOT] = spot(0, "hibernate")
    node.start()
    assert node.wait_evicted(pod) == 1


def test_a_held_pod_delays_no_other_and_goes_once_its_budget_allows(node, imds):
    held, free = node.pod("a-held", held=True), node.pod("b-free")
    imds.items[SPOT] = spot(600)
    node.start()
    node.wait_evicted(free)
    node.wait_log(f"cannot evict default/{held}")
    assert node.grace(held) is None
    node.release(held)
    assert node.wait_evicted(held) == 30
    node.wait("both evictions to be counted", lambda: node.metrics()["evictions_total"] == 2)
    # A counter may be left out until it first counts.
    assert node.metrics().get("deletions_total", 0) == 0


@pytest.mark.parametrize("budgets", [1, 2])
def test_a_pod_still_held_at_the_deadline_is_deleted(node, imds, budgets):
    held = node.pod("held", 10, held=True)
    if budgets == 2:
        node.hold(held, "second-budget")
    node.start()
    imds.items[SPOT] = spot(18)
    assert 1 <= node.wait_evicted(held) <= 10
    node.wait_log(f"deleted default/{held}")
    node.wait("the count", lambda: node.metrics()["deletions_total"] == 1)


def test_deleting_at_the_deadline_can_be_turned_off(node, imds):
    held = node.pod("held", held=True)
    imds.items[SPOT] = spot(0)
    node.start("delete-at-deadline = false")
    node.wait_log("disruption budget")
    node.settle()
    assert node.grace(held) is None


def test_a_successor_of_the_same_name_is_left_alone(node, plane, imds):
    pod = node.pod("db-0", held=True)
    imds.items[SPOT] = spot(600)
    node.start()
    node.wait_log(f"cannot evict default/{pod}")
    node.agent.popen.send_signal(signal.SIGSTOP)
    node.finish(pod)
    node.release(pod)
    plane.create_pod(pod, "n2.example.test", fake_ready=True)
    node.agent.popen.send_signal(signal.SIGCONT)
    node.wait_log("drained")
    assert node.grace(pod) is None


def test_a_withdrawn_notice_ends_the_drain(node, imds):
    held = node.pod("held", held=True)
    imds.items[SPOT] = spot(600, "stop")
    node.start()
    node.wait_log("cannot evict")
    del imds.items[SPOT]
    node.wait_cordon(False)
    node.release(held)
    for _ in range(5):  # longer than the pause between two evictions
        node.settle()
    assert node.grace(held) is None
    assert node.metrics()["pods_remaining"] == 0


def test_a_killed_agent_resumes_the_drain_without_reporting_it_again(node, imds):
    held = node.pod("held", held=True)
    imds.items[SPOT] = spot(600)
    node.start()
    node.wait_log("cannot evict")
    node.wait_condition("SpotInterruption")
    node.kill()
    node.release(held)
    node.spawn()
    node.wait_evicted(held)
    node.finish(held)
    node.wait("the drain to end", lambda: node.events() == [("Normal", "Drained"), ("Warning", "SpotInterruption")])
    assert node.cordoned() and "uncordoned" not in node.agent.output()


def test_a_resumed_drain_takes_no_time_from_a_pod_that_is_already_stopping(node, plane, imds):
    slow = node.pod("slow", 3600)
    imds.items[SPOT] = spot(120)
    node.start()
    grace = node.wait_evicted(slow)
    node.kill()
    time.sleep(2)  # so that less would fit now; the API server counts a grace period from the first request
    later = node.pod("later")
    node.start()
    node.wait_evicted(later)
    node.settle()
    assert node.grace(slow) == grace


def test_a_notice_during_an_api_outage_is_acted_on_when_it_ends(node, plane, imds):
    pod = node.pod("web")
    node.start()
    plane.stop_apiserver()
    try:
        imds.items[SPOT] = spot(600)
        node.wait_log("cannot list the node's pods")
    finally:
        plane.start_apiserver()
    node.wait_evicted(pod)
    node.wait_cordon()
    node.wait_condition("SpotInterruption")
    assert node.wait("the Event", node.events) == [("Warning", "SpotInterruption")]


@pytest.mark.parametrize(("codes", "warnings"), [([404], 0), ([404, 404], 1), ([403, 409], 2)], ids=str)
def test_no_refusal_ends_the_eviction_of_a_pod_that_is_still_listed(node, plane, imds, codes, warnings):
    """An API server that has just started answers 404 for a pod that its admission cache has yet to see."""
    pod, refusals = node.pod("web"), iter(codes)
    with admission(plane, "pods/eviction", "CREATE", lambda _: next(refusals, None)):
        imds.items[SPOT] = spot(600)
        node.start()
        assert node.wait_evicted(pod) == 30
    assert node.agent.output().count(f"cannot evict default/{pod}") == warnings


def use(node, user):
    config = yaml.safe_load(node.kubeconfig.read_text())
    config["users"][0]["user"] = user
    node.kubeconfig.write_text(yaml.safe_dump(config))


def test_a_rotated_certificate_is_picked_up(node, plane, imds):
    current = node.root / "var/lib/kubelet/pki/kubelet-client-current.pem"
    current.parent.mkdir()

    def rotate(name, cert):
        current.with_name(name).write_text(cert.pem + cert.key_pem)
        current.with_name("new").symlink_to(name)
        current.with_name("new").rename(current)

    rotate("expired.pem", plane.node_cert(node.name, days=(-2, -1)))
    use(node, dict.fromkeys(["client-certificate", "client-key"], f"/{current.relative_to(node.root)}"))
    pod = node.pod("web")
    imds.items[SPOT] = spot(600)
    node.configure()
    node.spawn()
    node.wait_log("answered 401")
    rotate("fresh.pem", plane.node_cert(node.name))
    node.wait_evicted(pod)


def test_an_exec_plugin_is_run_again_only_when_its_credential_fails(node, plane, imds):
    credential, runs, plugin = (node.root / name for name in ("credential", "runs", "plugin"))
    plugin.write_text(f'#!/bin/sh\necho "$1 $WHO" >>{runs}\ncat {credential}\n')
    plugin.chmod(0o755)
    version = "client.authentication.k8s.io/v1"
    env = [{"name": "WHO", "value": "node"}]
    use(node, {"exec": {"apiVersion": version, "command": "/plugin", "args": ["token"], "env": env}})

    def offer(**status):
        credential.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))

    offer(token="stale", expirationTimestamp=after(3600))
    node.configure()
    node.spawn()
    node.wait_log("answered 401")
    cert = plane.node_cert(node.name)
    offer(clientCertificateData=cert.pem, clientKeyData=cert.key_pem, expirationTimestamp=after(3600))
    node.wait_condition("NoNotice")
    before, pod = runs.read_text(), node.pod("web")
    imds.items[SPOT] = spot()
    node.wait_evicted(pod)
    assert runs.read_text() == before and set(before.splitlines()) == {"token node"}


def test_auto_scaling_is_held_by_heartbeats_until_the_node_is_empty(node, imds, aws):
    pod = node.pod("web")
    imds.items[LIFECYCLE_STATE] = "InService"
    node.start()
    assert aws.calls == []
    aws.errors = [(400, "Throttling")]
    imds.items[LIFECYCLE_STATE] = "Terminated"
    node.wait_evicted(pod)
    node.wait("two heartbeats", lambda: len(aws.made(HEARTBEAT)) >= 2)
    assert aws.made(COMPLETE) == []
    node.finish(pod)
    node.wait_log("completed the lifecycle hook drain")
    action = {"AutoScalingGroupName": GROUP, "LifecycleHookName": "drain", "InstanceId": INSTANCE_ID}
    (completion,) = aws.made(COMPLETE)
    assert completion.items() >= (action | {"LifecycleActionResult": "CONTINUE", "region": "us-east-1"}).items()
    assert aws.made(HEARTBEAT)[0].items() >= action.items()
    assert node.cordoned() and node.condition()["reason"] == "AutoScalingTermination"


def test_the_hook_is_completed_when_the_drain_runs_out_of_time(node, imds, aws):
    held = node.pod("held", held=True)
    node.start('drain-timeout = "3s"')
    imds.items[LIFECYCLE_STATE] = "Terminated"
    node.wait("the completion", lambda: aws.made(COMPLETE))
    assert node.wait_evicted(held) == 1


def test_of_several_hooks_only_the_named_one_is_completed(node, imds, aws):
    aws.hooks["backup"] = TERMINATING
    imds.items[LIFECYCLE_STATE] = "Terminated"
    node.start()
    node.wait_log("agent.lifecycle-hook")
    assert aws.made(COMPLETE) == []
    node.start('lifecycle-hook = "backup"')
    assert [call["LifecycleHookName"] for call in node.wait("it", lambda: aws.made(COMPLETE))] == ["backup"]


def test_without_iam_rights_the_node_is_still_drained(node, imds, aws):
    pod = node.pod("web")
    aws.errors = [(403, "AccessDenied")] * 50
    imds.items[LIFECYCLE_STATE] = "Terminated"
    node.start()
    node.wait_evicted(pod)
    node.wait_log("DescribeAutoScalingInstances failed: AccessDenied")


def test_an_instance_that_goes_from_the_warm_pool_completes_without_a_node(node, plane, imds, aws):
    plane.admin.delete(node.path)
    node.kubeconfig.unlink()
    imds.items[LIFECYCLE_STATE] = "Warmed:Terminated"
    node.configure()
    node.spawn()
    node.wait("the completion", lambda: aws.made(COMPLETE))
    assert aws.made(HEARTBEAT) == []


def test_a_return_to_the_warm_pool_drains_even_after_a_restart_and_the_next_service_uncordons(node, imds, aws):
    pod = node.pod("web")
    imds.items[LIFECYCLE_STATE] = "InService"
    node.start()
    node.kill()
    imds.items[LIFECYCLE_STATE] = "Warmed:Stopped"
    node.spawn()
    node.wait_evicted(pod)
    node.wait("a heartbeat", lambda: aws.made(HEARTBEAT))
    assert node.cordoned() and aws.made(COMPLETE) == []
    node.finish(pod)
    node.wait("the completion", lambda: aws.made(COMPLETE))
    imds.items[LIFECYCLE_STATE] = "InService"
    node.wait_cordon(False)

    for count, state in enumerate(["Warmed:Running", "Warmed:Terminated"], 2):
        imds.items[LIFECYCLE_STATE] = state
        node.wait(f"the hook of {state}", lambda count=count: len(aws.made(COMPLETE)) == count)


def test_an_instance_launched_into_the_warm_pool_completes_no_hook(node, imds, aws):
    """Its image is a copy of an instance that was in service, and at first it has no state."""
    (memory := node.root / "var/lib/nodestrap/agent.json").parent.mkdir()
    memory.write_text('{"in-service-as": "i-0fedcba9876543210"}')
    node.start()
    imds.items[LIFECYCLE_STATE] = "Warmed:Stopped"
    node.settle()
    assert (aws.calls, node.cordoned(), node.notices()) == ([], False, [])
