"""Times whole commands beside each other."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass
class Cost:
    seconds: float
    mib: float

    def cells(self) -> list[str]:
        return [f"{self.seconds * 1000:,.1f} ms", f"{self.mib:.1f} MiB"]


def compare(commands: Mapping[str, Command], rounds: int, before: Callable[[], object] = object) -> dict[str, Cost]:
    """The median time of each command over rounds taken in turn, and its peak memory in a first, untimed run."""
    peaks: dict[str, float] = {}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for name, command in commands.items():
        before()
        with tempfile.NamedTemporaryFile("r") as report:
            _run(["/usr/bin/time", "-f", "%M", "-o", report.name, *command])
            peaks[name] = int(report.read()) / 1024
    for _ in range(rounds):
        for name, command in commands.items():
            before()
            started = time.perf_counter()
            _run(command)
            times[name].append(time.perf_counter() - started)
    return {name: Cost(statistics.median(times[name]), peaks[name]) for name in commands}


def _run(command: Command) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
