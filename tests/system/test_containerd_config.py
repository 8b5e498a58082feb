"""containerd's config: the machine's own settings stay in force, and it agrees with kubelet."""

import pytest
from bootstrap import CLUSTER, Node, eks
from scratch_node import CONTAINERD_CONFIG, MIRROR

OLD_TABLE = "io.containerd.grpc.v1.cri"


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_the_cgroup_driver_follows_a_containerd_that_is_not_ours(node):
    for setting, driver in [("true", "systemd"), ("false", "cgroupfs")]:
        own = f"[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc.options]\nSystemdCgroup = {setting}\n"
        node.put("/etc/containerd/config.toml", own)
        node.boot(CLUSTER, "--set", "containerd.manage=false")
        assert (node.kubelet_config()["cgroupDriver"], node.read("/etc/containerd/config.toml")) == (driver, own)


def test_the_cgroup_driver_agrees_with_the_user_s_default_runtime(node):
    table = "containerd.config.plugins.'io.containerd.cri.v1.runtime'.containerd"
    node.boot(
        f"{CLUSTER}[{table}]\ndefault_runtime_name = 'crun'\nruntimes.crun.runtime_type = 'io.containerd.runc.v2'"
    )
    crun = node.containerd_config()["plugins"]["io.containerd.cri.v1.runtime"]["containerd"]["runtimes"]["crun"]
    assert crun.get("options", {}).get("SystemdCgroup", False) == (node.kubelet_config()["cgroupDriver"] == "systemd")


@pytest.mark.parametrize(("awaits_kubeadm", "systemd"), [(False, False), (True, True)])
def test_a_mirror_alone_leaves_the_cgroup_driver_as_kubelet_has_it(tmp_path, awaits_kubeadm, systemd):
    """kubelet's own default is cgroupfs, and kubeadm's is systemd."""
    node = Node(tmp_path, containerd="1.7.27")
    if awaits_kubeadm:
        node.copy_case("kubeadm-1.34-spot")
        node.path("/var/lib/kubelet/config.yaml").unlink()
    node.boot(MIRROR.format("docker.io"))
    runc = node.containerd_config()["plugins"][OLD_TABLE]["containerd"]["runtimes"]["runc"]
    assert runc.get("options", {}).get("SystemdCgroup", False) == systemd


@pytest.mark.parametrize("owner", ["machine", "user"])
@pytest.mark.parametrize(("key", "value"), [("sandbox_image", "a.test/pause:1"), ("max_concurrent_downloads", 9)])
def test_containerd_2_stays_in_schema_2_for_a_setting_that_schema_3_would_ignore(node, owner, key, value):
    settings = f"[plugins.'{OLD_TABLE}']\n{key} = {value!r}\n"
    if owner == "machine":
        node.put(CONTAINERD_CONFIG, f"version = 2\n{settings}")
    node.boot(CLUSTER if owner == "machine" else eks(containerd={"config": settings}))
    config = node.containerd_config()
    assert (config["version"], list(config["plugins"]), config["plugins"][OLD_TABLE][key]) == (2, [OLD_TABLE], value)


def test_kubelet_is_given_the_socket_that_containerd_listens_on(node):
    node.put(CONTAINERD_CONFIG, "version = 3\ngrpc.address = '/run/site/containerd.sock'\n")
    node.boot(CLUSTER)
    assert node.kubelet_config()["containerRuntimeEndpoint"] == "unix:///run/site/containerd.sock"


def test_a_unit_that_reads_another_config_file_is_named(node):
    node.put("/etc/systemd/system/containerd.service", "[Service]\nExecStart=/usr/bin/containerd --config /opt/c.toml")
    assert "/opt/c.toml" in node.boot(CLUSTER, status=None).stderr
