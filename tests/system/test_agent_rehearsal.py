"""`nodestrap rehearse`, against a running agent."""

import json

import pytest
from json_schemas import checked
from spot_node import LIFECYCLE_STATE, SPOT, SpotNode, light_control_plane, spot

from testbed import nodestrap, spawn_nodestrap, wait_for
from testbed.aws_api import AwsApi

AGENT = "nodestrap-agent"
# As the built-in scenario, but without its wait. The pods' last chance comes at once.
SCENARIO = f"""[[step]]\nset."{SPOT}" = '{{"action": "terminate", "time": "<time+20s>"}}'\n"""


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture
def node(plane, imds, tmp_path):
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    with SpotNode.made(plane, imds, tmp_path) as node:
        yield node


def arguments(node, *more):
    return "rehearse", node.root / "scenario.toml", "--root", node.root, *more


def failures(report):
    return {step["name"]: step["detail"] for step in checked("rehearse", report)["steps"] if not step["passed"]}


def test_a_hook_that_the_unit_confines_fails_the_rehearsal_and_the_agent_runs_on(node, container, imds):
    hooks = [["touch", "/var/lib/allowed"], ["touch", "/var/log/forbidden"]]
    node.configure("".join(f"[[agent.hook]]\ncommand = {json.dumps(hook)}\n" for hook in hooks))
    container.copy(node.root / "etc/nodestrap/config.toml", "/etc/nodestrap/config.toml")
    container.copy(node.kubeconfig, "/var/lib/kubelet/kubeconfig")
    container.put("/root/scenario.toml", SCENARIO)
    container.run(f"systemctl start {AGENT}")
    wait_for("the agent", lambda: node.condition()["reason"] == "NoNotice", 60)
    pid = container.show(AGENT, "MainPID")

    report = container.run("nodestrap rehearse /root/scenario.toml --output json", status=1).stdout
    assert list(failures(report)) == ["agent.hook[1]"] and "Read-only file system" in container.journal(AGENT)
    assert not node.cordoned() and container.show(AGENT, "MainPID") == pid
    assert container.out("stat -c %a /run/nodestrap/agent.sock") == "600"
    imds.items[SPOT] = spot()
    wait_for("the real notice's cordon", node.cordoned, 60)


def test_each_rehearsal_drains_runs_the_hooks_and_lifts_its_cordon(node):
    pod = node.pod("web")
    node.start(f"[[agent.hook]]\ncommand = ['sh', '-c', 'echo $NODESTRAP_NOTICE >>{node.root}/told']")
    with spawn_nodestrap(*arguments(node)) as rehearsal:
        node.wait_evicted(pod)
        node.finish(pod)
        assert rehearsal.wait() == 0, rehearsal.output()
    report = json.loads(nodestrap(*arguments(node, "--output=json")).stdout)
    names = ["agent.hook[0]", "cordon", "drain", "labels", "condition", "events", "uncordon"]
    assert report["passed"] and [step["name"] for step in report["steps"]] == names
    assert [json.loads(line)["rehearsal"] for line in (node.root / "told").read_text().splitlines()] == [True, True]
    assert not node.cordoned()
    node.wait_condition("NoNotice")


def test_a_rehearsal_names_a_held_pod_and_never_deletes_it(node):
    held = node.pod("held", held=True)
    node.start()
    report = nodestrap(*arguments(node, "--output=json", "--timeout=1s"), status=1).stdout
    assert f"default/{held}" in failures(report)["drain"]
    assert node.grace(held) is None and not node.cordoned()


def test_a_rehearsal_ends_with_its_command_and_gives_way_to_a_real_notice(node, imds):
    node.pod("held", held=True)
    node.start()
    with spawn_nodestrap(*arguments(node)):
        node.wait_cordon()
    node.wait_cordon(False)
    with spawn_nodestrap(*arguments(node)) as rehearsal:
        node.wait_cordon()
        imds.items[SPOT] = spot(600, "stop")
        assert rehearsal.wait() == 1 and "a real notice" in rehearsal.output()
    assert "a real notice" in nodestrap(*arguments(node), status=1).stderr
    assert node.cordoned()


def test_a_rehearsal_tells_auto_scaling_nothing(node, imds):
    (node.root / "scenario.toml").write_text(f'[[step]]\nset."{LIFECYCLE_STATE}" = "Terminated"\n')
    imds.items[LIFECYCLE_STATE] = "InService"
    with AwsApi() as aws:
        node.start()
        assert "uncordon" in nodestrap(*arguments(node)).stdout
    assert aws.calls == []


def test_without_an_agent_the_command_says_which_unit_to_start(node):
    assert f"{AGENT}.service" in nodestrap(*arguments(node), status=1).stderr
