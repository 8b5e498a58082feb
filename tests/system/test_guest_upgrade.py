"""Upgrades of the real kubelet and containerd below running pods. The tests share the guest and run in order."""

import json
import re

import pytest
from day_two import PODS, LiveNode

from testbed import ControlPlane, Mirror, wait_for
from testbed.control_plane import CONTROLLERS
from testbed.paths import BUSYBOX_IMAGE
from testbed.publishers import Publishers, real

pytestmark = pytest.mark.guest

APPS = "/apis/apps/v1/namespaces/default"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
STATE = "/var/lib/nodestrap/state.json"
CPU_CHECKPOINT = "/var/lib/kubelet/cpu_manager_state"
EXITING_KUBELET = b"""#!/bin/sh
[ "$1" = --version ] && exec echo Kubernetes v1.34.9
echo 'E0101 00:00:00.000000 1 run.go:72] "command failed" err="this build cannot run"' >&2
exit 1
"""
BROKEN_RUNC = b"""#!/bin/sh
[ "$1" = --version ] && exec echo runc version 1.3.9
echo 'this build starts no container' >&2
exit 1
"""
# Freezes `apply` as soon as the link to kubelet has moved, and so before it restarts anything.
FREEZE_IN_THE_SWITCH = """
import os, signal, subprocess
link = "/opt/nodestrap/bin/kubelet"
before = os.readlink(link)
apply = subprocess.Popen(["nodestrap", "apply"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
while os.readlink(link) == before:
    assert apply.poll() is None
apply.send_signal(signal.SIGSTOP)
"""


class UpgradedNode(LiveNode):
    mirror: Mirror

    def pinned(self, component, version, contents=None):
        """Publishes a version, and returns the change that chooses it."""
        digest = Publishers(self.mirror.dir).publish(component, version, contents or real(component, version))
        return {f"components.{component}.version": version, f"components.{component}.sha256": digest}

    def versions(self):
        """Those of kubelet and containerd, as the Node shows them."""
        info = self.plane.node()["status"]["nodeInfo"]
        shown = info["kubeletVersion"], info["containerRuntimeVersion"]
        return tuple(re.search(r"\d+\.\d+\.\d+", text)[0] for text in shown)

    def pods(self):
        """Waits until the Deployment and the DaemonSet each have their one pod running, and returns those by name."""

        def running():
            pods = self.plane.admin.get(PODS)["items"]
            assert sorted(pod["metadata"]["labels"]["app"] for pod in pods) == ["daemon", "web"]
            assert all(pod["status"]["containerStatuses"][0]["ready"] for pod in pods)
            assert not any("deletionTimestamp" in pod["metadata"] for pod in pods)
            assert self.tasks() >= {self.container_of(pod) for pod in pods}
            return {pod["metadata"]["labels"]["app"]: pod for pod in pods}

        return wait_for("both pods to run", running, 300, 2)

    @staticmethod
    def container_of(pod):
        return pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")

    def containers(self):
        return {name: self.container_of(pod) for name, pod in self.pods().items()}

    def tasks(self):
        """The containers that containerd knows to be running."""
        return set(self.out("/usr/bin/ctr -n k8s.io tasks list | awk '/RUNNING/ { print $1 }'").split())

    def assert_no_orphans(self):
        """The kernel runs no container and no shim but those that containerd knows of."""

        def agree():
            groups = self.out("cat /proc/[0-9]*/cgroup 2>/dev/null || true")
            in_kernel = set(re.findall(r"cri-containerd-([0-9a-f]{64})", groups))
            shims = set(re.findall(r"-id ([0-9a-f]{64})", self.out("pgrep -af '[c]ontainerd-shim'")))
            tasks = self.tasks()
            assert (in_kernel, len(tasks), len(shims)) == (tasks, 4, 2) and shims < tasks
            return True

        wait_for("containerd and the kernel to agree", agree, 120, 3)

    def assert_starts_a_pod(self):
        self.plane.create_pod("new", terminationGracePeriodSeconds=1)
        self.plane.wait_pod_ready("new", timeout=180)
        self.plane.kubectl("delete", "pod", "new", timeout=240)

    def assert_in_service(self):
        node = self.plane.wait_node_ready(timeout=0)
        assert not self.is_cordoned()
        assert "nodestrap/cordoned-for" not in node["metadata"].get("annotations", {})

    def allow_disruptions(self, count):
        self.pods()
        self.plane.admin.patch(f"{BUDGETS}/web-budget", {"spec": {"maxUnavailable": count}})

        def allowed():
            return self.plane.admin.get(f"{BUDGETS}/web-budget")["status"]["disruptionsAllowed"] == count

        wait_for("the budget to be worked out", allowed, 60)

    def cut_power_and_come_back(self):
        self.power_cut()
        self.boot(timeout=900)
        verdict = self.verdict()
        assert (verdict["ok"], verdict["reached"]) == (True, "ready"), self.journal("nodestrap")
        self.plane.wait_node_ready(boot_id=self.boot_id())
        self.assert_in_service()
        self.pods()


