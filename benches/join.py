"""In the guest: from the start of `apply` to a Ready Node, beside starting the same units on files already in place."""

import statistics
import time

from measure import hardware, met, table

from testbed import ControlPlane, Guest, simulate

ROUNDS = 3
CONFIG = """
[cluster]
api-server = "{plane.guest_url}"
ca-data = '''{ca}'''
bootstrap-token = "{plane.token}"
"""
# Each start is a first join: no credentials and no Node.
FORGET = "systemctl stop kubelet containerd; rm -rf /var/lib/kubelet/pki /var/lib/kubelet/kubeconfig"


def until_ready(plane: ControlPlane, guest: Guest, command: str) -> float:
    plane.admin.request("DELETE", "/api/v1/nodes/node1")
    started = time.perf_counter()
    with guest.spawn(command) as process:
        plane.wait_node_ready("node1")
        seconds = time.perf_counter() - started
        process.wait()
    guest.run(FORGET)
    return seconds


def main() -> None:
    with ControlPlane() as plane, simulate("spot"):
        config = CONFIG.format(plane=plane, ca=plane.ca.path.read_text())
        with Guest(files={"/etc/nodestrap/config.toml": config}) as guest:
            # Once untimed, to fill the caches.
            until_ready(plane, guest, "nodestrap apply")
            applied, started = [], []
            for _ in range(ROUNDS):
                guest.run("nodestrap reset")
                applied.append(until_ready(plane, guest, "nodestrap apply"))
                started.append(until_ready(plane, guest, "systemctl start containerd kubelet"))
    ratio = statistics.median(applied) / statistics.median(started)
    print(f"Joining, in an emulated guest: {hardware()}\n")
    rows = [("nodestrap apply", applied), ("systemctl start", started)]
    print(table(["", "Seconds to Ready"], ([name, ", ".join(f"{t:.1f}" for t in times)] for name, times in rows)))
    print(table(["Target", "Figure", ""], [["Within 1.1 times, by medians", f"{ratio:.2f} times", met(ratio <= 1.1)]]))


if __name__ == "__main__":
    main()
