"""How soon a crowded node's last eviction is sent, and in how much memory, beside `kubectl drain`.

Usage: drain.py [RUNNING FINISHED ROUNDS]
"""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from agent import Bench
from measure import Memory, hardware, met, table

from testbed import Imds, Process

RUNNING, FINISHED, ROUNDS = map(int, sys.argv[1:] or (250, 5000, 3))
PODS = "/api/v1/namespaces/default/pods"
# With this, a pod is about 12 kB, as one with a few containers and their settings is.
PADDING = {"example.test/padding": "x" * 10_000}
TARGET_SECONDS, TARGET_MIB = 2, 16
NOTICE_SECONDS = 120  # as long as a spot instance lasts after its notice


@dataclass(frozen=True)
class Round:
    evicted: int  # of the running pods
    seconds: float  # until the last of those evictions was sent
    anonymous_mib: float


def row(program: str, rounds: list[Round]) -> tuple[str, str, str, str]:
    """The worst of each figure."""
    evicted = f"{min(one.evicted for one in rounds)} of {RUNNING}"
    has_evicted = any(one.evicted for one in rounds)
    seconds = f"{max(one.seconds for one in rounds):.2f} s" if has_evicted else "none was sent"
    return program, evicted, seconds, f"{max(one.anonymous_mib for one in rounds):.1f} MiB"


def create_pods(bench: Bench, prefix: str, count: int, phase: str) -> None:
    def create(index: int) -> None:
        name = f"{prefix}-{index}"
        bench.plane.create_pod(name, metadata={"labels": {"kind": prefix}, "annotations": PADDING})
        bench.plane.admin.patch(f"{PODS}/{name}/status", {"status": {"phase": phase}})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(count)))


@contextmanager
def running_pods(bench: Bench) -> Iterator[None]:
    create_pods(bench, "running", RUNNING, "Running")
    time.sleep(3)  # for the API server to come to rest
    yield
    bench.plane.admin.delete(f"{PODS}?labelSelector=kind%3Drunning", {"gracePeriodSeconds": 0})


def measure(bench: Bench, process: Process, start: datetime) -> Round:
    """The kernel keeps no peak of anonymous memory, so it is sampled until the last running pod is evicted."""
    samples: list[float] = []
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.01):
            with suppress(OSError, ValueError):
                samples.append(Memory.of(process.pid).anonymous)

    path, field = "/pods/running-", "requestReceivedTimestamp"
    (sampler := threading.Thread(target=sample)).start()
    try:
        with suppress(TimeoutError):
            bench.times(path, field, RUNNING, timeout=NOTICE_SECONDS)
        times = bench.times_so_far(path, field)
    finally:
        done.set()
        sampler.join()
    # kubectl may spend the whole time on the finished pods, and reach no running one.
    last_sent = max(times, default=start)
    return Round(len(times), (last_sent - start).total_seconds(), max(samples))


def drain_by_agent(bench: Bench) -> list[Round]:
    rounds = []
    with Imds() as imds, bench.agent() as agent:
        for _ in range(ROUNDS):
            with running_pods(bench):
                rounds.append(measure(bench, agent, bench.raise_notice(imds)))
                bench.withdraw_notice(imds)
    return rounds


def drain_by_kubectl(bench: Bench) -> Round:
    """It limits its own rate of requests, and evicts the finished pods too, which leaves nothing for a second round."""
    options = f"--kubeconfig={bench.root}/var/lib/kubelet/kubeconfig", f"--cache-dir={bench.root}/cache"
    with running_pods(bench):
        bench.offset = bench.audit.stat().st_size
        start = datetime.now(UTC)
        with Process("kubectl", *options, "drain", "node1", "--force", "--ignore-daemonsets") as kubectl:
            return measure(bench, kubectl, start)


def main() -> None:
    bench = Bench()
    with bench.plane:
        bench.plane.create_node(labels={"kubernetes.io/hostname": "node1"})
        create_pods(bench, "finished", FINISHED, "Succeeded")
        agent = drain_by_agent(bench)
        kubectl = drain_by_kubectl(bench)
    is_quick = all(one.evicted == RUNNING and one.seconds <= TARGET_SECONDS for one in agent)
    is_small = all(one.anonymous_mib <= TARGET_MIB for one in agent)
    rows = [
        row(f"nodestrap agent, from the notice, worst of {ROUNDS}", agent),
        row("kubectl drain, from its start", [kubectl]),
        ("Target", "all", f"{TARGET_SECONDS} s: {met(is_quick)}", f"{TARGET_MIB} MiB: {met(is_small)}"),
    ]
    header = ["Program", f"Running pods evicted in {NOTICE_SECONDS} s", "Last of them sent", "Peak anonymous memory"]
    print(f"## Drain of {RUNNING} running pods beside {FINISHED:,} finished ones\n\n{hardware()}\n")
    print(table(header, rows))


if __name__ == "__main__":
    main()
