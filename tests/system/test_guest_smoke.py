"""The one test in which CI meets a real kubelet. It has to stay short, so further cases go in test_guest_join.py."""

import pytest

from testbed import Guest

pytestmark = [pytest.mark.guest, pytest.mark.smoke]

CONFIG = """
[cloud]
provider = "none"
[cluster]
api-server = "{plane.guest_url}"
ca-hash = "{plane.ca.kubeadm_hash}"
bootstrap-token = "{plane.token}"
[apply]
health-timeout = "240s"
"""
KUBELET_CONFIG = "/etc/kubernetes/kubelet/config.json"
# A plan cannot know which cgroups there will be when kubelet starts, so only kubelet itself can refuse this.
BAD_CHANGE = "--set kubelet.config.cgroupRoot=/NoSuchCgroup"


def test_a_node_joins_runs_a_pod_and_rolls_a_bad_change_back(control_plane):
    files = {"/etc/nodestrap/config.toml": CONFIG.format(plane=control_plane)}
    with Guest(files=files) as node:
        node.run("nodestrap apply --wait ready", timeout=600)
        control_plane.wait_node_ready(timeout=0)
        control_plane.create_pod("before")
        control_plane.wait_pod_ready("before")

        good_config = node.read(KUBELET_CONFIG)
        failure = node.run(f"nodestrap apply {BAD_CHANGE}", status=1, timeout=600).stderr
        assert "[rolled-back]" in failure
        assert "NoSuchCgroup.slice/cgroup.controllers: no such file" in failure
        assert node.read(KUBELET_CONFIG) == good_config

        # A Node stays Ready for a while without its kubelet, so only a new pod shows that kubelet works again.
        control_plane.create_pod("after")
        control_plane.wait_pod_ready("after")
        (container,) = control_plane.wait_pod_ready("before")["status"]["containerStatuses"]
        assert container["restartCount"] == 0
