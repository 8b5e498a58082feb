"""A guest that is laid out like the EKS image boots with user scripts. The tests share the guest and run in order."""

import base64
import json

import pytest
from bootstrap import EKS_TYPE, eks, mime, node_config
from eks_authenticator import Authenticator
from eks_image import KUBELET_UNIT, MARKER, PROVIDER

from testbed import ControlPlane, Guest, run, simulate, wait_for
from testbed.guest import bake
from testbed.imds import INSTANCE_ID as NAME
from testbed.machine import product_files

pytestmark = pytest.mark.guest

UNITS = "/etc/systemd/system"
OWNERS = "/var/lib/link-owners"
# Like the image's udev helper, this decides once for each link, by whether the marker is there.
LINK_MANAGER = f"""#!/bin/sh -e
mkdir -p {OWNERS} /run/systemd/network
if [ ! -e {OWNERS}/$1 ]; then
    if [ -e {MARKER} ]; then echo cni; else echo networkd; fi >{OWNERS}/$1
fi
if [ "$(cat {OWNERS}/$1)" = networkd ]; then
    printf '[Match]\\nName=%s\\n' "$1" >/run/systemd/network/70-$1.network
    networkctl reload
fi
"""
IMAGE = {
    f"{UNITS}/kubelet.service": KUBELET_UNIT,
    # The real image has its sandbox image baked in.
    f"{UNITS}/containerd.service.d/00-image.conf": "[Service]\nSlice=runtime.slice\nTimeoutStartSec=300\n"
    "ExecStartPost=ctr -n k8s.io images import /opt/busybox.tar\n",
    "/etc/udev/rules.d/90-links.rules": 'ACTION=="add", SUBSYSTEM=="net", KERNEL=="eth*", '
    'ENV{SYSTEMD_WANTS}+="link-manager@%k.service"\n',
    f"{UNITS}/link-manager@.service": "[Unit]\nAfter=systemd-networkd.service\n"
    "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/usr/bin/link-manager %i\n",
    f"{UNITS}/nodeadm-boot-hook.service": "[Unit]\nAfter=systemd-networkd.service\n[Service]\nType=oneshot\n"
    f"ExecStart=sh -c 'until [ -s {OWNERS}/eth0 ]; do sleep 1; done'\n[Install]\nWantedBy=multi-user.target\n",
    "/usr/bin/link-manager": LINK_MANAGER,
    PROVIDER: "#!/bin/sh\nexit 1\n",
    "/etc/cloud/cloud.cfg.d/per-boot.cfg": "cloud_final_modules: [scripts-per-boot, scripts-user, final-message]\n",
    # Emulation is far slower than any instance.
    "/etc/nodestrap/config.toml": 'apply.health-timeout = "240s"\ncloud.timeout = "120s"\n',
    "/DEBIAN/control": "Package: image\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n",
    # On Amazon Linux, cloud-final does not follow multi-user.target.
    "/DEBIAN/postinst": f"""#!/bin/sh -e
sed '/^After=/s/multi-user.target//' /lib/systemd/system/cloud-final.service >{UNITS}/cloud-final.service
systemctl disable containerd testbed-images
systemctl enable nodestrap nodeadm-boot-hook
""",
}
# It outlasts the time that an apply takes, so a unit that did not wait would start kubelet before it ends.
SLOW_SCRIPT = f"""#!/bin/sh -e
until systemctl is-active --quiet nodestrap; do sleep 1; done
sleep 20
test ! -e {MARKER}
mkdir -p /etc/eks/nodeadm.d
echo 'LATE_CONFIG' >/etc/eks/nodeadm.d/late.json
cut -d' ' -f1 /proc/uptime >/run/script-ended
"""
ADDS_A_LINK = f"""#!/bin/sh -e
ip link add eth1 type veth peer name peer1
until [ -s {OWNERS}/eth1 ]; do sleep 1; done
"""


def slow_script(team):
    return SLOW_SCRIPT.replace("LATE_CONFIG", node_config(kubelet={"flags": [f"--node-labels={team}=yes"]}))


