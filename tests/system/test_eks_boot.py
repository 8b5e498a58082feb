"""The order at boot on the EKS image, under a real systemd, with stand-ins for cloud-init, kubelet and containerd."""

import json

import pytest
from bootstrap import eks, node_config
from eks_image import KUBELET_UNIT, MARKER, PROVIDER
from stand_in_node import DAEMON_PROGRAM

from testbed import Container, Imds, wait_for

UNITS = "/etc/systemd/system"
EVENTS = "/run/events"
NOTES_START = f"""[Service]
ExecStartPre=sh -c 'echo %N $(ls {MARKER} 2>/dev/null) >>{EVENTS}'
"""
CLOUD_FINAL = """[Unit]
After={after}
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -e /run/user-script
"""
FILES = {
    f"{UNITS}/kubelet.service": KUBELET_UNIT + NOTES_START,
    f"{UNITS}/containerd.service": "[Service]\nExecStart=/usr/bin/containerd\nRuntimeDirectory=containerd\n"
    + NOTES_START,
    f"{UNITS}/boot.target": "[Unit]\nWants=multi-user.target cloud-final.service nodestrap.service\n",
    # There is no cluster in which to become Ready.
    f"{UNITS}/nodestrap.service.d/test.conf": "[Service]\nExecStart=\n"
    "ExecStart=/usr/bin/nodestrap apply --boot --wait healthy\n",
    "/etc/eks/kubelet-version.txt": "Kubernetes v1.34.3\n",
    "/etc/eks/containerd-version.txt": "containerd x 2.1.4 0f\n",
    "/etc/containerd/config.toml": "version = 3\n",
    "/etc/nodestrap/config.toml": '[apply]\ncount = 2\ninterval = "50ms"\n',
}
POWER_OFF = f"""systemctl stop boot.target multi-user.target cloud-final nodestrap kubelet containerd
rm -rf /run/nodestrap /run/nodeadm /run/go-on; : >{EVENTS}; systemctl daemon-reload; systemctl reset-failed"""
FRESH_IMAGE = f"""rm -rf /var/lib/nodestrap /etc/eks/nodeadm.d /etc/eks/kubelet /etc/nodestrap/config.d \
    {UNITS}/kubelet.service.d {UNITS}/multi-user.target.d; echo 'version = 3' >/etc/containerd/config.toml"""
SLOW = "while [ ! -e /run/go-on ]; do sleep 0.05; done\n"
STARTED = [f"containerd {MARKER}", f"kubelet {MARKER}"]
AMAZON_LINUX, DEBIAN = "", "multi-user.target"


class Node(Container):
    def boot(self, script, cloud_final_after=AMAZON_LINUX):
        """Queue the jobs of a boot, as nspawn's overlay would not outlive a real one."""
        self.put("/run/user-script", f"{script}\necho script >>{EVENTS}\n")
        self.put(f"{UNITS}/cloud-final.service", CLOUD_FINAL.format(after=cloud_final_after))
        self.run(f"{POWER_OFF}; systemctl start --no-block boot.target")

    def events(self):
        return self.read(EVENTS).splitlines()

    def wait_until_waiting(self):
        wait_for("the unit to wait", lambda: self.show("nodestrap", "StatusText") == "waiting for cloud-final.service")

    def wait_until_booted(self):
        """Returns the unit's verdict."""
        wait_for("the unit to end", lambda: self.show("nodestrap", "SubState") in ("exited", "failed"), 60, 0.2)
        return json.loads(self.read("/run/nodestrap/status.json"))

    def kubelet_arguments(self):
        return self.read(f"/proc/{self.show('kubelet', 'MainPID')}/cmdline").split("\0")


@pytest.fixture(scope="module")
def image():
    with Imds() as imds, Node() as node:
        imds.user_data = eks()
        for name in ("kubelet", "containerd"):
            node.put(f"/usr/bin/{name}", DAEMON_PROGRAM, 0o755)
        for path in (PROVIDER, "/usr/bin/runc", "/usr/bin/containerd-shim-runc-v2"):
            node.put(path, "#!/bin/sh\n", 0o755)
        for path, text in FILES.items():
            node.put(path, text)
        node.put(f"{UNITS}/cloud-final.service", CLOUD_FINAL.format(after=AMAZON_LINUX))
        node.run("systemctl daemon-reload; systemctl enable nodestrap")
        yield node


@pytest.fixture
def node(image):
    image.run(f"{POWER_OFF}; {FRESH_IMAGE}")
    return image


@pytest.mark.parametrize("order", [AMAZON_LINUX, DEBIAN], ids=["Amazon Linux", "Debian"])
def test_at_every_boot_the_node_starts_after_the_scripts_with_what_they_wrote(node, order):
    for level in (4, 5):
        late_config = node_config(kubelet={"flags": [f"--v={level}"]})
        node.boot(f"{SLOW}mkdir -p /etc/eks/nodeadm.d; echo '{late_config}' >/etc/eks/nodeadm.d/late.json", order)
        node.wait_until_waiting()
        node.run(f"test ! -e {MARKER}; touch /run/go-on")
        verdict = node.wait_until_booted()
        assert verdict["ok"], verdict
        assert node.events() == ["script", *STARTED]
        assert f"--v={level}" in node.kubelet_arguments()
    assert "ordering cycle" not in node.out("journalctl --sync; journalctl -o cat _PID=1")


@pytest.mark.parametrize("command", ["nodestrap apply", "systemctl restart containerd", "systemctl start nodestrap"])
def test_a_script_that_starts_a_part_of_the_node_does_not_hang(node, command):
    for _boot in range(2):
        node.boot(command)
        verdict = node.wait_until_booted()
        assert verdict["ok"], verdict
        assert node.show("cloud-final", "SubState") == "exited"
        assert [event for event in node.events() if event.startswith("kubelet")] == [f"kubelet {MARKER}"]


def test_a_script_that_fails_does_not_stop_the_join(node):
    node.boot("false")
    assert node.wait_until_booted()["ok"]
    assert node.events() == STARTED


def test_a_script_that_never_ends_holds_the_node_only_until_the_timeout(node):
    node.put("/etc/nodestrap/config.d/brief.toml", 'apply.scripts-timeout = "300ms"')
    node.boot(SLOW)
    assert node.wait_until_booted()["ok"]
    assert node.events() == STARTED
    assert "cloud-final.service has not ended within apply.scripts-timeout" in node.journal("nodestrap")


def test_a_node_whose_config_has_gone_bad_still_starts_after_the_scripts(node):
    node.boot("")
    assert node.wait_until_booted()["ok"]
    node.boot(f"{SLOW}mkdir -p /etc/eks/nodeadm.d; echo 'kind: [' >/etc/eks/nodeadm.d/bad.yaml")
    node.wait_until_waiting()
    node.run("touch /run/go-on")
    assert node.wait_until_booted()["finding"]["code"] == "config-invalid"
    wait_for("kubelet to start", lambda: node.events() == ["script", *STARTED])


def test_a_kubelet_that_another_unit_needs_is_not_put_off(node):
    node.boot("")
    assert node.wait_until_booted()["ok"]
    needs_kubelet = "[Unit]\nRequires=kubelet.service\nAfter=kubelet.service\n[Service]\nExecStart=sleep infinity\n"
    node.put(f"{UNITS}/watcher.service", f"{needs_kubelet}[Install]\nWantedBy=multi-user.target\n")
    node.run("systemctl enable watcher")
    try:
        node.boot(SLOW)
        wait_for("the other unit to start", lambda: node.show("watcher", "SubState") == "running")
        assert node.events() == STARTED
    finally:
        node.run("systemctl disable --now watcher")
