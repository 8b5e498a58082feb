"""A NodeConfig in user data, on a real node with instance-store disks. The tests share the guest and run in order."""

import base64
import json
from contextlib import ExitStack
from functools import partial

import pytest
from eks_authenticator import Authenticator, is_signed
from eks_image import KUBELET_UNIT

from testbed import ControlPlane, Guest, simulate, wait_for
from testbed.imds import INSTANCE_ID as NAME

pytestmark = pytest.mark.guest

USER_DATA = """MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="//"

--//
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster:
    name: blue
    apiServerEndpoint: {server}
    certificateAuthority: {ca}
    cidr: 10.96.0.0/12
  featureGates: {{InstanceIdNodeName: true}}
  instance:
    localStorage: {{strategy: "{strategy}"}}
  containerd:
    baseRuntimeSpec:
      process:
        rlimits: [{{type: RLIMIT_NOFILE, soft: 4321, hard: 4321}}]
  kubelet:
    flags: ['--node-labels="karpenter.sh/capacity-type=spot,team=web"']
--//--
"""
# What the EKS image provides, in outline.
FILES = {
    "/etc/systemd/system/kubelet.service": KUBELET_UNIT,
    "/etc/systemd/system/containerd.service.d/00-runtime-slice.conf": "[Service]\nSlice=runtime.slice\n",
    "/etc/nodestrap/config.toml": 'apply.health-timeout = "240s"\ncloud.timeout = "120s"\n',
}
DISKS = "/dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_*"
BOUND = ["/mnt/k8s-disks/0", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]
MOUNTS = {"RAID0": BOUND, "RAID10": BOUND, "Mount": [f"/mnt/k8s-disks/{number}" for number in (1, 2, 3, 4)]}


@pytest.fixture(scope="module")
def authenticator():
    with Authenticator("blue", NAME) as authenticator:
        yield authenticator


@pytest.fixture(scope="module")
def plane(authenticator):
    with ControlPlane(flags=authenticator.flags) as plane:
        yield plane


@pytest.fixture(scope="module")
def serve(plane, tmp_path_factory):
    """A function that has the simulator serve user data with this storage strategy."""
    user_data = tmp_path_factory.mktemp("metadata") / "user-data"
    ca = base64.b64encode(plane.ca.path.read_bytes()).decode()

    def serve(strategy):
        stack.close()
        user_data.write_text(USER_DATA.format(server=plane.guest_url, ca=ca, strategy=strategy))
        stack.enter_context(simulate("spot", user_data))

    with ExitStack() as stack:
        serve("")
        yield serve


@pytest.fixture(scope="module")
def node(serve):
    with Guest(files=FILES, disks=4) as guest:
        guest.put("/etc/eks/image-credential-provider/ecr-credential-provider", "#!/bin/sh\nexit 1\n", 0o755)
        guest.run("systemctl enable nodestrap")
        yield guest


def test_a_role_that_the_cluster_does_not_admit_is_named(node, authenticator):
    def names_the_role(command):
        output = node.run(f"nodestrap {command}", status=1)
        assert "eks-role-not-admitted" in output.stdout + output.stderr, output
        return True

    authenticator.admits = False
    try:
        # A starved guest can miss the short deadline of one diagnosis.
        wait_for("the verdict", partial(names_the_role, "apply --wait ready --set apply.timeout=1s"), 120)
        # kubelet runs the token plugin again after each 401, which takes all that an emulated guest has.
        node.run("systemctl kill --kill-whom=main --signal=STOP kubelet")
        wait_for("doctor to name the role", partial(names_the_role, "doctor"), 120)
    finally:
        authenticator.admits = True
        node.run("systemctl kill --kill-whom=main --signal=CONT kubelet", status=None)