class PatientGuest(Guest):
    """One boot holds cloud-init and the whole join."""

    def boot(self, timeout=900):
        super().boot(timeout)


@pytest.fixture(scope="module")
def plane():
    with Authenticator("blue", NAME) as authenticator, ControlPlane(flags=authenticator.flags) as plane:
        yield plane


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """The units must be on the disk before the first boot, so they are installed as a package."""
    tree = tmp_path_factory.mktemp("image") / "tree"
    contents = {path: source.read_bytes() for path, source in product_files().items()}
    contents |= {path: text.encode() for path, text in IMAGE.items()}
    for path, data in contents.items():
        file = tree / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        file.chmod(0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644)
    run("dpkg-deb", "-Znone", "--build", tree, tree.with_suffix(".deb"))
    disk = bake(tree.with_suffix(".deb"))
    yield disk
    disk.unlink()


@pytest.fixture(scope="module")
def node(plane, disk, tmp_path_factory):
    ca = base64.b64encode(plane.ca.path.read_bytes()).decode()
    cluster = {"name": "blue", "apiServerEndpoint": plane.guest_url, "certificateAuthority": ca, "cidr": "10.96.0.0/12"}
    scripts = [ADDS_A_LINK, slow_script("first"), "#!/bin/sh -e\nnodestrap apply\ntouch /run/applied-by-script\n"]
    user_data = tmp_path_factory.mktemp("metadata") / "user-data"
    user_data.write_text(mime((EKS_TYPE, eks(cluster=cluster)), *(("text/x-shellscript", text) for text in scripts)))
    with simulate("spot", user_data), PatientGuest(user_data=user_data.read_text(), install=False, baked=disk) as guest:
        wait_for("the unit to end", lambda: guest.show("nodestrap", "SubState") != "running", 400, 2)
        yield guest


def assert_started_after_the_script(node):
    verdict = node.verdict()
    assert (verdict["ok"], verdict["reached"]) == (True, "ready"), verdict
    assert json.loads(node.read("/run/cloud-init/result.json"))["v1"]["errors"] == []
    # Each line starts with the seconds since boot, in brackets.
    boot = node.out("journalctl --sync; journalctl -b -o short-monotonic _PID=1")
    script_ended = float(node.read("/run/script-ended"))
    for unit in ("containerd", "kubelet"):
        first_line = next(line for line in boot.splitlines() if f" {unit}.service" in line and ": Start" in line)
        assert float(first_line.strip("[").partition("]")[0]) > script_ended, first_line
    assert "ordering cycle" not in boot


def test_kubelet_starts_after_a_slow_script_with_what_that_wrote(node, plane):
    assert "multi-user.target" not in node.show("cloud-final", "After").split()
    assert_started_after_the_script(node)
    assert plane.wait_node_ready(NAME)["metadata"]["labels"]["first"] == "yes"


def test_a_script_that_calls_apply_comes_to_its_end(node):
    node.run("test -e /run/applied-by-script")


def test_a_link_that_comes_later_is_left_to_the_cni(node):
    node.run("ip link add eth2 type veth peer name peer2")
    wait_for("a decision", lambda: node.show("link-manager@eth2", "SubState") == "exited", 120, 1)
    assert node.out(f"cd {OWNERS}; cat eth0 eth1 eth2").split() == ["networkd", "networkd", "cni"]
    assert node.out("networkctl list --no-legend eth2").endswith("unmanaged")


def test_a_later_boot_waits_too_and_debian_s_order_makes_no_cycle(node, plane):
    node.put("/var/lib/cloud/scripts/per-boot/slow", slow_script("second"), 0o755)
    node.run(f"rm {UNITS}/cloud-final.service")
    node.reboot()
    assert "multi-user.target" in node.show("cloud-final", "After").split()
    assert_started_after_the_script(node)
    assert "--node-labels=second=yes" in node.read(f"/proc/{node.show('kubelet', 'MainPID')}/cmdline")
    plane.wait_node_ready(NAME, 400, boot_id=node.boot_id())
