"""Changes to a node that works, with a real kubelet and containerd. The tests share the guest and run in order."""

import json
import re
import shlex

import pytest
from day_two import CERTIFICATE, CRI, RUNTIMES, SECOND_ADDRESS, SECOND_PORT, TYPO, LiveNode, second_address

from testbed import Cert, wait_for
from testbed.paths import TESTBED

pytestmark = pytest.mark.guest

STILL_HOLDS = "the config on disk is not edited, and still holds the change"
MAX_PODS = "kubelet.config.maxPods"
TEAM = 'node.labels."example.test/team"'
# A change that is expected to time out should not take the long deadline that a busy machine needs otherwise.
IMPATIENT = {"apply.health-timeout": "45s"}


@pytest.fixture(scope="module")
def node(plane):
    files = {"/opt/kubelet-1.31": TESTBED / "kubelet-1.31/bin/kubelet"}
    with second_address(), LiveNode(plane, files=files) as node:
        node.run("mv /usr/bin/kubelet /opt/kubelet-1.34; mv /opt/kubelet-1.31 /usr/bin/kubelet")
        node.settings[f"{RUNTIMES}.runc.runtime_type"] = "io.containerd.runc.v2"
        node.settings[f"{RUNTIMES}.second.runtime_type"] = "io.containerd.runc.v2"
        node.settings[f"{RUNTIMES}.second.options.SystemdCgroup"] = True
        node.join()
        yield node


def test_a_replaced_kubelet_is_drift_until_apply_has_restarted_it(node, plane):
    node.run("mv /opt/kubelet-1.34 /usr/bin/kubelet")
    plan = node.run("nodestrap plan --check", status=None)
    status = node.out("nodestrap status")
    containerd = node.pids()[1]
    # A new minor version would drain the node, and the tests that follow need its old pod.
    node.apply({"apply.drain": "never"})
    node.settings["apply.drain"] = None
    node.pin_versions()

    both_versions = r"kubelet 1\.31\.\d+ is running, but /usr/bin/kubelet is 1\.34\.\d+"
    assert plan.returncode == 3 and re.search(both_versions, plan.stderr)
    assert re.search(both_versions, status)
    assert plane.node()["status"]["nodeInfo"]["kubeletVersion"].startswith("v1.34.")
    assert node.pids()[1] == containerd


def test_a_program_that_is_installed_again_is_no_drift_and_a_patched_one_is(node):
    node.configure({})
    node.run("cp /usr/bin/containerd /usr/bin/copy; mv /usr/bin/copy /usr/bin/containerd; nodestrap plan --check")
    node.run("cp /usr/bin/containerd /usr/bin/copy; echo >>/usr/bin/copy; mv /usr/bin/copy /usr/bin/containerd")
    node.run("nodestrap plan --check", status=3)
    kubelet, containerd = node.pids()
    assert node.apply({}).stdout.startswith("Restarted containerd.")
    assert node.pids()[0] == kubelet and node.pids()[1] != containerd
    assert "nodestrap-check" not in node.out("ctr -n k8s.io containers list -q | xargs -n1 ctr -n k8s.io c info")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"cluster.api-server": TYPO}, "api-unreachable"),
        ({"cluster.ca-data": Cert.authority("another").pem}, "api-wrong-ca"),
        ({"node.name": "renamed"}, "token-rejected"),
        ({"node.ip": "10.9.9.9"}, "node-ip-missing"),
        ({f"{RUNTIMES}.runc.options.BinaryName": "/usr/bin/crun"}, "program-missing"),
        ({f"{CRI}.cni.bin_dir": "/opt/nowhere"}, "cni-plugin-missing"),
    ],
    ids=["port", "ca", "name-with-a-lapsed-token", "address-of-the-node", "runtime", "cni-directory"],
)
def test_a_change_that_is_known_to_break_the_node_is_refused_and_changes_nothing(node, change, code):
    look = f"cat {CERTIFICATE} /var/lib/nodestrap/state.json /etc/containerd/config.toml | sha256sum"
    before = node.out(look), node.pids()
    assert f"[{code}]" in node.apply(change, status=1).stderr
    assert (node.out(look), node.pids()) == before


def test_a_new_address_keeps_the_certificate(node):
    certificate = node.read(CERTIFICATE)
    node.apply({"cluster.api-server": SECOND_ADDRESS})
    assert node.read(CERTIFICATE) == certificate
    assert "kubelet" in node.out(f"ss -Htnp dport = {SECOND_PORT}")


def test_a_forced_move_is_not_good_and_the_certificate_comes_back_with_its_cluster(node, plane):
    certificate = node.read(CERTIFICATE)
    node.apply({"cluster.api-server": TYPO, "cluster.ca-data": Cert.authority("another").pem}, "--force")
    node.run(f"test ! -e {CERTIFICATE}")
    assert node.verdicts()[-1] == "written"

    node.apply({"cluster.api-server": plane.guest_url, "cluster.ca-data": plane.ca.pem}, "--wait ready")
    assert (node.read(CERTIFICATE), node.verdicts()[-1]) == (certificate, "good")


