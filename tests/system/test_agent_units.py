"""The agent's and the labeler's shipped units under real systemd."""

from spot_node import LIFECYCLE_STATE, REBALANCE, after, light_control_plane

from testbed import REPOSITORY, wait_for
from testbed.aws_api import AwsApi

AGENT, LABELER = "nodestrap-agent", "nodestrap-labeler"
CONFIG = "/etc/nodestrap/config.toml"
ON_AWS = 'cloud.provider = "aws"\nagent.poll-interval = "20ms"\n'


def wait_state(container, unit, state):
    wait_for(f"{unit} to be {state}", lambda: container.show(unit, "ActiveState") == state, 60, 0.2)


def test_the_agent_rests_without_a_config_and_is_not_restarted_on_a_bad_one(container, imds):
    container.put("/run/nodestrap/kept", "")
    before = container.out("ls -A /var/lib")
    container.run(f"systemctl start {AGENT}")
    wait_state(container, AGENT, "inactive")
    assert "no config" in container.journal(AGENT) and container.out("ls -A /var/lib") == before
    container.run("test -e /run/nodestrap/kept")

    container.put(CONFIG, "no-such-key = 1\n")
    container.run(f"systemctl start {AGENT}", status=None)
    wait_state(container, AGENT, "failed")
    assert [container.show(AGENT, name) for name in ("ExecMainStatus", "NRestarts")] == ["2", "0"]


def test_the_agent_makes_its_directories_and_leaves_them_when_it_stops(container, imds):
    imds.items[REBALANCE] = {"noticeTime": after(0)}
    container.put(CONFIG, ON_AWS + 'agent.hook = [{ command = ["touch", "/etc/x"] }]\n')
    container.run(f"systemctl start {AGENT}")
    wait_for("the hook to be refused", lambda: "Read-only file system" in container.journal(AGENT), 60, 0.2)
    container.run(f"systemctl stop {AGENT}")
    assert "rebalance" in container.read("/run/nodestrap/notices.json")
    assert "rebalance" in container.read("/var/lib/nodestrap/agent.json")
    assert container.out("stat -c %a /var/lib/nodestrap") == "700"


def test_the_agent_has_a_warm_node_applied_again_when_it_enters_service(container, imds):
    imds.items[LIFECYCLE_STATE] = "Warmed:Running"
    container.put(CONFIG, ON_AWS)
    container.put("/run/nodestrap/hold", "")
    stand_in = "[Service]\nType=oneshot\nExecStart=\nExecStart=rm /run/nodestrap/hold\n"
    container.put("/etc/systemd/system/nodestrap.service.d/stand-in.conf", stand_in)
    container.run(f"systemctl daemon-reload; systemctl start {AGENT}")
    wait_for("polls", lambda: imds.count(LIFECYCLE_STATE) > 3, 60)
    assert container.show("nodestrap", "ActiveState") == "inactive"
    imds.items[LIFECYCLE_STATE] = "InService"
    wait_state(container, "nodestrap", "active")


def test_the_labeler_works_as_its_own_user_with_the_instance_role(container, imds):
    with light_control_plane() as plane, AwsApi() as aws:
        plane.kubectl("apply", "-f", REPOSITORY / "examples/labeler/rbac.yaml")
        aws.instances["i-0abc"] = "spot"
        plane.create_node(providerID="aws:///us-east-1a/i-0abc")
        container.run("systemd-sysusers -", input=(REPOSITORY / "packaging/nodestrap.sysusers").read_text())
        container.put(CONFIG, ON_AWS, 0o600)
        container.put("/etc/ssl/certs/ca-certificates.crt", plane.ca.pem)  # the AWS client needs a trust store
        container.put(path := "/etc/nodestrap/labeler.kubeconfig", plane.kubeconfig(plane.ca.issue(LABELER)), 0o640)
        container.run(f"chgrp {LABELER} {path}; systemctl start {LABELER}")
        labels = wait_for("a label", lambda: plane.node()["metadata"]["labels"], 60)
        assert labels == {"node-role.kubernetes.io/spot-worker": "true"}
        assert container.out(f"stat -c %U /proc/{container.show(LABELER, 'MainPID')}") == LABELER
