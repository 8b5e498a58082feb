"""History, rollback, reset, drift, the lock and the state, below `--root`."""

import fcntl
import json
import os
import re
import shutil
from contextlib import contextmanager

import pytest
from scratch_node import (
    ADDON,
    BASE,
    CA,
    CLIENT_CERT,
    CONTAINERD_CONFIG,
    DMI,
    DROP_IN,
    HOLD,
    INVALID,
    KUBECONFIG,
    MIRROR,
    STATE,
    TOKEN,
    ScratchNode,
    authority,
    cluster,
    labelled,
)

from testbed import REPOSITORY, spawn_nodestrap


@pytest.fixture
def node(tmp_path):
    return ScratchNode(tmp_path).furnish()


def history(node):
    return node.json("history")["generations"]


def credentials(node):
    return {path: entry for path, entry in node.snapshot().items() if path in (KUBECONFIG, CLIENT_CERT)}


def test_reset_restores_every_byte_mode_and_owner(node):
    before = node.snapshot()
    node.apply(BASE + cluster("new") + MIRROR.format("docker.io") + ADDON)
    node.join("new")
    node.apply(labelled(2) + cluster("new") + MIRROR.format("quay.io"))
    node.run("rollback")
    node.path("/var/lib/kubelet/pki/kubelet-client-new.pem").unlink()
    assert CONTAINERD_CONFIG in node.json("reset", config=INVALID)["changed"]
    assert node.snapshot() == before
    assert not node.path("/var/lib/nodestrap").exists() and not node.path("/run/nodestrap").exists()
    assert node.json("reset")["changed"] == []


def test_reset_restores_credentials_that_a_later_generation_set_aside(node):
    before = node.snapshot()
    node.apply(labelled(1))
    node.apply(BASE + cluster("new"))
    assert not credentials(node)
    node.run("reset")
    assert node.snapshot() == before


def test_a_file_that_leaves_the_plan_is_removed_or_given_back(node):
    node.apply(BASE)
    before = node.snapshot()
    node.apply(BASE + ADDON + MIRROR.format("docker.io"))
    assert "b.test/web:1" in node.read("/etc/kubernetes/manifests/web.yaml")
    node.apply(BASE)
    assert node.snapshot() == before


def test_a_second_apply_touches_nothing(node):
    config = BASE + cluster("old") + ADDON
    node.apply(config)
    paths = [node.path(name) for name in (STATE, DROP_IN, CONTAINERD_CONFIG)]
    before = [(path.stat().st_ino, path.stat().st_ctime_ns) for path in paths]
    assert node.apply(config).stdout == "No changes. Generation 1 is in place.\n"
    assert [(path.stat().st_ino, path.stat().st_ctime_ns) for path in paths] == before


def test_history_tells_when_whence_and_what_but_no_secret(node):
    assert node.run("history").stdout == "Nothing has been applied.\n"
    node.put("/proc/sys/kernel/random/boot_id", "boot-1\n")
    node.apply(labelled(1) + cluster("old"))
    node.apply(labelled(2) + cluster("old"))
    first, second = history(node)
    assert first["time"] < second.pop("time") and not first["current"]
    release = node.run("--version").stdout.split()[1]
    assert second.pop("versions") == {"nodestrap": release, "kubelet": "1.34.3", "containerd": "2.1.4"}
    assert second == {
        **{"number": 2, "current": True, "boot-id": "boot-1", "sources": [str(node.dir / "config.toml")]},
        **{"changed": [DROP_IN], "verdict": "written", "reason": None, "restores": None},
    }
    text = node.run("history").stdout
    assert f"nodestrap {release}, kubelet 1.34.3, containerd 2.1.4" in text
    assert "2 (current)" in text and DROP_IN in text and TOKEN not in text + json.dumps(first)
    assert [node.path(path).stat().st_mode & 0o777 for path in ("/var/lib/nodestrap", STATE)] == [0o700, 0o600]


def test_rollback_walks_back_and_takes_a_number(node):
    assert "no generation" in node.run("rollback", status=2).stderr
    trees = {}
    for number in (1, 2, 3):
        node.apply(labelled(number))
        trees[number] = node.snapshot()
    for arguments, target in [([], 2), ([], 1), ([3], 3)]:
        assert node.json("rollback", *arguments, config=INVALID)["restores"] == target
        assert node.snapshot() == trees[target]
    assert "no generation 99" in node.run("rollback", 99, status=2).stderr


