"""In the guest: what the checks around a change cost, beside release 0.1.0, which asks only whether kubelet is alive.

Each of the two has the node to itself for one turn, from a `reset` on.
"""

import statistics
import time
from pathlib import Path

from measure import hardware, met, table

from testbed import ControlPlane, Guest, wait_for
from testbed.paths import TESTBED, require

ROUNDS = 2
REPEATS = 2
CONFIG = """
cloud.provider = "none"
apply.health-timeout = "240s"
[cluster]
api-server = "{plane.guest_url}"
ca-data = '''{plane.ca.pem}'''
bootstrap-token = "{plane.token}"
"""
PROGRAMS = {"0.1.0": "/opt/nodestrap-peer", "This build": "/usr/bin/nodestrap"}
FIRST, BOTH, UNCHANGED = "Until a first Ready", "A change that restarts containerd and kubelet", "No changes"
# A restarted kubelet may report NotReady first, and Ready only 10 s later. Only this build waits for that.
BOTH_READY = "The same, until the Node is Ready again too"
TARGETS = {FIRST: 1.0, BOTH: 1.2, BOTH_READY: 1.2, UNCHANGED: 1.0}
# `reset` stops kubelet, and leaves its credentials.
FORGET = "rm -rf /var/lib/kubelet/pki /var/lib/kubelet/kubeconfig"


def seconds_of(guest: Guest, command: str) -> float:
    return float(guest.out(f"TIMEFORMAT=%R; {{ time {command} >/run/bench.log 2>&1; }} 2>&1"))


def await_new_kubelet(plane: ControlPlane, max_pods: int) -> None:
    """Waits for a Ready Node, as the kubelet with this limit reports it."""
    wait_for("the new kubelet's report", lambda: plane.node()["status"]["capacity"]["pods"] == str(max_pods), 240, 0.2)
    plane.wait_node_ready()


def take_turn(plane: ControlPlane, guest: Guest, program: str) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in TARGETS}
    started = time.perf_counter()
    with guest.spawn(f"{program} apply --wait ready") as first:
        plane.wait_node_ready()
        times[FIRST].append(time.perf_counter() - started)
        assert first.wait(300) == 0, first.output()

    for repeat in range(1, REPEATS + 1):
        apply = f"{program} apply --set kubelet.config.maxPods={50 + repeat} --set containerd.config.oom_score={repeat}"
        started = time.perf_counter()
        times[BOTH].append(seconds_of(guest, apply))
        await_new_kubelet(plane, 50 + repeat)
        times[BOTH_READY].append(time.perf_counter() - started)
    # A kubelet that has run for less than 30 s must pass all its health checks again, which would hide any other cost.
    time.sleep(30)
    times[UNCHANGED] = [seconds_of(guest, apply) for _ in range(2 * REPEATS)]

    guest.run(f"{program} reset; {FORGET}")
    plane.admin.delete("/api/v1/nodes/node1")
    return times


def main() -> None:
    peer = require(TESTBED / "first-release/nodestrap", "tests/testbed/install guest")
    times: dict[str, dict[str, list[float]]] = {name: {who: [] for who in PROGRAMS} for name in TARGETS}
    with ControlPlane() as plane:
        files: dict[str, str | Path] = {
            "/etc/nodestrap/config.toml": CONFIG.format(plane=plane),
            PROGRAMS["0.1.0"]: peer,
        }
        with Guest(files=files) as guest:
            # Once untimed, to fill the caches.
            guest.run(f"{PROGRAMS['0.1.0']} --version; nodestrap apply --wait ready; nodestrap reset; {FORGET}")
            plane.admin.delete("/api/v1/nodes/node1")
            for number in range(ROUNDS):
                # The order alternates, so that a drift in the machine's speed favours neither.
                for who in sorted(PROGRAMS, reverse=number % 2 == 1):
                    for name, seconds in take_turn(plane, guest, PROGRAMS[who]).items():
                        times[name][who] += seconds

    rows = []
    for name, target in TARGETS.items():
        peers, ours = times[name].values()
        ratio = round(statistics.median(ours) / statistics.median(peers), 2)
        listed = [", ".join(f"{seconds:.1f}" for seconds in each) for each in (peers, ours)]
        rows.append([name, *listed, f"{ratio:.2f}", f"{target:.1f}: {met(ratio <= target)}"])
    print(f"Changing a node, in an emulated guest, in seconds: {hardware()}\n")
    print(table(["", *PROGRAMS, "Ratio of medians", "Target"], rows))


if __name__ == "__main__":
    main()
