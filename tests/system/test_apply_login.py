"""A joined node's address, CA and login change. kubelet and containerd are stand-ins; the API server is real."""

import json

import pytest
import yaml
from scratch_node import BASE, CLIENT_CERT, KUBECONFIG, STATE, TOKEN, authority
from stand_in_node import DAEMON_PROGRAM

from testbed import Container, ControlPlane

OTHER_ADDRESS = "https://localhost:6443"
TYPO = "https://127.0.0.1:6444"


class Node(Container):
    def apply(self, server, ca, options="", more="", name="node1", status=0):
        """The cluster has never known the token, just as if it had expired."""
        cluster = f"[cluster]\napi-server = '{server}'\nca-data = '''{ca.pem}'''\nbootstrap-token = '{TOKEN}'\n"
        rest = f"[node]\nname = '{name}'\n[apply]\ncount = 1\ntimeout = '10s'\n{more}"
        self.put("/etc/nodestrap/config.toml", BASE + cluster + rest)
        return self.run(f"nodestrap apply {options}", status=status)

    def verdict_of_last_generation(self):
        return json.loads(self.out("nodestrap history --output json"))["generations"][-1]["verdict"]


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controllers=["csrapproving"]) as plane:
        yield plane


@pytest.fixture(scope="module")
def node(plane):
    with Node() as node:
        for name in ("kubelet", "containerd"):
            node.put(f"/usr/bin/{name}", DAEMON_PROGRAM, 0o755)
            unit = f"[Service]\nExecStart=/usr/bin/{name}\nRuntimeDirectory={name}\n"
            node.put(f"/usr/lib/systemd/system/{name}.service", unit)
        node.put("/etc/hosts", "127.0.0.1 localhost\n")
        node.apply(plane.url, plane.ca)
        cert = plane.node_cert()
        node.put(CLIENT_CERT, cert.pem + cert.key_pem, 0o600)
        node.put(KUBECONFIG, plane.kubeconfig(cert), 0o600)
        yield node


@pytest.mark.parametrize("code", ["api-unreachable", "api-wrong-ca", "token-rejected"])
def test_a_login_that_does_not_work_is_refused_and_changes_nothing(node, plane, code):
    server = TYPO if code == "api-unreachable" else plane.url
    ca = authority("other") if code == "api-wrong-ca" else plane.ca
    name = "renamed" if code == "token-rejected" else "node1"
    look = f"cat {CLIENT_CERT} {KUBECONFIG} {STATE}; systemctl show -p MainPID kubelet"
    before = node.out(look)
    error = node.apply(server, ca, name=name, status=1).stderr
    assert f"[{code}]" in error and "apply --force" in error and "Nothing was changed" in error
    assert node.out(look) == before


def test_a_new_address_for_the_same_cluster_needs_no_token(node, plane):
    certificate = node.read(CLIENT_CERT)
    assert "kubelet has its credentials" in node.apply(OTHER_ADDRESS, plane.ca).stderr
    assert OTHER_ADDRESS in node.read(KUBECONFIG)
    assert (node.read(CLIENT_CERT), node.verdict_of_last_generation()) == (certificate, "good")


def test_a_forced_move_is_not_good_and_the_certificate_comes_back_with_its_cluster(node, plane):
    certificate = node.read(CLIENT_CERT)
    node.apply(TYPO, authority("other"), "--force")
    node.run(f"test ! -e {CLIENT_CERT}")
    node.apply(TYPO, authority("other"))
    assert node.verdict_of_last_generation() == "written"

    assert "kubelet has its credentials" in node.apply(plane.url, plane.ca).stderr
    assert (node.read(CLIENT_CERT), node.verdict_of_last_generation()) == (certificate, "good")


def test_the_ready_that_the_old_kubelet_left_on_the_node_is_not_taken(node, plane):
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2020-01-01T00:00:00Z"}
    status = {"conditions": [ready], "nodeInfo": {"bootID": node.out("cat /proc/sys/kernel/random/boot_id")}}
    plane.admin.post("/api/v1/nodes", {"metadata": {"name": "node1"}, "status": status})
    node.apply(plane.url, plane.ca, "--wait ready")

    # The stand-in reports nothing, with the change or without it.
    change = "health-timeout = '4s'\n[kubelet.config]\nmaxPods = 42\n"
    error = node.apply(plane.url, plane.ca, "--wait ready", change, status=1).stderr
    assert "the running kubelet did not get the Node node1 Ready" in error
    assert node.verdict_of_last_generation() == "undone"


def test_waiting_gives_kubelets_credential_plugin_kubelets_environment(node, plane):
    version, cert = "client.authentication.k8s.io/v1", plane.node_cert()
    credential = {"clientCertificateData": cert.pem, "clientKeyData": cert.key_pem}
    node.put("/opt/reply", json.dumps({"apiVersion": version, "status": credential}))
    node.put("/opt/login", '#!/bin/sh\ncat "${REPLY_FILE:?}"\n', 0o755)
    file = yaml.safe_load(plane.kubeconfig(cert))
    file["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "/opt/login", "interactiveMode": "Never"}}
    node.put("/opt/kubeconfig", json.dumps(file))
    status = {"nodeInfo": {"bootID": node.out("cat /proc/sys/kernel/random/boot_id")}}
    plane.admin.request("DELETE", "/api/v1/nodes/node1")
    plane.admin.post("/api/v1/nodes", {"metadata": {"name": "node1"}, "status": status})

    environment = "[kubelet.environment]\nREPLY_FILE = '/opt/reply'\n"
    cluster = "[cluster]\nkubeconfig = '/opt/kubeconfig'\n[node]\nname = 'node1'\n"
    node.put("/etc/nodestrap/config.toml", f"{BASE}{cluster}{environment}[apply]\ncount = 1\ntimeout = '20s'\n")
    # The trial of the new login comes before the variable is on disk.
    node.run("nodestrap apply")
    # The second run restarts nothing, so the report that is on the Node counts.
    node.run("nodestrap apply --wait registered")
