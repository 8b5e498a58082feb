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

DROP_INS = "/etc/systemd/system/kubelet.service.d"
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


@pytest.mark.parametrize(
    ("scenario", "version", "role"),
    [
        ("spot", "1.15.12", "spot-worker"),
        ("scheduled", "1.15.12", "scheduled-worker"),
        ("on-demand", "1.15.12", None),
        ("spot", "1.16.0", None),
    ],
)
def test_the_role_label_goes_by_flag_only_before_1_16(tmp_path, scenario, version, role):
    node = Node(tmp_path, kubelet=version)
    node.boot("", scenario=scenario)
    roles = {f"node-role.kubernetes.io/{role}": "true"} if role else {}
    assert node.labels() == {"node.kubernetes.io/lifecycle": scenario, **roles}


def test_the_wrapper_s_image_follows_the_instance_s_architecture(node):
    config = "[kubelet]\nlauncher = 'wrapper'\nimage = {url = 'gcr.io/a/hyperkube-{arch}', tag = 'v1.9.8'}"
    node.boot(config, scenario="spot-arm64")
    assert 'Environment="KUBELET_IMAGE_URL=docker://gcr.io/a/hyperkube-arm64"\n' in node.read(DROP_IN)


def test_a_removed_flag_in_someone_else_s_file_is_refused_with_that_file_s_name(tmp_path):
    for version, status in [("1.34.3", 0), ("1.35.0", 2)]:
        node = Node(tmp_path / version, kubelet=version)
        node.copy_case("kubeadm-1.34-spot")
        node.put("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--pod-infra-container-image=a.test/pause:3\n")
        message = node.boot("", status=status).stderr
    assert "/etc/default/kubelet: --pod-infra-container-image was removed in kubelet 1.35" in message


@pytest.mark.parametrize(
    ("name", "lines", "warning"),
    [
        ("10-a.conf", "Environment=A=theirs", f"A is also set by {DROP_INS}/10-a.conf; nodestrap's {DROP_IN} wins"),
        ("override.conf", "Environment=A=theirs", f"A is set by {DROP_INS}/override.conf, which wins"),
        ("10-a.conf", "EnvironmentFile=/etc/site", "A is set by /etc/site, which wins"),
        ("10-a.conf", "ExecStart=\nExecStart=/usr/bin/kubelet --v 1", f"--v is also set by {DROP_INS}/10-a.conf"),
        ("override.conf", "ExecStart=\nExecStart=/usr/bin/kubelet", "kubelet gets none of nodestrap's arguments"),
    ],
)
def test_a_setting_made_twice_names_the_winner(node, name, lines, warning):
    node.put("/etc/site", "A=theirs\n")
    node.put(f"{DROP_INS}/{name}", f"[Service]\n{lines}\n")
    assert warning in node.boot("[kubelet]\nenvironment.A = 'ours'\nargs = ['--v=2']").stderr
    assert node.read(f"{DROP_INS}/{name}") == f"[Service]\n{lines}\n"


@pytest.mark.parametrize(
    "command",
    [
        "kubelet --v=2",
        "/usr/bin/nice -n -5 /usr/bin/kubelet --v=2",
        "/usr/bin/kubelet --node-labels=host=%H",
        "/usr/bin/kubelet --node-ip $WRITTEN_AT_BOOT --v=2",
    ],
)
def test_a_command_that_works_is_kept_as_written(node, command):
    node.put(f"{DROP_INS}/10-a.conf", f"[Service]\nEnvironmentFile=/run/metadata\nExecStart=\nExecStart={command}\n")
    node.boot("")
    assert f"\nExecStart={command} \\\n" in node.read(DROP_IN)


def test_taints_in_another_s_config_file_are_kept(node):
    node.copy_case("kubeadm-1.34-spot")
    node.put("/var/lib/kubelet/kubeadm-flags.env", "")
    node.put("/var/lib/kubelet/config.yaml", "registerWithTaints: [{key: theirs, effect: NoExecute}]\n")
    node.boot("node.taints = ['ours=1:NoSchedule']")
    assert node.flags()["register-with-taints"] == "theirs:NoExecute,ours=1:NoSchedule"


def test_fields_are_refused_where_they_could_only_replace_another_s_config_file(tmp_path):
    node = Node(tmp_path, kubelet="1.27.16")
    node.copy_case("kubeadm-1.34-spot")
    assert "use flags in kubelet.args" in node.refusal(*SPOT, config="kubelet.config.maxPods = 9")


def test_a_first_config_file_does_not_change_kubelet_s_other_defaults_unnoticed(node):
    """Any --config switches anonymous access and the read-only port off."""
    warnings = node.boot("kubelet.config.maxPods = 9").stderr
    assert node.kubelet_config().get("readOnlyPort") == 10255 or "--config" in warnings


def test_the_pod_limit_by_interfaces_also_works_where_another_joins_the_node(node):
    node.copy_case("kubeadm-1.34-spot")
    node.boot("kubelet.eni-max-pods = true")
    assert json.loads(node.read(f"{KUBELET_CONFIG}.d/20-nodestrap.conf"))["maxPods"] == 29


@pytest.mark.parametrize(
    ("services", "dns"), [("10.0.0.128/25", "10.0.0.138"), ("10.3.0.0/16,fd00::/108", "10.3.0.10")]
)
def test_cluster_dns_is_the_tenth_service_address(node, services, dns):
    node.boot(f"{CLUSTER}service-cidr = '{services}'")
    assert node.kubelet_config()["clusterDNS"] == [dns]


def test_router_advertisements_are_not_accepted_from_pods(node):
    node.boot(f"{CLUSTER}service-cidr = 'fd00:96::/108'", scenario="ipv6-only")
    sysctls = node.read("/etc/sysctl.d/99-nodestrap.conf")
    assert "accept_ra = 2" in sysctls and "conf.*.accept_ra" not in sysctls


@pytest.mark.parametrize(("no_proxy", "warns"), [("10.0.0.0/8", True), ("10.0.0.0/8,.example.test", False)])
def test_a_proxy_in_the_way_of_the_api_server_gets_a_warning_with_the_entry_to_add(node, no_proxy, warns):
    config = f"{CLUSTER}[kubelet.environment]\nHTTPS_PROXY = 'http://proxy.example.test:3128'\nNO_PROXY = '{no_proxy}'"
    findings = node.ask("plan", *SPOT, config=config)["findings"]
    advice = [(finding["code"], "add api.example.test to NO_PROXY" in finding["remedy"]) for finding in findings]
    assert advice == [("proxy-in-the-way", True)] * warns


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
