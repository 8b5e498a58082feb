"""`doctor --journal` on 100 MB of log, of the usual kinds and of the worst, beside grep looking for one phrase."""

import itertools
import json
import string
import tempfile
from collections.abc import Iterable
from pathlib import Path

from measure import hardware, met, table
from timing import compare

from testbed import BINARY, REPOSITORY

BYTES = 100_000_000
HEALTHY = (REPOSITORY / "tests/logs/healthy.log").read_text().splitlines()
# An exit status of 1 only says that something was found.
ANY_VERDICT = ["sh", "-c", '"$@" || [ $? = 1 ]', "-"]


def as_json(line: str) -> str:
    fields = {"__REALTIME_TIMESTAMP": "1800000000000000", "_PID": "7", "SYSLOG_IDENTIFIER": "kubelet"}
    return json.dumps(fields | {"MESSAGE": line.partition("]: ")[2]})


def distinct_errors() -> Iterable[str]:
    for letters in itertools.product(string.ascii_lowercase, repeat=6):
        yield f"E0102 a.go:8] {''.join(letters)}"


LOGS: dict[str, Iterable[str]] = {
    "A real kubelet's lines": HEALTHY,
    "The same in journalctl's JSON": [as_json(line) for line in HEALTHY],
    "Only signs of faults": [
        'E0102 a.go:8] "Unable to register node" err="dial tcp: x509: no such file: is forbidden"'
    ],
    "Only fatal lines": ["panic: unknown flag"],
    "Only errors, no two alike": distinct_errors(),
    "Lines of four letters": ["abcd"],
    "Empty lines": ["\n" * 1000],
    "One line": ["a" * BYTES],
}


def write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w") as log:
        written = log.write(f"{HEALTHY[0]}\n")
        for line in itertools.cycle(lines):
            written += log.write(f"{line}\n")
            if written >= BYTES:
                return


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as work:
        path = Path(work) / "node.log"
        for name, lines in LOGS.items():
            write(path, lines)
            ours = [*ANY_VERDICT, str(BINARY), "doctor", "--journal", str(path)]
            grep = [*ANY_VERDICT, "grep", "-ci", "no space left on device", str(path)]
            own_cost, grep_cost = compare({"nodestrap": ours, "grep": grep}, 3).values()
            rows.append(
                [name, *own_cost.cells(), *grep_cost.cells(), met(own_cost.seconds <= 3 and own_cost.mib <= 64)]
            )
    print(f"## Reading a log\n\n{hardware()}\n")
    print(table(["100 MB of", "Time", "Peak memory", "grep's time", "grep's memory", "3 s and 64 MiB"], rows))


if __name__ == "__main__":
    main()
