"""Faults made on a real node, and what `doctor` says of the node and of its log. The tests share the guest.

With CAPTURE_LOGS=1 the logs are saved in tests/logs, where test_doctor_journal.py finds them.
"""

import json
import os
from collections import Counter
from contextlib import contextmanager

import pytest
from scratch_node import CONTAINERD_CONFIG, DROP_IN

from testbed import BUSYBOX_IMAGE, REPOSITORY, Cert, Guest, nodestrap, wait_for

pytestmark = pytest.mark.guest

CONFIG = """
[cloud]
provider = "none"
[cluster]
api-server = "{plane.guest_url}"
ca-data = '''{plane.ca.pem}'''
bootstrap-token = "{plane.token}"
[kubelet]
version = "1.34.3"
[apply]
health-timeout = "240s"
"""
SETTINGS, CA = "/etc/kubernetes/kubelet/config.json", "/etc/kubernetes/pki/ca.crt"
BOOTSTRAP = "/etc/kubernetes/bootstrap-kubelet.conf"
KEPT = f"{DROP_IN} {SETTINGS} {CA} {BOOTSTRAP} {CONTAINERD_CONFIG} /var/lib/kubelet/kubeconfig /var/lib/kubelet/pki"
FORGET = "rm -r /var/lib/kubelet/kubeconfig /var/lib/kubelet/pki"
# One exit is enough, and a kubelet that starts over and over leaves an emulated machine no time for anything else.
PAUSE = {
    "/etc/systemd/system/kubelet.service.d/pause.conf": "[Service]\nRestartSec=1h\n",
    "/etc/systemd/system/containerd.service.d/pause.conf": "[Service]\nRestart=no\n",
}
EXITED = "until systemctl show -p SubState kubelet | grep -q auto-restart; do sleep 2; done"
HEALTHY = "curl -sf --retry 200 --retry-delay 1 --retry-all-errors 127.0.0.1:10248/healthz"


@pytest.fixture(scope="module")
def node(plane):
    with Guest(files=PAUSE) as guest:
        guest.put("/etc/nodestrap/config.toml", CONFIG.format(plane=plane))
        guest.put("/root/other-ca.crt", Cert.authority("other").pem)
        guest.run(f"nodestrap apply --wait ready; tar -cf /root/good.tar {KEPT}", timeout=600)
        yield guest


def doctor(node):
    """Asks again while a busy host keeps the checks from meeting their deadlines."""
    for _ in range(12):
        result = node.run("nodestrap doctor --output json", status=None)
        if "no answer within" not in result.stdout:
            break
    findings = json.loads(result.stdout)["findings"]
    assert result.returncode == any(finding["severity"] == "error" for finding in findings)
    return findings


def expect(findings, code, words):
    assert findings and findings[0]["code"] == code and words in findings[0]["summary"], json.dumps(findings, indent=1)
    assert findings[0]["remedy"]


def log(node, since=None, form="short", units="-u kubelet -u containerd"):
    options = f"--since=@{since}" if since else ""
    return node.run(f"journalctl --sync; journalctl {units} {options} -o {form}").stdout


def judge(text):
    result = nodestrap("doctor", "--journal", "-", "--output", "json", input=text, status=None)
    return json.loads(result.stdout)["findings"]


def capture(name, text, size=3000):
    """Save the last whole lines that fit, without the config dumps and the long runs of one message."""
    if os.environ.get("CAPTURE_LOGS"):
        lines, seen = [], Counter()
        for line in text.splitlines(keepends=True):
            seen[message := line.rpartition("] ")[2]] += 1
            if len(line) < 1500 and seen[message] <= 3:
                lines.append(line)
        while len("".join(lines)) > size:
            del lines[0]
        (REPOSITORY / "tests/logs").mkdir(exist_ok=True)
        (REPOSITORY / "tests/logs" / name).write_text("".join(lines))


@contextmanager
def fault(node, make, undo="true"):
    """Start kubelet with a fault in place. Gives the time from which the log is about it."""
    reload = "systemctl daemon-reload" if DROP_IN in make else "true"
    try:
        since = node.out("systemctl stop kubelet; date +%s.%6N")
        node.run(f"{make}; {reload}; systemctl start kubelet || true")
        yield since
    finally:
        node.run(f"systemctl stop kubelet; tar -C / -xf /root/good.tar; {reload}; {undo}")


