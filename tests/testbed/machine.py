"""What the container and the guest have in common."""

import functools
import json
import shlex
from pathlib import Path
from typing import Any

from .paths import BINARY, REPOSITORY, require, scratch
from .process import Argument, Process, Result, Service, run, wait_for


@functools.cache
def product_files() -> dict[str, Path]:
    """The binary, stripped so that it is quick to copy, and the units, by their installed paths."""
    binary = scratch("stripped") / "nodestrap"
    run("strip", "-o", binary, require(BINARY, "cargo build"))
    units = REPOSITORY / "units"
    files = {f"/usr/lib/systemd/system/{p.relative_to(units)}": p for p in units.rglob("*") if p.is_file()}
    return {"/usr/bin/nodestrap": binary, **files}


class Machine(Service):
    """A booted systemd, on which commands run as root."""

    def _argv(self, command: str) -> list[Argument]:
        raise NotImplementedError

    def run(self, command: str, **options: Any) -> Result:
        """Run a bash command under `set -e`, with the options of `process.run`."""
        return run(*self._argv(f"set -e; {command}"), **{"timeout": 300, **options})

    def out(self, command: str) -> str:
        return self.run(command).stdout.strip()

    def spawn(self, command: str) -> Process:
        """Like `run`, without waiting. Stopping the result need not stop the command."""
        return Process(*self._argv(f"set -e; {command}"))

    def put(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        self.run(f"install -D -m {mode:o} /dev/stdin {shlex.quote(path)}", input=content)

    def copy(self, source: Path, path: str) -> None:
        self.put(path, source.read_bytes(), source.stat().st_mode & 0o777)

    def read(self, path: str) -> str:
        return self.run(f"cat {shlex.quote(path)}").stdout

    def install(self) -> None:
        """Install the binary and the units, enabling nothing."""
        for path, source in product_files().items():
            self.copy(source, path)
        self.run("systemctl daemon-reload")

    def show(self, unit: str, name: str) -> str:
        """One property of a unit."""
        return self.out(f"systemctl show --value -p {name} {unit}")

    def journal(self, unit: str) -> str:
        return self.out(f"journalctl --sync; journalctl -o cat -u {unit}")

    def verdict(self, timeout: float = 400) -> Any:
        """The last verdict of this boot, once there is one."""
        return wait_for("a verdict", lambda: json.loads(self.read("/run/nodestrap/status.json")), timeout, 1)
