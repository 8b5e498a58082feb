"""The examples in examples/cloud-init take the deb from a first boot to a Ready Node, and the image runs there."""

import hashlib
import json
import sys

import pytest
from manual import for_cluster
from packages import VERSION, package

from testbed import (
    BUSYBOX_IMAGE,
    HOST_FROM_GUEST,
    REPOSITORY,
    Guest,
    Process,
    nodestrap,
    simulate,
    wait_for,
)
from testbed.guest import bake
from testbed.imds import INSTANCE_ID as NAME

pytestmark = pytest.mark.guest

IMAGE = f"localhost/nodestrap:{VERSION}"
# Emulation is far slower than any instance.
PATIENCE = {"/etc/nodestrap/config.d/slow.toml": 'apply.health-timeout = "240s"\n'}
# The container only holds the place: its probes go through the sidecar to the real API server, outside the guest.
API_SERVER_POD = f"""
apiVersion: v1
kind: Pod
metadata: {{name: kube-apiserver, namespace: default}}
spec:
  hostNetwork: true
  containers:
    - name: kube-apiserver
      image: {BUSYBOX_IMAGE}
      command: [sh, -c, "sleep 999999", --bind-address={HOST_FROM_GUEST}, --secure-port=6443]
      readinessProbe: {{httpGet: {{scheme: HTTPS, port: 6443, path: /readyz}}, periodSeconds: 2, timeoutSeconds: 15}}
"""


class PatientGuest(Guest):
    """One boot holds cloud-init, dpkg and the whole join."""

    def boot(self, timeout=1200):
        super().boot(timeout)


@pytest.fixture(scope="module")
def baked():
    disk = bake(package("deb"))
    yield disk
    disk.unlink()


@pytest.fixture(scope="module")
def deb_url():
    deb = package("deb")
    with Process(sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", deb.parent, 8000).wait_for_port(8000):
        yield f"http://{HOST_FROM_GUEST}:8000/{deb.name}"


@pytest.fixture(scope="class")
def node(request, plane, baked, deb_url, tmp_path_factory):
    """A guest that has booted with the example of the test's class."""
    example = request.cls.example
    text = for_cluster((REPOSITORY / "examples/cloud-init" / example).read_text(), plane)
    for placeholder, value in {
        "https://packages.example.test/nodestrap_amd64.deb": deb_url,
        "1" * 64: hashlib.sha256(package("deb").read_bytes()).hexdigest(),
    }.items():
        text = text.replace(placeholder, value)
    user_data = tmp_path_factory.mktemp("way") / "user-data"
    user_data.write_text(text)
    if example == "mime-part.toml":
        # Also runs apply while the unit is at work.
        also = user_data.with_name("also.yaml")
        also.write_text("#cloud-config\nruncmd: [nodestrap apply]\n")
        user_data.write_text(nodestrap("config", "user-data", user_data, "--include", also).stdout)

    plane.admin.request("DELETE", f"/api/v1/nodes/{NAME}")
    with (
        simulate("spot", user_data),
        PatientGuest(
            user_data=user_data.read_text(),
            files=PATIENCE,
            install=False,
            baked=None if example == "install-at-boot.yaml" else baked,
            uuid="ec2e1916-9099-7caf-fd21-012345abcdef",
        ) as guest,
    ):
        yield guest


def assert_booted_into_a_ready_node(node, plane):
    labels = plane.wait_node_ready(NAME, 400, boot_id=node.boot_id())["metadata"]["labels"]
    assert (labels["node.kubernetes.io/lifecycle"], labels["example.test/zone"]) == ("spot", "us-east-1a")
    assert node.verdict()["ok"] is True
    assert json.loads(node.read("/run/cloud-init/result.json"))["v1"]["errors"] == []
    boot = node.out("journalctl --sync; journalctl -b -o cat _PID=1")
    assert "Finished cloud-final.service" in boot
    assert "ordering cycle" not in boot and "deleted to break" not in boot
    wait_for("the agent", lambda: node.show("nodestrap-agent", "ActiveState") == "active", 120, 1)
    assert node.out("systemctl list-units --failed --no-legend") == ""


class EachWay:
    def test_the_first_boot_ends_in_a_ready_labelled_node(self, node, plane):
        assert_booted_into_a_ready_node(node, plane)
        assert "multi-user.target" in node.show("cloud-final", "After").split()

    def test_after_a_reboot_it_is_ready_again_with_nothing_changed(self, node, plane):
        node.reboot()
        assert_booted_into_a_ready_node(node, plane)
        assert (node.verdict()["reached"], node.verdict()["changed"]) == ("ready", [])
        assert "Ready" in node.show("nodestrap", "StatusText")


class TestMimePart(EachWay):
    """This guest also serves the tests that need any node."""

    example = "mime-part.toml"

    def test_the_sidecar_answers_kubelets_probe_from_the_real_api_server(self, node, plane):
        node.copy(package("image"), "/root/image.tar")
        node.copy(plane.ca.key_path, "/etc/kubernetes/pki/ca.key")
        node.put("/root/pod.yaml", API_SERVER_POD)
        node.run("ctr -n k8s.io images import /root/image.tar; nodestrap proxy cert --for-sidecar")
        node.run("nodestrap proxy sidecar /root/pod.yaml >/root/new; mv /root/new /etc/kubernetes/manifests/api.yaml")

        server, sidecar = plane.wait_pod_ready(f"kube-apiserver-{NAME}")["spec"]["containers"]
        assert (server["readinessProbe"]["httpGet"]["port"], sidecar["image"]) == (3990, IMAGE)
        assert node.out("ps -o uid= -p $(pgrep -f '^/usr/bin/nodestrap proxy')") == "65532"
        assert node.out("curl -fsS http://127.0.0.1:3990/readyz") == "ok"
        plane.stop_apiserver()
        try:
            assert node.out("curl -so /dev/null -w '%{http_code}' http://127.0.0.1:3990/readyz") in ("502", "503")
        finally:
            plane.start_apiserver()

    @pytest.mark.parametrize("engine", ["podman", "docker"])
    def test_an_engine_loads_and_runs_the_image(self, node, engine):
        node.copy(package("image"), "/root/image.tar")
        node.run("systemctl start docker" if engine == "docker" else "true")
        node.run(f"{engine} load --input /root/image.tar")
        # The guest has no apparmor_parser, without which Docker cannot load its default profile.
        options = "--rm --pull=never --network=none --security-opt apparmor=unconfined"
        assert node.out(f"{engine} run {options} {IMAGE} --version") == f"nodestrap {VERSION}"

    def test_removing_the_package_leaves_the_node_running(self, node, plane):
        before = node.show("kubelet containerd", "MainPID")
        node.run("dpkg --purge nodestrap; test ! -e /usr/bin/nodestrap")
        plane.create_pod("after-purge", NAME)
        plane.wait_pod_ready("after-purge")
        assert node.show("kubelet containerd", "MainPID") == before


class TestInstallAtBoot(EachWay):
    example = "install-at-boot.yaml"


class TestBakedImage(EachWay):
    example = "baked-image.yaml"
