"""The proxy's units under a real systemd."""

import json

import pytest
from proxy_bed import OK, Upstream, get, load, receive, send

from testbed import Cert, Container, wait_for

UNIT = "nodestrap-proxy.service"
DROP_IN = f"/run/systemd/system/{UNIT}.d/test.conf"


@pytest.fixture(scope="module")
def control_plane_node():
    """Set up as docs/proxy.md says, with the user that the packages create."""
    ca = Cert.authority("kubernetes", key_type="rsa", encoding="traditional")
    with Container() as node, Upstream(ca, ("127.0.0.1", 6443), sans=["kubernetes"]) as node.upstream:
        node.run("echo 'u nodestrap-proxy' | systemd-sysusers -")
        node.put("/etc/kubernetes/pki/ca.crt", ca.pem)
        node.put("/etc/kubernetes/pki/ca.key", ca.key_pem, 0o600)
        node.put("/etc/nodestrap/config.d/proxy.toml", '[proxy]\nserver-name = "kubernetes"')
        node.run("nodestrap proxy cert")
        yield node


@pytest.fixture
def node(control_plane_node):
    yield control_plane_node
    print(control_plane_node.journal(UNIT))
    control_plane_node.run(
        f"systemctl stop nodestrap-proxy.socket {UNIT}; rm -f {DROP_IN} /etc/nodestrap/config.toml; "
        "systemctl daemon-reload; journalctl --rotate --vacuum-time=1us"
    )


def test_it_is_ready_when_started_and_has_no_privileges(node):
    node.run(f"systemctl start {UNIT}")
    assert get() == OK
    status = node.read(f"/proc/{node.show(UNIT, 'MainPID')}/status")
    assert f"Uid:\t{node.out('id -u nodestrap-proxy')}\t" in status and "CapBnd:\t0000000000000000" in status
    node.run(f"systemd-analyze security --threshold=15 {UNIT}")
    node.run(f"systemctl stop {UNIT}")
    assert (node.show(UNIT, "Result"), node.show(UNIT, "ExecMainStatus")) == ("success", "0")


def test_it_sees_a_renewed_certificate_under_load(node):
    node.run(f"systemctl start {UNIT}")
    with load():
        assert node.out("stat -c %U:%G:%a /etc/nodestrap/proxy/client.key") == "root:nodestrap-proxy:640"
        node.run("nodestrap proxy cert --group=renewed")
        wait_for("the new certificate", lambda: node.upstream.seen[-1].group == "renewed", 10)
    assert node.show(UNIT, "NRestarts") == "0"


def test_the_socket_starts_it_and_holds_probes_while_it_is_away(node):
    node.run("systemctl start nodestrap-proxy.socket")
    assert node.show(UNIT, "ActiveState") == "inactive"
    assert get() == OK
    node.run(f"systemctl stop {UNIT}")
    assert [receive(caller) for caller in [send() for _ in range(5)]] == [OK] * 5


def test_the_watchdog_is_fed_and_replaces_a_frozen_proxy(node):
    node.put(DROP_IN, "[Service]\nWatchdogSec=4s\nWatchdogSignal=KILL\nRestartSec=0")
    node.run(f"systemctl daemon-reload; systemctl start {UNIT}")
    pid, first = node.show(UNIT, "MainPID"), int(node.show(UNIT, "WatchdogTimestampMonotonic"))
    wait_for("feeding", lambda: int(node.show(UNIT, "WatchdogTimestampMonotonic")) > first + 1_000_000, interval=0.3)
    assert node.show(UNIT, "MainPID") == pid
    node.run(f"kill -STOP {pid}")
    wait_for("a restart", lambda: node.show(UNIT, "NRestarts") == "1", interval=0.3)
    assert wait_for("an answer", get) == OK and "Watchdog timeout" in node.journal(UNIT)


def test_node_config_that_it_may_read_only_in_part_does_not_stop_it(node):
    node.put("/etc/nodestrap/config.toml", '[cluster]\napi-server = "https://127.0.0.1:6443"')
    node.put("/etc/nodestrap/config.d/token.toml", '[cluster]\nbootstrap-token = "abcdef.0123456789abcdef"', 0o600)
    node.run(f"systemctl start {UNIT}")
    assert get() == OK


def test_doctor_names_a_wrong_server_name(node):
    def found():
        findings = json.loads(node.run("nodestrap doctor --output json --set cloud.provider=none", status=None).stdout)
        return [each for each in findings["findings"] if each["code"] == "upstream-unwell"]

    node.run(f"systemctl start {UNIT}")
    assert found() == []
    settings = "/etc/nodestrap/config.d/proxy.toml"
    try:
        node.run(f"sed -i s/kubernetes/other.example.test/ {settings}; systemctl restart {UNIT}")
        (finding,) = found()
    finally:
        node.run(f"sed -i s/other.example.test/kubernetes/ {settings}")
    assert finding["severity"] == "error" and "other.example.test" in finding["summary"]
