"""What `plan` tells of an upgrade, and which upgrades are refused before any change."""

import itertools
from contextlib import contextmanager

import pytest
from api_front import api_front
from bare_node import BareNode
from scratch_node import CLIENT_CERT, KUBECONFIG, TOKEN

from testbed import kubeconfig

CPU_STATE = "/var/lib/kubelet/cpu_manager_state"
ENDPOINTS = "/api/v1/namespaces/default/endpoints/kubernetes"


@contextmanager
def api_server(ca, versions, others=()):
    """Answers with each of the `versions` in turn, as a load balancer does, and lists the `others` as its peers."""
    turns = itertools.cycle(versions)

    def answer(request):
        if request.path != ENDPOINTS:
            return 200, {"gitVersion": f"v{next(turns)}"}
        ports = [{"port": other.server_port} for other in others]
        return 200, {"subsets": [{"addresses": [{"ip": "127.0.0.1"}], "ports": [port]} for port in ports]}

    with api_front(ca, answer) as server:
        yield server


def joined(directory, mirror, ca, server, kubelet="1.33.4"):
    node = BareNode(directory, mirror, ["kubelet", "containerd", "runc"])
    node.choose("kubelet", kubelet)
    node.cluster = f"[cluster]\napi-server = '{server.url}'\nca-data = '''{ca.pem}'''\nbootstrap-token = '{TOKEN}'\n"
    node.call("apply")
    cert = ca.issue("system:node:node1")
    node.put(CLIENT_CERT, cert.pem + cert.key_pem, 0o600)
    node.put(KUBECONFIG, kubeconfig(server.url, ca, cert), 0o600)
    return node


@pytest.fixture
def node(tmp_path, mirror, ca):
    with api_server(ca, ["1.34.3"]) as server:
        yield joined(tmp_path, mirror, ca, server)


def test_plan_tells_the_versions_the_download_the_restarts_and_the_drain(node):
    node.choose("kubelet", "1.34.3")
    text = node.call("plan").stdout
    assert "1.33.4 to 1.34.3" in text and "download" in text
    # The new minor version comes with another sandbox image, which is in containerd's config.
    assert "restart or reload: containerd.service, kubelet.service." in text
    assert node.ask("plan")["drain"] == {
        "needed": True,
        "reasons": ["kubelet changes its minor version, from 1.33.4 to 1.34.3"],
        "stops-every-pod": False,
        "needed-to-go-back": True,
    }
    node.choose("kubelet", "1.33.5")
    assert "Pods keep running.\nGoing back needs no drain.\n" in node.call("plan").stdout


@pytest.mark.parametrize("place", ["behind the same address", "at its own address"])
def test_one_old_api_server_of_three_refuses_a_new_kubelet(tmp_path, mirror, ca, place):
    is_balanced = place == "behind the same address"
    versions = ["1.34.3", "1.34.3", "1.33.4"] if is_balanced else ["1.34.3"]
    with api_server(ca, ["1.33.4"]) as old, api_server(ca, versions, [] if is_balanced else [old]) as server:
        node = joined(tmp_path, mirror, ca, server)
        node.choose("kubelet", "1.34.3")
        mirror.requests.clear()
        said = f"kubelet 1.34.3 would be newer than the API server at {(server if is_balanced else old).url}"
        assert said in node.call("plan", status=None).stderr
        assert said in node.refusal() and mirror.requests == []
        assert said in node.call("apply", "--force").stderr


def test_a_kubelet_that_is_too_far_behind_is_refused(node):
    node.choose("kubelet", "1.30.9")
    assert "too far behind" in node.refusal()


@pytest.mark.parametrize(
    ("old", "new", "setting", "lost"),
    [
        ("1.30.9", "1.31.9", 'args = ["--keep-terminated-pod-volumes=false"]', "keep-terminated-pod-volumes"),
        ("1.30.9", "1.31.9", "config.featureGates.ReadWriteOncePod = true", "ReadWriteOncePod"),
    ],
    ids=["flag", "gate"],
)
def test_what_the_new_kubelet_has_lost_is_refused(tmp_path, mirror, ca, old, new, setting, lost):
    with api_server(ca, [new]) as server:
        node = joined(tmp_path, mirror, ca, server, old)
        more = f"kubelet.{setting}"
        node.call("apply", more=more)
        node.choose("kubelet", new)
        assert lost in node.refusal(more=more, status=2)


def test_containerd_1_is_refused_below_the_containers_of_containerd_2_if_no_drain_is_allowed(node):
    node.start_container("web")
    node.choose("containerd", "1.7.27")
    assert "Every other pod is stopped too" in node.call("plan").stdout
    assert "cannot take over the pods of containerd 2.1.4" in node.refusal(more='apply.drain = "never"')


def test_a_rollback_brings_back_the_checkpoints_of_the_old_kubelet(node):
    node.put(CPU_STATE, "of 1.33", 0o600)
    node.choose("kubelet", "1.34.3")
    node.call("apply")
    node.put(CPU_STATE, "of 1.34", 0o600)
    node.put("/var/lib/kubelet/dra_manager_state", "only of 1.34", 0o600)
    node.call("rollback")
    assert node.read(CPU_STATE) == "of 1.33" and not node.path("/var/lib/kubelet/dra_manager_state").exists()


def test_a_new_cpu_manager_policy_sets_its_checkpoint_aside(node):
    checkpoint = '{"policyName":"none","defaultCpuSet":"","checksum":1353318690}'
    node.put(CPU_STATE, checkpoint, 0o600)
    static = 'kubelet.config = { cpuManagerPolicy = "static", reservedSystemCPUs = "0" }'
    assert "policy changes from none to static" in node.call("plan", more=static).stdout
    node.call("apply", more=static)
    assert not node.path(CPU_STATE).exists()
    node.call("rollback")
    assert node.read(CPU_STATE) == checkpoint
