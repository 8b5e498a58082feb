"""What is planned for a kubelet version and a machine, and how `plan` shows it."""

import json
import os
import pty
import subprocess

import pytest
from bootstrap import CA_FILE, CLUSTER, KUBELET_CONFIG, Node
from scratch_node import CLIENT_CERT, DROP_IN, KUBECONFIG, cluster

from testbed import BINARY, run
from testbed.paths import scratch

SPOT = ["--simulate", "spot"]


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_plan_shows_the_diff_and_restarts_and_changes_nothing(node):
    before = node.snapshot()
    assert f"create {CA_FILE} (0644)" in node.call("plan", "--check", *SPOT, config=CLUSTER, status=3).stdout
    assert node.snapshot() == before and not node.state()
    node.boot(CLUSTER)
    assert node.call("plan", "--check", *SPOT, config=CLUSTER).stdout == "No changes.\n"
    for setting, path, restarts in [
        ("kubelet.config.maxPods=9", KUBELET_CONFIG, ["kubelet.service"]),
        ("containerd.config.oom_score=-9", "/etc/containerd/config.toml", ["containerd.service"]),
    ]:
        plan = node.ask("plan", *SPOT, "--set", setting, config=CLUSTER)
        assert ([change["path"] for change in plan["changes"]], plan["restarts"]) == ([path], restarts)
    assert "\n+oom_score = -9\n" in plan["changes"][0]["diff"]


def test_plan_needs_no_root_and_lists_what_it_cannot_compare():
    node = Node(scratch("plan"))
    node.dir.chmod(0o755)
    run("cp", BINARY, node.dir / "nodestrap")  # the build directory may be closed to others

    def plan(status, *args):
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "./nodestrap"]
        options = ["--root=root", "--config=-", "--output=json", *SPOT]
        return json.loads(run(*nobody, "plan", *options, *args, input=CLUSTER, cwd=node.dir, status=status).stdout)

    assert DROP_IN in [change["path"] for change in plan(3, "--check")["changes"]]
    node.boot(CLUSTER)
    unchanged = plan(1, "--check")
    assert unchanged["changes"] == []
    assert unchanged["not-compared"] == ["/etc/kubernetes/bootstrap-kubelet.conf", "/var/lib/nodestrap"]
    assert [change["path"] for change in plan(0, "--set=node.labels.a=b")["changes"]] == [DROP_IN]


def test_the_pod_limit_by_interfaces_also_works_where_another_joins_the_node(node):
    node.copy_case("kubeadm-1.34-spot")
    node.boot("kubelet.eni-max-pods = true")
    assert json.loads(node.read(f"{KUBELET_CONFIG}.d/20-nodestrap.conf"))["maxPods"] == 29


def test_another_cluster_s_credentials_are_set_aside_and_come_back_on_rollback(node):
    node.boot(cluster("old"))
    node.join("old")
    assert node.call("plan", *SPOT, config=cluster("old")).stdout == "No changes.\n"
    joined = node.snapshot()
    plan = node.call("plan", *SPOT, config=cluster("new"))
    assert "belong to another cluster" in plan.stderr and "PRIVATE KEY" not in plan.stdout
    assert f"set-aside {KUBECONFIG}" in plan.stdout and f"set-aside {CLIENT_CERT}" in plan.stdout
    node.boot(cluster("new"))
    assert not {KUBECONFIG, CLIENT_CERT} & node.snapshot().keys()
    node.call("rollback")
    assert node.snapshot() == joined


def on_terminal(node, **env):
    ours, theirs = pty.openpty()
    argv = [BINARY, "plan", "--root", node.root, *SPOT, "--set", "kubelet.version=1.99.0"]  # which gets a warning
    environment = {name: value for name, value in os.environ.items() if "COLOR" not in name} | {"TERM": "xterm"} | env
    subprocess.run(argv, stdout=theirs, stderr=theirs, env=environment, check=True, timeout=60)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while b"Files to change" not in shown:
            shown += terminal.read(65536)
    return shown.decode()


def test_colour_is_for_a_terminal_without_no_color(node):
    assert "\x1b[32m+[Service]" in on_terminal(node)
    assert "\x1b" not in on_terminal(node, NO_COLOR="1")
    piped = node.call("plan", *SPOT, config="kubelet.version = '1.99.0'")
    assert "warning" in piped.stderr and "\x1b" not in piped.stdout + piped.stderr


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("plan", 0),
        ("plan --check", 3),
        ("apply", 0),
        ("apply --set node.taints=a", 2),
        ("facts --output json", 0),
        ("config show", 0),
        ("config schema", 0),
        ("token --cluster-name a", 0),
        ("--help", 0),
    ],
)
def test_a_closed_pipe_does_not_change_the_exit_status(node, command, status):
    reader, writer = os.pipe()
    os.close(reader)
    argv = [BINARY, *command.split(), "--root", node.root, *SPOT, "--set", "node.labels.a=b"]
    assert subprocess.run(argv, stdout=writer, stderr=writer, timeout=60).returncode == status
    os.close(writer)
    assert node.path(DROP_IN).exists() == (command == "apply")


@pytest.mark.parametrize("command", ["explain", "config schema"])
def test_output_that_cannot_be_written_is_a_failure(command):
    failure = run("sh", "-c", f"{BINARY} {command} >/dev/full", status=1).stderr
    assert "cannot write to standard output: No space left" in failure
