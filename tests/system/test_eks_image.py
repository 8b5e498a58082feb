"""`apply` on a tree that is laid out like the EKS image. What needs no machine is in the core's plan/eks_image.rs."""

import json

import pytest
from bootstrap import CLUSTER, EKS_CLUSTER, Node, eks
from containerd_configs import MAIN, PROGRAMS, dump, version_of
from eks_image import KUBELET_UNIT, LEFT_BY_NODEADM, MARKER, SOCI_DROP_IN, SOCI_SOCKET
from scratch_node import DROP_IN

from testbed import run

GRPC = "io.containerd.grpc.v1.cri"
SCHEMA_2 = f'[plugins."{GRPC}".containerd]\ndiscard_unpacked_layers = false\n'
FAST = {"InstanceIdNodeName": True, "FastImagePull": True}
OUTPOST = EKS_CLUSTER | {"enableOutpost": True, "id": "0a1b-2c3d", "apiServerEndpoint": "https://localhost:8443"}


def image(directory, memory_gib=8, **versions):
    node = Node(directory, **versions)
    node.put("/etc/systemd/system/kubelet.service", KUBELET_UNIT)
    node.put("/etc/systemd/system/soci-snapshotter.service", "[Service]\nExecStart=/usr/bin/soci-snapshotter-grpc\n")
    node.put("/usr/bin/unpigz", "", 0o755)
    node.put("/etc/eks/pause.tar", "")
    node.put("/sys/devices/system/cpu/online", "0-3\n")
    node.put("/sys/devices/system/memory/block_size_bytes", f"{1 << 30:x}\n")
    for block in range(10):
        node.put(f"/sys/devices/system/memory/memory{block}/online", f"{int(block < memory_gib)}\n")
    return node


@pytest.fixture
def node(tmp_path):
    return image(tmp_path)


def test_only_an_apply_that_is_carried_out_hands_new_interfaces_to_the_cni(node):
    node.call("plan", "--simulate", "spot", config=eks())
    node.refusal("--simulate", "spot", config=eks(kubelet={"flags": ["--container-runtime=remote"]}))
    assert not node.path(MARKER).exists()
    node.boot(eks())
    assert node.read(MARKER) == ""
    # After a reboot no file changes, but /run is empty.
    node.path(MARKER).unlink()
    node.boot(eks())
    assert node.path(MARKER).exists()


def test_the_hand_over_follows_the_image_whichever_cluster_it_joins(node, tmp_path):
    other = Node(tmp_path / "other")
    for machine in (node, other):
        machine.boot(CLUSTER)
    assert (node.path(MARKER).exists(), other.path(MARKER).exists()) == (True, False)


def test_a_node_that_nodeadm_has_set_up_becomes_like_a_fresh_one_and_can_go_back(node, tmp_path):
    config = eks(
        containerd={"config": SCHEMA_2},
        kubelet={"flags": ["--register-with-taints=new=1:NoSchedule"]},
        instance={"environment": {"containerd": {"NO_PROXY": "new.test"}}},
    )
    fresh = image(tmp_path / "fresh")
    fresh.boot(config)
    for path, text in LEFT_BY_NODEADM.items():
        node.put(path, text)
    node.boot(config)
    assert (node.read(MAIN), node.read(DROP_IN)) == (fresh.read(MAIN), fresh.read(DROP_IN))
    for path in LEFT_BY_NODEADM:
        assert "old" not in node.read(path) and "soci" not in node.read(path), path
    node.call("plan", "--check", "--simulate", "spot", config=config)

    node.call("reset")
    assert {path: node.read(path) for path in LEFT_BY_NODEADM} == LEFT_BY_NODEADM


@pytest.mark.parametrize("user_toml", ["", SCHEMA_2], ids=["alone", "with schema 2"])
@pytest.mark.parametrize("release", PROGRAMS)
def test_the_real_containerd_reads_soci_s_settings(tmp_path, release, user_toml):
    program = PROGRAMS[release]
    node = image(tmp_path, containerd=version_of(program))
    node.boot(eks(featureGates=FAST, containerd={"config": user_toml}))
    dumped = dump(program, {MAIN: node.read(MAIN)}, tmp_path / "real")
    plugins = dumped["plugins"]
    images = plugins["io.containerd.cri.v1.images"] if dumped["version"] >= 3 else plugins[GRPC]["containerd"]
    assert (images["snapshotter"], images["disable_snapshot_annotations"]) == ("soci", False)
    assert images["discard_unpacked_layers"] is (not user_toml)
    proxy = dumped["proxy_plugins"]["soci"]
    assert (proxy["type"], proxy["address"]) == ("snapshot", SOCI_SOCKET)
    # containerd 1.6 has no `exports`, and passes over the table.
    if release != "1.6":
        assert proxy["exports"]["root"] == "/var/lib/soci-snapshotter-grpc"
    assert node.kubelet_config()["imageServiceEndpoint"] == f"unix://{SOCI_SOCKET}"


def test_the_real_ctr_has_each_flag_that_imports_the_sandbox_image(node):
    node.boot(eks(featureGates=FAST))
    command = node.read(SOCI_DROP_IN).partition("ExecStartPost=ctr ")[2].split()
    # With --help, ctr parses its arguments and connects to nothing.
    result = run(PROGRAMS["2.1"].with_name("ctr"), *command[:-1], "--help")
    assert "ctr images import" in result.stdout and command[-1] == "/etc/eks/pause.tar"


@pytest.mark.parametrize(("memory_gib", "is_used"), [(7, True), (6, False)])
def test_soci_goes_by_the_memory_that_is_online(tmp_path, memory_gib, is_used):
    node = image(tmp_path, memory_gib)
    node.boot(eks(featureGates=FAST))
    assert (node.path(SOCI_DROP_IN).exists(), "soci" in node.read(MAIN)) == (is_used, is_used)


def test_an_outpost_s_endpoint_is_written_to_the_hosts_file_once_beside_the_lines_of_others(node):
    node.put("/etc/hosts", "10.0.0.9 mirror.test\n")
    node.boot(eks(cluster=OUTPOST))
    hosts = node.read("/etc/hosts")
    assert hosts.startswith("10.0.0.9 mirror.test\n") and hosts.count("127.0.0.1\tlocalhost") == 1
    kubeconfig = json.loads(node.read(node.flags()["bootstrap-kubeconfig"]))
    assert "0a1b-2c3d" in kubeconfig["users"][0]["user"]["exec"]["args"]

    node.put("/etc/hosts", f"{hosts}10.0.0.8 added-later.test\n")
    node.boot(eks(cluster=OUTPOST))
    assert node.read("/etc/hosts") == f"{hosts}10.0.0.8 added-later.test\n"


def test_a_password_for_every_service_gets_a_warning_that_names_only_its_variable(node):
    environment = {"default": {"HTTPS_PROXY": "http://user:pr0xy-s3cr3t@proxy.test:3128"}}
    log = node.boot(eks(instance={"environment": environment})).stderr
    assert any("HTTPS_PROXY" in line and "any user" in line for line in log.splitlines()), log
    assert "pr0xy-s3cr3t" not in log
