"""A QEMU guest with systemd, cloud-init, containerd and kubelet. It is node1, at 10.0.2.15."""

import io
import os
import re
import socket
import tarfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .machine import Machine, product_files
from .paths import TESTBED, require, scratch
from .process import Argument, Process, run

# With one core, a running kubelet starves every other program until its deadlines pass.
CPUS = "2"
IMAGE = TESTBED / "guest"
SEED = "/var/lib/cloud/seed/nocloud"
# QEMU's names for the files in /sys/class/dmi/id.
SMBIOS_FIELDS = {
    "sys_vendor": "type=1,manufacturer",
    "product_name": "type=1,product",
    "chassis_asset_tag": "type=3,asset",
}
KERNEL_ARGUMENTS = (
    "rw console=ttyS0 quiet systemd.show_status=1 net.ifnames=0 mitigations=off panic=-1 "
    "no_timer_check cryptomgr.notests init_on_alloc=0 ds=nocloud"
)


def accelerator() -> list[str]:
    """/dev/kvm is not enough: without VT-x or AMD-V it is PVM, under which a stock kernel does not boot."""
    hardware = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    return ["-accel", "kvm", "-cpu", "host"] if hardware and os.access("/dev/kvm", os.W_OK) else ["-accel", "tcg"]


def _changed_disk(command: str, *files: Path) -> Path:
    """The guest's disk after a command has run in a chroot, as image builders do it. It finds `files` in /root."""
    work = scratch("baked")
    script = """cd "$0"; mkdir upper work root
        mount -t overlay overlay -o "lowerdir=$1,upperdir=upper,workdir=work" root
        command=$2; shift 2
        for file; do cp "$file" root/root/; done
        chroot root env -i PATH=/usr/sbin:/usr/bin sh -ec "$command"
        mke2fs -q -t ext4 -d root disk.raw 6G"""
    require(IMAGE / "built-by", "tests/testbed/install guest")
    run("unshare", "--mount", "sh", "-ec", script, work, IMAGE / "root", command, *files, timeout=600)
    return work / "disk.raw"


def bake(deb: Path) -> Path:
    """The guest's disk with a package installed."""
    return _changed_disk(f"dpkg --install /root/{deb.name}", deb)


def bare_disk() -> Path:
    """The guest's disk without kubelet, containerd, runc, the CNI plugins or a container engine.

    The pod network's config stays, as it stands for what a cluster's network add-on would write.
    """
    return _changed_disk(
        "dpkg --purge --force-depends docker.io podman containerd runc containernetworking-plugins;"
        "systemctl --quiet disable testbed-images;"
        "rm -rf /usr/bin/kubelet /etc/containerd /etc/systemd/system/testbed-images.service /opt/*.tar"
    )


