"""Verdicts, rollback and recovery under a real systemd, with stand-ins for kubelet and containerd."""

import json
import os
from collections import Counter

import pytest
from scratch_node import (
    CONTAINERD_CONFIG,
    DMI,
    DROP_IN,
    HOLD,
    INVALID,
    KUBECONFIG,
    STATE,
    authority,
    calls,
    cluster,
    labelled,
)
from stand_in_node import DAEMON_PROGRAM

from testbed import Container, kubeconfig, wait_for

QUICK = '[apply]\ncount = 2\ninterval = "50ms"\n'
ON_AWS = '[cloud]\nprovider = "aws"\ntimeout = "1s"'
CONFIG = "/etc/nodestrap/config.toml"
CERTIFICATE = "/var/lib/kubelet/pki/kubelet-client-current.pem"
UNIT = """[Unit]
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/bin/{0}
RuntimeDirectory={0}
Restart=always
RestartSec=100ms
"""
CLEAN = """systemctl stop nodestrap kubelet containerd
umount -q /etc/containerd /var/lib/nodestrap /sys/class || true
rm -rf /{etc,run,var/lib}/nodestrap /var/lib/kubelet /run/kubelet-cannot-run /etc/systemd/logind.conf.d \
    /etc/systemd/system/{kubelet,containerd}.service* /etc/containerd
mkdir /etc/containerd; echo 'version = 3' >/etc/containerd/config.toml
systemctl daemon-reload; systemctl reset-failed; journalctl --rotate --vacuum-time=1us"""


class Node(Container):
    def configure(self, value, more="", aws=False):
        text = labelled(value) + QUICK + more
        self.put(CONFIG, text.replace('[cloud]\nprovider = "none"', ON_AWS) if aws else text)

    def apply(self, value, options="", more="", status=0):
        self.configure(value, more)
        return self.run(f"nodestrap apply {options}", status=status)

    def pids(self):
        return self.show("kubelet containerd", "MainPID").split()

    def running(self):
        """The label with which a healthy kubelet runs."""
        command = self.out(
            "curl -sfm 5 -o /dev/null 127.0.0.1:10248/healthz; "
            "tr '\\0,' '\\n\\n' </proc/$(systemctl show --value -p MainPID kubelet)/cmdline"
        )
        return command.partition("example.test/v=")[2].split("\n")[0] or "no label"

    def comes_to_run(self, value):
        wait_for(f"kubelet to run with {value}", lambda: self.running() == value)

    def verdicts(self):
        return [each["verdict"] for each in json.loads(self.out("nodestrap history --output json"))["generations"]]

    def restart_unit(self):
        """Returns the unit's first verdict."""
        self.run("systemctl stop nodestrap; rm -f /run/nodestrap/status.json; systemctl start nodestrap", status=None)
        return wait_for("a verdict", self.status, 60)

    def status(self):
        return json.loads(self.read("/run/nodestrap/status.json"))

    def reboot(self):
        """What a boot does to our units, as nspawn's overlay would not outlive a real one."""
        self.run("systemctl stop nodestrap kubelet containerd; rm -rf /run/nodestrap")
        self.run("systemctl start nodestrap kubelet", status=None)
        return wait_for("a verdict", self.status, 60)

    def traced_apply(self, options=""):
        result = self.run(f"strace -s 300 -o /share/log -e trace=sendto {options} nodestrap apply", status=None)
        return result, (self.share / "log").read_text()


@pytest.fixture(scope="module")
def booted():
    with Node() as node:
        for name in ("kubelet", "containerd"):
            node.put(f"/usr/bin/{name}", DAEMON_PROGRAM, 0o755)
            node.put(f"/usr/lib/systemd/system/{name}.service", UNIT.format(name))
        # There is no cluster in which to become Ready.
        command = "[Service]\nExecStart=\nExecStart=/usr/bin/nodestrap apply --boot --wait healthy\n"
        node.put("/etc/systemd/system/nodestrap.service.d/test.conf", command)
        yield node


@pytest.fixture
def node(booted):
    booted.run(CLEAN)
    return booted


def test_only_what_changed_is_restarted(node):
    node.apply("one")
    kubelet, containerd = node.pids()
    assert node.apply("one").stdout == "No changes. Generation 1 is in place.\n"
    assert node.restart_unit()["ok"] and node.pids() == [kubelet, containerd]
    node.apply("two")
    assert (node.running(), node.pids()[1], node.verdicts()) == ("two", containerd, ["good", "good"])
    assert node.status()["boot-id"] == node.out("cat /proc/sys/kernel/random/boot_id")


