"""Starting, stopping and waiting."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from .paths import BINARY, require, require_isolation, scratch

T = TypeVar("T")
Argument = str | Path | int
Environment = Mapping[str, str | None]  # laid over ours; None unsets
Result = subprocess.CompletedProcess[str]

# The parent-death signal fires when the spawning *thread* ends, so one that lasts spawns them all.
_spawner = ThreadPoolExecutor(1)


class Died(Exception):
    """What was waited for can no longer happen."""


def wait_for(what: str, probe: Callable[[], T | None], timeout: float = 30, interval: float = 0.05) -> T:
    """Return the first truthy result of `probe`. Errors count as "not yet", and the last one is reported."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := probe():
                return value
            last = repr(value)
        except Died:
            raise
        except Exception as error:
            last = f"{type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}; last got {last}")
        time.sleep(interval)


def listening(port: int) -> bool:
    with socket.create_connection(("127.0.0.1", port), timeout=1):
        return True


def wait_for_port(port: int, timeout: float = 30) -> None:
    wait_for(f"port {port}", lambda: listening(port), timeout)


def _environment(env: Environment | None) -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **(env or {})}.items() if value is not None}


def run(
    *command: Argument,
    status: int | None = 0,
    input: str | bytes = b"",
    env: Environment | None = None,
    cwd: Path | None = None,
    timeout: float = 120,
) -> Result:
    """Run to the end and fail unless it exits with `status`; None accepts any."""
    argv = [str(word) for word in command]
    data = input.encode(errors="surrogateescape") if isinstance(input, str) else input
    done = subprocess.run(argv, input=data, capture_output=True, env=_environment(env), cwd=cwd, timeout=timeout)
    out, err = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
    if status is not None and done.returncode != status:
        raise AssertionError(f"{' '.join(argv)}\nexited {done.returncode}, not {status}\n{out}{err}")
    return Result(argv, done.returncode, out, err)


class Service:
    """Something that runs for the length of a `with` block."""

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        require_isolation()
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Process:
    """A background process, started at once, that appends to a log file and never outlives us."""

    def __init__(self, *command: Argument, log: Path | None = None, env: Environment | None = None) -> None:
        require_isolation()
        self.name = Path(str(command[0])).name
        self.log = log or scratch(self.name) / "log"
        argv = ["setpriv", "--pdeathsig=KILL", "--", *map(str, command)]
        with self.log.open("ab") as out:
            self.popen = _spawner.submit(
                lambda: subprocess.Popen(
                    argv, stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=_environment(env), process_group=0
                )
            ).result()
        self.pid = self.popen.pid

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait(self, timeout: float = 30) -> int:
        return self.popen.wait(timeout)

    def wait_for(self, what: str, probe: Callable[[], T | None], timeout: float = 30, interval: float = 0.05) -> T:
        """`wait_for`, which gives up as soon as this process exits, and shows the end of its log."""

        def while_alive() -> T | None:
            if not self.running:
                raise Died(f"{self.name} exited {self.popen.returncode} before {what}")
            return probe()

        try:
            return wait_for(what, while_alive, timeout, interval)
        except (Died, TimeoutError) as error:
            error.add_note(f"{self.log} ends:\n{self.output()[-3000:]}")
            raise

    def wait_for_port(self, port: int, timeout: float = 30) -> Self:
        self.wait_for(f"port {port}", lambda: listening(port), timeout)
        return self

    def stop(self, sig: int = signal.SIGTERM, timeout: float = 10) -> int:
        """Signal it, kill it if it lingers, and return its status."""
        self.popen.send_signal(sig)
        with suppress(subprocess.TimeoutExpired):
            return self.wait(timeout)
        return self.kill()

    def kill(self) -> int:
        self.popen.kill()
        return self.popen.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def nodestrap(*args: Argument, **options: Any) -> Result:
    """Run the binary under test, with the options of `run`."""
    require_isolation()
    return run(require(BINARY, "cargo build"), *args, **options)


def spawn_nodestrap(*args: Argument, log: Path | None = None, env: Environment | None = None) -> Process:
    return Process(require(BINARY, "cargo build"), *args, log=log, env=env)