def test_the_unit_does_not_undo_a_rollback_but_the_operator_can(node):
    node.apply(labelled(1))
    node.apply(labelled(2))
    node.run("rollback")
    assert "[generation-rejected]" in node.apply(labelled(2), "--boot", status=1).stderr
    assert "example.test/v=1" in node.read(DROP_IN)
    node.apply(labelled(2))
    assert "example.test/v=2" in node.read(DROP_IN)


def test_a_rollback_that_took_effect_is_remembered_even_if_it_was_killed(node):
    node.apply(labelled(1))
    node.apply(labelled(2))
    node.save()
    for number in range(1, 6):
        node.restore()
        node.traced(["-e", f"inject=/^rename:signal=KILL:when={number}"], "rollback")
        if node.state()["current"] == 3:
            assert history(node)[1]["verdict"] == "withdrawn"
    assert node.state()["current"] == 3


def test_ten_generations_are_kept_and_the_originals_outlive_them(node):
    before = node.snapshot()
    for number in range(13):
        node.apply(labelled(number))
    assert [generation["number"] for generation in history(node)] == list(range(4, 14))
    node.run("reset")
    assert node.snapshot() == before


def test_drift_is_shown_and_the_edit_is_kept(node):
    config = labelled(1) + cluster("old")
    node.apply(config)
    applied, edited = node.snapshot(), node.read(DROP_IN) + "Nice=5\n"
    node.run("plan", "--check", config=config)
    node.put(DROP_IN, edited)
    node.path(CONTAINERD_CONFIG).unlink()
    shown = node.run("plan", "--check", config=config, status=3).stdout
    assert "-Nice=5" in shown and shown.count("changed outside nodestrap") == 2
    said = node.apply(config).stderr
    (copy,) = node.path("/var/lib/nodestrap").glob(f"edited/*{DROP_IN}")
    assert f"a copy is kept at /{copy.relative_to(node.root)}" in said and f"{CONTAINERD_CONFIG} was removed" in said
    assert node.snapshot() == applied
    node.path(DROP_IN).chmod(0o666)
    assert "0666 to 0644" in node.run("plan", "--check", config=config, status=3).stdout
    node.run("reset")
    assert copy.read_text() == edited


def test_another_clusters_credentials_are_set_aside_and_a_rollback_brings_them_back(node):
    node.apply(BASE + cluster("old"))
    old = credentials(node)
    assert len(old) == 2
    plan = node.run("plan", config=BASE + cluster("new"))
    assert "another cluster" in plan.stderr and f"set-aside {KUBECONFIG}" in plan.stdout
    node.apply(BASE + cluster("new"))
    assert not credentials(node)
    node.join("new")
    new = credentials(node)
    node.run("rollback")
    assert credentials(node) == old
    node.run("rollback", 2)
    assert credentials(node) == new


@pytest.mark.parametrize(
    "later",
    [
        [cluster("new")],
        [cluster("new"), cluster("third")],
        [cluster("new").replace("new.example", "first.example")],
        [cluster("first") + '[node]\nname = "node1"\n'],
    ],
    ids=["cluster", "two-clusters", "ca", "name"],
)
def test_a_rollback_to_where_the_node_never_joined_leaves_no_later_credentials(node, later):
    renames = "[node]" in later[0]
    node.apply(BASE + cluster("first") + '[node]\nname = "other"\n' * renames)
    for config in later:
        node.apply(BASE + config)
        node.join(next(name for name in ("first", "new", "third") if authority(name).pem in config))
        node.put(KUBECONFIG, re.sub(r"https://[\w.]+", re.search(r"https://[\w.]+", config)[0], node.read(KUBECONFIG)))
    joined = credentials(node)
    node.run("rollback", 1)
    assert not credentials(node)
    node.run("rollback", len(later) + 1)
    assert credentials(node) == joined and len(joined) == 2


def test_a_rollback_judges_credentials_by_the_ca_that_it_gives_back(node):
    node.put(CA, authority("old").pem)
    node.apply(BASE + cluster("old").partition("ca-data")[0] + f'ca-file = "{CA}"\n')
    old = credentials(node)
    node.apply(BASE + cluster("new"))
    node.join("new")
    node.run("rollback")
    assert credentials(node) == old and len(old) == 2


def test_a_rollback_takes_the_newest_credentials_of_its_cluster(node):
    for number, name in enumerate(("first", "new", "first", "new"), 1):
        node.apply(labelled(number) + cluster(name))
        if number > 1:
            node.join(name)
        if number == 3:
            newest = credentials(node)
    for target in (1, 3, 1):
        node.run("rollback", target)
        assert credentials(node) == newest and len(newest) == 2