def test_a_node_config_leads_to_a_ready_node(node, plane, authenticator):
    node.run("nodestrap apply --wait ready", timeout=600)
    joined = plane.wait_node_ready(NAME)
    assert authenticator.signatures and all(authenticator.signatures)
    token = json.loads(node.out("nodestrap token --cluster-name green --region us-east-1"))["status"]["token"]
    assert (is_signed(token, "green"), is_signed(token, "blue")) == (True, False)
    labels = {"karpenter.sh/capacity-type": "spot", "team": "web", "node.kubernetes.io/lifecycle": "spot"}
    assert labels.items() <= joined["metadata"]["labels"].items()
    assert joined["spec"]["providerID"] == f"aws:///us-east-1a/{NAME}"
    assert "node.cloudprovider.kubernetes.io/uninitialized" in [taint["key"] for taint in joined["spec"]["taints"]]
    capacity, allocatable = joined["status"]["capacity"], joined["status"]["allocatable"]
    assert (capacity["pods"], allocatable["cpu"]) == ("29", "1930m")
    assert int(capacity["memory"][:-2]) - int(allocatable["memory"][:-2]) == (574 + 100) * 1024  # reserved + eviction

    plane.create_pod("web", NAME, script="ulimit -n; trap exit TERM; sleep 999999 & wait")
    plane.wait_pod_ready("web")
    assert wait_for("the pod's log", lambda: node.out("cat /var/log/pods/default_web_*/main/0.log")).endswith(" 4321")
    plane.admin.delete("/api/v1/namespaces/default/pods/web")
    wait_for("the pod to go", lambda: not plane.admin.get("/api/v1/namespaces/default/pods")["items"], 240, 0.5)


@pytest.mark.parametrize(
    ("strategy", "fill"),
    [("raid0", "mkfs.xfs -q $last"), ("raid10", "echo precious >$last"), ("mount", "mkswap $last")],
)
def test_a_disk_that_holds_data_is_refused(node, strategy, fill):
    last = f"last=$(ls {DISKS} | tail -n1)"
    contents = f"for disk in {DISKS}; do head -c1M $disk | cksum; done"
    node.run(f"{last}; {fill}; sync")
    before, kubelet = node.out(contents), node.show("kubelet", "MainPID")
    failure = node.run(f"nodestrap apply --set storage.strategy={strategy}", status=1).stderr
    after = node.out(contents)
    node.run(f"umount -q /mnt/k8s-disks/* || true; for disk in {DISKS}; do head -c1M /dev/zero >$disk; done; sync")
    assert "holds data" in failure and "[storage-failed]" in failure
    assert (after, node.show("kubelet", "MainPID")) == (before, kubelet)


def layout(node):
    """The RAID levels in use, and the UUID of the file system at each mount point on the instance store."""
    levels = node.out("cat /sys/block/md*/md/level 2>/dev/null || true").split()
    return levels, dict(line.split() for line in node.out("findmnt -rn -t xfs -o TARGET,UUID").splitlines())


def assert_ready_on(node, strategy):
    verdict = node.verdict()
    assert (verdict["finding"], verdict["reached"]) == (None, "ready")
    levels, mounts = found = layout(node)
    assert (levels, sorted(mounts)) == ([] if strategy == "Mount" else [strategy.lower()], MOUNTS[strategy])
    assert len(set(mounts.values())) == (4 if strategy == "Mount" else 1)
    return found


def stop_and_start(node):
    node.power_off()
    node.blank_disks()
    node.boot()


@pytest.mark.parametrize("strategy", ["RAID10", "Mount", "RAID0"])
def test_disks_are_set_up_once_and_keep_their_data(node, serve, strategy):
    serve(strategy)
    if strategy == "RAID10":  # on a running node; the others replace a strategy, which takes blank disks
        node.run("nodestrap apply --wait ready")
    else:
        stop_and_start(node)
    made = assert_ready_on(node, strategy)
    marked = [path for path in MOUNTS[strategy] if path != "/var/log/pods"]  # kubelet clears strays from there
    node.run("; ".join(f"echo {path} >{path}/.mark" for path in marked))

    pids = node.show("kubelet containerd", "MainPID")
    assert json.loads(node.out("nodestrap apply --output json"))["changed"] == []
    assert (layout(node), node.show("kubelet containerd", "MainPID")) == (made, pids)

    node.reboot()
    assert assert_ready_on(node, strategy) == made
    assert node.verdict()["changed"] == []
    assert node.out("; ".join(f"cat {path}/.mark" for path in marked)).split() == marked


def test_blanked_disks_are_rebuilt_before_containerd_starts(node, plane):
    old = layout(node)
    stop_and_start(node)
    assert assert_ready_on(node, "RAID0") != old
    node.run("test ! -e /var/lib/containerd/.mark")
    journal = node.out("journalctl --sync; journalctl -b -o cat")
    assert journal.index("making a RAID 0 array") < journal.index("Starting containerd.service")
    assert "[drift]" not in journal, "nobody removed a file; the disks were blank"
    plane.create_pod("after", NAME)
    plane.wait_pod_ready("after")
