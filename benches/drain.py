"""How soon a crowded node's last eviction is sent, and in how much memory, beside `kubectl drain`.

Usage: drain.py [RUNNING FINISHED ROUNDS]
"""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from agent import Bench
from measure import Memory, hardware, met, table

from testbed import Imds, Process

RUNNING, FINISHED, ROUNDS = map(int, sys.argv[1:] or (250, 5000, 3))
PODS = "/api/v1/namespaces/default/pods"
# With this, a pod is about 12 kB, as one with a few containers and their settings is.
PADDING = {"example.test/padding": "x" * 10_000}
TARGET_SECONDS, TARGET_MIB = 2, 16


@dataclass
class Figures:
    """One value for each round."""

    seconds: list[float] = field(default_factory=list)
    anonymous_mib: list[float] = field(default_factory=list)

    def cells(self) -> tuple[str, str]:
        return f"{min(self.seconds):.2f} to {max(self.seconds):.2f} s", f"{max(self.anonymous_mib):.1f} MiB"


def create_pods(bench: Bench, prefix: str, count: int, phase: str) -> None:
    def create(index: int) -> None:
        name = f"{prefix}-{index}"
        bench.plane.create_pod(name, metadata={"labels": {"kind": prefix}, "annotations": PADDING})
        bench.plane.admin.patch(f"{PODS}/{name}/status", {"status": {"phase": phase}})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(count)))


@contextmanager
def running_pods(bench: Bench) -> Iterator[None]:
    # kubectl evicts the finished pods too, in the order of their names. The running ones come first, which suits it.
    create_pods(bench, "busy", RUNNING, "Running")
    time.sleep(3)  # for the API server to come to rest
    yield
    bench.plane.admin.delete(f"{PODS}?labelSelector=kind%3Dbusy", {"gracePeriodSeconds": 0})


def measure(bench: Bench, process: Process, start: datetime, figures: Figures) -> None:
    """The kernel keeps no peak of anonymous memory, so it is sampled until the last running pod is evicted."""
    samples: list[float] = []
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.01):
            with suppress(OSError, ValueError):
                samples.append(Memory.of(process.pid).anonymous)

    (sampler := threading.Thread(target=sample)).start()
    try:
        times = bench.times("/pods/busy-", "requestReceivedTimestamp", RUNNING, timeout=1800)
    finally:
        done.set()
        sampler.join()
    figures.seconds.append((max(times) - start).total_seconds())
    figures.anonymous_mib.append(max(samples))


def drain_by_agent(bench: Bench) -> Figures:
    figures = Figures()
    with Imds() as imds, bench.agent() as agent:
        for _ in range(ROUNDS):
            with running_pods(bench):
                measure(bench, agent, bench.raise_notice(imds), figures)
                bench.withdraw_notice(imds)
    return figures


def drain_by_kubectl(bench: Bench) -> Figures:
    """One round, since it removes finished pods as well. It has no notice to wait for, and no DaemonSets to look up."""
    figures = Figures()
    options = f"--kubeconfig={bench.root}/var/lib/kubelet/kubeconfig", f"--cache-dir={bench.root}/cache"
    with running_pods(bench):
        bench.offset = bench.audit.stat().st_size
        start = datetime.now(UTC)
        with Process("kubectl", *options, "drain", "node1", "--force", "--ignore-daemonsets") as kubectl:
            measure(bench, kubectl, start, figures)
    return figures


def main() -> None:
    bench = Bench()
    with bench.plane:
        bench.plane.create_node(labels={"kubernetes.io/hostname": "node1"})
        create_pods(bench, "finished", FINISHED, "Succeeded")
        agent = drain_by_agent(bench)
        kubectl = drain_by_kubectl(bench)
    result = met(max(agent.seconds) <= TARGET_SECONDS), met(max(agent.anonymous_mib) <= TARGET_MIB)
    rows = [
        (f"nodestrap agent, from the notice, {ROUNDS} rounds", *agent.cells()),
        ("kubectl drain, from its start", f"{kubectl.seconds[0]:.2f} s", kubectl.cells()[1]),
        ("Target", f"{TARGET_SECONDS} s: {result[0]}", f"{TARGET_MIB} MiB: {result[1]}"),
    ]
    print(f"## Drain of {RUNNING} running pods beside {FINISHED:,} finished ones\n\n{hardware()}\n")
    print(table(["Program", "Last running pod's eviction sent", "Peak anonymous memory"], rows))


if __name__ == "__main__":
    main()
