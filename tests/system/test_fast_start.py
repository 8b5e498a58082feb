"""The short cuts on the way to a running kubelet, and when they must not be taken. The daemons are stand-ins."""

import pytest
from scratch_node import BASE, ScratchNode, cluster
from stand_in_node import DAEMON_PROGRAM

from testbed import Container

CONTAINERD_UNIT = "[Service]\nExecStart=/usr/bin/containerd\nRuntimeDirectory=containerd\n"
PROXY = "HTTPS_PROXY=http://127.0.0.1:9"


@pytest.fixture
def machine():
    """It has a unit for containerd, and none for kubelet."""
    with Container() as machine:
        for name in ("kubelet", "containerd"):
            machine.put(f"/usr/bin/{name}", DAEMON_PROGRAM, 0o755)
        machine.put("/usr/lib/systemd/system/containerd.service", CONTAINERD_UNIT)
        machine.put("/etc/nodestrap/config.toml", BASE + cluster("new") + "[apply]\ncount = 1\n")
        # The test bed's own settings are older than the boot on a real machine.
        machine.run("find /etc/systemd/system.conf* -exec touch -d @86400 {} +")
        # As on a booted node, systemd has looked for both units already, since nodestrap.service names them.
        machine.run("systemctl enable nodestrap; systemctl start containerd")
        yield machine


def traced_apply(machine):
    machine.run("strace -s 300 -o /share/log -e trace=sendto nodestrap apply")
    return (machine.share / "log").read_text()


def environment_of(machine, unit):
    return machine.read(f"/proc/{machine.show(unit, 'MainPID')}/environ").split("\0")


def test_a_new_kubelet_starts_with_its_drop_in_before_systemd_reloads(machine):
    calls = traced_apply(machine)
    assert calls.count("Reload") == 1 and calls.index("Reload") > calls.rindex("StartUnit")
    assert "--bootstrap-kubeconfig" in machine.read(f"/proc/{machine.show('kubelet', 'MainPID')}/cmdline")
    assert "kubelet.service" in machine.show("multi-user.target", "Wants")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/etc/systemd/system/containerd.service.d/proxy.conf", f"[Service]\nEnvironment={PROXY}\n"),
        ("/etc/systemd/system.conf.d/proxy.conf", f"[Manager]\nDefaultEnvironment={PROXY}\n"),
    ],
    ids=["drop-in", "settings"],
)
def test_what_cloud_init_wrote_without_a_reload_is_in_force_from_the_start(machine, path, text):
    machine.put(path, text)
    traced_apply(machine)
    assert PROXY in environment_of(machine, "containerd")


def test_a_program_is_asked_for_its_version_again_only_once_it_is_replaced(tmp_path):
    node, runs = ScratchNode(tmp_path).furnish(), tmp_path / "runs"

    def install(version):
        # Only a file as large as the real program is trusted to keep its answer.
        script = f"#!/bin/sh\necho >>{runs}; echo Kubernetes v{version}; exit\n"
        node.put("/usr/bin/kubelet", script + "#" * (16 << 20), 0o755)

    def version_and_runs():
        config = BASE.replace('version = "1.34.3"\n', "")
        node.apply(config)
        return node.json("facts", config=config)["host"]["kubelet-version"], len(runs.read_text())

    install("1.34.0")
    assert version_and_runs() == ("1.34.0", 1)
    assert version_and_runs() == ("1.34.0", 1)
    install("1.34.3")
    assert version_and_runs() == ("1.34.3", 2)
