"""The agent on Azure and Compute Engine, against a real API server."""

import json
import os
import signal
import time

import pytest
from other_clouds import LIFECYCLE, WatchedNode
from spot_node import EXCLUDE, after, light_control_plane

from testbed import AzureImds, GceMetadata, nodestrap
from testbed.gce import FLAVOR
from testbed.metadata import Reply, Stall

EVENTS = "/scheduledevents"
on_azure = pytest.mark.parametrize("cloud", [AzureImds], ids=["azure"], indirect=True)
on_gce = pytest.mark.parametrize("cloud", [GceMetadata], ids=["gce"], indirect=True)


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture
def node(plane, cloud, tmp_path):
    with WatchedNode.made(plane, cloud, tmp_path) as node:
        yield node


def await_polls(node, cloud, count=3):
    before = len(cloud.asked(EVENTS))
    node.wait("more polls", lambda: len(cloud.asked(EVENTS)) >= before + count)


def test_a_preemption_evicts_all_pods_at_once_with_the_time_that_is_left(node, cloud):
    """The Node has no provider ID, and its name is not the machine's: the agent knows the machine from metadata."""
    pods = [node.pod(f"pod{number}", 600) for number in range(15)]
    node.start()
    assert node.labels().items() >= {LIFECYCLE: "spot", **cloud.spot_labels}.items()
    cloud.preempt()
    assert all(15 <= node.wait_evicted(pod) <= 25 for pod in pods)
    assert node.cordoned() and node.wait_condition("SpotInterruption")["status"] == "True"
    assert json.loads(nodestrap("status", "--root", node.root, "--output", "json", status=None).stdout)["notices"]


def test_a_notice_that_was_there_before_the_agent_is_seen(node, cloud):
    cloud.preempt()
    node.start()
    node.wait_cordon()


def test_a_machine_that_comes_back_under_its_name_is_uncordoned(node, cloud):
    node.start()
    cloud.preempt()
    node.wait_cordon()
    node.kill()
    cloud.replace_machine()
    (node.root / "var/lib/nodestrap/agent.json").unlink()
    node.spawn()
    node.wait_cordon(False)


@pytest.mark.parametrize("fault", [Reply(404), Reply(503), Reply(200, "", FLAVOR), Reply(200, "{}", FLAVOR)], ids=repr)
def test_a_fault_neither_gives_a_notice_nor_withdraws_one(node, cloud, fault):
    path = EVENTS if cloud.provider == "azure" else "/preempted"
    cloud.preempt()
    node.start('blind-after = "500ms"')
    node.wait_cordon()
    cloud.faults[path] = [fault] * 1000
    node.spawn()
    node.wait_log("blind to")
    assert node.cordoned()

    cloud.withdraw()
    cloud.faults.clear()
    node.wait_cordon(False)
    cloud.faults[path] = [fault] * 1000
    node.spawn()
    node.wait_log("blind to")
    assert not node.cordoned()


def test_the_drain_goes_on_through_an_outage_and_the_machines_shutdown(node, cloud, plane):
    pod = node.pod("web")
    node.start()
    os.kill(plane.processes["kube-apiserver"].pid, signal.SIGSTOP)
    try:
        cloud.preempt()
        node.wait_log("spot notice")
        os.kill(node.agent.pid, signal.SIGTERM)
        time.sleep(2)
        assert node.agent.running
    finally:
        os.kill(plane.processes["kube-apiserver"].pid, signal.SIGCONT)
    assert node.agent.wait(30) == 0 and node.grace(pod) and node.cordoned()


def test_a_rehearsal_takes_the_clouds_own_scenario(node, cloud):
    node.start()
    result = nodestrap("rehearse", f"{cloud.provider}-preempt", "--root", node.root, "--output", "json")
    assert {"cordon", "drain", "uncordon"} < {step["name"] for step in json.loads(result.stdout)["steps"]}


@on_azure
def test_azure_fits_grace_periods_to_a_notice_of_ten_seconds(node, cloud):
    pod = node.pod("web", held=True)
    node.start()
    cloud.preempt(10)
    assert 4 <= node.wait_evicted(pod) <= 8
    node.finish(pod)
    node.wait_log("drained")
    await_polls(node, cloud)
    assert (cloud.approved, cloud.throttled) == ([], 0)


@on_azure
def test_azure_events_count_only_if_they_name_this_vm(node, cloud):
    cloud.schedule("Preempt", 30, ["pool_1", "pool_111", "pool00000b", node.name])
    node.start()
    assert node.condition()["reason"] == "NoNotice" and not node.cordoned()
    cloud.schedule("Preempt", 30, ["pool_1", "POOL_11"])
    node.wait_cordon()


