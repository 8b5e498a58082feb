"""A stock machine that nodestrap does not join itself, with the real kubeadm, kubelet and containerd. The tests share
the guest and run in order."""

import json

import pytest

from testbed import Guest, kubeadm, wait_for

pytestmark = pytest.mark.guest

CONFIG_FILE = "/etc/nodestrap/config.toml"
CONFIG = """
[cloud]
provider = "none"
[apply]
health-timeout = "240s"
[node]
labels = { "example.test/pool" = "blue" }
"""
TAINT = 'taints = ["pool=blue:PreferNoSchedule"]\n'
MANAGE_CONTAINERD = "[containerd]\nmanage = true\n"


@pytest.fixture(scope="module")
def node(plane):
    kubeadm.publish_config(plane)
    files = {
        "/usr/bin/kubeadm": kubeadm.program(),
        "/opt/join/kubeconfig": plane.node_kubeconfig("bare", guest=True),
        "/opt/join/ca.pem": plane.ca.pem,
    }
    with Guest(files=files) as guest:
        yield guest


def apply(node, config, options="", status=0):
    node.put(CONFIG_FILE, config)
    return node.run(f"nodestrap apply {options}", status=status, timeout=600)


def http_status(node, url):
    """The status that a caller without credentials gets, or "000" if nothing listens."""
    return node.run(f"curl -sk -o /dev/null -w '%{{http_code}}' {url}", status=None).stdout


def test_a_unit_that_nodestrap_writes_admits_no_stranger(node, plane):
    arguments = '["--kubeconfig=/opt/join/kubeconfig", "--client-ca-file=/opt/join/ca.pem"]'
    try:
        apply(node, f'{CONFIG}name = "bare"\n[kubelet]\nargs = {arguments}\n', "--wait registered")
        assert plane.node("bare")["metadata"]["labels"]["example.test/pool"] == "blue"
        wait_for("kubelet's port", lambda: http_status(node, "https://127.0.0.1:10250/pods") != "000", 60, 1)
        assert http_status(node, "https://127.0.0.1:10250/pods") == "401"
        assert http_status(node, "http://127.0.0.1:10255/pods") == "000"
    finally:
        node.run("nodestrap reset; rm -rf /var/lib/kubelet")


def test_a_kubelet_with_only_static_pods_runs_and_serves_nobody(node):
    try:
        apply(node, f'{CONFIG}[kubelet]\nargs = ["--pod-manifest-path=/opt/pods"]\n', "--wait healthy")
        assert http_status(node, "http://127.0.0.1:10248/healthz") == "200"
        assert http_status(node, "https://127.0.0.1:10250/pods") == "000"
        assert http_status(node, "http://127.0.0.1:10255/pods") == "000"
    finally:
        node.run("nodestrap reset; rm -rf /var/lib/kubelet")


def test_apply_prepares_a_stock_machine_and_names_the_key_that_containerd_needs(node):
    for path, text in kubeadm.packaged_files().items():
        node.put(path, text)
    node.run("systemctl daemon-reload; systemctl start containerd; echo 0 >/proc/sys/net/ipv4/ip_forward")

    warnings = apply(node, CONFIG + TAINT).stderr
    assert "[cgroup-driver]" in warnings and "containerd.manage = true" in warnings
    assert node.out("cat /proc/sys/net/ipv4/ip_forward /proc/sys/net/bridge/bridge-nf-call-iptables") == "1\n1"
    assert "[cgroup-driver]" not in apply(node, CONFIG + TAINT + MANAGE_CONTAINERD).stderr


def test_kubeadm_then_joins_it_and_it_runs_a_pod(node, plane):
    node.run(kubeadm.join_command(plane), timeout=600)

    registered = plane.wait_node_ready()
    assert registered["metadata"]["labels"]["example.test/pool"] == "blue"
    assert {"key": "pool", "value": "blue", "effect": "PreferNoSchedule"} in registered["spec"]["taints"]
    plane.create_pod("first")
    plane.wait_pod_ready("first")


def test_after_the_join_there_is_nothing_to_change_and_nothing_to_wait_for(node, plane):
    assert "kubeadm join" not in node.run("nodestrap status", status=None).stdout
    pids = node.show("kubelet containerd", "MainPID")
    preview = json.loads(node.out("nodestrap plan --output json"))
    assert (preview["changes"], preview["findings"]) == ([], [])
    assert node.run("nodestrap apply --wait ready", timeout=600).stdout.startswith("No changes")
    assert node.show("kubelet containerd", "MainPID") == pids
    (container,) = plane.wait_pod_ready("first")["status"]["containerStatuses"]
    assert container["restartCount"] == 0


def test_neither_the_joined_node_nor_its_log_of_waiting_shows_an_error(node):
    node.run("nodestrap doctor")
    assert node.out("journalctl -b -u kubelet -u containerd | nodestrap doctor --journal -") == "Nothing is wrong."


def test_what_the_joined_node_cannot_take_is_said_before_anything_is_written(node):
    pids = node.show("kubelet containerd", "MainPID")
    refusal = apply(node, f'{CONFIG}{TAINT}ip = "192.0.2.77"\n{MANAGE_CONTAINERD}', status=1).stderr
    assert "[node-ip-missing]" in refusal and "10.0.2.15" in refusal

    static = '[kubelet.config]\ncpuManagerPolicy = "static"\nkubeReserved.cpu = "100m"\n'
    without_drain = CONFIG.replace("[apply]", '[apply]\ndrain = "never"')
    refusal = apply(node, without_drain + TAINT + MANAGE_CONTAINERD + static, status=1).stderr
    assert "/var/lib/kubelet/cpu_manager_state" in refusal

    node.put(CONFIG_FILE, CONFIG + MANAGE_CONTAINERD)
    preview = node.run("nodestrap plan")
    assert "kubectl taint node node1 pool:PreferNoSchedule-" in preview.stdout + preview.stderr
    assert node.show("kubelet containerd", "MainPID") == pids