@pytest.mark.parametrize(
    ("value", "more", "reason"),
    [
        ("exits", "", "the stand-in was told to exit"),
        ("brief", "", "healthy only once"),
        ("unwell", 'health-timeout = "4s"\n', "not healthy within"),
        ("two", '[containerd.config]\ntemp = "/exits"\n', "containerd fails with"),
    ],
    ids=["kubelet-exits", "kubelet-does-not-stay", "kubelet-is-unwell", "containerd-exits"],
)
def test_a_config_that_breaks_a_unit_is_rolled_back(node, value, more, reason):
    node.apply("one")
    before = node.out(f"cat {DROP_IN} {CONTAINERD_CONFIG}")
    error = node.apply(value, more=more, status=1).stderr
    assert "generation 2 was rolled back" in error and reason in error
    assert "taken back after restarting" in error and "still holds the change" in error
    assert (node.out(f"cat {DROP_IN} {CONTAINERD_CONFIG}"), node.running()) == (before, "one")
    assert node.verdicts() == ["good", "rolled-back"] and reason in node.out("nodestrap history")


def test_a_rejected_config_is_tried_again_only_by_force(node):
    node.apply("one")
    node.configure("exits")
    assert node.restart_unit()["finding"]["code"] == "rolled-back"
    assert "the stand-in was told to exit" in node.journal("nodestrap")
    pids = node.pids()
    assert node.restart_unit()["finding"]["code"] == "generation-rejected"
    assert "[generation-rejected]" in node.apply("exits", status=1).stderr and node.pids() == pids
    assert node.reboot()["finding"]["code"] == "generation-rejected"
    node.comes_to_run("one")
    assert "generation 3 was rolled back" in node.apply("exits", "--force", status=1).stderr


def test_a_kubelet_that_worked_before_nodestrap_is_a_place_to_go_back_to(node):
    node.run("systemctl start containerd kubelet")
    node.comes_to_run("no label")
    assert "[rolled-back]" in node.apply("exits", status=1).stderr
    assert (node.running(), node.read(CONTAINERD_CONFIG)) == ("no label", "version = 3\n")


def test_a_config_that_nobody_waited_for_is_rolled_back_once_it_is_seen_to_fail(node):
    node.apply("one")
    node.apply("exits", "--wait none")
    assert "[rolled-back]" in node.apply("exits", status=1).stderr
    assert node.running() == "one"


def join(node, name):
    cert = authority(name).issue("system:node:node1")
    node.put(KUBECONFIG, kubeconfig(f"https://{name}.example.test", authority(name), cert))
    node.put(CERTIFICATE, cert.pem + cert.key_pem)
    return node.out(f"cat {KUBECONFIG} {CERTIFICATE}")


def test_credentials_come_back_from_a_config_that_nobody_waited_for(node):
    node.apply("one")
    old = join(node, "old")
    node.apply("exits", "--wait none", cluster("new"))
    node.run(f"test ! -e {CERTIFICATE}")
    assert "[rolled-back]" in node.apply("exits", more=cluster("new"), status=1).stderr
    assert node.out(f"cat {KUBECONFIG} {CERTIFICATE}") == old


def test_a_certificate_from_a_change_that_is_rolled_back_goes_with_it(node):
    node.apply("one")
    join(node, "old")
    node.run(f"rm {CERTIFICATE}")
    joins = f"if test -e /etc/kubernetes/bootstrap-kubelet.conf; then touch {CERTIFICATE} /var/lib/kubelet/joined; fi"
    node.put("/etc/systemd/system/kubelet.service.d/30-joins.conf", f"[Service]\nExecStartPre=sh -c '{joins}'\n")
    assert "[rolled-back]" in node.apply("exits", more=cluster("new"), status=1).stderr
    assert "old.example.test" in node.read(KUBECONFIG)
    node.run(f"test -e /var/lib/kubelet/joined -a ! -e {CERTIFICATE}")


def test_a_config_is_not_rejected_for_a_fault_that_outlasts_the_rollback(node):
    node.apply("one")
    node.run("touch /run/kubelet-cannot-run")
    assert "not well with them either" in node.apply("two", status=1).stderr
    node.run("rm /run/kubelet-cannot-run")
    node.apply("two")
    assert node.verdicts() == ["good", "undone", "good"]


def test_a_config_is_not_rejected_if_the_last_good_generation_is_no_better(node):
    node.apply("one")
    node.apply("exits", "--wait none")
    node.run("touch /run/kubelet-cannot-run")
    assert "not well with them either" in node.apply("two", status=1).stderr
    assert node.verdicts()[2] == "undone"
    node.run("rm /run/kubelet-cannot-run")
    node.apply("two")


