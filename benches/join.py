"""In the guest: the time to a Ready Node at a first join, at a reboot and from a bare machine, each beside its peers.

The contestants take turns in one guest. To run only some parts, give `first`, `reboot` or `bare` as arguments.
"""

import hashlib
import sys
from collections import defaultdict
from pathlib import Path

from components import BYTES_PER_SECOND, DELAY_SECONDS
from join_script import usual_script
from measure import hardware
from time_to_ready import CLUSTER, ROUNDS, Times, join, report, until_ready

from testbed import BINARY, REPOSITORY, ControlPlane, Guest, Mirror, Registry, kubeadm, run, simulate
from testbed.guest import bake, bare_disk
from testbed.paths import scratch
from testbed.publishers import REAL, Publishers, closed_network, real

CONFIG = "/etc/nodestrap/config.toml"
APPLY = "nodestrap apply"
KNOWN_VERSIONS = "--set kubelet.version=1.34.3 --set containerd.version=1.6.20"
# Leaves the files in place, and no credentials.
FORGET = "systemctl stop kubelet containerd; rm -rf /var/lib/kubelet/pki /var/lib/kubelet/kubeconfig"
FORGET_KUBEADM = "systemctl stop kubelet containerd; rm -rf /etc/kubernetes /var/lib/kubelet"
# A machine that has just booted has not loaded this module, so each contestant that needs it must do so.
RESET = "nodestrap reset; rm -rf /var/lib/kubelet; modprobe -r br_netfilter"
# What an image for kubeadm carries. It is set up before the clock starts.
PREPARE_FOR_KUBEADM = """cp /etc/containerd/config.toml /root/config.toml
printf '%s\\n' '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]' \\
    'runtime_type = "io.containerd.runc.v2"' 'options.SystemdCgroup = true' >>/etc/containerd/config.toml
modprobe br_netfilter; sysctl -q net.ipv4.ip_forward=1"""
OWN_UNITS = "nodestrap.service nodestrap-agent.service"


def first_join(plane: ControlPlane, disk: Path) -> None:
    """A machine that has kubelet and containerd."""
    first = "A first apply"
    known = "A first apply, with the versions in the config"
    floor = "systemctl start (the floor)"
    packaged, peer = "A first apply, beside kubeadm's unit files", "kubeadm join"
    files: dict[str, str | Path] = {"/usr/bin/kubeadm": kubeadm.program()}
    times: Times = defaultdict(list)
    with Guest(baked=disk, install=False, files=files) as guest:
        guest.put(CONFIG, CLUSTER.format(plane=plane))
        # Once untimed, to fill the caches.
        join(plane, guest, APPLY)
        for _ in range(ROUNDS):
            guest.run(f"{FORGET}; {RESET}")
            times[first].append(join(plane, guest, APPLY))
            guest.run(f"{FORGET}; {RESET}")
            times[known].append(join(plane, guest, f"{APPLY} {KNOWN_VERSIONS}"))
            guest.run(f"{FORGET}; systemctl stop nodestrap-agent")
            times[floor].append(join(plane, guest, "systemctl start containerd kubelet"))

        guest.run(f"{FORGET}; {RESET}")
        for path, text in kubeadm.packaged_files().items():
            guest.put(path, text)
        guest.run("systemctl enable kubelet")
        # This brings kubeadm into the caches too.
        guest.run("kubeadm version")
        for _ in range(ROUNDS):
            guest.run(PREPARE_FOR_KUBEADM)
            times[peer].append(join(plane, guest, f"systemctl start containerd; {kubeadm.join_command(plane)}"))
            guest.run(f"{FORGET_KUBEADM}; mv /root/config.toml /etc/containerd/; modprobe -r br_netfilter")
            times[packaged].append(join(plane, guest, APPLY))
            guest.run(f"{FORGET}; {RESET}")
    report("A first join", times, [(first, floor, 1.25), (known, floor, 1.25), (packaged, peer, 1)])


def reboot(plane: ControlPlane, disk: Path) -> None:
    """From powering a joined node on, until its Node is Ready in that boot."""
    ours, floor = "With nodestrap's units", "Without them (the floor)"
    times: Times = defaultdict(list)
    with Guest(baked=disk, install=False) as guest:
        guest.put(CONFIG, CLUSTER.format(plane=plane))
        join(plane, guest, APPLY)
        for _ in range(ROUNDS):
            for name, verb in {ours: "enable", floor: "disable"}.items():
                guest.run(f"systemctl --no-reload {verb} {OWN_UNITS}")
                old_boot_id = guest.boot_id()
                guest.power_off()
                times[name].append(until_ready(plane, guest.boot, old_boot_id))
    report("A reboot", times, [(ours, floor, 1.05)])


def bare_machine(plane: ControlPlane, deb: Path) -> None:
    """Each contestant downloads all that it needs, itself included, from one mirror."""
    ours = "nodestrap: download, dpkg and apply"
    install = "  of that, download and dpkg"
    peer = "A script, and kubeadm join"
    times: Times = defaultdict(list)
    disk = bare_disk()
    with Mirror(delay=DELAY_SECONDS, rate=BYTES_PER_SECOND) as mirror, Registry() as registry:
        registry.push("pause:3.10.1")
        publishers = Publishers(mirror.dir, level=6)
        tables = "".join(publishers.table(*each, real(*each)) for each in REAL.items())
        config = closed_network(mirror, registry) + CLUSTER.format(plane=plane) + tables
        (mirror.dir / deb.name).write_bytes(deb.read_bytes())
        install_package = f"""curl -fsSL -o /root/nodestrap.deb {mirror.guest_url}/{deb.name}
            echo '{hashlib.sha256(deb.read_bytes()).hexdigest()}  /root/nodestrap.deb' | sha256sum --check --quiet
            dpkg --install /root/nodestrap.deb"""
        timed_install = f"TIMEFORMAT=%R; {{ time {{ {install_package}; }} >/dev/null 2>&1; }} 2>/root/seconds"
        script, undo_script = usual_script(publishers, mirror, plane)

        with Guest(baked=disk, install=False, files={CONFIG: config}) as guest:
            for _ in range(ROUNDS):
                times[ours].append(join(plane, guest, f"{timed_install}; {APPLY}"))
                times[install].append(float(guest.read("/root/seconds")))
                guest.run(f"{FORGET}; {RESET}; dpkg --purge nodestrap; rm -rf /var/lib/containerd; sync")
                times[peer].append(join(plane, guest, script))
                guest.run(f"{FORGET_KUBEADM}; {undo_script}; rm -rf /var/lib/containerd; sync")
    disk.unlink()
    report("From a bare machine", times, [(ours, peer, 0.7)])


def main() -> None:
    parts = sys.argv[1:] or ["first", "reboot", "bare"]
    print(f"Joining, in an emulated guest, {ROUNDS} rounds: {hardware()}\n", flush=True)
    packages = scratch("package")
    run(REPOSITORY / "packaging/assemble", BINARY, "amd64", packages, "deb", timeout=600)
    (deb,) = packages.iterdir()
    disk = bake(deb)
    with ControlPlane() as plane, simulate("spot"):
        kubeadm.publish_config(plane)
        if "first" in parts:
            first_join(plane, disk)
        if "reboot" in parts:
            reboot(plane, disk)
        if "bare" in parts:
            bare_machine(plane, deb)
    disk.unlink()


if __name__ == "__main__":
    main()
