"""How files and the state are written below `--root`: their size, modes and paths, and what gets in the way."""

import os
import shutil
import socket
import stat

import pytest
from scratch_node import (
    ADDON,
    BASE,
    CONTAINERD_CONFIG,
    DROP_IN,
    HOLD,
    INVALID,
    KUBECONFIG,
    MIRROR,
    POD,
    STATE,
    ScratchNode,
    calls,
    cluster,
    labelled,
)

from testbed import BINARY, REPOSITORY, run

MANIFESTS = "/etc/kubernetes/manifests"
MEGABYTE = 1_000_000


@pytest.fixture
def node(tmp_path):
    return ScratchNode(tmp_path).furnish()


def test_an_add_on_that_ten_generations_share_is_stored_once(node):
    node.put("/opt/addons/web.yaml", POD + f"# {'x' * 97}\n" * (MEGABYTE // 100))
    for number in range(10):
        node.apply(labelled(number) + ADDON)
    assert len(node.state()["generations"]) == 10
    assert MEGABYTE < node.path(STATE).stat().st_size < 1.5 * MEGABYTE  # base64 adds a third

    installed = node.read(f"{MANIFESTS}/web.yaml")
    node.apply(labelled(10))
    node.run("rollback")
    assert node.read(f"{MANIFESTS}/web.yaml") == installed


def test_a_kill_at_any_step_of_the_move_to_format_2_loses_nothing(tmp_path):
    node = ScratchNode(tmp_path)
    shutil.copytree(REPOSITORY / "tests/state/format-1/root", node.root, symlinks=True, dirs_exist_ok=True)
    history = node.json("history", "--diff")
    assert node.state()["format"] == 1, "a command that only looks must not rewrite the state"
    node.save()

    # The sample has a pending change, so even a refused config has the state saved.
    steps = "trace=/^(write|fsync|rename(at2?)?)$"
    log = node.traced(["-e", steps], "apply", config=INVALID)[1]
    recovered = node.snapshot()
    formats = set()
    for call, number, line in calls(log):
        if "state.json" not in line and "/var/lib/nodestrap>" not in line:
            continue
        node.restore()
        assert "SIGKILL" in node.traced(["-e", f"inject={call}:signal=KILL:when={number}"], "apply", config=INVALID)[1]
        formats.add(node.state()["format"])
        assert node.json("history", "--diff") == history, line
        node.apply(INVALID, status=2)
        assert (node.state()["format"], node.snapshot()) == (2, recovered), line
    assert formats == {1, 2}


def test_an_edit_after_a_killed_run_is_kept_and_named(node):
    config = BASE + MIRROR.format("docker.io")
    node.traced(["-e", "inject=/^rename:signal=KILL:when=4"], "apply", config=config)
    assert CONTAINERD_CONFIG in node.state()["pending"]["before"]
    edited = node.read(CONTAINERD_CONFIG) + "\n# by hand\n"
    node.put(CONTAINERD_CONFIG, edited)

    said = node.apply(config).stderr
    (copy,) = (path for path in node.path("/var/lib/nodestrap/edited").rglob("*") if path.is_file())
    assert copy.read_text() == edited
    assert f"{CONTAINERD_CONFIG} was edited; a copy is kept at /{copy.relative_to(node.root)}" in said


@pytest.mark.parametrize("signal", ["INT", "TERM"])
@pytest.mark.parametrize("command", ["apply", "rollback", "reset"])
def test_ctrl_c_and_sigterm_undo_the_change_at_once(node, command, signal):
    node.apply(labelled(1))
    node.apply(labelled(2) + ADDON)
    before = node.snapshot()
    result, _ = node.traced(["-e", f"inject=/^rename:signal={signal}:when=2"], command, config=labelled(3))
    assert result.returncode == 1 and "interrupted" in result.stderr and "undone" in result.stderr
    assert node.snapshot() == before
    assert (node.state()["current"], node.state()["pending"]) == (2, None)
    assert not node.path(HOLD).exists()


@pytest.mark.parametrize("command", ["apply", "rollback"])
def test_a_disk_that_is_full_at_the_last_save_leaves_the_old_files_and_no_drift(node, command):
    node.apply(labelled(1))
    node.apply(labelled(2))
    before = node.snapshot()
    # The first write to the state begins the change, and every later one fails.
    staged_state = node.path("/var/lib/nodestrap/.state.json.nodestrap-new")
    result, _ = node.traced(
        ["-P", staged_state, "-e", "inject=write:error=ENOSPC:when=2+"], command, config=labelled(3)
    )
    assert result.returncode == 1 and "[disk-full]" in result.stderr
    assert (node.snapshot(), node.state()["current"]) == (before, 2)
    assert node.json("status", config=labelled(2), status=None)["drift"] == []


def addon_at(target):
    return f'{BASE}[[addon]]\nsource = "/opt/addons"\ntarget = "{target}"\n'


@pytest.mark.parametrize("spelling", ["/etc/kubernetes//manifests", "/pods"])
def test_an_add_on_stays_when_its_target_is_spelt_another_way(node, spelling):
    node.path("/pods").symlink_to(MANIFESTS)
    before = node.snapshot()
    node.apply(addon_at(MANIFESTS))
    assert node.apply(addon_at(spelling)).stdout.startswith("No changes.")

    # The two spellings also meet in a rollback, once a generation without the add-on lies between them.
    node.apply(BASE)
    node.apply(addon_at(spelling))
    node.run("rollback", 1)
    assert node.read(f"{MANIFESTS}/web.yaml") == POD
    node.run("reset")
    assert node.snapshot() == before


def test_more_files_change_at_once_than_may_be_open(node):
    for number in range(1100):
        node.put(f"/opt/addons/{number}.yaml", POD)
    before = node.snapshot()
    run("prlimit", "--nofile=64", BINARY, *node.arguments("apply", config=BASE + ADDON))
    assert len(list(node.path(MANIFESTS).glob("*.yaml"))) == 1101
    run("prlimit", "--nofile=64", BINARY, *node.arguments("reset"))
    assert node.snapshot() == before


def make_socket(path):
    with socket.socket(socket.AF_UNIX) as listener:
        # A socket's path must be short, so its directory is named by a descriptor.
        directory = os.open(path.parent, os.O_RDONLY)
        listener.bind(f"/proc/self/fd/{directory}/{path.name}")
        os.close(directory)


@pytest.mark.parametrize(
    ("name", "make", "kind"),
    [
        (CONTAINERD_CONFIG, os.mkfifo, "named pipe"),
        (CONTAINERD_CONFIG, os.mkdir, "directory"),
        (DROP_IN, os.mkfifo, "named pipe"),
        ("/usr/lib/systemd/system/kubelet.service", make_socket, "socket"),
        (STATE, os.mkfifo, "named pipe"),
    ],
)
def test_something_that_is_no_file_is_named_at_once(node, name, make, kind):
    node.apply(labelled(1))
    node.path(name).unlink()
    make(node.path(name))
    before = node.snapshot()
    for command in ("apply", "plan", "doctor"):
        result = node.run(command, config=labelled(2), status=None, timeout=30)
        said = result.stdout + result.stderr
        assert result.returncode in (1, 2) and name in said and f"it is a {kind}" in said, f"{command}: {said}"
    assert node.snapshot() == before


@pytest.mark.parametrize(
    "name", ["/opt/addons/pipe.yaml", KUBECONFIG, HOLD, "/run/nodestrap/status.json", "/etc/hostname"]
)
def test_no_command_hangs_on_a_named_pipe(node, name):
    config = BASE + cluster("old") + ADDON
    node.apply(config)
    node.path(name).unlink(missing_ok=True)
    os.mkfifo(node.path(name))
    for command in ("plan", "doctor", "status", "apply", "reset"):
        assert node.run(command, config=config, status=None, timeout=30).returncode in (0, 1, 2)


def mode_and_owner(node, name):
    found = node.path(name).stat()
    return stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid


@pytest.mark.parametrize("theirs", [(0o600, 0, 0), (0o640, 0, 34), (0o664, 12, 34)])
def test_a_machines_own_file_keeps_its_mode_and_owner(node, theirs):
    node.put(CONTAINERD_CONFIG, "version = 3\n", theirs[0], theirs[1:])
    for score in (1, 2):
        config = f"{BASE}[containerd.config]\noom_score = {score}\n"
        node.apply(config)
        assert f"oom_score = {score}" in node.read(CONTAINERD_CONFIG)
        assert mode_and_owner(node, CONTAINERD_CONFIG) == theirs
        node.run("plan", "--check", config=config)
    node.path(CONTAINERD_CONFIG).unlink()
    node.run("rollback")
    assert mode_and_owner(node, CONTAINERD_CONFIG) == theirs


@pytest.mark.parametrize(("theirs", "written"), [(0o644, 0o600), (0o640, 0o640)])
def test_a_secret_in_a_machines_own_file_is_not_readable_by_all(node, theirs, written):
    node.put(CONTAINERD_CONFIG, "version = 3\n", theirs, (0, 34))
    table = '[containerd.config.plugins."io.containerd.cri.v1.images".registry.configs."a.test".auth]\n'
    node.apply(f'{BASE}{table}username = "me"\npassword = "hunter2hunter2"\n')
    assert "hunter2hunter2" in node.read(CONTAINERD_CONFIG)
    assert mode_and_owner(node, CONTAINERD_CONFIG) == (written, 0, 34)
