"""What the benchmarks share: memory, CPU time and Markdown tables."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path


def _field(path: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


def rss_mib(pid: int, *, peak: bool = False) -> float:
    """The resident memory of a live process: now, or the most that it has had."""
    return int(_field(f"/proc/{pid}/status", "VmHWM" if peak else "VmRSS").split()[0]) / 1024


def anonymous_mib(pid: int) -> float:
    """The part of its resident memory that no file backs, so that the kernel cannot drop it."""
    return int(_field(f"/proc/{pid}/status", "RssAnon").split()[0]) / 1024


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
