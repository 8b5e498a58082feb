"""What the benchmarks share: memory, CPU time and Markdown tables."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path


def _field(path: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


@dataclass(frozen=True)
class Memory:
    """What a live process holds, in MiB.

    Targets are set on `anonymous`: the heap and stacks, which no file backs and so the kernel cannot drop. `resident`
    adds the pages of the program and its libraries, which are shared and which the kernel drops when it is short.
    """

    anonymous: float
    resident: float
    peak_resident: float

    @classmethod
    def of(cls, pid: int) -> "Memory":
        def mib(name: str) -> float:
            kib, _unit = _field(f"/proc/{pid}/status", name).split()
            return int(kib) / 1024

        return cls(anonymous=mib("RssAnon"), resident=mib("VmRSS"), peak_resident=mib("VmHWM"))


def cpu_seconds(pid: int) -> float:
    """User and system time of a live process with all its threads. /proc counts only whole ticks."""
    return time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) returns


def hardware() -> str:
    """One line to print above a table. The load tells whether the machine was quiet."""
    cores = len(os.sched_getaffinity(0))
    return f"{_field('/proc/cpuinfo', 'model name')}, {cores} cores, load average {os.getloadavg()[0]:.1f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table, followed by an empty line when printed."""
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|\n")
    return "".join(lines)


def met(holds: bool) -> str:
    return "met" if holds else "**missed**"