def flag(text):
    return f"sed -i 's|^ExecStart=/usr/bin/kubelet|& {text}|' {DROP_IN}"


def setting(**fields):
    return f"sed -i '1a {json.dumps(fields)[1:-1]},' {SETTINGS}"


def test_a_healthy_node_and_its_log_have_no_error(node):
    capture("healthy.log", log(node, units="-u kubelet"), 30000)
    for form in ("short", "json"):
        assert judge(log(node, form=form)) == []
    # The guest's containerd is too old to pin an image.
    assert [(each["severity"], each["code"]) for each in doctor(node)] == [("warning", "sandbox-unpinned")]


def test_status_shows_the_joined_node(node):
    status = json.loads(node.out("nodestrap status --output json"))
    assert (status["node"], status["generation"], status["drift"]) == ("node1", 1, [])
    assert status["verdict"]["reached"] == "ready"
    assert [status["units"][f"{unit}.service"]["active"] for unit in ("kubelet", "containerd")] == ["active"] * 2
    assert f"expires {status['certificate-expires']}" in node.out("nodestrap status")


@pytest.mark.parametrize(
    ("code", "words", "make", "undo"),
    [
        pytest.param(*case, id=case[0])
        for case in [
            ("sysctl-wrong", "ip_forward is 0", "sysctl net.ipv4.ip_forward=0", "sysctl net.ipv4.ip_forward=1"),
            ("module-missing", "br_netfilter", "rmmod br_netfilter", "modprobe br_netfilter"),
            (
                "cni-missing",
                "/etc/cni/net.d",
                "mv /etc/cni/net.d/10-testbed.conflist /root",
                "mv /root/10-testbed.conflist /etc/cni/net.d",
            ),
            (
                "disk-full",
                "/var/log",
                "mount -t tmpfs -o size=4k full /var/log; head -c 4096 /dev/zero >/var/log/fill",
                "umount -l /var/log",
            ),
            (
                "inodes-full",
                "/var/log",
                "mount -t tmpfs -o nr_inodes=2 full /var/log; touch /var/log/fill",
                "umount -l /var/log",
            ),
            (
                "sandbox-missing",
                BUSYBOX_IMAGE,
                "ctr -n k8s.io images rm $(ctr -n k8s.io images ls -q)",
                "ctr -n k8s.io images import /opt/busybox.tar",
            ),
        ]
    ],
)
def test_a_fault_beside_a_running_kubelet(node, code, words, make, undo):
    try:
        node.run(make)
        expect(doctor(node), code, words)
    finally:
        node.run(undo)


def test_the_cgroup_drivers_differ(node):
    with fault(node, f'sed -i \'s/"systemd"/"cgroupfs"/\' {SETTINGS}'):
        node.run(HEALTHY)
        expect(doctor(node), "cgroup-driver", "cgroupfs, and containerd uses systemd")


# By code: words of the summary, how the fault is made, and what takes it away beyond putting the files back.
EXITS = {
    "swap-on": (
        "wap",
        "fallocate -l 8M /swap; chmod 600 /swap; mkswap /swap; swapon /swap",
        "swapoff /swap; rm /swap",
    ),
    "kubelet-flag": ("unknown flag: --network-plugin", flag("--network-plugin=cni")),
    "kubelet-label": ("node-role.kubernetes.io/worker", flag("--node-labels=node-role.kubernetes.io/worker=")),
    "kubelet-feature-gate": ("NoSuchGate", setting(featureGates={"NoSuchGate": True})),
    "kubelet-config-file": (SETTINGS, f"truncate -s 40 {SETTINGS}"),
    "kubelet-config-value": ("imageGCHighThresholdPercent", setting(imageGCHighThresholdPercent=200)),
    "credentials-file": (CA, f"rm {CA}"),
    "kernel-flag": ("vm/overcommit_memory", setting(protectKernelDefaults=True) + "; sysctl vm.overcommit_memory=0"),
    "checkpoint-stale": ("cpu_manager_state", setting(cpuManagerPolicy="static", reservedSystemCPUs="0")),
    "port-taken": ("10250", "systemd-run -u squatter busybox httpd -f -p 10250", "systemctl stop squatter"),
    "program-missing": ("kubelet", "mv /usr/bin/kubelet /root", "mv /root/kubelet /usr/bin"),
    "unit-fatal": ("/no/such.crt", setting(tlsCertFile="/no/such.crt", tlsPrivateKeyFile="/no/such.key")),
}


