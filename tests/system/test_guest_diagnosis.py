"""Faults that strike a running node: what `doctor` and `apply` say, and what the agent shows on the Node.

The tests run in order and share one guest, a spot node whose agent runs under its unit's confinement.
"""

import json
from contextlib import contextmanager

import pytest
from day_two import PODS, LiveNode

from testbed import BUSYBOX_IMAGE, Imds, wait_for

pytestmark = pytest.mark.guest

AGENT = "nodestrap-agent"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
CNI_CONFIG = "/etc/cni/net.d/10-testbed.conflist"
KUBELET = "/opt/node-agent-1.34"
SNAPSHOTS = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"
SHOWN_WITHIN = 300


@pytest.fixture(scope="module")
def node(plane):
    with Imds(), LiveNode(plane) as guest:
        guest.settings |= {
            "cloud.provider": "aws",
            "node.name": "node1",
            "kubelet.path": KUBELET,
            "kubelet.version": "1.34.3",
            "kubelet.config.resolvConf": "/etc/pods/resolv.conf",
            "kubelet.config.staticPodPath": "/etc/kubernetes/manifests",
            "images.sandbox": BUSYBOX_IMAGE,
        }
        guest.run(
            f"mkdir -p /etc/pods /etc/kubernetes/manifests; touch /etc/pods/resolv.conf; systemctl enable {AGENT}"
        )
        yield guest


def doctor(node, options=""):
    return json.loads(node.run(f"nodestrap doctor --output json {options}", status=None).stdout)["findings"]


def errors(node, options=""):
    return [finding["code"] for finding in doctor(node, options) if finding["severity"] == "error"]


def wait_shown(plane, reason):
    def shown():
        conditions = plane.node()["status"]["conditions"]
        return [each for each in conditions if (each["type"], each["reason"]) == ("NodestrapProblem", reason)]

    wait_for(f"the reason {reason}", shown, SHOWN_WITHIN, 2)


def test_before_the_first_apply_each_finding_is_about_this_config_and_comes_once(node):
    node.configure({})
    node.run(
        f"mv {CNI_CONFIG} /root; cp /etc/containerd/config.toml /root; "
        "sed -i s/busybox:1/absent:1/ /etc/containerd/config.toml; systemctl restart containerd"
    )
    codes = [finding["code"] for finding in doctor(node)]
    node.run(f"mv /root/*.conflist {CNI_CONFIG}; mv /root/config.toml /etc/containerd; mv /usr/bin/kubelet {KUBELET}")
    assert codes[0] == "program-missing" and "sandbox-missing" not in codes and codes.count("cni-missing") == 1, codes


