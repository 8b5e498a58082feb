"""A real node on Azure and on Compute Engine, found by its firmware, from a config in user data to a drain."""

import pytest
from bootstrap import TOML_TYPE, mime
from other_clouds import LIFECYCLE
from spot_node import PODS, start_polite_pod

from testbed import ControlPlane, Guest, wait_for

pytestmark = pytest.mark.guest

CONFIG = """
apply.health-timeout = "240s"
[cluster]
api-server = "{plane.guest_url}"
ca-hash = "{plane.ca.kubeadm_hash}"
bootstrap-token = "{plane.token}"
"""
# The one variable that would choose AWS is left out. The others still keep every request on the test's own machine.
WITHOUT_AWS = "[Service]\nUnsetEnvironment=AWS_EC2_METADATA_SERVICE_ENDPOINT\n"
UNITS = ("nodestrap", "nodestrap-agent")


def test_a_spot_machine_joins_is_drained_in_time_and_comes_back(cloud):
    files = {f"/etc/systemd/system/{unit}.service.d/test.conf": WITHOUT_AWS for unit in UNITS}
    name = cloud.node_name
    with ControlPlane() as plane, Guest(files=files, dmi=cloud.dmi) as guest:
        cloud.set_user_data(mime((TOML_TYPE, CONFIG.format(plane=plane))).encode())
        guest.run(f"systemctl enable --now {' '.join(UNITS)}")
        assert guest.verdict()["reached"] == "ready"
        node = plane.wait_node_ready(name, timeout=0)
        assert node["spec"]["providerID"] == cloud.provider_id
        assert node["metadata"]["labels"].items() >= {LIFECYCLE: "spot", **cloud.spot_labels}.items()
        guest.run("env -u AWS_EC2_METADATA_SERVICE_ENDPOINT nodestrap doctor")

        start_polite_pod(plane, "web", name)
        wait_for("the pod", lambda: guest.out("ls /var/out") == "web.started", 240, 1)
        assert "kubelet" in guest.out("systemd-inhibit --list --mode=delay")
        cloud.preempt(30)
        wait_for("the pod to go before the machine would", lambda: plane.admin.get(PODS)["items"] == [], 30, 0.2)
        assert plane.node(name)["spec"]["unschedulable"]
        guest.run("test -e /var/out/web.stopped")

        guest.power_off()
        cloud.withdraw()
        guest.boot()
        wait_for("the cordon to be lifted", lambda: "unschedulable" not in plane.node(name)["spec"], 240, 0.5)
        assert plane.wait_node_ready(name, boot_id=guest.boot_id())["metadata"]["uid"] == node["metadata"]["uid"]
