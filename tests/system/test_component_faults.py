"""Whatever cuts an installation short, every link leads to a whole program, and the next run mends the rest.

By default a share of the faults is tried. NODESTRAP_EXHAUSTIVE=1 tries them all, and 300 random kills.
"""

import os
import random
import re
import subprocess
import time
from collections import Counter

import pytest
from bare_node import PLUGINS, PROGRAMS, STORE, BareNode
from scratch_node import INVALID

from testbed import BINARY
from testbed.publishers import stand_ins

EXHAUSTIVE = bool(os.environ.get("NODESTRAP_EXHAUSTIVE"))
CHANGING = "/^(write|f(data)?sync|(rename|unlink|mkdir|symlink)(at2?)?|rmdir|f?chmod(at)?|utimensat)$"
FAULTS = ["signal=KILL", "error=ENOSPC", "error=EIO"]
STEPS = [("1.34.1", "2.1.1", "1.7.0"), ("1.34.2", "2.1.2", "1.7.1"), ("1.34.3", "2.1.3", "1.8.0")]
COMPONENTS = ("kubelet", "containerd", "cni-plugins")


def outside_store(node):
    """The files and links that decide what runs. An empty directory that is left over does no harm."""
    entries = node.snapshot().items()
    return {path: entry for path, entry in entries if not path.startswith(STORE) and not entry[0].startswith("d")}


class Installation:
    """A first installation, or an upgrade that also prunes, which can be run again and again from the same tree."""

    def __init__(self, directory, mirror, name):
        self.node = node = BareNode(directory, mirror, [])
        self.pristine = outside_store(node)
        for versions in STEPS if name == "upgrade" else STEPS[-1:]:
            self.old = outside_store(node)
            for component, version in zip(COMPONENTS, versions, strict=True):
                node.choose(component, version)
            if versions == STEPS[-1]:
                node.save()
            result, log = node.traced(["-f", "-e", f"trace={CHANGING}"], "apply", config=node.config())
            assert result.returncode == 0, result.stderr
        self.new, self.stored = outside_store(node), node.stored()

        # strace counts the calls of each thread by themselves, and injects into every thread that gets so far.
        seen, self.calls = Counter(), set()
        for thread, call, line in re.findall(r"^(\d+) +(\w+)\((.*)", log, re.M):
            seen[thread, call] += 1
            if "/opt" in line:
                self.calls.add((call, seen[thread, call]))

    def check_and_recover(self, turn):
        node = self.node
        for directory in node.path(STORE).glob("[a-z]*"):
            component, version = re.fullmatch(r"(.*)-([\d.]+)-[0-9a-f]{64}", directory.name).groups()
            programs = {path.name: path.read_bytes() for path in directory.glob("[a-z]*")}
            assert programs == {
                name: text for name, text in stand_ins(component, version).items() if "stress" not in name
            }
        for link in (*node.path(PROGRAMS).glob("[a-z]*"), *node.path(PLUGINS).glob("[a-z]*")):
            assert node.path(os.readlink(link)).is_file(), f"{link} leads nowhere"

        if turn % 4 == 3:
            node.run("reset", config=INVALID)
            assert (outside_store(node), node.stored()) == (self.pristine, [])
            return "reset"
        node.run("apply", config=INVALID, status=2)
        found = outside_store(node)
        assert found in (self.old, self.new)
        node.call("apply")
        assert (outside_store(node), node.stored()) == (self.new, self.stored)
        return "new" if found == self.new else "old"


@pytest.mark.parametrize("name", ["first", "upgrade"])
def test_a_fault_at_each_call_that_changes_the_store_or_a_link(tmp_path, mirror, name):
    installation, tally = Installation(tmp_path, mirror, name), Counter()
    node = installation.node
    assert {"write", "fsync", "rename", "symlink"} <= {call for call, _ in installation.calls}
    cases = [(*call, fault) for call in sorted(installation.calls) for fault in FAULTS]
    for turn, (call, number, fault) in enumerate(cases if EXHAUSTIVE else cases[::17]):
        node.restore()
        # With -b execve, strace leaves the programs that are tried alone.
        options = ["-f", "-b", "execve", "-e", f"trace={call}", "-e", f"inject={call}:{fault}:when={number}"]
        result, log = node.traced(options, "apply", config=node.config())
        try:
            # The fault may also hit the write with which one of tokio's threads wakes another, and tokio then panics.
            assert "panicked" not in result.stderr or "eventfd" in log
            if result.returncode == 0:
                assert outside_store(node) == installation.new
            tally["injected"] += "killed by SIGKILL" in log or "(INJECTED)" in log
            tally[installation.check_and_recover(turn)] += 1
        except AssertionError as error:
            error.add_note(f"with {fault} at {call} number {number}\n{result.stderr}")
            raise
    print(f"{name}: {dict(tally)}")
    assert tally["injected"] > 0.8 * (turn + 1)


def test_installations_killed_at_random_moments(tmp_path, mirror):
    installation, tally = Installation(tmp_path, mirror, "upgrade"), Counter()
    node = installation.node
    command = [BINARY, *node.arguments("apply", config=node.config())]
    node.restore()
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    length = time.monotonic() - started

    chance = random.Random(1)
    wanted = 300 if EXHAUSTIVE else 15
    while tally["killed"] < wanted:
        tally["runs"] += 1
        assert tally["runs"] < 30 * wanted, dict(tally)
        node.restore()
        node.arguments(config=node.config())
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(chance.uniform(0, length))
            process.kill()
        if process.returncode:
            tally["killed"] += 1
            tally[installation.check_and_recover(tally["killed"])] += 1
    print(dict(tally))


def test_a_build_is_on_the_disk_before_it_has_its_name_and_has_that_before_any_link(tmp_path, mirror):
    node = BareNode(tmp_path, mirror, ["kubelet"])
    _, log = node.traced(["-f", "-e", "trace=/^(fsync|rename|symlink|execve)"], "apply", config=node.config())
    steps = [
        r"fsync\(.*unfinished.*/kubelet>",
        r"rename\(.*unfinished[^/]*\", .*/kubelet-1",
        r"fsync\(.*/store>",
        "symlink",
    ]
    positions = [re.search(step, log).start() for step in steps]
    assert positions == sorted(positions)
    assert re.search(r'execve\(.*unfinished.*/kubelet", .*--version', log).start() < positions[1]


def test_two_runs_at_once_download_each_component_once(tmp_path, mirror):
    node = BareNode(tmp_path, mirror)
    mirror.delay = 0.5
    commands = [
        [BINARY, *node.arguments(*words, config=node.config())] for words in (["apply"], ["components", "fetch"])
    ]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [process.wait(60) for process in processes] == [0, 0]
    assert len(mirror.requests) == len(node.tables)
