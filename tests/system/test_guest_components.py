"""From a machine without kubelet or a runtime to a Ready Node. The tests share the guest and run in order."""

import hashlib
import json
import re
import shutil
import tomllib

import pytest
from manual import for_cluster
from packages import package

from testbed import KUBELET_ARCHIVE, REPOSITORY, Guest, Mirror, Registry
from testbed.guest import bare_disk
from testbed.publishers import REAL, Publishers, closed_network, real

pytestmark = pytest.mark.guest

CONFIG = "/etc/nodestrap/config.toml"
# What the example lacks for a guest that is in no cloud, and is far slower than any instance.
GUEST_SETTINGS = 'cloud.provider = "none"\napply.health-timeout = "240s"'


class PatientGuest(Guest):
    """One boot holds cloud-init, dpkg, the downloads and the whole join."""

    def boot(self, timeout=1200):
        super().boot(timeout)


@pytest.fixture(scope="module")
def mirror():
    with Mirror() as mirror:
        yield mirror


@pytest.fixture(scope="module")
def registry():
    with Registry() as registry:
        registry.push("pause:3.10.1")
        registry.push("busybox:1")
        yield registry


@pytest.fixture(scope="module")
def node(plane, mirror, registry):
    deb = package("deb")
    shutil.copy(deb, mirror.dir)
    text = for_cluster((REPOSITORY / "examples/cloud-init/bare-machine.yaml").read_text(), plane)
    settings = GUEST_SETTINGS + closed_network(mirror, registry)
    indented_settings = settings.replace("\n", "\n      ")
    for placeholder, value in {
        "[cluster]\n": f"{indented_settings}[cluster]\n",
        "https://packages.example.test/nodestrap_amd64.deb": f"{mirror.guest_url}/{deb.name}",
        "1" * 64: hashlib.sha256(deb.read_bytes()).hexdigest(),
    }.items():
        text = text.replace(placeholder, value)
    for component, version in REAL.items():
        table = Publishers(mirror.dir).table(component, version, real(component, version))
        text = re.sub(rf"\[components\.{component}\]\n.*\n.*", table.strip().replace("\n", "\n      "), text)

    disk = bare_disk()
    with PatientGuest(user_data=text, install=False, baked=disk) as guest:
        yield guest
    disk.unlink()


def assert_runs_a_pod_with_a_network(node, plane, name):
    reported = plane.wait_node_ready(timeout=400, boot_id=node.boot_id())["status"]["nodeInfo"]
    assert reported["kubeletVersion"].startswith(f"v{REAL['kubelet']}")
    assert reported["containerRuntimeVersion"].startswith(f"containerd://{REAL['containerd']}")
    plane.create_pod(name, script="echo hello >/index.html; exec busybox httpd -f", terminationGracePeriodSeconds=1)
    address = plane.wait_pod_ready(name)["status"]["podIP"]
    assert address.startswith("10.244.")
    assert node.out(f"curl -fsS --retry 20 --retry-connrefused --retry-delay 1 http://{address}/") == "hello"
    plane.kubectl("delete", "pod", name, timeout=240)


def test_the_package_and_one_config_make_a_bare_machine_a_node(node, plane):
    assert json.loads(node.read("/run/cloud-init/result.json"))["v1"]["errors"] == []
    assert node.out("ls /usr/bin/kubelet /usr/bin/containerd /usr/sbin/runc /usr/lib/cni 2>/dev/null || true") == ""
    assert_runs_a_pod_with_a_network(node, plane, "first")
    listed = json.loads(node.out("nodestrap components list --output json"))["components"]
    assert {each["name"] for each in listed if each["running"]} >= {"kubelet", "containerd"}
    assert node.out("sh -lc 'command -v ctr'") == "/opt/nodestrap/bin/ctr"
    assert "apt install conntrack" in node.run("nodestrap plan --check").stderr
    node.run("nodestrap components fetch --to /srv/bundle")


def test_it_is_a_node_again_after_a_reboot_with_the_mirror_gone(node, plane, mirror):
    mirror.stop()
    node.reboot()
    assert_runs_a_pod_with_a_network(node, plane, "after-reboot")
    assert (node.verdict()["reached"], node.verdict()["changed"]) == ("ready", [])
    assert node.out("systemctl list-units --failed --no-legend") == ""


def test_the_same_works_from_a_directory_with_kubelet_from_an_image(node, plane, registry):
    node.run("nodestrap reset; test ! -e /opt/nodestrap; test ! -e /opt/cni")
    assert node.show("containerd kubelet", "ActiveState").split() == ["inactive", "inactive"]
    plane.admin.delete("/api/v1/nodes/node1")

    digest = registry.push("kubelet:v1.34.3", KUBELET_ARCHIVE, platforms=["arm64", "amd64"])
    config = node.read(CONFIG)
    config = re.sub(r"components\.mirrors = .*", 'components.mirrors = ["file:///srv/bundle"]', config)
    kubelet_hash = tomllib.loads(config)["components"]["kubelet"]["sha256"]
    from_image = f'image = "registry.example.test/kubelet:v{{version}}@{digest}"\npath = "/bin/kubelet"'
    node.put(CONFIG, config.replace(f'sha256 = "{kubelet_hash}"', from_image), 0o600)
    node.run("rm -r /srv/bundle/dl.k8s.io; nodestrap apply --wait ready", timeout=900)
    assert_runs_a_pod_with_a_network(node, plane, "from-an-image")
