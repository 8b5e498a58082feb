"""Older kubelets and containerd 2, for real. The tests share the guest and run in order."""

import re
import tomllib

import pytest
from scratch_node import CONTAINERD_CONFIG

from testbed import Guest, Registry, nodestrap
from testbed.paths import TESTBED

pytestmark = pytest.mark.guest

# 1.17 knows neither cgroup v2 nor this API server's certificate requests, so it is only asked about its flags.
VERSIONS = ["1.17", "1.23", "1.25", "1.29", "1.31", "1.34"]
CONFIG = """
cloud.provider = "none"
apply.health-timeout = "240s"
[cluster]
api-server = "{plane.guest_url}"
ca-data = '''{plane.ca.pem}'''
bootstrap-token = "{plane.token}"
[node]
labels = {{ team = "web" }}
taints = ["team=web:PreferNoSchedule"]
"""
PAUSE = "private.example.test/pause:3.10"
PRIVATE_SANDBOX = """
[images]
sandbox = "{pause}"
auth = [{{ registry = "{registry.guest_host}", username = "{registry.username}", password = "{registry.password}" }}]
mirror = [{{ registry = "*", endpoints = ["{registry.guest_url}"], ca-file = "/etc/mirror-ca.crt" }}]
"""


@pytest.fixture(scope="module")
def node(plane):
    files = {f"/opt/kubelet-{version}": TESTBED / f"kubelet-{version}/bin/kubelet" for version in VERSIONS[:-1]}
    for name in ("containerd", "containerd-shim-runc-v2", "ctr"):
        files[f"/opt/containerd-2/{name}"] = TESTBED / "containerd-2/usr/bin" / name
    with Guest(files=files | {"/etc/nodestrap/config.toml": CONFIG.format(plane=plane)}) as guest:
        guest.run(f"ln /usr/bin/kubelet /opt/kubelet-{VERSIONS[-1]}")
        yield guest


@pytest.fixture(scope="module")
def documented(node):
    """The flags in each version's help, which leaves out the hidden ones."""

    def flags(version):
        shown = node.out(f"/opt/kubelet-{version} --help 2>&1")
        return set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", shown, re.M)) - {"help", "version"}

    return {version: flags(version) for version in VERSIONS}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_flag_table_agrees_with_kubelet(node, documented, version):
    def complaint(flag):
        settings = ["--set", f'kubelet.version="{version}"', "--set", f'kubelet.args=["--{flag}="]']
        said = nodestrap("config", "check", "--set", "cloud.provider=none", *settings, status=None).stderr
        # Only a flag that this version has gets as far as a complaint about its empty value.
        return "" if f"the value of --{flag} is" in said else said

    own, others = documented[version], set().union(*documented.values()) - documented[version]
    assert len(own) > 100 and len(others) > 5
    assert [text for text in map(complaint, sorted(own)) if text] == []
    # What nodestrap lets pass must be a hidden flag: kubelet exits on the first that it does not have.
    passed = [f"--{flag}=0" for flag in sorted(others) if "exits on it" not in complaint(flag)]
    assert node.out(f"/opt/kubelet-{version} {' '.join(passed)} --version").startswith(f"Kubernetes v{version}.")


def joins_and_runs_a_pod(node, plane, name):
    node.run(f"nodestrap apply --wait ready --set node.name={name}", timeout=600)
    joined = plane.wait_node_ready(name, timeout=0)
    assert joined["metadata"]["labels"]["team"] == "web"
    assert "team" in [taint["key"] for taint in joined["spec"]["taints"]]
    plane.create_pod(name, name)
    plane.wait_pod_ready(name)
    plane.kubectl("delete", "pod", name, timeout=240)
    return joined["status"]["nodeInfo"]


@pytest.mark.parametrize("version", VERSIONS[1:-1])
def test_an_older_kubelet_joins(node, plane, version):
    node.run(f"ln -f /opt/kubelet-{version} /usr/bin/kubelet")
    info = joins_and_runs_a_pod(node, plane, f"kubelet-{version.replace('.', '-')}")
    assert info["kubeletVersion"].startswith(f"v{version}.")


def test_containerd_2_takes_schema_3_and_pins_a_private_sandbox_image(node, plane):
    node.run(f"nodestrap reset; ln -f /opt/kubelet-{VERSIONS[-1]} /usr/bin/kubelet")
    node.run("systemctl stop containerd; ln -f /opt/containerd-2/* /usr/bin")
    node.put(
        CONTAINERD_CONFIG, 'version = 3\n[plugins."io.containerd.cri.v1.runtime".cni]\nbin_dirs = ["/usr/lib/cni"]\n'
    )
    with Registry(auth=True, tls=True) as registry:
        registry.push(PAUSE.partition("/")[2])
        node.copy(registry.ca.path, "/etc/mirror-ca.crt")
        node.put("/etc/nodestrap/config.d/sandbox.toml", PRIVATE_SANDBOX.format(pause=PAUSE, registry=registry))
        info = joins_and_runs_a_pod(node, plane, "containerd-2")
    assert info["containerRuntimeVersion"].startswith("containerd://2.")
    assert tomllib.loads(node.read(CONTAINERD_CONFIG))["version"] == 3
    assert "Ignoring unknown key" not in node.journal("containerd")
    assert "io.cri-containerd.pinned=pinned" in node.out(f"ctr -n k8s.io images list name=={PAUSE}")
    assert node.out("nodestrap doctor --set node.name=containerd-2") == "Nothing is wrong."
