"""What the parts of the join benchmark share: the clock that stops at a Ready Node, and the table of rounds."""

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from measure import met, table

from testbed import ControlPlane, Guest, wait_for

ROUNDS = int(os.environ.get("ROUNDS", 5))
NODE = "/api/v1/nodes/node1"
LONGEST_JOIN_SECONDS = 400
POLL_SECONDS = 0.1
CLUSTER = """
[cluster]
api-server = "{plane.guest_url}"
bootstrap-token = "{plane.token}"
ca-hash = "{plane.ca.kubeadm_hash}"
"""

Times = dict[str, list[float]]


def until_ready(plane: ControlPlane, start: Callable[[], object], old_boot_id: str = "") -> float:
    """The seconds from calling `start` until the Node is Ready. It returns once `start` has ended too."""

    def is_ready() -> bool:
        status = plane.node()["status"]
        conditions = {condition["type"]: condition["status"] for condition in status["conditions"]}
        return bool(conditions["Ready"] == "True" and status["nodeInfo"]["bootID"] != old_boot_id)

    with ThreadPoolExecutor() as pool:
        started = time.perf_counter()
        starting = pool.submit(start)

        def has_failed() -> bool:
            return starting.done() and starting.exception() is not None

        wait_for("a Ready Node", lambda: has_failed() or is_ready(), LONGEST_JOIN_SECONDS, POLL_SECONDS)
        seconds = time.perf_counter() - started
        starting.result()
    return seconds


def join(plane: ControlPlane, guest: Guest, command: str) -> float:
    """Times a first join by this command, on a guest that has no credentials."""
    plane.admin.request("DELETE", NODE)
    return until_ready(plane, lambda: guest.run(command, timeout=LONGEST_JOIN_SECONDS))


def spread(values: Sequence[float], digits: int) -> str:
    return f"{min(values):.{digits}f} to {max(values):.{digits}f}"


def report(title: str, times: Times, targets: Sequence[tuple[str, str, float]]) -> None:
    """Each target names two of the `times`, and the most that the ratio of their medians may be."""
    medians: Mapping[str, float] = {name: statistics.median(rounds) for name, rounds in times.items()}
    rows = [[name, f"{medians[name]:.1f}", spread(rounds, 1)] for name, rounds in times.items()]
    print(table([title, "Median, s", "Range"], rows))
    results = []
    for ours, peer, most in targets:
        ratio = medians[ours] / medians[peer]
        by_round = [own / other for own, other in zip(times[ours], times[peer], strict=True)]
        results.append([ours, peer, f"{ratio:.2f}", spread(by_round, 2), f"{most}: {met(ratio <= most)}"])
    print(table(["What", "Against", "Ratio of medians", "Round by round", "Target"], results), flush=True)
