"""What `reset` says, and `reset --retire` below `--root`. test_guest_retire.py has its drain."""

import re

import pytest
from scratch_node import BASE, CLIENT_CERT, CONTAINERD_CONFIG, DROP_IN, KUBECONFIG, STATE, ScratchNode, cluster

KEY = "/var/lib/kubelet/pki/kubelet-client-old.pem"


@pytest.fixture
def node(tmp_path):
    node = ScratchNode(tmp_path).furnish()
    node.apply(BASE + cluster("old"))
    return node


def files_with_a_key(node):
    contents = {path: entry[3] for path, entry in node.snapshot().items() if isinstance(entry[3], bytes)}
    return {path for path, held in contents.items() if b"PRIVATE KEY" in held or b"client-key-data" in held}


def test_reset_says_what_it_removed_restored_and_left(node):
    node.put("/etc/nodestrap/config.toml", BASE)
    node.put(DROP_IN, "edited")
    node.save()
    left = {each["path"]: each["kind"] for each in node.json("reset")["left"]}
    assert left == {
        **dict.fromkeys([KEY, CLIENT_CERT, KUBECONFIG], "key"),
        "/etc/nodestrap/config.toml": "config",
        "/var/lib/nodestrap/edited": "edited-copies",
    }
    assert files_with_a_key(node) == {KEY, KUBECONFIG}

    node.restore()
    text = node.run("reset").stdout
    rows = re.findall(r"^(\w+) +(/\S+)", text, re.MULTILINE)
    assert {("removed", DROP_IN), ("restored", CONTAINERD_CONFIG), ("left", KEY)} <= set(rows)
    assert "The node's key stays on the disk" in text and "kubectl delete node node1" in text


def test_retiring_leaves_no_key_of_any_cluster_that_the_node_was_in(node):
    node.apply(BASE + cluster("new"))
    node.join("new")
    node.put("/var/lib/kubelet/pki/not-kubelets.crt", "stays")
    text = node.run("reset", "--retire").stdout
    assert not files_with_a_key(node) and not node.path("/var/lib/nodestrap").exists()
    assert [path.name for path in node.path("/var/lib/kubelet/pki").iterdir()] == ["not-kubelets.crt"]
    assert "key stays" not in text and "drained" not in text


def test_retiring_a_node_that_was_reset_already_does_not_pass_for_done(node):
    node.run("reset")
    assert "credentials are not known" in node.run("reset", "--retire", status=2).stderr


@pytest.mark.parametrize("options", [["--no-drain"], ["--drain-timeout=1m"], ["--retire", "--drain-timeout=soon"]])
def test_a_wrong_option_for_the_drain_resets_nothing(node, options):
    node.run("reset", *options, status=2)
    assert node.path(STATE).exists()