@pytest.mark.parametrize("code", EXITS)
def test_kubelet_exits(node, code):
    words, *commands = EXITS[code]
    with fault(node, *commands) as since:
        node.run(EXITED)
        text, findings = log(node, since), doctor(node)
        capture(
            f"{code}.log",
            text[: text.index("\n", text.index("Failed with result")) + 1],
            5000 if "panic: " in text else 2000,
        )
        if code == "swap-on":  # its message has several lines
            for form in ("short-iso", "cat", "json --output-fields=MESSAGE,SYSLOG_IDENTIFIER,_PID"):
                whole = log(node, since, form)
                capture(f"{code}.{form.split()[0]}.log", whole[: whole.index("\n", whole.index("Failed with res")) + 1])
    expect(findings, code, words)
    expect(judge(text), code, words)


OBSTACLES = {
    "token-rejected": (f"sed -i -E 's/\\.[0-9a-f]{{16}}/.0000000000000000/' {BOOTSTRAP}", "request: Unauthorized"),
    "api-wrong-ca": (f"cp /root/other-ca.crt {CA}", "unknown authority"),
    "api-unreachable": (f"sed -i s/:6443/:6444/ {BOOTSTRAP}", "connection refused"),
}


@pytest.mark.parametrize("code", OBSTACLES)
def test_kubelet_cannot_join(node, code):
    make, logged = OBSTACLES[code]
    with fault(node, f"{FORGET}; {make}") as since:
        node.run(HEALTHY)
        wait_for("three failed requests", lambda: log(node, since).count(logged) >= 3, 240, 5)
        wanted = ("Started kubelet", "signed certificate", "register node", "ensure lease")
        lines = log(node, since).splitlines(keepends=True)
        capture(f"{code}.log", "".join(line for line in lines if any(text in line for text in wanted)))
        expect(judge("".join(lines)), code, logged)
        expect(doctor(node), code, "10.0.2.2")


def test_kubelet_is_masked(node):
    unit = "/etc/systemd/system/kubelet.service"
    undo = f"mv /root/kubelet.service {unit}; systemctl daemon-reload"
    with fault(node, f"mv {unit} /root; systemctl mask kubelet", undo):
        expect(doctor(node), "unit-masked", "kubelet.service")


def test_kubelet_is_stopped(node):
    node.run("systemctl stop kubelet")
    expect(doctor(node), "kubelet-stopped", "not running")


def test_containerd_is_stopped(node):
    node.run("systemctl start kubelet; systemctl stop containerd")
    expect(doctor(node), "containerd-down", "containerd.sock")


@pytest.mark.parametrize(
    ("code", "words", "line", "logged"),
    [
        ("cri-disabled", "CRI", 'disabled_plugins = ["io.containerd.grpc.v1.cri"]', "kubelet.service: Failed with"),
        ("containerd-config", "TOML", "oom_score = = 1", "containerd.service: Failed with"),
    ],
    ids=["cri-disabled", "containerd-config"],
)
def test_containerd_cannot_serve(node, code, words, line, logged):
    make = f"sed -i '1i {line}' {CONTAINERD_CONFIG}; systemctl restart containerd || true"
    with fault(node, make, "systemctl restart containerd") as since:
        node.run(EXITED)
        text, findings = log(node, since), doctor(node)
        capture(f"{code}.log", text[: text.index("\n", text.index(logged)) + 1], 2000)
    expect(findings, code, words)
    expect(judge(text), code, words)


def test_faults_that_are_mended_are_forgotten(node, plane):
    node.run(f"systemctl restart containerd kubelet; {HEALTHY}")
    plane.wait_node_ready()
    wait_for("a clean report", lambda: not [each for each in doctor(node) if each["severity"] == "error"], 120, 2)
    assert judge(log(node)) == []