@pytest.mark.parametrize("signal", ["INT", "TERM"])
def test_a_signal_undoes_the_change_at_once(node, signal):
    node.apply("one")
    node.configure("unwell")
    run = node.spawn("echo $$ >/run/apply.pid; exec nodestrap apply")
    run.wait_for("the new kubelet", lambda: "=unwell" in node.out("systemctl status --full kubelet | grep python3"))
    node.run(f"kill -{signal} $(cat /run/apply.pid)")
    assert run.wait() == 1 and "interrupted, and its change was undone" in run.output()
    assert "v=one" in node.read(DROP_IN) and json.loads(node.read(STATE))["pending"] is None
    assert node.status()["taken-back"]
    node.comes_to_run("one")


def test_a_first_boot_leaves_the_files_and_keeps_trying_without_the_lock(node):
    node.configure("one")
    node.run("touch /run/kubelet-cannot-run")
    assert "told to exit" in node.restart_unit()["finding"]["summary"]
    assert node.verdicts() == ["failed"] and "v=one" in node.read(DROP_IN)
    node.run("flock --timeout 30 /var/lib/nodestrap rm /run/kubelet-cannot-run")
    wait_for("a later try to succeed", lambda: node.status()["ok"], 60)
    assert (node.verdicts(), node.running()) == (["good"], "one")


def test_rollback_restarts_kubelet_and_a_reboot_does_not_undo_it(node):
    node.apply("one")
    node.apply("two")
    node.run("nodestrap rollback --set apply.count=1")
    assert (node.running(), node.verdicts()) == ("one", ["good", "withdrawn", "good"])
    assert "`nodestrap rollback` has put generation 3 in place" in node.out("nodestrap status")
    node.reboot()
    node.comes_to_run("one")


def test_reset_stops_only_what_nodestrap_started(node):
    node.run("systemctl start containerd")
    node.apply("one")
    node.run(f"rm {CONFIG}; nodestrap reset; test ! -e {DROP_IN} -a ! -e /var/lib/nodestrap")
    assert node.read(CONTAINERD_CONFIG) == "version = 3\n"
    assert (node.show("kubelet", "ActiveState"), node.show("kubelet", "DropInPaths")) == ("inactive", "")
    wait_for("containerd", lambda: node.show("containerd", "ActiveState") == "active")


@pytest.mark.parametrize("directory", ["/etc/containerd", "/var/lib/nodestrap"])
@pytest.mark.parametrize("spoil", ["cat /dev/zero >{}/filler || true", "mount -o remount,ro {}"], ids=["full", "ro"])
def test_a_disk_that_takes_no_writes_loses_nothing_and_stops_nothing(node, directory, spoil):
    first_setting = "[containerd.config]\noom_score = 2\n"
    node.run(f"mkdir -p {directory}; mount -t tmpfs -o size=256k tmpfs {directory}")
    node.put(CONTAINERD_CONFIG, "version = 3\n")
    node.apply("one", more=first_setting)
    node.run(spoil.format(directory))
    look = f"cat {DROP_IN} {CONTAINERD_CONFIG}; ls -A /etc/containerd /var/lib/nodestrap"
    before, pids = node.out(look), node.pids()
    node.apply("one", more=first_setting)
    assert "[disk-full]" in node.apply("two", more="[containerd.config]\noom_score = 1\n", status=1).stderr
    assert (node.out(look), node.pids()) == (before, pids)
    assert "[disk-full]" in node.run("nodestrap reset", status=1).stderr
    assert (node.out(look), node.pids()) == (before, pids)


@pytest.mark.parametrize("unit", ["kubelet", "containerd"])
def test_a_masked_unit_is_refused_before_anything_is_written(node, unit):
    node.run(f"systemctl mask {unit}")
    assert f"{unit}.service is masked" in node.apply("one", status=1).stderr
    node.run(f"test ! -e {DROP_IN} -a ! -e {STATE}")