@pytest.mark.parametrize("first", ["", cluster("old")], ids=["joined-by-others", "joined-by-us"])
def test_credentials_that_came_back_once_do_not_later_replace_renewed_ones(node, first):
    node.apply(labelled(1) + first)
    node.apply(labelled(2) + cluster("new"))
    node.run("rollback")
    node.join("old")
    renewed = credentials(node)
    node.apply(labelled(3) + first)
    node.run("rollback", 1)
    assert credentials(node) == renewed


def test_a_rollback_within_one_cluster_keeps_credentials_that_came_later(node):
    node.apply(labelled(1) + cluster("new"))
    node.apply(labelled(2) + cluster("new"))
    node.join("new")
    node.run("rollback")
    assert len(credentials(node)) == 2


def test_another_clusters_kubeconfig_does_not_return_when_ours_leaves_the_plan(node):
    by_token = BASE + cluster("new")
    node.apply(by_token)
    node.apply(by_token.replace(f'bootstrap-token = "{TOKEN}"', 'exec.command = "/usr/bin/sign-in"'))
    node.apply(by_token)
    assert not credentials(node)


@pytest.mark.parametrize(("kind", "said"), [("link", "is a symbolic link"), ("directory", "is a directory")])
def test_something_else_where_a_file_should_be_is_refused(node, kind, said):
    path = node.path(DROP_IN)
    path.parent.mkdir(parents=True)
    path.symlink_to("/etc/hostname") if kind == "link" else path.mkdir()
    before = node.snapshot()
    error = node.apply(labelled(1), status=1).stderr
    assert DROP_IN in error and said in error.lower()
    assert node.snapshot() == before


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda text: "", "state-damaged"),
        (lambda text: text[: len(text) // 2], "state-damaged"),
        (lambda text: text.replace('"base64":"I', '"base64":"J', 1), "state-damaged"),
        (lambda text: text.replace('"current":2', '"current":7'), "state-damaged"),
        (lambda text: '{"format":3,"all":"different"}', "state-newer"),
    ],
    ids=["empty", "cut", "flipped", "dangling", "newer"],
)
def test_state_that_cannot_be_read_is_refused_and_kept(node, spoil, code):
    node.apply(labelled(1))
    node.apply(labelled(2))
    spoilt, before = spoil(node.read(STATE)), node.snapshot()
    node.put(STATE, spoilt, 0o600)
    for command in (["apply"], ["apply", "--force"], ["apply", "--boot"], ["rollback"], ["reset"], ["history"]):
        assert f"[{code}]" in node.run(*command, config=labelled(3), status=1).stderr
    assert (node.read(STATE), node.snapshot()) == (spoilt, before)
    assert not node.path(HOLD).exists()


@pytest.mark.parametrize(
    "spoil", [lambda text: text[:-100], lambda text: text.replace('"format":2', '"format":3')], ids=["cut", "newer"]
)
def test_a_clone_is_held_even_if_its_state_cannot_be_read(node, spoil):
    node.apply(labelled(1))
    node.put(STATE, spoil(node.read(STATE)), 0o600)
    node.put(DMI, "22222222-2222-2222-2222-222222222222\n")
    said = node.apply(labelled(1), "--boot", status=1).stderr
    assert "[state-" in said and "Remove kubelet's kubeconfig" in said
    assert node.path(HOLD).exists()
    node.path(STATE).unlink()
    node.apply(labelled(1))
    assert not node.path(HOLD).exists()


@contextmanager
def locked(node):
    directory = os.open(node.path("/var/lib/nodestrap"), os.O_RDONLY)
    fcntl.flock(directory, fcntl.LOCK_EX)
    yield
    os.close(directory)


def test_a_second_run_waits_for_the_lock_until_its_deadline(node):
    node.apply(labelled(1))
    with locked(node):
        for command in ("apply", "rollback", "reset"):
            assert "[lock-busy]" in node.run(command, "--set", "apply.lock-timeout=100ms", status=1).stderr
        waiter = spawn_nodestrap(*node.arguments("apply", config=labelled(2)))
        waiter.wait_for("it to wait", lambda: "waiting for another" in waiter.output())
        assert "example.test/v=1" in node.read(DROP_IN)
    assert waiter.wait() == 0 and "example.test/v=2" in node.read(DROP_IN)


