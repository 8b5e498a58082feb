"""How fast the agent acts on a spot notice, and what it costs while idle. The API server is real."""

import json
import math
import os
import random
import time
import urllib.request
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from measure import Memory, cpu_seconds, hardware, met, table

from testbed import REPOSITORY, Container, ControlPlane, Imds, Process, simulate, spawn_nodestrap, wait_for
from testbed.paths import scratch

NOTICES, DRAINS, PODS, IDLE_SECONDS, POLLS = 200, 5, 110, 90, 100_000
SPOT = "spot/instance-action"
# The agent leaves at least this many seconds between two rounds of its diagnosis on a healthy node.
ROUNDS, SECONDS_BETWEEN_ROUNDS = 20, 135
METRICS = "127.0.0.1:9913"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "users": ["system:node:node1"], "verbs": ["create", "patch"]}],
}
Row = tuple[str, str, str, str]


class Bench:
    """Times are taken from the API server's audit log, so that nothing has to poll it quickly."""

    def __init__(self) -> None:
        self.root = scratch("agent")
        self.audit = self.root / "audit.log"
        self.offset = 0  # where the log ended at the last notice
        policy = self.root / "policy.json"
        policy.write_text(json.dumps(AUDIT_POLICY))
        flags = [f"--audit-policy-file={policy}", f"--audit-log-path={self.audit}"]
        self.plane = ControlPlane(flags=flags, controllers=["serviceaccount"])
        self.plane.node_kubeconfig(path=self.root / "var/lib/kubelet/kubeconfig")

    def agent(self, *settings: str) -> Process:
        options = (f"--set={setting}" for setting in ("cloud.provider=aws", "node.name=node1", *settings))
        agent = spawn_nodestrap("agent", "--root", self.root, *options)
        agent.wait_for("the agent", lambda: "looking after" in agent.output())
        return agent

    def wait_cordon(self, wanted: bool) -> None:
        wait_for("the cordon", lambda: self.plane.node()["spec"].get("unschedulable", False) == wanted, 30, 0.1)

    def raise_notice(self, imds: Imds) -> datetime:
        time.sleep(random.uniform(0, 0.7))  # anywhere between two polls
        self.offset = self.audit.stat().st_size
        now = datetime.now(UTC)
        imds.items[SPOT] = {"action": "stop", "time": f"{now + timedelta(minutes=2):%Y-%m-%dT%H:%M:%SZ}"}
        return now

    def withdraw_notice(self, imds: Imds) -> None:
        del imds.items[SPOT]
        self.wait_cordon(False)

    def times_so_far(self, path: str, field: str) -> list[datetime]:
        """`field` of the agent's successful requests to `path` since the notice."""
        with self.audit.open() as log:
            log.seek(self.offset)
            # The API server may be in the middle of writing the last line.
            entries = [json.loads(line) for line in log if line.endswith("\n")]
        matching = [e for e in entries if path in e["requestURI"] and e["responseStatus"]["code"] < 300]
        return [datetime.fromisoformat(entry[field]) for entry in matching]

    def times(self, path: str, field: str, count: int, timeout: float = 60) -> list[datetime]:
        """As `times_so_far`, once there are `count`."""

        def enough() -> list[datetime]:
            times = self.times_so_far(path, field)
            return times if len(times) >= count else []

        return wait_for(f"{count} requests to {path}", enough, timeout, timeout / 600)

    def cordons(self, imds: Imds) -> list[Row]:
        seconds = []
        for _ in range(NOTICES):
            start = self.raise_notice(imds)
            seconds.append((self.times("/nodes/node1?", "stageTimestamp", 1)[0] - start).total_seconds())
            self.wait_cordon(True)
            self.withdraw_notice(imds)
        p99 = percentile(seconds, 99)
        figure = f"median {percentile(seconds, 50):.2f} s, p99 {p99:.2f} s, worst {max(seconds):.2f} s"
        return [(f"Notice to cordon stored, {NOTICES} notices", figure, "p99 within 1 s", met(p99 <= 1))]

    def drains(self, imds: Imds) -> list[Row]:
        sent, accepted = [], []
        for _ in range(DRAINS):
            for index in range(PODS):
                self.plane.create_pod(f"pod-{index}", fake_ready=True)
            start = self.raise_notice(imds)
            sent.append((max(self.times("/eviction", "requestReceivedTimestamp", PODS)) - start).total_seconds())
            accepted.append((max(self.times("/eviction", "stageTimestamp", PODS)) - start).total_seconds())
            self.withdraw_notice(imds)
            self.plane.admin.delete("/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})
        what = f"Notice to the last of {PODS} evictions"
        return [
            (f"{what} sent, worst of {DRAINS}", f"{max(sent):.2f} s", "within 2 s", met(max(sent) <= 2)),
            (f"{what} accepted, worst of {DRAINS}", f"{max(accepted):.2f} s", "", ""),
        ]

    def idle(self) -> list[Row]:
        with self.agent() as agent:
            time.sleep(3)
            before = cpu_seconds(agent.pid)
            time.sleep(IDLE_SECONDS)
            percent = (cpu_seconds(agent.pid) - before) / IDLE_SECONDS * 100
            memory = Memory.of(agent.pid)
        return [
            ("Idle anonymous memory", f"{memory.anonymous:.1f} MiB", "at most 12 MiB", met(memory.anonymous <= 12)),
            ("Idle resident size", f"{memory.resident:.1f} MiB", "", ""),
            (f"Idle CPU over {IDLE_SECONDS} s", f"{percent:.3f}% of a core", "under 0.1%", met(percent < 0.1)),
        ]

    def diagnosis(self) -> list[Row]:
        """A round is timed under systemd, since below `--root` it would leave out the units and the journal."""
        chatter = "for _ in $(seq 40); do cut -d' ' -f6- /root/healthy.log; done; sleep infinity"
        with Container() as node:
            node.copy(REPOSITORY / "tests/logs/healthy.log", "/root/healthy.log")
            node.put("/usr/bin/kubelet", f"#!/bin/sh\n{chatter}\n", 0o755)
            node.put("/var/lib/kubelet/kubeconfig", self.plane.node_kubeconfig())
            command = "/usr/bin/kubelet --hostname-override=node1 --kubeconfig=/var/lib/kubelet/kubeconfig"
            node.put("/etc/systemd/system/kubelet.service", f"[Service]\nExecStart={command}\n")
            node.run("systemctl daemon-reload; systemctl start kubelet")
            wait_for("a full log", lambda: node.journal("kubelet").count("\n") >= 3000)
            rounds = f"for _ in $(seq {ROUNDS}); do nodestrap agent --diagnose-once --set cloud.provider=none; done"
            times = node.out(f"TIMEFORMAT='%U %S'; {{ time {rounds} >/dev/null; }} 2>&1").split()[-2:]
        seconds = sum(map(float, times)) / ROUNDS
        percent = seconds / SECONDS_BETWEEN_ROUNDS * 100
        figure = f"{seconds * 1000:.0f} ms, or {percent:.3f}% of a core"
        return [("A round of the diagnosis, over 3,000 lines of log", figure, "under 0.1% more", met(percent < 0.1))]

    def growth(self) -> list[Row]:
        with self.agent("agent.poll-interval=1ms", f"agent.metrics-listen={METRICS}") as agent:

            def size_after(count: int) -> tuple[int, int]:
                agent.wait_for(f"{count} polls", lambda: polls() >= count, 900, 1)
                time.sleep(0.2)  # for the connection of that last request to close
                return anonymous_kib(agent.pid), len(os.listdir(f"/proc/{agent.pid}/fd"))

            before, after = size_after(5000), size_after(5000 + POLLS)
        figure = f"{before[0]} to {after[0]} KiB of anonymous memory, {before[1]} to {after[1]} descriptors"
        # Less than one byte for each poll cannot be a leak in polling.
        is_flat = (after[0] - before[0]) * 1024 < POLLS and after[1] <= before[1] + 2
        return [(f"Growth over {POLLS:,} polls", figure, "none: under 1 byte a poll", met(is_flat))]


def percentile(values: Sequence[float], rank: int) -> float:
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1]


def anonymous_kib(pid: int) -> int:
    return round(Memory.of(pid).anonymous * 1024)


def polls() -> int:
    with urllib.request.urlopen(f"http://{METRICS}/metrics", timeout=10) as reply:
        return int(reply.read().decode().partition('polls_total{source="spot"}')[2].split()[0])


def main() -> None:
    bench = Bench()
    with bench.plane:
        bench.plane.create_node(labels={"kubernetes.io/hostname": "node1"})
        with Imds() as imds:
            rows = bench.idle() + bench.diagnosis()
            with bench.agent():
                rows = bench.cordons(imds) + bench.drains(imds) + rows
        with simulate("spot"):  # quicker than the stand-in
            rows += bench.growth()
    print(f"## Agent\n\n{hardware()}\n")
    print(table(["Measure", "Figure", "Target", "Result"], rows))


if __name__ == "__main__":
    main()
