"""In the guest: how long kubelet does not answer during a patch upgrade, beside `systemctl restart kubelet`."""

import statistics

from measure import hardware, met, table

from testbed import ControlPlane, Guest, Mirror
from testbed.publishers import Publishers, real

ROUNDS = 5
TARGET = 1.2
VERSIONS = ("1.34.0", "1.34.3")
CONFIG = """
cloud.provider = "none"
apply.health-timeout = "240s"
components.mirrors = ["{mirror.guest_url}"]
components.upstream = false
[cluster]
api-server = "{plane.guest_url}"
ca-data = '''{plane.ca.pem}'''
bootstrap-token = "{plane.token}"
"""
# Runs its arguments, and prints the longest time between two good answers of kubelet's /healthz meanwhile.
WATCH = """
import socket, subprocess, sys, time

def is_healthy():
    try:
        with socket.create_connection(("127.0.0.1", 10248), 5) as kubelet:
            kubelet.sendall(b"GET /healthz HTTP/1.0\\r\\n\\r\\n")
            return b" 200 " in kubelet.recv(64)
    except OSError:
        return False

answers, was_down = [time.monotonic()], False
command = subprocess.Popen(sys.argv[1:], stdout=sys.stderr)
while True:
    if not is_healthy():
        was_down = True
    else:
        answers.append(time.monotonic())
        if was_down and command.poll() is not None:
            break
    assert not command.poll()
    time.sleep(0.05)
print(max(later - earlier for earlier, later in zip(answers, answers[1:])))
"""
UPGRADE, RESTART = "nodestrap apply", "systemctl restart kubelet"


def main() -> None:
    gaps: dict[str, list[float]] = {RESTART: [], UPGRADE: []}
    with ControlPlane() as plane, Mirror() as mirror, Guest() as guest:
        head = CONFIG.format(plane=plane, mirror=mirror)
        configs = [head + Publishers(mirror.dir).table("kubelet", each, real("kubelet", each)) for each in VERSIONS]
        guest.put("/etc/nodestrap/config.toml", configs[0])
        guest.run("nodestrap apply --wait ready", timeout=600)
        for number in range(1, ROUNDS + 1):
            guest.put("/etc/nodestrap/config.toml", configs[number % 2])
            # The restart comes second, so that both start the same program.
            for command in (UPGRADE, RESTART):
                gaps[command].append(float(guest.run(f"python3 - {command}", input=WATCH, timeout=600).stdout))
                # This waits until kubelet has settled, so that its start does not slow the next command down.
                guest.run("nodestrap apply --wait ready", timeout=600)

    print(f"kubelet's downtime: {hardware()}\n")
    rows = (
        [name, f"{statistics.median(each):.2f} s", f"{min(each):.2f} to {max(each):.2f} s"]
        for name, each in gaps.items()
    )
    print(table(["", "Median", "Range"], rows))
    ratio = statistics.median(gaps[UPGRADE]) / statistics.median(gaps[RESTART])
    print(
        table(["Target", "Figure", ""], [[f"At most {TARGET} times a restart", f"{ratio:.2f}", met(ratio <= TARGET)]])
    )


if __name__ == "__main__":
    main()
