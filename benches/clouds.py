"""On Azure and Compute Engine: the round trips for the facts, and the time from a notice to the cordon."""

import random
import statistics
import time
from datetime import UTC, datetime

from agent import Bench, Row, percentile
from measure import hardware, met, table

from testbed import AzureImds, GceMetadata, nodestrap
from testbed.metadata import MetadataService

NOTICES, ROUNDS = 100, 5
DELAY_SECONDS = 0.5
MOST_ROUND_TRIPS = {"azure": 1, "gce": 2}
P99_SECONDS = {"azure": 1.2, "gce": 0.2}


def round_trips(bench: Bench, cloud: MetadataService) -> Row:
    """How much longer `facts`, which also reads the user data, takes when every reply is held back."""

    def seconds(delay: float) -> float:
        cloud.delay = delay
        time.sleep(1)  # stays within Azure's rate
        started = time.perf_counter()
        nodestrap("facts", "--root", bench.root, f"--set=cloud.provider={cloud.provider}")
        return time.perf_counter() - started

    trips = statistics.median(seconds(DELAY_SECONDS) - seconds(0) for _ in range(ROUNDS)) / DELAY_SECONDS
    most = MOST_ROUND_TRIPS[cloud.provider]
    return f"Round trips for the facts, {cloud.provider}", f"{trips:.2f}", f"at most {most}", met(round(trips) <= most)


def cordons(bench: Bench, cloud: MetadataService) -> Row:
    seconds = []
    with bench.agent(f"cloud.provider={cloud.provider}", "agent.diagnose=false"):
        for _ in range(NOTICES):
            time.sleep(random.uniform(0.3, 1))  # anywhere between two polls
            bench.offset = bench.audit.stat().st_size
            start = datetime.now(UTC)
            cloud.preempt()
            seconds.append((bench.times("/nodes/node1?", "stageTimestamp", 1)[0] - start).total_seconds())
            bench.wait_cordon(True)
            cloud.withdraw()
            bench.wait_cordon(False)
    p99, target = percentile(seconds, 99), P99_SECONDS[cloud.provider]
    figure = f"median {percentile(seconds, 50):.3f} s, p99 {p99:.3f} s, worst {max(seconds):.3f} s"
    return (
        f"Notice to cordon stored, {cloud.provider}, {NOTICES} notices",
        figure,
        f"p99 within {target} s",
        met(p99 <= target),
    )


def main() -> None:
    bench, rows = Bench(), []
    with bench.plane:
        bench.plane.create_node(labels={"kubernetes.io/hostname": "node1"})
        for service in (AzureImds, GceMetadata):
            with service() as cloud:
                rows += [round_trips(bench, cloud), cordons(bench, cloud)]
    print(f"Azure and Compute Engine: {hardware()}\n")
    print(table(["", "Figure", "Target", ""], rows))


if __name__ == "__main__":
    main()