def test_a_fault_at_each_call_to_systemd(node):
    """NODESTRAP_EXHAUSTIVE=1 tries every call, not a share of them."""

    def configure(value):
        node.configure(value, f'[containerd.config]\ntemp = "/{value}"\n')

    configure("v0")
    node.run("nodestrap apply")
    configure("v1")
    log, tally, current = node.traced_apply()[1], Counter(), "v1"
    assert "RestartUnit" in log and "Reload" in log
    cases = [(number, fault) for _, number, _ in calls(log) for fault in ("signal=KILL", "error=EPIPE")]
    for turn, (number, fault) in enumerate(cases if os.environ.get("NODESTRAP_EXHAUSTIVE") else cases[::9], 2):
        configure(f"v{turn}")
        result, log = node.traced_apply(f"-e inject=sendto:{fault}:when={number}")
        note = f"{fault} at call {number}: {result.stderr}"
        assert "panicked" not in result.stderr, note
        if result.returncode == 1:
            assert "D-Bus" in result.stderr, note
        node.put(CONFIG, INVALID)
        node.run("nodestrap apply", status=2)
        is_new = f"v=v{turn}" in node.read(DROP_IN)
        if result.returncode == 0:
            assert is_new, note
        current = f"v{turn}" if is_new else current
        assert f"v={current}\n" in node.read(DROP_IN) and f'"/{current}"' in node.read(CONTAINERD_CONFIG), note
        assert node.show("kubelet", "NeedDaemonReload") == "no", note
        node.comes_to_run(current)
        tally["new" if is_new else "old"] += 1
        # The number of calls varies from run to run, so a fault at a late one may never be injected.
        evidence = "killed by SIGKILL" if fault == "signal=KILL" else "(INJECTED)"
        tally[fault] += evidence in log
    assert tally["old"] and tally["signal=KILL"] and tally["error=EPIPE"], tally
    print(f"{len(cases) // 2} calls: {dict(tally)}")


def test_recovery_starts_a_kubelet_that_the_undone_change_left_dead(node):
    node.put("/etc/systemd/system/kubelet.service.d/30-once.conf", "[Service]\nRestart=no\n")
    node.apply("one")
    node.configure("unwell")
    run = node.spawn("echo $$ >/run/apply.pid; exec nodestrap apply")
    wait_for("the new kubelet", lambda: "=unwell" in node.out("systemctl status --full kubelet | grep python3"))
    node.run("kill -KILL $(cat /run/apply.pid); systemctl kill --signal=KILL kubelet")
    run.wait()
    wait_for("kubelet to fail", lambda: node.show("kubelet", "ActiveState") == "failed")
    node.put(CONFIG, INVALID)
    assert "[run-undone]" in node.run("nodestrap apply", status=2).stderr
    node.comes_to_run("one")


def test_a_change_cut_by_a_power_loss_is_undone_before_kubelet_starts(node):
    node.apply("one")
    node.configure("cut")
    node.run("strace -o /dev/null -e inject=/^rename:signal=KILL:when=3 nodestrap apply", status=None)
    assert "v=cut" in node.read(DROP_IN)
    node.put(CONFIG, INVALID)
    node.run("systemctl daemon-reload")
    assert node.reboot()["finding"]["code"] == "config-invalid"
    node.comes_to_run("one")


def test_kubelet_starts_from_the_files_in_place_while_metadata_is_down(node, imds):
    node.configure("one", aws=True)
    assert node.restart_unit()["ok"]
    pids = node.pids()
    imds.fail("*", 503)
    assert not node.restart_unit()["ok"] and node.pids() == pids
    assert not node.reboot()["ok"]
    node.comes_to_run("one")
    imds.faults.clear()
    wait_for("a later try to succeed", lambda: node.status()["ok"], 60)
    assert node.verdicts() == ["good"]


def clone(node, imds):
    node.configure("{instance-id}", aws=True)
    assert node.restart_unit()["ok"]
    node.put(CERTIFICATE, "the first machine's")
    node.run("systemctl stop nodestrap kubelet")
    imds.items["instance-id"] = "i-0fedcba9876543210"


def test_a_clone_starts_under_its_own_name_without_the_certificate(node, imds):
    clone(node, imds)
    assert node.reboot()["ok"] and node.running() == "i-0fedcba9876543210"
    node.run(f"test ! -e {CERTIFICATE}")


def test_a_clone_that_cannot_reach_metadata_does_not_start(node, imds):
    node.run("mount -t tmpfs tmpfs /sys/class")
    node.put(DMI, "11111111-1111-1111-1111-111111111111\n")
    clone(node, imds)
    node.put(DMI, "22222222-2222-2222-2222-222222222222\n")
    imds.fail("*", 503)
    assert not node.reboot()["ok"]
    assert [node.show("kubelet", name) for name in ("ActiveState", "ConditionResult")] == ["inactive", "no"]
    imds.faults.clear()
    wait_for("the clone's own kubelet", lambda: node.running() == "i-0fedcba9876543210", 60)