def test_first_applies_that_race_take_turns(node):
    before = node.snapshot()
    arguments = node.arguments("apply")
    racers = [spawn_nodestrap(*arguments, "--set", f"node.labels.racer=r{number}") for number in range(6)]
    assert [racer.wait(60) for racer in racers] == [0] * 6
    assert [generation["number"] for generation in history(node)] == [1, 2, 3, 4, 5, 6]
    node.run("reset")
    assert node.snapshot() == before


def test_a_hold_from_a_killed_recovery_does_not_outlast_a_rollback(node):
    node.apply(labelled(1))
    node.apply(labelled(2))
    node.traced(["-e", "inject=/^rename:signal=KILL:when=3"], "apply", config=labelled(3))
    node.traced(["-e", "inject=fsync:signal=KILL:when=1"], "apply", config=labelled(3))
    assert node.path(HOLD).exists()
    node.run("rollback")
    assert "example.test/v=1" in node.read(DROP_IN) and not node.path(HOLD).exists()


def test_a_clone_told_by_dmi_is_held_until_it_has_an_identity_of_its_own(node):
    config = BASE + cluster("old")
    node.apply(config)
    node.put("/etc/machine-id", "another\n")
    node.apply(config)
    assert len(credentials(node)) == 2
    node.put(DMI, "22222222-2222-2222-2222-222222222222\n")
    node.apply(INVALID, status=2)
    assert node.path(HOLD).exists()
    assert "comes from another machine" in node.apply(config).stderr
    assert not credentials(node) and not node.path(HOLD).exists()
    assert "made on another machine" in node.run("rollback", 1, status=2).stderr


def on_aws():
    return BASE.replace('"none"', '"aws"') + cluster("old")


def test_a_clone_told_by_instance_id_is_planned_afresh(node, imds):
    node.apply(on_aws())
    imds.items |= {"instance-id": "i-0fedcba9876543210", "instance-life-cycle": "on-demand"}
    node.apply(on_aws())
    drop_in = node.read(DROP_IN)
    assert "aws:///us-east-1a/i-0fedcba9876543210" in drop_in and "lifecycle=on-demand" in drop_in
    assert not credentials(node)


def test_a_clone_stays_held_when_its_first_apply_is_undone(node, imds):
    node.apply(on_aws())
    imds.items["instance-id"] = "i-0fedcba9876543210"
    node.save()
    for number in range(2, 6):
        node.restore()
        node.traced(["-e", f"inject=/^rename:signal=KILL:when={number}"], "apply", config=on_aws())
        node.apply(INVALID, status=2)
        assert node.path(HOLD).exists() or not credentials(node), f"killed at rename {number}"


def test_a_stop_and_start_keeps_the_identity_and_takes_the_new_address(node, imds):
    node.apply(on_aws())
    node.put(DMI, "22222222-2222-2222-2222-222222222222\n")
    imds.items |= {"local-ipv4": "10.0.2.99", "instance-type": "m5.xlarge"}
    node.apply(on_aws())
    assert "--node-ip=10.0.2.99" in node.read(DROP_IN)
    assert len(credentials(node)) == 2 and not node.path(HOLD).exists()


@pytest.mark.parametrize("number", [1, 2])
def test_the_stored_state_of_each_format_still_opens(tmp_path, number):
    sample = REPOSITORY / f"tests/state/format-{number}"
    node = ScratchNode(tmp_path)
    shutil.copytree(sample / "root", node.root, symlinks=True, dirs_exist_ok=True)
    assert node.state()["format"] == number
    assert [(each["number"], each["verdict"], each["restores"]) for each in history(node)] == [
        (1, "written", None),
        (2, "withdrawn", None),
        (3, "written", 1),
        (4, "written", None),
    ]
    assert "example.test/v=cut-short" in node.read(DROP_IN) and not credentials(node)

    assert "[run-undone]" in node.run("rollback").stderr
    assert "example.test/v=1" in node.read(DROP_IN)
    assert "https://old.example.test" in node.read(KUBECONFIG)
    assert os.readlink(node.path(CLIENT_CERT)) == "kubelet-client-old.pem"

    node.run("reset")
    found = node.snapshot()
    assert found[CONTAINERD_CONFIG] == ("-rw-r-----", 12, 34, b"version = 3\r\noom_score = -9")
    assert {path for path, entry in found.items() if entry[0][0] != "d"} == {
        *("/etc/hostname", "/usr/lib/systemd/system/kubelet.service", CONTAINERD_CONFIG, KUBECONFIG, CLIENT_CERT)
    }
