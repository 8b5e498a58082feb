"""What the agent does to its Node on each notice, against a real API server with NodeRestriction."""

import pytest
from spot_node import (
    EXCLUDE,
    LIFECYCLE_STATE,
    MAINTENANCE,
    REBALANCE,
    SPOT,
    SpotNode,
    after,
    light_control_plane,
    maintenance,
    spot,
)

from testbed import nodestrap

LIFECYCLE = "node.kubernetes.io/lifecycle"


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture
def node(plane, imds, tmp_path):
    with SpotNode.made(plane, imds, tmp_path) as node:
        yield node


def test_without_a_config_it_ends_well_and_writes_nothing(tmp_path, imds):
    assert "no config" in nodestrap("agent", "--root", tmp_path).stderr
    assert list(tmp_path.iterdir()) == []
    assert "agent.spot" in nodestrap("agent", "--root", tmp_path, "--set", "agent.spot=panic", status=2).stderr


def test_labels_are_kept_true_and_only_its_own_are_removed(node, plane, imds):
    plane.admin.patch(node.path, {"metadata": {"labels": {LIFECYCLE: "on-demand", "theirs": "1"}}})
    node.start(labels='{ zone = "{zone}", old = "1" }')
    wanted = {LIFECYCLE: "spot", "theirs": "1", "zone": "us-east-1a"}
    node.wait("the labels", lambda: node.labels().items() >= (wanted | {"old": "1"}).items())
    node.start(labels='{ zone = "{zone}" }')
    node.wait("the label to go", lambda: "old" not in node.labels())
    assert node.labels().items() >= wanted.items()


def test_an_idle_agent_changes_nothing_and_reuses_its_token(node, imds):
    node.start()
    assert node.wait_condition("NoNotice")["status"] == "False"
    version = node.get()["metadata"]["resourceVersion"]
    node.start()
    assert node.get()["metadata"]["resourceVersion"] == version
    assert (imds.count("api/token"), node.events(), node.notices()) == (2, [], [])
    assert node.agent.stop() == 0


@pytest.mark.parametrize("action", ["terminate", "stop", "hibernate"])
def test_a_spot_notice_drains_and_its_end_lifts_the_cordon(node, imds, action):
    pod = node.pod("web")
    node.start()
    imds.items[SPOT] = notice = spot(action=action)
    assert node.wait_evicted(pod) == 30
    assert node.cordoned() and EXCLUDE in node.labels()
    condition = node.wait_condition("SpotInterruption")
    assert (condition["status"], condition["message"]) == ("True", f"spot notice: {action} at {notice['time']}")
    assert [(found["event"], found["time"]) for found in node.notices()] == [(action, notice["time"])]

    node.finish(pod)
    node.wait("both Events", lambda: node.events() == [("Normal", "Drained"), ("Warning", "SpotInterruption")])
    counted = {'notices_total{source="spot"}': 1, "cordoned": 1, "evictions_total": 1, "pods_remaining": 0}
    assert node.metrics().items() >= counted.items()

    del imds.items[SPOT]
    node.wait_cordon(False)
    node.wait_condition("NoNotice")
    assert EXCLUDE not in node.labels() and node.notices() == []


@pytest.mark.parametrize(
    ("action", "reason", "cordoned"),
    [
        ("ignore", "NoNotice", False),
        ("report", "ScheduledMaintenance", False),
        ("cordon", "ScheduledMaintenance", True),
    ],
)
def test_a_milder_action_evicts_nothing(node, imds, action, reason, cordoned):
    pod = node.pod("web")
    imds.items[MAINTENANCE] = maintenance(300)
    node.start(f'maintenance = "{action}"')
    node.wait_condition(reason)
    node.wait_cordon(cordoned)
    assert node.grace(pod) is None and EXCLUDE not in node.labels()
    assert (imds.count(MAINTENANCE) == 0) == (action == "ignore")


def test_a_rebalance_recommendation_is_only_reported_by_default(node, imds):
    imds.items[REBALANCE] = {"noticeTime": after(0)}
    node.start()
    node.wait_condition("RebalanceRecommendation")
    assert node.wait("the Event", node.events) == [("Warning", "RebalanceRecommendation")]
    assert not node.cordoned()