def test_a_bad_config_that_comes_with_a_stop_and_start_is_rolled_back(node, imds):
    node.run("mount -t tmpfs tmpfs /sys/class")
    node.put(DMI, "11111111-1111-1111-1111-111111111111\n")
    node.configure("one", aws=True)
    assert node.restart_unit()["ok"]
    node.put(DMI, "22222222-2222-2222-2222-222222222222\n")
    node.configure("exits", aws=True)
    assert node.reboot()["finding"]["code"] == "rolled-back"
    assert node.running() == "one"
    assert node.reboot()["finding"]["code"] == "generation-rejected"
    node.comes_to_run("one")


def test_a_clone_stays_held_when_it_loses_systemd_in_its_first_apply(node, imds):
    clone(node, imds)
    node.run(f"mkdir /run/kubelet-copy; cp -a /var/lib/nodestrap /var/lib/kubelet {DROP_IN} /run/kubelet-copy/")
    reload = next(number for _, number, line in calls(node.traced_apply()[1]) if "Reload" in line)
    node.run(
        f"systemctl stop kubelet; cd /run/kubelet-copy; cp -a nodestrap kubelet /var/lib/; cp *.conf {DROP_IN}; "
        "systemctl daemon-reload"
    )
    assert node.traced_apply(f"-e inject=sendto:error=EPIPE:when={reload}")[0].returncode == 1
    node.run(f"test -e {HOLD} -o ! -e {CERTIFICATE}")


def test_a_warm_pool_instance_is_prepared_and_joins_on_a_later_boot(node, imds):
    imds.items["autoscaling/target-lifecycle-state"] = "Warmed:Stopped"
    node.configure("one", aws=True)
    status = node.reboot()
    assert (status["ok"], status["finding"]["code"], node.verdicts()) == (True, "warm-pool", ["held"])
    node.run("systemctl start kubelet")
    assert node.show("kubelet containerd", "ActiveState").split() == ["inactive", "active"]
    assert "v=one" in node.read(DROP_IN) and "Started" not in node.journal("kubelet")

    imds.fail("*", 503)
    assert not node.reboot()["ok"] and node.show("kubelet", "ActiveState") == "inactive"
    imds.faults.clear()
    imds.items["autoscaling/target-lifecycle-state"] = "InService"
    assert node.reboot()["ok"] and (node.running(), node.verdicts()) == ("one", ["good"])


def test_logind_allows_the_shutdown_grace_period_despite_a_distributions_drop_in(node):
    delay = "busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
    delay += " InhibitDelayMaxUSec"
    theirs = "[Login]\nInhibitDelayMaxSec=30\n"
    node.put("/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf", theirs)
    node.run("systemctl restart systemd-logind")
    assert node.out(delay) == "t 30000000"
    node.apply("one", more='[kubelet.config]\nshutdownGracePeriod = "90s"\n')
    wait_for("logind to take it up", lambda: node.out(delay) == "t 90000000")


def test_doctor_names_a_logind_drop_in_that_still_wins(node):
    node.put("/etc/systemd/logind.conf.d/zzz-last.conf", "[Login]\nInhibitDelayMaxSec=30\n")
    node.apply("one", more='[kubelet.config]\nshutdownGracePeriod = "90s"\n')
    node.run("systemctl restart systemd-logind")
    assert "zzz-last.conf" in node.run("nodestrap doctor", status=None).stdout


def test_doctor_does_not_blame_metadata_while_the_machine_itself_gives_no_answer(node, imds):
    def codes():
        findings = json.loads(node.run("nodestrap doctor --output json", status=1).stdout)["findings"]
        return [each["code"] for each in findings if each["code"] in ("check-incomplete", "metadata-unreachable")]

    node.configure("one", aws=True)
    node.run("nodestrap apply")
    imds.fail("*", 503)
    assert codes()[0] == "metadata-unreachable"
    bus = node.show("dbus", "MainPID")
    node.run(f"kill -STOP {bus}")
    try:
        assert codes()[:2] == ["check-incomplete", "metadata-unreachable"]
    finally:
        node.run(f"kill -CONT {bus}")


def test_a_bus_that_goes_away_in_mid_change_is_named_and_the_old_config_runs_again(node):
    node.apply("one")
    node.configure("unwell")
    run = node.spawn("nodestrap apply")
    run.wait_for("the new kubelet", lambda: "=unwell" in node.out("systemctl status --full kubelet | grep python3"))
    node.run("systemctl restart dbus")
    assert run.wait(90) == 1 and "D-Bus" in run.output()
    assert "v=one" in node.read(DROP_IN)
    node.put(CONFIG, INVALID)
    wait_for("a recovery", lambda: node.run("nodestrap apply", status=2))
    node.comes_to_run("one")
