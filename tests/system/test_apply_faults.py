"""Whatever cuts a run short, the next one leaves wholly the old files or wholly the new, and loses no edit.

By default a share of the faults is tried. NODESTRAP_EXHAUSTIVE=1 tries them all, and 1,000 random kills.
"""

import os
import random
import signal
import subprocess
import time
from collections import Counter

import pytest
from scratch_node import ADDON, BASE, CA, CONTAINERD_CONFIG, INVALID, MIRROR, ScratchNode, calls, cluster

from testbed import BINARY

EXHAUSTIVE = bool(os.environ.get("NODESTRAP_EXHAUSTIVE"))
CHANGING = "trace=/^(write|f(data)?sync|(rename|unlink|mkdir|symlink)(at2?)?|rmdir|f?chmod(at)?|fchown)$"
FAULTS = ["signal=KILL", "error=ENOSPC", "error=EIO"]
EDIT = b"\n# added by hand after the fault\n"
# Pauses for 40 ms after each rename. With -D strace steps aside, so the process that we start and kill is the binary.
SLOW_RENAMES = ["strace", "-D", "-o", "/dev/null", "-e", "trace=/^rename", "-e", "inject=/^rename:delay_exit=40000"]


def files(node):
    """An empty directory that is left over does no harm, so directories are not compared."""
    return {path: entry for path, entry in node.snapshot().items() if not entry[0].startswith("d")}


class Change:
    """One command, which can be run again and again from the same tree."""

    def __init__(self, directory, name):
        self.node = node = ScratchNode(directory).furnish()
        self.config = BASE + cluster("new") + MIRROR.format("quay.io") + ADDON
        self.command = name if name in ("rollback", "reset") else "apply"
        self.pristine = files(node)
        self.kept_edits = 0
        if name in ("apply", "rollback", "recovery"):
            node.apply(BASE + cluster("old") + MIRROR.format("docker.io"))
        if name in ("rollback", "reset"):
            node.apply(self.config)
        self.old = files(node)
        if name == "recovery":
            node.traced(["-e", "inject=/^unlink:signal=KILL:when=3"], "apply", config=self.config)
            assert node.state()["pending"] and files(node) != self.old
            self.config = INVALID
        node.save()
        result, log = node.traced(["-e", CHANGING], self.command, config=self.config)
        assert result.returncode == (2 if name == "recovery" else 0), result.stderr
        self.calls, self.new = list(calls(log)), files(node)
        assert (self.old == self.new) == (name == "recovery")

    def recover(self, turn):
        """Check the tree that a run left, recover in one of three ways, and say which tree that gave."""
        node = self.node
        for path, entry in files(node).items():
            is_whole = entry in (self.old.get(path), self.new.get(path)) or self.config == INVALID
            assert is_whole or path.endswith(".nodestrap-new"), f"{path} is torn"
        unedited = self.edit([CONTAINERD_CONFIG, CA] if turn % 3 else [])
        if turn % 5 == 4:
            self.check_edits(unedited, node.run("reset", config=INVALID).stderr)
            assert files(node) == self.pristine
            return "reset"
        result = node.run(*(["rollback", 99] if turn % 2 else ["apply"]), config=INVALID, status=2)
        self.check_edits(unedited, result.stderr)
        assert not node.state().get("pending")
        found = files(node)
        if found == self.new:
            return "new"
        assert found == self.old
        return "old"

    def edit(self, paths):
        """Add a line to each of these files, and return what they held before."""
        unedited = {path: self.node.path(path).read_bytes() for path in paths}
        for path, contents in unedited.items():
            self.overwrite(path, contents + EDIT)
        return unedited

    def check_edits(self, unedited, said):
        """Each edit must have been copied away with a word, or else be in place, where it is taken out again."""
        node = self.node
        copies = {path: list(node.path("/var/lib/nodestrap").glob(f"edited/*{path}")) for path in unedited}
        for path, contents in unedited.items():
            if node.path(path).read_bytes() == contents + EDIT:
                assert not copies[path]
                self.overwrite(path, contents)
                continue
            (copy,) = copies[path]
            assert copy.read_bytes() == contents + EDIT
            assert f"{path} was edited; a copy is kept at /{copy.relative_to(node.root)}" in said
            self.kept_edits += 1
        assert unedited or "was edited" not in said

    def overwrite(self, name, contents):
        """Change the contents alone. A write may clear the set-group-ID bit, so the mode is set again."""
        path = self.node.path(name)
        mode = path.stat().st_mode
        path.write_bytes(contents)
        path.chmod(mode)


