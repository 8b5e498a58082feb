"""systemd under nspawn. Writes are discarded. It shares our loopback, so it reaches every stand-in on 127.0.0.1."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from .machine import Machine
from .paths import ENDPOINT_VARIABLES, TESTBED, require, scratch
from .process import Argument, Process, run, wait_for

# The container gets a cgroup v2 subtree of its own and sees no other hierarchy. A private /run keeps nspawn's state
# off the host. The PID namespace is needed because nspawn takes PID 1's cgroup for the root of the tree.
ENTER = 'echo $$ >"$0/cgroup.procs"; exec unshare --mount --cgroup --pid --mount-proc --fork --kill-child "$@"'
MOUNT = """mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
exec "$@"
"""


def _children(pid: int) -> list[int]:
    return [int(child) for child in run("pgrep", "-P", pid, status=None).stdout.split()]


class Container(Machine):
    def __init__(self, *, install: bool = True) -> None:
        self.dir = scratch("container")
        self.share = self.dir / "share"  # /share inside
        self.share.mkdir()
        self._install = install
        self._cgroup = Path(os.environ["NODESTRAP_CGROUP"], self.dir.name)
        self._endpoints = [f"{name}={os.environ[name]}" for name in ENDPOINT_VARIABLES]
        self._process: Process | None = None
        self._init = 0

    def start(self) -> None:
        require(TESTBED / "nspawn/root.done", "tests/testbed/install")
        self._cgroup.mkdir(parents=True)
        self._process = process = Process(
            *("sh", "-ec", ENTER, self._cgroup, "sh", "-ec", MOUNT, "-"),
            *("systemd-nspawn", "--boot", f"--directory={TESTBED}/nspawn/root", "--volatile=overlay"),
            *("--register=no", "--keep-unit", "--link-journal=no", "--resolv-conf=off", "--console=read-only"),
            *("--hostname=node1", f"--bind={self.share}:/share"),
            *(f"systemd.setenv={variable}" for variable in self._endpoints),
            log=self.dir / "console.log",
        )

        def booted() -> bool:
            (nspawn,) = _children(process.pid)
            (self._init,) = (p for p in _children(nspawn) if Path(f"/proc/{p}/comm").read_text() == "systemd\n")
            return self.run("systemctl is-system-running", status=None).stdout.strip() in ("running", "degraded")

        process.wait_for("systemd to boot", booted, 60, 0.1)
        if self._install:
            self.install()

    def stop(self) -> None:
        if not self._process:
            return
        if self._init and self._process.running:  # ending its PID 1 ends the container, and nspawn then tidies up
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.kill(self._init, signal.SIGKILL)
                self._process.wait(5)
        self._process.kill()
        self._process, self._init = None, 0
        wait_for("the container to end", lambda: run("find", self._cgroup, "-depth", "-type", "d", "-delete"))

    def _argv(self, command: str) -> list[Argument]:
        return [*self.shell(), command]

    def shell(self) -> list[Argument]:
        """The command that runs one more argument as a bash script inside."""
        if not self._init:
            raise RuntimeError("the container is not running")
        environment = ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", *self._endpoints]
        return ["nsenter", f"--target={self._init}", "--all", "env", "-i", *environment, "bash", "-c"]