def workload(name):
    pod = {"containers": [{"name": "main", "image": BUSYBOX_IMAGE}], "terminationGracePeriodSeconds": 1}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    return {"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controllers=[*CONTROLLERS, "daemonset", "deployment", "replicaset"]) as plane:
        plane.start_scheduler()
        yield plane


@pytest.fixture(scope="module")
def node(plane):
    with Mirror() as mirror, UpgradedNode(plane) as node:
        node.mirror = mirror
        node.settings |= {"components.mirrors": [mirror.guest_url], "components.upstream": False}
        node.settings["images.sandbox"] = BUSYBOX_IMAGE
        node.run("systemctl enable nodestrap")
        first = node.pinned("kubelet", "1.33.4") | node.pinned("containerd", "1.6.20") | node.pinned("runc", "1.1.5")
        node.apply(first, "--wait ready")
        plane.admin.post(f"{APPS}/deployments", workload("web"))
        plane.admin.post(f"{APPS}/daemonsets", workload("daemon"))
        budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
        plane.admin.post(BUDGETS, {"metadata": {"name": "web-budget"}, "spec": budget})
        yield node


def test_a_budget_that_allows_nothing_ends_the_run_with_nothing_changed(node):
    node.allow_disruptions(0)
    look = f"cat {STATE}; ls -l /opt/nodestrap/bin /etc/systemd/system/kubelet.service.d"
    before = node.out(look), node.pids(), node.containers()
    error = node.apply(node.pinned("kubelet", "1.34.0") | {"apply.drain-timeout": "10s"}, status=1).stderr
    assert "[drain-failed]" in error and "default/web-" in error and "web-budget" in error
    assert (node.out(look), node.pids(), node.containers()) == before
    node.assert_in_service()


def test_a_new_minor_version_is_drained_upgraded_and_uncordoned(node):
    node.allow_disruptions(1)
    before = node.pods()
    verdict = json.loads(node.apply(node.pinned("kubelet", "1.34.0"), "--output json").stdout)
    assert (verdict["drained"], verdict["restarted"]) == (True, ["kubelet.service"])
    assert node.versions() == ("1.34.0", "1.6.20")
    node.assert_in_service()
    after = node.pods()
    assert after["web"]["metadata"]["uid"] != before["web"]["metadata"]["uid"]
    assert after["daemon"]["metadata"]["uid"] == before["daemon"]["metadata"]["uid"]


def test_rollback_returns_to_the_old_minor_version_and_its_checkpoints_with_the_mirror_gone(node):
    node.allow_disruptions(1)
    checkpoint = node.read(CPU_CHECKPOINT)
    node.put(CPU_CHECKPOINT, "as only the new kubelet would write it", 0o600)
    node.mirror.stop()
    try:
        assert "draining the Node" in node.run("nodestrap rollback", timeout=900).stderr
    finally:
        node.mirror.start()
    assert node.versions() == ("1.33.4", "1.6.20")
    assert node.read(CPU_CHECKPOINT) == checkpoint
    node.assert_in_service()


def test_a_checkpoint_that_the_new_kubelet_exits_on_is_set_aside(node):
    node.allow_disruptions(1)
    node.put(CPU_CHECKPOINT, '{"policyName":"none","defaultCpuSet":"","checksum":1}', 0o600)
    assert "checkpoint files are set aside" in node.apply({}).stderr
    assert node.versions() == ("1.34.0", "1.6.20")
    node.assert_in_service()


def test_a_patch_version_needs_no_drain_and_restarts_no_container(node):
    containers, containerd = node.containers(), node.pids()[1]
    change = node.pinned("kubelet", "1.34.3")
    node.configure(change)
    assert "Pods keep running.\nGoing back needs no drain.\n" in node.out("nodestrap plan")
    assert "drained" not in json.loads(node.apply(change, "--output json").stdout)
    assert node.versions() == ("1.34.3", "1.6.20")
    node.assert_starts_a_pod()
    assert (node.containers(), node.pids()[1]) == (containers, containerd)


def test_containerd_2_takes_over_the_pods_of_containerd_1(node):
    containers = node.containers()
    change = node.pinned("containerd", "2.1.9")
    node.configure(change)
    assert "Pods keep running.\nGoing back needs a drain" in node.out("nodestrap plan")
    node.apply(change)
    assert node.versions() == ("1.34.3", "2.1.9")
    node.assert_starts_a_pod()
    assert node.containers() == containers
    node.assert_no_orphans()


def test_the_way_back_to_containerd_1_stops_the_pods_that_containerd_2_has_started(node, plane):
    plane.kubectl("delete", "pod", "--selector=app=daemon", timeout=240)
    node.allow_disruptions(1)
    containers = node.containers()
    change = node.pinned("containerd", "1.6.20")
    assert "[drain-needed]" in node.apply(change | {"apply.drain": "never"}, status=1).stderr
    node.apply(change)
    assert node.versions() == ("1.34.3", "1.6.20")
    node.assert_in_service()
    node.assert_starts_a_pod()
    assert set(node.containers().values()).isdisjoint(containers.values())
    node.assert_no_orphans()


def test_doctor_names_a_daemon_whose_files_have_been_upgraded_below_it(node):
    shim = "/opt/nodestrap/bin/containerd-shim-runc-v2"
    own = node.out(f"readlink {shim}")
    node.run(f"cp /opt/nodestrap/store/containerd-2.1.9-*/containerd-shim-runc-v2 /opt/shim; mount -B /opt/shim {own}")
    try:
        summary = node.findings()["shim-mismatch"]["summary"]
    finally:
        node.run(f"umount {own}")
    assert re.search(r"containerd 1\.6\.20 is running, but its shim \S+ is 2\.1\.9, so no new pod starts", summary)
    assert "shim-mismatch" not in node.findings()


@pytest.mark.parametrize(
    ("component", "version", "program", "cause"),
    [("kubelet", "1.34.9", EXITING_KUBELET, "this build cannot run"), ("runc", "1.3.9", BROKEN_RUNC, "sandbox")],
    ids=["kubelet", "runc"],
)
def test_a_program_that_only_tells_its_version_is_rolled_back(node, component, version, program, cause):
    containers = node.containers()
    link = f"readlink /opt/nodestrap/bin/{component}"
    before = node.out(link)
    error = node.apply(node.pinned(component, version, program) | {"apply.health-timeout": "90s"}, status=1).stderr
    assert cause in error and node.verdicts()[-1] == "rolled-back"
    assert (node.out(link), node.versions()) == (before, ("1.34.3", "1.6.20"))
    node.assert_in_service()
    node.assert_starts_a_pod()
    assert node.containers() == containers


def test_power_is_cut_during_the_drain(node):
    node.allow_disruptions(0)
    node.settings = node.configure(node.pinned("kubelet", "1.33.4"))
    node.run("sync")
    with node.spawn("nodestrap apply") as apply:
        apply.wait_for("the drain", lambda: "draining the Node" in apply.output(), 300)
        assert node.is_cordoned()
        node.cut_power_and_come_back()
    assert node.versions() == ("1.33.4", "1.6.20")


def test_power_is_cut_during_the_switch(node):
    node.allow_disruptions(1)
    node.settings = node.configure(node.pinned("kubelet", "1.34.0"))
    pids = node.pids()
    node.run("sync; python3 -", input=FREEZE_IN_THE_SWITCH, timeout=600)
    assert node.is_cordoned() and node.pids() == pids and "pending" in json.loads(node.read(STATE))
    node.cut_power_and_come_back()
    assert node.versions() == ("1.34.0", "1.6.20")


def test_power_is_cut_during_the_check(node):
    node.allow_disruptions(1)
    node.settings = node.configure(node.pinned("kubelet", "1.33.4"))
    node.run("sync")
    with node.spawn("nodestrap apply --set apply.count=200") as apply:
        apply.wait_for("the new kubelet", lambda: node.versions()[0] == "1.33.4", 300)
        assert node.is_cordoned() and "pending" in json.loads(node.read(STATE))
        node.cut_power_and_come_back()
    assert node.versions() == ("1.33.4", "1.6.20")
    node.assert_starts_a_pod()