def test_a_rebalance_cordon_ends_on_time_across_a_restart(node, imds):
    imds.items[REBALANCE] = {"noticeTime": after(0)}
    node.start('rebalance = "cordon"')
    node.wait_cordon()
    memory = (node.root / "var/lib/nodestrap/agent.json").read_text()
    node.start('rebalance = "cordon"')
    assert node.cordoned()
    node.start('rebalance = "cordon"\nrebalance-hold = "4s"')
    node.wait_cordon(False)
    assert (node.root / "var/lib/nodestrap/agent.json").read_text() == memory
    assert node.condition()["reason"] == "RebalanceRecommendation"


def test_maintenance_drains_only_when_it_is_near(node, imds):
    pod = node.pod("web")
    imds.items[MAINTENANCE] = maintenance(3 * 86400, 4 * 86400)
    node.start()
    assert "system-reboot" in node.wait_condition("ScheduledMaintenance")["message"]
    assert (node.cordoned(), node.grace(pod)) == (False, None)
    imds.items[MAINTENANCE] = maintenance(902)
    assert node.wait_evicted(pod) == 30
    assert node.cordoned()


@pytest.mark.parametrize(
    "ending", [[], maintenance(600, state="canceled"), maintenance(-60, state="completed"), maintenance(-60, -30)]
)
def test_the_cordon_is_lifted_when_maintenance_ended_while_the_agent_was_down(node, imds, ending):
    imds.items[MAINTENANCE] = maintenance(600)
    node.start()
    node.wait_cordon()
    node.kill()
    imds.items[MAINTENANCE] = ending
    node.spawn()
    node.wait_cordon(False)
    assert EXCLUDE not in node.labels()


def test_the_cordon_stays_until_its_last_reason_has_gone(node, imds):
    imds.items |= {MAINTENANCE: maintenance(600), SPOT: spot(action="stop")}
    node.start()
    node.wait_cordon()
    del imds.items[SPOT]
    node.wait_condition("ScheduledMaintenance")
    node.settle()
    assert node.cordoned()
    imds.items[MAINTENANCE] = []
    node.wait_cordon(False)


def test_an_operators_cordon_and_label_are_never_lifted(node, plane, imds):
    pod = node.pod("web")
    plane.admin.patch(node.path, {"metadata": {"labels": {EXCLUDE: "ops"}}, "spec": {"unschedulable": True}})
    imds.items[SPOT] = spot(action="stop")
    node.start()
    node.wait_evicted(pod)
    del imds.items[SPOT]
    node.wait_condition("NoNotice")
    node.settle()
    assert node.cordoned() and node.labels()[EXCLUDE] == "ops"


def test_a_cordon_that_an_operator_made_anew_is_theirs(node, plane, imds):
    imds.items[SPOT] = spot(action="stop")
    node.start()
    node.wait_cordon()
    node.kill()
    plane.kubectl("uncordon", node.name)
    plane.kubectl("cordon", node.name)
    del imds.items[SPOT]
    node.spawn()
    node.wait("the agent to let go", lambda: "nodestrap/cordoned-for" not in node.get()["metadata"]["annotations"])
    assert node.cordoned()


def test_an_operator_takes_the_cordon_over_by_removing_its_annotation(node, plane, imds):
    imds.items[SPOT] = spot(action="stop")
    node.start()
    node.wait_cordon()
    plane.kubectl("annotate", "node", node.name, "nodestrap/cordoned-for-")
    del imds.items[SPOT]
    node.wait("the notice's end", lambda: EXCLUDE not in node.labels())
    assert node.cordoned()


