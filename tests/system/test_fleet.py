"""The agent's standing diagnosis and `nodes`, against a real API server with NodeRestriction."""

import json
import re

import pytest
from json_schemas import checked
from spot_node import SPOT, SpotNode, light_control_plane, spot

from testbed import REPOSITORY, nodestrap, run
from testbed.paths import TESTBED

OFTEN = 'diagnose-interval = "300ms"'
ALERTS = REPOSITORY / "examples/prometheus/alerts.yaml"


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture
def node(plane, imds, tmp_path):
    """An applied node, whose Node is made Ready by hand."""
    with SpotNode.made(plane, imds, tmp_path) as node:
        node.configure(OFTEN, diagnose=True)
        cluster = f'[cluster]\nkubeconfig = "/{node.kubeconfig.relative_to(tmp_path)}"\n'
        (tmp_path / "etc/nodestrap/config.d").mkdir()
        (tmp_path / "etc/nodestrap/config.d/cluster.toml").write_text(cluster)
        nodestrap("apply", "--root", tmp_path)
        set_ready(plane, node.name, "True")
        yield node


def set_ready(plane, name, status, message=""):
    conditions = [{"type": "Ready", "status": status, "message": message}]
    plane.admin.patch(f"/api/v1/nodes/{name}/status", {"status": {"conditions": conditions}})


def wait_problem(node, reason):
    def shown():
        found = [each for each in node.get()["status"]["conditions"] if each["type"] == "NodestrapProblem"]
        return found[0] if found and found[0]["reason"] == reason else None

    return node.wait(f"the reason {reason}", shown)


def nodes(plane, *args, **options):
    plane.kubeconfig(plane.ca.issue("operator", groups=["system:masters"]), path := plane.dir / "operator.kubeconfig")
    return nodestrap("nodes", *args, env={"KUBECONFIG": f"/absent:{path}"}, **options)


def test_a_broken_config_is_shown_left_alone_and_cleared(node):
    node.spawn()
    assert wait_problem(node, "NoProblem")["status"] == "False"
    broken = node.root / "etc/nodestrap/config.d/broken.toml"
    broken.write_text("[kubelet]\nverson = 1\n")
    shown = wait_problem(node, "config-invalid")
    assert shown["status"] == "True" and "verson" in shown["message"]
    assert node.metrics()['problem{code="config-invalid"}'] == 1
    broken.unlink()
    wait_problem(node, "NoProblem")
    assert 'problem{code="config-invalid"}' not in node.metrics()


def test_it_writes_only_when_something_changes(node, plane, imds):
    node.spawn()
    wait_problem(node, "NoProblem")
    node.wait_condition("NoNotice")
    node.wait("its labels", lambda: node.labels()["node.kubernetes.io/lifecycle"])
    before = node.get()["metadata"]
    assert before["annotations"]["nodestrap/generation"] == "1" and before["annotations"]["nodestrap/drift"] == "0"
    assert re.fullmatch("[0-9a-f]{12}", before["annotations"]["nodestrap/config-hash"])
    # Each round's process asks for the user data once.
    rounds = imds.count("user-data")
    node.wait("three more rounds", lambda: imds.count("user-data") >= rounds + 3)
    assert node.get()["metadata"]["resourceVersion"] == before["resourceVersion"]

    edited = node.root / "etc/sysctl.d/99-nodestrap.conf"
    edited.write_text("# edited\n")
    node.wait("the drift", lambda: node.get()["metadata"]["annotations"]["nodestrap/drift"] == "1")
    assert edited.read_text() == "# edited\n"


def test_it_runs_without_a_cloud_and_follows_the_node_s_readiness(node, plane):
    node.spawn("--set", "cloud.provider=none")
    wait_problem(node, "NoProblem")
    set_ready(plane, node.name, "False", "reason:NetworkPluginNotReady")
    wait_problem(node, "cni-missing")
    set_ready(plane, node.name, "True")
    wait_problem(node, "NoProblem")


def test_a_check_that_hangs_does_not_hold_up_a_drain(node, imds):
    pod = node.pod("web")
    node.spawn()
    wait_problem(node, "NoProblem")
    children = f"/proc/{node.agent.pid}/task/{node.agent.pid}/children"
    node.wait(
        "a round to freeze", lambda: run("sh", "-c", f"kill -STOP $(cat {children})", status=None).returncode == 0
    )
    imds.items[SPOT] = spot()
    node.wait_evicted(pod)


def test_nodes_puts_problems_first_and_groups_the_rest(node, plane):
    for number in range(5):
        plane.create_node(f"bare-{number}", labels={"pool": "listed"})
        set_ready(plane, f"bare-{number}", "True")
    plane.admin.patch(node.path, {"metadata": {"labels": {"pool": "listed"}}})
    node.spawn()
    wait_problem(node, "NoProblem")
    (node.root / "etc/nodestrap/config.d/broken.toml").write_text("[kubelet]\nverson = 1\n")
    wait_problem(node, "config-invalid")

    _headings, broken, bare, _blank, cause = nodes(plane, "--selector", "pool=listed").stdout.splitlines()
    assert broken.startswith(node.name) and " spot " in broken and broken.endswith("config-invalid")
    assert bare.startswith("bare-0 and 4 more") and "no nodestrap" in bare
    assert "verson" in cause
    assert nodes(plane, "-l", "pool=listed", "--each").stdout.count("no nodestrap") == 5

    listed = checked("nodes", nodes(plane, "-l", "pool=listed", "--output", "json").stdout)["nodes"]
    assert [each["name"] for each in listed] == [node.name, *(f"bare-{number}" for number in range(5))]
    assert (listed[0]["problem"], listed[0]["generation"], listed[1]["nodestrap"]) == ("config-invalid", 1, None)


def test_nodes_names_a_bad_selector_and_a_missing_kubeconfig(plane):
    assert "--selector" in nodes(plane, "-l", "a in (", status=2).stderr
    assert "/absent" in nodestrap("nodes", "--kubeconfig", "/absent", status=2).stderr


def test_prometheus_fires_each_alert_on_a_fault_and_none_without(tmp_path):
    # By alert: its series, then that series' value with and without the fault.
    cases = {
        "NodestrapProblem": ('kube_node_status_condition{condition="NodestrapProblem",status="true"}', 1, 0),
        "NodestrapAgentFindsProblem": ("nodestrap_agent_problem", 1, 0),
        "NodestrapDrift": ("nodestrap_agent_drifted_files", 2, 0),
        "NodestrapAgentBlind": ("nodestrap_agent_blind", 1, 0),
        "NodestrapDrainStuck": ("nodestrap_agent_pods_remaining", 3, 0),
        "NodestrapProxyUpstreamUnwell": ("nodestrap_proxy_upstream_healthy", 0, 1),
        "NodestrapProxyCertificateExpiring": ("nodestrap_proxy_certificate_expiry_seconds", 86400, 30 * 86400),
    }
    assert re.findall(r"alert: (\w+)", ALERTS.read_text()) == list(cases)

    def expecting(alert, series, value, count):
        firing = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": f"{value}x70"}],
            "promql_expr_test": [
                {"expr": firing, "eval_time": "65m", "exp_samples": [{"labels": "{}", "value": count}]}
            ],
        }

    tests = []
    for alert, (series, faulty, sound) in cases.items():
        tests += [expecting(alert, series, faulty, 1), expecting(alert, series, sound, 0)]
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    assert "SUCCESS" in run(TESTBED / "prometheus/usr/bin/promtool", "test", "rules", tmp_path / "tests.yaml").stdout
