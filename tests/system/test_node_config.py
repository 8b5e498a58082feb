"""EKS's NodeConfig as a config source. What needs no machine is in the core's tests, in plan/node_config.rs."""

import json
import tomllib

import pytest
from bootstrap import CASES, EKS_TYPE, TOML_TYPE, Node, eks, mime, node_config

SPOT = ["--simulate", "spot"]


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_null_removes_a_default_and_the_migration_says_that_toml_cannot(node):
    config = eks(kubelet={"config": {"evictionHard": {"nodefs.available": None}}})
    node.boot(config)
    assert node.kubelet_config()["evictionHard"] == {"memory.available": "100Mi", "nodefs.inodesFree": "5%"}
    assert "nodefs.available" in node.call("config", "show", config=config).stderr


def test_it_layers_between_our_files_and_nodeadm_s_directory(node, imds):
    node.put("/etc/nodestrap/config.toml", "kubelet.args = ['--v=1']")
    imds.user_data = mime((EKS_TYPE, eks(kubelet={"flags": ["--v=2"]})), (TOML_TYPE, "kubelet.args = ['--v=3']"))
    for name, level in [("b.json", 5), ("a.yaml", 4), ("c.txt", 6)]:
        node.put(f"/etc/eks/nodeadm.d/{name}", node_config(kubelet={"flags": [f"--v={level}"]}))
    assert node.ask("config", "show")["config"]["kubelet"]["args"] == [f"--v={level}" for level in range(1, 6)]


@pytest.mark.parametrize(
    ("instance_type", "cpus", "kubelet", "figures"),
    [
        ("m5.large", 2, {}, (29, "574Mi", "70m")),
        ("t3.medium", 2, {}, (17, "442Mi", "70m")),
        ("m5.4xlarge", 16, {}, (234, "2829Mi", "110m")),
        ("p5.48xlarge", 192, {}, (100, "1355Mi", "550m")),
        ("m5.large", 2, {"config": {"maxPods": 110}}, (110, "574Mi", "70m")),
        ("m5.4xlarge", 16, {"maxPodsExpression": "max_pods < 110 ? max_pods : 110"}, (110, "1465Mi", "110m")),
    ],
)
def test_pods_and_reservations_follow_nodeadm_s_formulas(node, imds, instance_type, cpus, kubelet, figures):
    imds.items["instance-type"], imds.user_data = instance_type, eks(kubelet=kubelet)
    node.put("/sys/devices/system/cpu/online", f"0-{cpus - 1}\n")
    node.call("apply")
    config = node.kubelet_config()
    assert (config["maxPods"], config["kubeReserved"]["memory"], config["kubeReserved"]["cpu"]) == figures


def test_versions_come_from_the_image_s_files_and_choose_the_defaults(node):
    node.put("/etc/eks/kubelet-version.txt", "Kubernetes v1.26.15-eks-1552ad0\n")
    node.put("/etc/eks/containerd-version.txt", "containerd github.com/containerd/containerd 1.7.27 05044ec\n")
    node.boot(eks())
    config, provider = node.kubelet_config(), json.loads(node.read("/etc/eks/image-credential-provider/config.json"))
    assert (config["kubeAPIQPS"], config["featureGates"]["KubeletCredentialProviders"]) == (10, True)
    assert (node.flags()["container-runtime"], provider["apiVersion"]) == ("remote", "kubelet.config.k8s.io/v1alpha1")
    assert node.containerd_config()["version"] == 2


def test_storage_fields_arrive_in_the_migrated_toml(node):
    shown = node.call("config", "show", "--config", CASES / "eks-every-field/user-data").stdout
    storage = {"strategy": "raid0", "mount-path": "/mnt/fast", "disabled-mounts": ["pod-logs", "soci"]}
    assert tomllib.loads(shown)["storage"] == storage


@pytest.mark.parametrize("unit", ["nodeadm-config.service", "nodeadm-run.service"])
def test_nothing_is_done_while_nodeadm_is_enabled(node, unit):
    node.put(f"/etc/systemd/system/{unit}", "[Service]\nExecStart=/usr/bin/nodeadm init\n")
    link = node.path(f"/etc/systemd/system/multi-user.target.wants/{unit}")
    link.parent.mkdir()
    link.symlink_to(f"/etc/systemd/system/{unit}")
    message = node.refusal(*SPOT, config=eks(), status=1)
    assert f"{unit} is enabled" in message and "systemctl disable" in message
    link.unlink()
    node.boot(eks())
