"""A first `apply` that installs the real programs, beside scripts of curl, sha256sum and tar, from a slow mirror."""

import hashlib
import os
import shutil
from pathlib import Path

from measure import hardware, met, table
from timing import compare

from testbed import BINARY, Cert, Mirror, run
from testbed.paths import scratch
from testbed.publishers import LAYOUTS, REAL, Publishers, real_for_host

ROUNDS = 7
DELAY_SECONDS = 0.05
BYTES_PER_SECOND = 20e6
MOST_MIB = 32
LARGE_ARCHIVE_MIB = 900
CONFIG = """
cloud.provider = "none"
cluster = {{ api-server = "https://127.0.0.1:9", bootstrap-token = "abcdef.0123456789abcdef", ca-data = '''{ca}''' }}
components.mirrors = ["{mirror.url}"]
components.upstream = false
"""
OURS, IN_TURN, AT_ONCE = "nodestrap", "A script, one after another", "A script, all at once"


def script_step(publishers: Publishers, mirror: Mirror, component: str, version: str) -> str:
    """The commands with which scripts install one component below $1."""
    path = publishers.path(component, version)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    file = f'"$1/{component}.download"'
    fetch = f"curl -fsSL -o {file} {mirror.url}/{path.relative_to(mirror.dir)}"
    verify = f'echo "{digest}  $1/{component}.download" | sha256sum --check --quiet'
    if LAYOUTS[component][1] is None:
        return f'{fetch} && {verify} && chmod 755 {file} && mv {file} "$1/{component}"'
    return f'{fetch} && {verify} && tar -xzf {file} -C "$1" && rm {file}'


def main() -> None:
    work = scratch("components")
    root, config = work / "root", work / "config.toml"

    def start_afresh() -> None:
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        # The scripts leave their files to be written later, which must not slow the next command down.
        os.sync()

    with Mirror(delay=DELAY_SECONDS, rate=BYTES_PER_SECOND) as mirror:
        publishers = Publishers(mirror.dir, level=6)
        head = CONFIG.format(ca=Cert.authority().pem, mirror=mirror)
        config.write_text(head + "".join(publishers.table(*each, real_for_host(*each)) for each in REAL.items()))
        megabytes = [publishers.path(*each).stat().st_size / 1e6 for each in REAL.items()]
        steps = [script_step(publishers, mirror, *each) for each in REAL.items()]
        in_background = "".join(f"({step}) & jobs+=($!)\n" for step in steps)
        apply: list[str | Path] = [BINARY, "apply", "--root", root, "--config", config]
        commands: dict[str, list[str | Path]] = {
            IN_TURN: ["bash", "-ec", " && ".join(steps), "-", root],
            AT_ONCE: ["bash", "-ec", in_background + 'for job in "${jobs[@]}"; do wait "$job"; done', "-", root],
            OURS: apply,
        }
        costs = compare(commands, ROUNDS, start_afresh)

        mirror.requests.clear()
        again = compare({"A second apply": apply}, ROUNDS)
        requests = len(mirror.requests)

        mirror.rate = None
        large = {"bridge": b"#!/bin/sh\n", "padding": os.urandom(LARGE_ARCHIVE_MIB << 20)}
        config.write_text(head + Publishers(mirror.dir, level=0).table("cni-plugins", "9.0.0", large))
        of_large = compare({f"nodestrap, with an archive of {LARGE_ARCHIVE_MIB} MiB": apply}, 1, start_afresh)
        run("rm", "-rf", mirror.dir, root)

    ours = costs[OURS].seconds
    peak = max(cost.mib for cost in (costs[OURS], *of_large.values()))
    print(f"Installing {' + '.join(f'{size:.0f}' for size in megabytes)} MB: {hardware()}\n")
    print(table(["", "Median", "Peak"], ([name, *cost.cells()] for name, cost in (costs | again | of_large).items())))
    rows: list[list[object]] = [
        [
            "Twice as fast as one after another",
            f"{costs[IN_TURN].seconds / ours:.2f}",
            met(costs[IN_TURN].seconds >= 2 * ours),
        ],
        ["No slower than all at once", f"{costs[AT_ONCE].seconds / ours:.2f}", met(costs[AT_ONCE].seconds >= ours)],
        [f"At most {MOST_MIB} MiB", f"{peak:.1f} MiB", met(peak <= MOST_MIB)],
        ["No request in a second apply", requests, met(requests == 0)],
    ]
    print(table(["Target", "Figure", ""], rows))


if __name__ == "__main__":
    main()
