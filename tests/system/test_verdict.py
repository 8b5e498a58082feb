"""Where a failed join shows under a real systemd. kubelet and containerd are stand-ins; the API server is real."""

import json

import pytest
from scratch_node import BASE, TOKEN
from stand_in_node import DAEMON_PROGRAM

from testbed import REPOSITORY, Container, ControlPlane, wait_for

CAUSE, REMEDY = "does not accept kubelet's token (401)", "Create a new one (`kubeadm token create`)"
CLUSTER = """
[cluster]
api-server = "{plane.url}"
ca-data = '''{plane.ca.pem}'''
bootstrap-token = "{token}"
[apply]
count = 1
timeout = "1s"
"""


@pytest.fixture(scope="module")
def node():
    """The unit has failed to join with a token that the cluster does not know, and goes on trying."""
    with ControlPlane(controllers=["csrapproving"]) as plane, Container() as node:
        for name in ("kubelet", "containerd"):
            node.put(f"/usr/bin/{name}", DAEMON_PROGRAM, 0o755)
            unit = f"[Service]\nExecStart=/usr/bin/{name}\nRuntimeDirectory={name}\n"
            node.put(f"/usr/lib/systemd/system/{name}.service", unit)
        node.copy(REPOSITORY / "packaging/nodestrap.catalog", "/usr/lib/systemd/catalog/nodestrap.catalog")
        node.put("/etc/nodestrap/config.toml", BASE + CLUSTER.format(plane=plane, token=TOKEN), 0o600)
        node.run("journalctl --update-catalog; systemctl daemon-reload; systemctl start nodestrap")
        node.verdict(120)
        node.run("journalctl --sync")
        yield node


def test_the_status_file_says_how_far_it_got(node):
    verdict = node.verdict()
    assert (verdict["ok"], verdict["reached"], verdict["finding"]["code"]) == (False, "kubelet", "token-rejected")
    assert [each["step"] for each in verdict["steps"]] == ["files", "containerd", "kubelet"]


def test_the_journal_has_cause_and_remedy_on_one_line_and_the_catalog_explains(node):
    lines = node.out("journalctl --all -xu nodestrap").splitlines()
    (index,) = (index for index, line in enumerate(lines) if CAUSE in line)
    assert REMEDY in lines[index]
    assert lines[index + 1].endswith("Subject: The bootstrap token is wrong or has expired.")


def test_the_message_id_finds_it(node):
    command = node.out("nodestrap explain token-rejected").rpartition("In the journal: ")[2]
    assert command.startswith("journalctl MESSAGE_ID=")
    entry = json.loads(node.out(f"{command} -o json"))
    assert (entry["PRIORITY"], entry["NODESTRAP_CODE"]) == ("3", "token-rejected")
    assert CAUSE in entry["MESSAGE"]


def test_systemctl_status_and_nodestrap_status_show_it(node):
    (line,) = (line for line in node.out("systemctl status --full nodestrap").splitlines() if "Status:" in line)
    assert CAUSE in line and REMEDY in line
    assert CAUSE in node.out("nodestrap status")


def test_the_console_shows_it(node):
    wait_for("the console", lambda: CAUSE in (node.dir / "console.log").read_text(errors="replace"))


def test_any_user_can_ask_for_status_and_doctor(node):
    nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups nodestrap"
    screen = node.out(f"{nobody} status")
    assert CAUSE in screen and "needs root" in screen
    findings = json.loads(node.run(f"{nobody} doctor --output json", status=None).stdout)["findings"]
    codes = {finding["code"] for finding in findings}
    assert "check-incomplete" in codes, findings
    assert not codes & {"credentials-file", "config-invalid", "state-damaged", "containerd-down"}, findings


def test_doctor_agrees_with_the_verdict(node):
    first = json.loads(node.run("nodestrap doctor --output json", status=1).stdout)["findings"][0]
    assert first == node.verdict()["finding"]