def test_a_policy_that_denies_the_node_is_quoted(node, plane):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nodes"]}
    validation = {"expression": "false", "message": "every Node needs a cost centre"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    binding = {"policyName": "deny", "validationActions": ["Deny"]}
    plane.admin.post(f"{ADMISSION}/validatingadmissionpolicies", {"metadata": {"name": "deny"}, "spec": policy})
    plane.admin.post(f"{ADMISSION}/validatingadmissionpolicybindings", {"metadata": {"name": "deny"}, "spec": binding})
    try:
        verdict = node.apply({"apply.timeout": "45s"}, "--wait registered", status=1).stderr.splitlines()[-1]
        first = doctor(node)[0]
        of_log = node.run("journalctl -u kubelet | nodestrap doctor --journal -", status=1).stdout
    finally:
        plane.admin.delete(f"{ADMISSION}/validatingadmissionpolicybindings/deny")
    assert first["code"] == "node-denied", (first, of_log)
    for said in (verdict, first["summary"], of_log.splitlines()[0]):
        assert "every Node needs a cost centre" in said


def test_a_kubelet_by_another_name_is_healthy(node, plane):
    node.apply({}, "--wait ready")
    plane.create_pod("old")
    plane.wait_pod_ready("old")
    assert errors(node) == []
    wait_shown(plane, "NoProblem")
    assert plane.node()["metadata"]["annotations"]["nodestrap/drift"] == "0"


def test_a_stopped_agent_on_a_spot_node_is_named(node):
    node.run(f"systemctl stop {AGENT}")
    found = errors(node)
    node.run(f"systemctl start {AGENT}")
    assert found == ["service-down"]


def test_a_busy_machine_gives_no_false_error(node):
    node.run("for _ in $(seq 12); do systemd-run -q --slice=busy.slice timeout 240 sh -c 'while :; do :; done'; done")
    try:
        # In the same slice, so that doctor gets no more than its share of the processor.
        result = node.run("systemd-run -q --scope --slice=busy.slice nodestrap doctor", status=None)
    finally:
        node.run("systemctl stop busy.slice")
    assert result.returncode == 0, result.stdout
    assert "check-incomplete" in errors(node, "--timeout 1ms")


@contextmanager
def new_pods(plane, prefix):
    """Two, since a failure of one pod may be its own."""
    names = [f"{prefix}-a", f"{prefix}-b"]
    for name in names:
        plane.create_pod(name, terminationGracePeriodSeconds=1)
    yield
    for name in names:
        plane.wait_pod_ready(name)
        plane.admin.delete(f"{PODS}/{name}")


# By code: how the fault is made, and how it is taken away.
FAULTS = {
    "resolv-conf": ("rm /etc/pods/resolv.conf", "touch /etc/pods/resolv.conf"),
    "pod-addresses-full": (
        "cd /var/lib/cni/networks/*; net=$(sed 's/[0-9]*$//' last_reserved_ip.0); "
        "for n in $(seq 254); do [ -e $net$n ] || echo leaked >$net$n; done",
        "grep -l leaked /var/lib/cni/networks/*/* | xargs rm",
    ),
    "cni-failed": (
        f"""cp {CNI_CONFIG} /root/cni; sed -i 's/"type": *"ptp"/&, "mtu": 1/' {CNI_CONFIG}""",
        f"cp /root/cni {CNI_CONFIG}",
    ),
    "snapshotter-failed": (f"mv {SNAPSHOTS}/1 /root/snapshot", f"mv /root/snapshot {SNAPSHOTS}/1"),
    "static-pod-invalid": ("echo 'kind: [' >/etc/kubernetes/manifests/a.yaml", "rm /etc/kubernetes/manifests/a.yaml"),
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_that_only_the_log_shows_is_on_the_node_until_it_is_mended(node, plane, code):
    make, mend = FAULTS[code]
    node.run(make)
    with new_pods(plane, code):
        try:
            wait_shown(plane, code)
            first = doctor(node)[0]
        finally:
            node.run(mend)
    assert first["code"] == code
    wait_shown(plane, "NoProblem")
    # The first fault has met the agent's own pace. The others need not take as long.
    if "agent.diagnose-interval" not in node.settings:
        node.apply({"agent.diagnose-interval": "20s"})


def test_an_apply_that_ends_before_the_node_is_ready_ends_calmly(node, plane):
    node.run("systemctl stop kubelet")
    plane.admin.delete("/api/v1/nodes/node1")
    last_line = node.apply({"agent.diagnose-interval": None, "apply.count": 1}).stderr.splitlines()[-1]
    assert "PLEG" not in last_line and ("node-starting" in last_line or "The node is Ready" in last_line), last_line
    plane.wait_node_ready()


def test_a_healthy_node_has_no_error_through_restarts_an_outage_and_a_boot(node, plane):
    wait_shown(plane, "NoProblem")
    node.run("journalctl --rotate --vacuum-time=1us")
    for unit in ("containerd", "kubelet", AGENT):
        node.run(f"systemctl restart {unit}")
    wait_for("kubelet", lambda: "previously registered" in node.journal("kubelet"), 240, 2)
    wait_for("a clean report", lambda: errors(node) == [], 120, 2)
    assert "NODESTRAP_CODE" not in node.out(f"journalctl -o export -u {AGENT}"), node.journal(AGENT)

    plane.stop_apiserver()
    wait_for("failed requests", lambda: node.journal("kubelet").count("connection refused") >= 3, 120, 2)
    assert errors(node)[0] == "api-unreachable"
    plane.start_apiserver()
    plane.wait_node_ready()
    assert errors(node) == []

    node.reboot()
    plane.wait_node_ready(boot_id=node.boot_id())
    wait_for("a clean report", lambda: errors(node) == [], 120, 2)
    wait_shown(plane, "NoProblem")
    node.run("journalctl -u kubelet -u containerd | nodestrap doctor --journal -")
