"""What the program reads from a machine for kubelet's sake. The rules themselves are tested in the core."""

import json

import pytest
from bootstrap import CLUSTER, Node
from scratch_node import DROP_IN, STATE

from testbed import REPOSITORY, nodestrap

UNIT = "/usr/lib/systemd/system/kubelet.service"
HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
THEIR_TAINT = f"{HEAD}registerWithTaints: [{{key: theirs, effect: NoExecute}}]\n"
OUR_TAINT = 'node.taints = ["ours:NoSchedule"]\n'
OFF_CLOUD = 'cloud.provider = "none"\n'
BROKEN_PROGRAM = "#!/bin/sh\necho out of memory >&2\nexit 1\n"


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def start_with(node, arguments):
    node.put(UNIT, f"[Service]\nExecStart=/usr/bin/kubelet {arguments}\n")


def apply(node, config, **options):
    return node.call("apply", config=OFF_CLOUD + config, **options)


@pytest.mark.parametrize("path", ["/etc/k.d/site/deep/10.conf", "/etc/k.d/.hidden.conf"])
def test_a_drop_in_is_read_wherever_kubelet_finds_it(node, path):
    start_with(node, "--config=/etc/k.yaml --config-dir=/etc/k.d")
    node.put("/etc/k.yaml", HEAD)
    node.put(path, THEIR_TAINT)
    apply(node, OUR_TAINT)
    assert node.flags()["register-with-taints"] == "theirs:NoExecute,ours:NoSchedule"


def test_files_that_are_named_through_specifiers_are_read(node):
    node.put(UNIT, "[Service]\nEnvironmentFile=%E/%p/%H.env\nExecStart=/usr/bin/kubelet --config=%E/${NAME}/%p.yaml\n")
    node.put("/etc/kubelet/node1.env", "NAME=site\n")
    node.put("/etc/site/kubelet.yaml", THEIR_TAINT)
    apply(node, OUR_TAINT)
    assert node.flags()["register-with-taints"] == "theirs:NoExecute,ours:NoSchedule"


def test_a_file_that_does_not_parse_is_named_and_nothing_is_written(node):
    start_with(node, "--config=/etc/k.yaml")
    node.put("/etc/k.yaml", f"{HEAD}maxPods: [\n")
    assert "/etc/k.yaml" in node.refusal(config=OFF_CLOUD + OUR_TAINT)


def test_a_missing_config_directory_and_a_stale_checkpoint_are_named(node):
    start_with(node, "--config=/etc/k.yaml --config-dir=/etc/gone --root-dir=/data")
    node.put("/etc/k.yaml", HEAD)
    node.put("/data/cpu_manager_state", '{"policyName": "static", "defaultCpuSet": "0-1", "checksum": 1}')
    warnings = apply(node, OUR_TAINT).stderr
    assert "/etc/gone does not exist" in warnings
    assert "/data/cpu_manager_state" in warnings


@pytest.mark.parametrize("program", ["kubelet", "containerd"])
def test_a_program_that_stops_telling_its_version_changes_no_file(tmp_path, program):
    node = Node(tmp_path, kubelet="1.25.16", containerd="1.7.27")
    apply(node, CLUSTER)
    node.put(f"/usr/bin/{program}", BROKEN_PROGRAM, 0o755)
    before = node.snapshot()
    for _ in range(2):
        result = apply(node, CLUSTER)
        assert "[version-unknown]" in result.stderr and "out of memory" in result.stderr
        assert node.snapshot() == before


@pytest.mark.parametrize("program", ["kubelet", "containerd"])
def test_a_first_apply_fails_if_a_program_does_not_tell_its_version(node, program):
    node.put(f"/usr/bin/{program}", BROKEN_PROGRAM, 0o755)
    assert f"set {program}.version" in node.refusal(config=OFF_CLOUD + CLUSTER, status=1)


def test_a_change_of_taints_is_seen_from_a_generation_that_does_not_record_them(node):
    node.copy_case("kubeadm-1.34-spot")
    apply(node, OUR_TAINT)
    state = node.state()
    del state["generations"][0]["runtime"]["taints"]
    node.put(STATE, json.dumps(state), 0o600)

    assert node.ask("plan", config=OFF_CLOUD + OUR_TAINT)["findings"] == []
    (finding,) = node.ask("plan", config=f'{OFF_CLOUD}node.labels.a = "b"')["findings"]
    assert "kubectl taint node node1 ours:NoSchedule-" in finding["remedy"]


@pytest.mark.parametrize(
    ("table", "path", "text"),
    [
        ("chrony", "/etc/systemd/system/chrony.service.d/proxy.conf", "[Service]\nEnvironment=NO_PROXY=old.test\n"),
        ("default", "/etc/systemd/system.conf.d/proxy.conf", "[Manager]\nDefaultEnvironment=NO_PROXY=old.test\n"),
    ],
)
def test_a_file_that_beats_a_variable_of_the_config_is_named(node, table, path, text):
    node.put(path, text)
    assert path in apply(node, f'environment.{table}.NO_PROXY = "new.test"').stderr


def test_the_first_command_of_the_readme_gives_a_closed_kubelet(tmp_path):
    example = REPOSITORY / "examples/spot-worker.toml"
    nodestrap("apply", "--config", example, "--simulate", "spot", "--root", tmp_path / "node")
    drop_in = (tmp_path / "node" / DROP_IN.lstrip("/")).read_text()
    for argument in ("--anonymous-auth=false", "--authorization-mode=Webhook", "spot=true:PreferNoSchedule"):
        assert argument in drop_in
