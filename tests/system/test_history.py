"""The diffs of `history`, and the dry runs of `rollback` and `reset`, below `--root`."""

import json
import re

import pytest
from scratch_node import (
    BASE,
    CLIENT_CERT,
    CONTAINERD_CONFIG,
    DROP_IN,
    KUBECONFIG,
    STATE,
    TOKEN,
    ScratchNode,
    cluster,
    labelled,
)


@pytest.fixture
def node(tmp_path):
    return ScratchNode(tmp_path).furnish()


def marked_lines(text, word):
    """The sign of each added or removed line of a diff that holds `word`."""
    return [line[0] for line in text.splitlines() if line[:1] in ("+", "-") and word in line]


def test_history_shows_what_one_generation_changed(node):
    for number in (1, 2, 3):
        node.apply(labelled(number) + cluster("old"))
    text = node.run("history", 2).stdout
    assert "differ from those of generation 1: 1." in text and f"update {DROP_IN}" in text
    assert [marked_lines(text, f"example.test/v={number}") for number in (1, 2, 3)] == [["-"], ["+"], []]

    (first,) = node.json("history", 1)["generations"]
    actions = {change["path"]: change["action"] for change in first["changes"]}
    assert (first["compared-with"], actions[DROP_IN], actions[CONTAINERD_CONFIG]) == (None, "create", "update")
    assert [each["compared-with"] for each in node.json("history", "--diff")["generations"]] == [None, 1, 2]
    assert "no generation 9" in node.run("history", 9, status=2).stderr


def test_no_diff_shows_a_secret_even_of_a_config_that_is_gone(node):
    key_data = re.search(r"client-key-data\W+(\w+)", node.read(KUBECONFIG))[1]
    node.apply(BASE + cluster("old") + '[environment.kubelet]\nHTTPS_PROXY = "http://me:hunter2hunter2@proxy.test"\n')
    node.apply(BASE + cluster("new"))
    shown = ""
    for command in (["history", "--diff"], ["rollback", "--dry-run"], ["reset", "--dry-run"]):
        shown += node.run(*command).stdout + json.dumps(node.json(*command))
    assert "proxy.test" in shown and KUBECONFIG in shown
    for secret in (TOKEN.partition(".")[2], "hunter2hunter2", key_data[:60]):
        assert secret not in shown


@pytest.mark.parametrize("is_cut_short", [False, True])
@pytest.mark.parametrize("command", [["rollback"], ["reset"], ["reset", "--retire"]], ids=" ".join)
def test_a_dry_run_changes_nothing_and_foretells_the_real_one(node, command, is_cut_short):
    node.apply(labelled(1) + cluster("old"))
    node.apply(labelled(2) + cluster("new"))
    node.join("new")
    if is_cut_short:
        node.traced(["-e", "inject=/^rename:signal=KILL:when=4"], "apply", config=labelled(1) + cluster("third"))
        assert node.state()["pending"]
    before = (node.snapshot(), node.read(STATE))

    foretold = node.json(*command, "--dry-run")
    assert ("was cut short" in node.run(*command, "--dry-run").stderr) == is_cut_short
    assert (node.snapshot(), node.read(STATE)) == before
    assert foretold.pop("dry-run") and {DROP_IN, CLIENT_CERT} <= set(foretold["changed"])

    done = node.json(*command)
    fields = ["changed", "restores"] if command == ["rollback"] else done.keys()
    assert {field: foretold[field] for field in fields} == {field: done[field] for field in fields}


def test_a_dry_run_of_rollback_shows_the_diff_and_the_restarts(node):
    assert "no generation" in node.run("rollback", "--dry-run", status=2).stderr
    assert not node.path("/var/lib/nodestrap").exists()
    node.apply(labelled(1))
    node.apply(labelled(2))
    text = node.run("rollback", "--dry-run").stdout
    assert [marked_lines(text, f"example.test/v={number}") for number in (1, 2)] == [["+"], ["-"]]
    assert text.endswith("generation 1. Files to change: 1. Units to restart or reload: kubelet.service.\n")