@on_azure
@pytest.mark.parametrize("kind", ["Freeze", "SomethingNew"])
def test_azure_pauses_are_only_reported_and_the_watch_goes_on(node, cloud, kind):
    node.start()
    cloud.schedule(kind, 60)
    assert kind.lower() in node.wait_condition("ScheduledMaintenance")["message"]
    assert node.stays_uncordoned() and cloud.approved == []
    cloud.withdraw()
    node.wait_condition("NoNotice")
    cloud.preempt()
    node.wait_cordon()


@on_azure
@pytest.mark.parametrize("kind", ["Reboot", "Redeploy", "Terminate"])
def test_azure_events_are_approved_after_the_drain_and_not_before(node, cloud, kind):
    pod = node.pod("web")
    node.start()
    event = cloud.schedule(kind, 600)
    assert node.wait_evicted(pod) == 30
    await_polls(node, cloud)
    assert cloud.approved == []

    node.finish(pod)
    node.wait("the approval", lambda: cloud.approved)
    await_polls(node, cloud)
    assert cloud.approved == [event["EventId"]] and node.cordoned() and EXCLUDE in node.labels()
    cloud.withdraw()
    node.wait_cordon(False)


@on_azure
def test_azure_events_that_name_other_vms_or_are_days_away_are_not_approved(node, cloud):
    node.start()
    cloud.schedule("Redeploy", 7 * 86400)
    cloud.schedule("Reboot", 600, ["pool_11", "pool_12"])
    node.wait_log("drained")
    await_polls(node, cloud, 5)
    assert cloud.approved == []


@on_azure
def test_azure_restarts_that_have_started_evict_no_pod(node, cloud):
    pod = node.pod("web")
    cloud.schedule("Reboot", 0).update(EventStatus="Started", NotBefore="")
    node.start()
    node.wait_cordon()
    await_polls(node, cloud)
    assert node.grace(pod) is None


@on_azure
def test_azure_may_be_slow_with_its_first_answer_but_not_with_later_ones(node, cloud):
    cloud.faults[EVENTS] = [Stall(6), Stall(600)]
    node.configure('blind-after = "5s"')
    node.spawn()
    node.wait("its labels", lambda: node.labels()[LIFECYCLE])
    node.wait("the second poll", lambda: len(cloud.asked(EVENTS)) >= 2)
    cloud.preempt()
    node.wait_cordon()
    first, second, *_ = cloud.asked(EVENTS)
    assert second.time - first.time >= 6 and "blind" not in node.agent.output()


@on_gce
def test_gce_is_long_polled_from_the_last_etag_for_longer_than_a_plain_read_may_take(node, cloud):
    node.start()
    time.sleep(5)
    for key in ("/preempted", "/maintenance-event"):
        plain, waiting = cloud.asked(key)
        assert plain.query == {} and waiting.query.keys() == {"wait_for_change", "last_etag", "timeout_sec"}
    assert node.metrics().get('poll_errors_total{source="maintenance"}', 0) == 0


@on_gce
def test_gce_counts_the_deadline_from_the_first_sighting_across_restarts(node, cloud):
    node.start('spot-lead = "120s"')
    cloud.preempt()
    node.wait_log("draining")
    deadline = node.agent.output().partition(", by ")[2].split()[0]
    assert after(100) < deadline <= after(120)
    time.sleep(1.1)
    node.spawn()
    node.wait("the same deadline twice", lambda: node.agent.output().count(f", by {deadline}") == 2)


@on_gce
def test_gce_live_migration_is_only_reported(node, cloud):
    cloud.keys["instance/scheduling/on-host-maintenance"] = "MIGRATE"
    cloud.keys["instance/upcoming-maintenance"] = {"windowStartTime": after(60), "windowEndTime": after(7200)}
    cloud.keys["instance/maintenance-event"] = "MIGRATE_ON_HOST_MAINTENANCE"
    node.start()
    node.wait("both notices", lambda: [notice["event"] for notice in node.notices()] == ["migrate"] * 2)
    assert node.stays_uncordoned()


@on_gce
@pytest.mark.parametrize("key", ["maintenance-event", "upcoming-maintenance", "shutdown-details/"])
def test_gce_stops_that_are_announced_are_drained(node, cloud, key):
    pod = node.pod("web", 300)
    node.start()
    cloud.keys[f"instance/{key}"] = {
        "maintenance-event": "TERMINATE_ON_HOST_MAINTENANCE",
        "upcoming-maintenance": {"window_start_time": after(600, "%Y-%m-%dT%H:%M:%S+00:00")},
        "shutdown-details/": {"stopState": "PENDING_STOP", "maxDuration": "600", "requestTimestamp": after(0)},
    }[key]
    assert node.wait_evicted(pod) == 300
    cloud.withdraw()
    node.wait_cordon(False)