def test_rollback_passes_over_the_forced_move_and_status_tells_of_it(node):
    node.run("nodestrap rollback")
    node.settings["cluster.api-server"] = SECOND_ADDRESS
    assert SECOND_ADDRESS in node.read("/var/lib/kubelet/kubeconfig")
    (verdict,) = (line for line in node.out("nodestrap status").splitlines() if line.startswith("verdict"))
    assert "`nodestrap rollback` has put" in verdict and "Take the change out of the config" in verdict
    node.assert_works("after-rollback")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({f"{RUNTIMES}.runc.options.BinaryName": "/bin/false"}, "no sandbox starts with the default runtime handler"),
        ({f"{RUNTIMES}.second.options.Root": "/proc/nowhere"}, "no sandbox starts with the runtime handler second"),
        ({f"{CRI}.cni.conf_dir": "/etc/cni/empty"}, "there is no network config in /etc/cni/empty"),
    ],
    ids=["default-handler", "other-handler", "network"],
)
def test_a_containerd_that_starts_no_pods_is_rolled_back(node, change, reason):
    error = node.apply(change, status=1).stderr
    assert "[rolled-back]" in error and reason in error
    assert f"The change was taken back after restarting containerd; {STILL_HOLDS}" in error
    assert node.verdicts()[-1] == "rolled-back"


def test_a_healthy_kubelet_that_no_longer_reports_is_rolled_back(node):
    error = node.apply({"kubelet.config.contentType": "application/unheard-of"} | IMPATIENT, status=1).stderr
    assert "[rolled-back]" in error and "waiting for the Node node1 to be Ready" in error, error
    node.assert_works("after-bad-changes")


@pytest.mark.parametrize(
    ("programs", "words"),
    [("/usr/bin/runc /usr/sbin/runc", "needs runc"), ("/usr/bin/containerd", "starts /usr/bin/containerd")],
    ids=["runc", "containerd"],
)
def test_plan_and_doctor_name_a_missing_program(node, programs, words):
    node.configure({})
    node.run(f"for program in {programs}; do mv $program $program.away; done")
    try:
        assert words in node.run("nodestrap plan", status=None).stderr
        assert words in node.findings()["program-missing"]["summary"]
        assert words in node.apply({}, "--wait ready", status=1).stderr
    finally:
        node.run(f"for program in {programs}; do mv $program.away $program; done")


def test_a_cni_plugin_in_another_directory_is_named_with_the_key_to_set(node):
    network = "/etc/cni/net.d/05-add-on.conflist"
    node.run("install -D /usr/lib/cni/ptp /opt/cni/bin/add-on")
    node.put(network, json.dumps({"cniVersion": "0.4.0", "name": "add-on", "plugins": [{"type": "add-on"}]}))
    try:
        setting = f'{CRI}.cni.bin_dir = "/opt/cni/bin"'
        finding = node.findings()["cni-plugin-missing"]
        assert finding["summary"].endswith("not in /usr/lib/cni: add-on") and setting in finding["remedy"]
        assert setting in node.run("nodestrap plan").stderr
        assert setting in node.apply({}, "--wait ready", status=1).stderr
    finally:
        node.run(f"rm {network}")


def test_ready_is_the_restarted_kubelets_with_the_new_labels(node, plane):
    node.apply({MAX_PODS: 42, TEAM: "web", "apply.count": 1}, "--wait ready")
    reported = plane.node()
    assert reported["status"]["capacity"]["pods"] == "42"
    assert reported["metadata"]["labels"]["example.test/team"] == "web"


def test_a_changed_taint_comes_with_the_command_that_sets_it(node, plane):
    for taints, words in [(["gpu=a:PreferNoSchedule"], "gpu=a:PreferNoSchedule"), (None, "gpu:PreferNoSchedule-")]:
        node.configure({"node.taints": taints})
        assert f"kubectl taint node node1 {words}" in node.run("nodestrap plan").stderr
        node.apply({"node.taints": taints})
        remedy = node.findings()["taints-differ"]["remedy"]
        plane.kubectl(*shlex.split(re.search("`kubectl (.*?)`", remedy)[1]))
        assert "taints-differ" not in node.findings()


def test_a_label_or_a_token_restarts_nothing_where_the_agent_runs(node, plane):
    node.run("systemctl start nodestrap-agent")
    pids = node.pids()
    node.apply({TEAM: "batch"})
    assert plane.node()["metadata"]["labels"]["example.test/team"] == "batch"
    node.apply({"cluster.bootstrap-token": plane.create_token()})
    assert node.pids() == pids
    node.run("systemctl stop nodestrap-agent")


def test_an_outage_that_begins_during_a_change_is_no_reason_to_roll_back(node, plane):
    settings = node.configure({MAX_PODS: 43} | IMPATIENT)
    with node.spawn("nodestrap apply") as apply:
        apply.wait_for("the first write", lambda: "wrote" in apply.output(), 120)
        plane.stop_apiserver()
        try:
            assert apply.wait(400) == 0, apply.output()
        finally:
            plane.start_apiserver()
        assert "[api-unreachable]" in apply.output()
    node.settings[MAX_PODS] = settings[MAX_PODS]
    assert node.verdicts()[-1] == "written"
    wait_for("the change to show", lambda: plane.node()["status"]["capacity"]["pods"] == "43", 120, 0.5)
    node.apply({})
    assert node.verdicts()[-1] == "good"


def test_a_node_that_must_join_afresh_does_so_with_a_token_that_works(node, plane):
    node.apply({"node.name": "renamed"})
    plane.wait_node_ready("renamed", timeout=0)
    assert node.verdicts()[-1] == "good"