GARBLED = [
    {"body": ""},
    {"body": "<html>busy</html>"},
    {"body": '{"action": "terminate", "time": "20'},
    {"body": '{"action": "none", "time": "2030-01-02T03:04:05Z"}'},
    {"body": b"\xff\xfe"},
    {"status": 500, "body": '{"action": "terminate", "time": "2030-01-02T03:04:05Z"}'},
    {"status": 429},
    {"status": 403},
    {"raw": b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n{"},
]


def test_a_bad_reply_is_neither_a_notice_nor_the_end_of_one(node, imds):
    def garble():
        for fault in GARBLED:
            imds.fail(SPOT, times=3, **fault)
            node.wait(f"{fault} to be served", lambda: not imds.faults)
        node.settle()

    node.start()
    garble()
    assert (node.cordoned(), node.events()) == (False, [])
    assert node.metrics()['poll_errors_total{source="spot"}'] == 3 * len(GARBLED)
    imds.items[SPOT] = spot()
    node.wait_cordon()
    garble()
    assert node.cordoned() and "uncordoned" not in node.agent.output()
    assert node.metrics()['notices_total{source="spot"}'] == 1


def test_a_restart_without_an_answer_keeps_the_cordon_and_reports_blindness_once(node, imds):
    imds.items[SPOT] = spot(action="stop")
    node.start()
    node.wait_condition("SpotInterruption")
    node.wait_cordon()
    imds.fail(SPOT, 503)
    del imds.items[SPOT]
    node.start('blind-after = "200ms"')
    node.wait("blindness", lambda: node.metrics()['blind{source="spot"}'] == 1)
    assert node.cordoned() and EXCLUDE in node.labels() and node.condition()["status"] == "True"
    imds.faults.clear()
    node.wait_cordon(False)
    assert node.metrics()['blind{source="spot"}'] == 0
    assert [node.agent.output().count(text) for text in ("blind to spot notices", "can be read again")] == [1, 1]


def test_hanging_sources_and_an_expired_token_do_not_hide_a_spot_notice(node, imds):
    node.start()
    for path in (REBALANCE, MAINTENANCE, LIFECYCLE_STATE):
        imds.fail(path, hang=True)
    imds.expire_tokens()
    imds.items[SPOT] = spot()
    node.wait_cordon()


def test_it_waits_for_metadata_credentials_and_the_node_to_appear(node, plane, imds):
    plane.admin.delete(node.path)
    node.kubeconfig.unlink()
    imds.stop()
    node.configure()
    node.spawn("--set", "cloud.timeout=200ms")
    node.wait_log("cannot start")
    imds.start()
    node.wait_log("cannot update the Node")
    imds.items[SPOT] = spot()
    plane.node_kubeconfig(node.name, node.kubeconfig)
    node.wait_log("answered 404")
    plane.create_node(node.name)
    node.wait_cordon()


def test_it_keeps_to_what_was_applied_when_the_config_has_gone_bad(node, imds):
    node.configure(labels='{ team = "a" }')
    nodestrap("apply", "--root", node.root)
    (node.root / "etc/nodestrap/config.toml").write_text("no-such-key = 1\n")
    imds.items[SPOT] = spot()
    node.spawn()
    node.wait_cordon()
    assert node.labels()["team"] == "a"


SCENARIOS = {
    "spot-interruption": ("SpotInterruption", True),
    "spot-stop": ("SpotInterruption", True),
    "spot-hibernate": ("SpotInterruption", True),
    "rebalance": ("RebalanceRecommendation", False),
    "maintenance": ("ScheduledMaintenance", True),
    "auto-scaling-termination": ("AutoScalingTermination", True),
    "warm-pool": ("NoNotice", False),
}


def test_each_built_in_scenario_rehearses_its_notice(plane, tmp_path):
    nodes = {scenario: SpotNode(plane, None, tmp_path / scenario) for scenario in SCENARIOS}
    try:
        for scenario, node in nodes.items():
            node.configure()
            node.spawn("--simulate", scenario, "--set", "agent.metrics-listen=127.0.0.1:0")
        for scenario, (reason, cordoned) in SCENARIOS.items():
            nodes[scenario].wait_condition(reason)
            nodes[scenario].wait_cordon(cordoned)
    finally:
        for node in nodes.values():
            node.kill()


def test_a_scenario_file_can_raise_a_notice_and_withdraw_it(node):
    (scenario := node.root / "scenario.toml").write_text(
        f"""[[step]]\nset."{SPOT}" = '{{"action": "stop", "time": "<time+2m>"}}'\n"""
        f'[[step]]\nafter = "5s"\nremove = ["{SPOT}"]\n'
    )
    node.configure()
    node.spawn("--simulate", scenario)
    node.wait_log("spot notice: stop at")
    node.wait_log(f"uncordoned {node.name}")


def test_an_interruption_can_be_rehearsed_on_an_applied_instance(node, imds):
    imds.items["instance-id"] = "i-0fedcba9876543210"
    node.configure()
    nodestrap("apply", "--root", node.root)
    node.spawn("--simulate", "spot-interruption")
    node.wait("the rehearsal", lambda: node.cordoned() or "cannot start" in node.agent.output())
    assert node.cordoned(), node.agent.output()
    node.spawn()
    node.wait_cordon(False)