class Guest(Machine):
    def __init__(
        self,
        *,
        user_data: str | bytes | None = None,
        files: Mapping[str, str | bytes | Path] | None = None,
        install: bool = True,
        uuid: str | None = None,
        dmi: Mapping[str, str] | None = None,
        disks: int = 0,
        forward: Sequence[int] = (),
        memory_mib: int = 2048,
        baked: Path | None = None,
    ) -> None:
        """cloud-init runs only if there is `user_data`, because it is the slowest part of a boot.

        `files` (by their path in the guest) are in place before cloud-init starts, and with `install` so are the
        binary and the units. `disks` counts 1 GiB NVMe instance stores. Ports in `forward` appear on our loopback.
        `baked` is a disk from `bake`, `bare_disk` or `make_image`, to start from. `dmi` has values for the files in
        `SMBIOS_FIELDS`.
        """
        self.dir = scratch("guest")
        self.uuid, self.dmi = uuid, dmi or {}
        self.disks = [self.dir / f"nvme{index}.raw" for index in range(disks)]
        self._files = {**(product_files() if install else {}), **(files or {})}
        self._cloud_init = user_data is not None
        if user_data is not None:
            self._files |= {f"{SEED}/meta-data": "instance-id: testbed\n", f"{SEED}/user-data": user_data}
        self._forward, self._memory = forward, memory_mib
        self._base = baked or IMAGE / "disk.raw"
        self._qemu: Process | None = None
        self._master: Process | None = None

    def start(self) -> None:
        require(IMAGE / "built-by", "tests/testbed/install guest")
        run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", self._base, self.dir / "disk.qcow2")
        with tarfile.open(self.dir / "files.tar", "w") as archive:
            for path, source in self._files.items():
                entry = tarfile.TarInfo(path.lstrip("/"))
                if isinstance(source, Path):
                    entry.mode, source = source.stat().st_mode & 0o777, source.read_bytes()
                data = source.encode() if isinstance(source, str) else source
                entry.size, entry.mtime = len(data), int(time.time()) - 60
                archive.addfile(entry, io.BytesIO(data))
        host_key = (IMAGE / "root/etc/ssh/ssh_host_ed25519_key.pub").read_text()
        (self.dir / "known_hosts").write_text(f"guest {host_key}")
        self.blank_disks()
        self.boot()
        if any("/systemd/" in path for path in self._files):
            self.run("systemctl daemon-reload")

    def stop(self) -> None:
        self.power_cut()
        for disk in (self.dir / "disk.qcow2", self.dir / "files.tar", *self.disks):
            disk.unlink(missing_ok=True)

    def blank_disks(self) -> None:
        """Empty the instance stores, as stopping an instance does."""
        if self._qemu:
            raise RuntimeError("power the guest off first")
        for disk in self.disks:
            with disk.open("wb") as file:
                file.truncate(1 << 30)

    def boot(self, timeout: float = 400) -> None:
        """Power on, and wait until the boot, cloud-init included, is over."""
        if self._qemu:
            raise RuntimeError("power the guest off first")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        forwards = [(self._port, 22), *((port, port) for port in self._forward)]
        network = "".join(f",hostfwd=tcp:127.0.0.1:{ours}-:{theirs}" for ours, theirs in forwards)
        devices = ["-uuid", self.uuid] if self.uuid else []
        for name, value in self.dmi.items():
            devices += ["-smbios", f"{SMBIOS_FIELDS[name]}={value}"]
        for index, disk in enumerate(self.disks):
            devices += ["-drive", f"file={disk},format=raw,if=none,cache=unsafe,id=nvme{index}"]
            devices += ["-device", f"nvme,drive=nvme{index},serial=AWS{index:017}"]
        # Flushes are honoured: without them qcow2 keeps its tables in memory, and a power cut loses synced data.
        self._qemu = qemu = Process(
            *("qemu-system-x86_64", *accelerator(), "-smp", CPUS, "-m", str(self._memory), "-nodefaults", "-no-reboot"),
            *("-display", "none", "-serial", "stdio", "-kernel", IMAGE / "vmlinuz", "-initrd", IMAGE / "initrd"),
            *("-append", KERNEL_ARGUMENTS + ("" if self._cloud_init else " cloud-init=disabled")),
            *("-drive", f"file={self.dir}/disk.qcow2,format=qcow2,if=virtio"),
            *("-drive", f"file={self.dir}/files.tar,format=raw,if=virtio,readonly=on"),
            *("-device", "virtio-rng-pci", "-nic", f"user,model=virtio-net-pci,ipv6=off{network}", *devices),
            log=self.dir / "console.log",
        )
        qemu.wait_for("ssh", lambda: run(*self._ssh("-oConnectTimeout=12"), "true"), timeout, 0.3)
        # One shared connection, because a key exchange under emulation is slow.
        self._master = Process(*self._ssh("-MN"), log=self.dir / "ssh.log")
        self._master.wait_for("the shared connection", (self.dir / "ssh.sock").exists, 60)
        settled = "systemctl is-system-running --wait || true"
        qemu.wait_for(
            "the boot to end", lambda: self.run(settled, timeout=timeout).stdout in ("running\n", "degraded\n"), timeout
        )

    def power_cut(self) -> None:
        """Stop at once. What the guest has not written to its disk is lost."""
        for process in (self._qemu, self._master):
            if process:
                process.kill()
        self._qemu = self._master = None
        (self.dir / "ssh.sock").unlink(missing_ok=True)

    def power_off(self) -> None:
        """Shut down in good order."""
        if self._qemu:
            self.run("systemctl poweroff", status=None)
            self._qemu.wait(240)
        self.power_cut()

    def make_image(self) -> Path:
        """Powers off, and returns a copy of the disk for other guests to start from."""
        # Without this mark, the next guest unpacks its own files at its first boot.
        self.run("rm /opt/seeded")
        self.power_off()
        image = self.dir / "image.raw"
        run("qemu-img", "convert", "-O", "raw", self.dir / "disk.qcow2", image, timeout=600)
        return image

    def reboot(self) -> None:
        self.power_off()
        self.boot()

    def boot_id(self) -> str:
        return self.out("cat /proc/sys/kernel/random/boot_id")

    def console(self) -> str:
        """The serial console of every boot so far."""
        return (self.dir / "console.log").read_text(errors="replace")

    def _ssh(self, *flags: str) -> list[Argument]:
        options = (
            "BatchMode=yes",
            f"ControlPath={self.dir}/ssh.sock",
            "HostKeyAlias=guest",
            "IdentitiesOnly=yes",
            "KexAlgorithms=curve25519-sha256",
            "LogLevel=ERROR",
            f"UserKnownHostsFile={self.dir}/known_hosts",
        )
        settings = [f"-o{option}" for option in options]
        return ["ssh", "-F", "none", "-i", IMAGE / "id", "-p", self._port, *settings, *flags, "root@127.0.0.1"]

    def _argv(self, command: str) -> list[Argument]:
        return [*self._ssh(), command]