@pytest.mark.parametrize("name", ["first-apply", "apply", "rollback", "reset", "recovery"])
def test_a_fault_at_each_call_that_changes_the_disk(tmp_path, name):
    change, tally = Change(tmp_path, name), Counter()
    assert {"write", "fsync"} <= {call for call, _, _ in change.calls}
    cases = [(*call, fault) for call in change.calls for fault in FAULTS]
    for turn, (call, number, line, fault) in enumerate(cases if EXHAUSTIVE else cases[::7]):
        change.node.restore()
        options = ["-e", f"trace={call}", "-e", f"inject={call}:{fault}:when={number}"]
        result, log = change.node.traced(options, change.command, config=change.config)
        try:
            evidence = "killed by SIGKILL" if fault == "signal=KILL" else "(INJECTED)"
            assert evidence in log
            assert "panicked" not in result.stderr
            if result.returncode == 0:
                assert files(change.node) == change.new
            elif fault != "signal=KILL" and name != "recovery" and not line.startswith(("write(1<", "write(2<")):
                assert files(change.node) == change.old, "a run that fails must leave the old files"
            if (
                result.returncode
                and fault == "error=ENOSPC"
                and ".nodestrap-new" in line
                and "/run/nodestrap" not in line
            ):
                assert "No space left on device" in result.stderr
            tally[change.recover(turn)] += 1
        except AssertionError as error:
            error.add_note(f"with {fault} at {line}\n{result.stderr}")
            raise
    print(f"{name}: {len(change.calls)} calls, {tally.total()} faults: {dict(tally)}, {change.kept_edits} edits kept")
    assert change.kept_edits


def start_apply(change, wrapper):
    """Put the old tree back, and start `apply` on it."""
    change.node.restore()
    command = [*wrapper, BINARY, *change.node.arguments("apply", config=change.config)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def seconds_to_finish(process):
    started = time.monotonic()
    assert process.wait() == 0
    return time.monotonic() - started


@pytest.mark.parametrize("wrapper", [[], SLOW_RENAMES], ids=["full-speed", "slow-renames"])
def test_runs_killed_at_random_moments(tmp_path, wrapper):
    """At full speed the files are switched so quickly that few kills land among them, so one case slows that down.

    Where a kill lands depends on the machine's load. The test therefore goes on until enough have landed where they
    matter, and fails only if that takes far more runs than it should.
    """
    change = Change(tmp_path, "apply")
    node = change.node
    chance = random.Random(1)
    wanted = Counter({"killed": 500 if EXHAUSTIVE else 20})
    if wrapper:
        wanted.update({"left pending": 10, "left a mix of old and new files": 5})

    tally = Counter()
    while missing := wanted - tally:
        assert tally["runs"] < 30 * wanted["killed"], f"still missing {dict(missing)} after {dict(tally)}"
        if tally["runs"] % 20 == 0:
            # Measured again and again, because the machine's load changes.
            length = min(seconds_to_finish(start_apply(change, wrapper)) for _ in range(2))
        tally["runs"] += 1

        with start_apply(change, wrapper) as process:
            time.sleep(chance.uniform(0, 1.1 * length))
            process.kill()
        if process.returncode == 0:
            assert files(node) == change.new
            continue

        assert process.returncode == -signal.SIGKILL
        tally["killed"] += 1
        if node.state()["pending"]:
            tally["left pending"] += 1
        in_place = {path: entry for path, entry in files(node).items() if not path.endswith(".nodestrap-new")}
        if in_place not in (change.old, change.new):
            tally["left a mix of old and new files"] += 1
        outcome = change.recover(tally["killed"] % 4)
        tally[outcome] += 1
    print(dict(tally))


def test_old_contents_are_durable_before_the_first_file_changes_and_new_ones_before_the_commit(tmp_path):
    lines = [line for _, _, line in Change(tmp_path, "apply").calls if "/run/nodestrap" not in line]

    def last(call, text, before):
        return max(i for i, line in enumerate(lines[:before]) if line.startswith(call) and text in line)

    renames = [i for i, line in enumerate(lines) if line.startswith("rename")]
    intent, first, *_, commit = renames
    assert "state.json" in lines[intent] and "state.json" in lines[commit]
    assert intent < last("fsync", "/var/lib/nodestrap>", first)
    for index in renames:
        staged, target = lines[index].split('"')[1:4:2]
        assert last("write", f"<{staged}>", index) < last("fsync", f"<{staged}>", index)
        assert index < last("fsync", f"<{os.path.dirname(target)}>", None if index == commit else commit)
