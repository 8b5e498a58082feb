"""One node's life under real systemd, containerd and kubelet. The tests share the guest and run in order."""

import json
from contextlib import ExitStack

import pytest

from testbed import Guest, simulate, wait_for
from testbed.imds import INSTANCE_ID as NAME

pytestmark = pytest.mark.guest

CONFIG = """
[cluster]
api-server = "{plane.guest_url}"
ca-hash = "{plane.ca.kubeadm_hash}"
bootstrap-token = "{plane.token}"
[node]
name = "{{instance-id}}"
spot.taints = ["spot=true:PreferNoSchedule"]
[kubelet.config]
shutdownGracePeriod = "90s"
[apply]
health-timeout = "240s"
"""
SHORT_DELAY = "[Login]\nInhibitDelayMaxSec=30\n"
LIFECYCLE = "node.kubernetes.io/lifecycle"


@pytest.fixture(scope="module")
def metadata():
    """Holds the running simulator. `close` takes it down."""
    with ExitStack() as stack:
        stack.enter_context(simulate("spot"))
        yield stack


@pytest.fixture(scope="module")
def node(plane, metadata):
    files = {
        "/etc/nodestrap/config.toml": CONFIG.format(plane=plane),
        "/usr/lib/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf": SHORT_DELAY,
    }
    with Guest(files=files, uuid="ec2e1916-9099-7caf-fd21-012345abcdef") as guest:
        guest.run("systemctl restart systemd-logind; systemctl enable nodestrap")
        assert inhibit_delay(guest) == 30
        guest.run("nodestrap apply --wait ready")
        yield guest


def inhibit_delay(node):
    manager = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
    return int(node.out(f"busctl get-property {manager} InhibitDelayMaxUSec").split()[1]) / 1e6


def starts(node, unit):
    """How often systemd started the unit since the boot."""
    return node.out(f"journalctl --sync; journalctl -b -o cat _PID=1 UNIT={unit}").count(f"Started {unit}")


def test_joins_by_token_and_ca_hash_as_a_spot_node(node, plane):
    joined = plane.wait_node_ready(NAME, timeout=0)
    assert joined["metadata"]["labels"][LIFECYCLE] == "spot"
    assert {"key": "spot", "value": "true", "effect": "PreferNoSchedule"} in joined["spec"]["taints"]
    assert joined["spec"]["providerID"] == f"aws:///us-east-1a/{NAME}"
    assert joined["status"]["nodeInfo"]["kubeletVersion"].startswith("v1.34.")
    assert node.read("/etc/kubernetes/pki/ca.crt") == plane.ca.path.read_text()
    plane.create_pod("web", NAME)
    plane.wait_pod_ready("web")


def test_kubelet_finds_its_static_pod_directory(node):
    journal = node.journal("kubelet")
    assert "Adding static pod path" in journal
    assert "Unable to read config path" not in journal


def test_a_second_apply_restarts_nothing(node):
    before = node.show("kubelet containerd", "MainPID")
    assert json.loads(node.out("nodestrap apply --wait ready --output json"))["changed"] == []
    assert node.show("kubelet containerd", "MainPID") == before
    node.run("nodestrap plan --check")


def test_logind_allows_the_grace_period_despite_the_distribution(node):
    assert inhibit_delay(node) == 90
    assert "kubelet" in node.out("systemd-inhibit --list")


@pytest.fixture
def agent(node):
    """Runs the agent for the length of one test."""
    node.run("systemctl start nodestrap-agent")
    yield
    node.run("systemctl stop nodestrap-agent")


def test_doctor_says_that_a_spot_node_has_no_agent_to_drain_it(node):
    findings = json.loads(node.run("nodestrap doctor --output json", status=1).stdout)["findings"]
    assert findings[0]["code"] == "service-down"
    assert "nodestrap-agent" in findings[0]["summary"]


def test_doctor_finds_nothing_wrong_until_a_later_logind_file_wins(node, agent):
    findings = json.loads(node.out("nodestrap doctor --output json"))["findings"]
    # The guest's containerd is too old to pin an image.
    assert [finding["code"] for finding in findings] == ["sandbox-unpinned"]
    later = "/etc/systemd/logind.conf.d/zzz-site.conf"
    node.put(later, SHORT_DELAY)
    report = node.run(f"trap 'rm {later}' EXIT; nodestrap doctor --output json", status=None).stdout
    assert any(later in finding["summary"] for finding in json.loads(report)["findings"]), report


