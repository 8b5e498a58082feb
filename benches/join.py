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
FIRST, AGAIN, FLOOR = "The first apply", "apply, with the files in place", "systemctl start containerd kubelet"
# What a first apply has to wait for, and the floor does not. They are timed alone.
STEPS = ("kubelet --version", "systemctl daemon-reload", "systemctl restart systemd-modules-load")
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
            times: dict[str, list[float]] = {name: [] for name in (FIRST, AGAIN, FLOOR, *STEPS)}
            for _ in range(ROUNDS):
                guest.run("nodestrap reset")
                for name, command in {FIRST: "nodestrap apply", AGAIN: "nodestrap apply", FLOOR: FLOOR}.items():
                    times[name].append(until_ready(plane, guest, command))
                for step in STEPS:
                    times[step].append(float(guest.out(f"TIMEFORMAT=%R; {{ time {step} >/dev/null; }} 2>&1")))
    ratio = statistics.median(times[FIRST]) / statistics.median(times[FLOOR])
    print(f"Joining, in an emulated guest: {hardware()}\n")
    print(table(["", "Seconds"], ([name, ", ".join(f"{t:.1f}" for t in each)] for name, each in times.items())))
    print(table(["Target", "Figure", ""], [["Within 1.1 times, by medians", f"{ratio:.2f} times", met(ratio <= 1.1)]]))


if __name__ == "__main__":
    main()