def test_a_config_that_makes_kubelet_exit_is_rolled_back(node, plane):
    tasks, good = node.out("ctr -n k8s.io tasks list | sort"), node.read("/etc/kubernetes/kubelet/config.json")
    assert tasks.count("RUNNING") == 2
    node.put("/run/nodestrap/config.d/bad.toml", 'kubelet.args = ["--no-such-flag=1"]\n')
    node.run("nodestrap config check; systemctl start nodestrap")
    wait_for("the unit to fail", lambda: node.show("nodestrap", "ActiveState") == "failed", 400, 1)
    assert node.show("nodestrap", "ExecMainStatus") == "1"
    assert "unknown flag: --no-such-flag" in node.out("journalctl --sync; journalctl NODESTRAP_CODE=rolled-back")
    assert node.read("/etc/kubernetes/kubelet/config.json") == good

    kubelet = node.show("kubelet", "MainPID")
    assert "[generation-rejected]" in node.run("nodestrap apply", status=1).stderr
    assert node.show("kubelet", "MainPID") == kubelet != "0"
    node.run("rm /run/nodestrap/config.d/bad.toml")

    # Only the restored kubelet can start a new pod, so what the API server says from here on is not stale.
    plane.create_pod("later", NAME)
    plane.wait_pod_ready("later")
    plane.wait_node_ready(NAME)
    assert plane.wait_pod_ready("web")["status"]["containerStatuses"][0]["restartCount"] == 0
    assert set(tasks.split()) <= set(node.out("ctr -n k8s.io tasks list").split())
    plane.kubectl("delete", "pods", "--all", timeout=400)  # or every shutdown below would wait for them


def test_a_power_cut_during_apply_is_undone_before_kubelet_starts(node, plane):
    # So many health checks keep the change unfinished for as long as it takes to cut the power.
    with node.spawn("nodestrap apply --set kubelet.config.maxPods=42 --set apply.count=1000") as apply:
        apply.wait_for("the new limit", lambda: plane.node(NAME)["status"]["capacity"]["pods"] == "42", 240, 0.5)
        node.power_cut()
    node.boot()
    assert node.verdict()["reached"] == "ready"
    assert plane.wait_node_ready(NAME, boot_id=node.boot_id())["status"]["capacity"]["pods"] == "110"
    node.run("journalctl -b NODESTRAP_CODE=run-undone --grep .; nodestrap plan --check")
    assert starts(node, "kubelet.service") == 1


def test_a_reboot_changes_and_restarts_nothing(node, plane):
    history = node.out("nodestrap history")
    node.reboot()
    verdict = node.verdict()
    assert (verdict["ok"], verdict["reached"], verdict["changed"]) == (True, "ready", [])
    assert (starts(node, "kubelet.service"), starts(node, "containerd.service")) == (1, 1)
    assert node.out("nodestrap history") == history
    assert "ordering cycle" not in node.out("journalctl -b _PID=1")


def test_a_reboot_without_metadata_starts_kubelet_from_the_files_in_place(node, plane, metadata):
    metadata.close()
    node.reboot()
    assert node.verdict()["finding"]["code"] == "metadata-unreachable"
    plane.wait_node_ready(NAME, boot_id=node.boot_id())


def test_a_clone_waits_for_metadata_and_joins_afresh(node, plane, metadata, tmp_path):
    metadata.close()
    node.power_off()
    clone, original_boot = "i-0fedcba9876543210", plane.node(NAME)["status"]["nodeInfo"]["bootID"]
    node.uuid = "ec2e1916-9099-7caf-fd21-fedcba543210"
    node.boot()
    assert node.verdict()["ok"] is False
    assert starts(node, "kubelet.service") == 0

    scenario = tmp_path / "clone.toml"
    scenario.write_text(f'[[step]]\nset = {{ instance-id = "{clone}", instance-life-cycle = "on-demand" }}\n')
    metadata.enter_context(simulate(scenario))
    joined = plane.wait_node_ready(clone, 400)
    assert joined["metadata"]["labels"][LIFECYCLE] == "on-demand"
    assert joined["spec"]["providerID"] == f"aws:///us-east-1a/{clone}"
    assert "spot" not in [taint["key"] for taint in joined["spec"].get("taints", [])]
    assert clone in node.out("openssl x509 -noout -subject -in /var/lib/kubelet/pki/kubelet-client-current.pem")
    assert plane.node(NAME)["status"]["nodeInfo"]["bootID"] == original_boot
