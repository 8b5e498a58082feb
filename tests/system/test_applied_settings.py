"""The settings of the agent, the proxy and the labeler are part of a generation."""

import urllib.request

import pytest
from proxy_bed import OK, Upstream, get
from scratch_node import BASE, INVALID, ScratchNode
from spot_node import SPOT, SpotNode, light_control_plane, spot

from testbed import Cert, Container, nodestrap, wait_for

PROXY = "nodestrap-proxy.service"


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture
def node(plane, imds, tmp_path):
    with SpotNode.made(plane, imds, tmp_path) as node:
        yield node


def apply(node, settings):
    node.configure(settings)
    nodestrap("apply", "--root", node.root)


def test_plan_shows_a_changed_table_and_names_only_its_service(tmp_path):
    node = ScratchNode(tmp_path).furnish()
    hook = '[[agent.hook]]\nurl = "https://chat.example.test/{}"\n'
    node.apply(BASE + '[agent]\nspot = "report"\n' + hook.format("planted-old"))
    changed = BASE + '[agent]\nspot = "drain"\n' + hook.format("planted-new")
    plan = node.json("plan", "--check", config=changed, status=3)
    (change,) = plan["changes"]
    assert '-spot = "report"\n+spot = "drain"' in change["diff"] and "planted" not in change["diff"]
    assert (change["mode"], plan["restarts"]) == ("0600", ["nodestrap-agent.service"])
    node.apply(changed)
    node.run("plan", "--check", config=changed)


def test_a_config_that_does_not_parse_leaves_the_agent_on_what_was_applied(node, imds):
    held, free = node.pod("held", held=True), node.pod("free")
    ran = node.root / "hook-ran"
    apply(node, f'delete-at-deadline = false\nhook = [{{ command = ["touch", "{ran}"] }}]')
    node.configure(INVALID)
    imds.items[SPOT] = spot(0)
    node.spawn()
    node.wait_evicted(free)
    node.wait("the hook", ran.exists)
    node.wait_log("disruption budget")
    node.settle()
    assert node.grace(held) is None and "no-such-key" in node.agent.output()


def test_user_data_that_cannot_be_fetched_does_not_stop_the_agent_of_an_applied_node(node, imds):
    apply(node, "")
    imds.fail("user-data", 500)
    imds.items[SPOT] = spot()
    node.spawn("--set=cloud.timeout=2s")
    node.wait_cordon()
    assert "going on without user data" in node.agent.output()


def test_after_a_rollback_the_agent_runs_on_that_generation_s_settings(node, imds):
    apply(node, 'spot = "cordon"')
    apply(node, 'spot = "report"')
    nodestrap("rollback", "--root", node.root)
    imds.items[SPOT] = spot()
    node.spawn()
    node.wait_cordon()
    assert "[agent] in the config is not in force" in node.agent.output()


def test_going_back_to_a_generation_without_settings_gives_the_agent_its_defaults(node, imds):
    node.configure()
    config = node.root / "etc/nodestrap/config.toml"
    config.write_text(config.read_text().partition("[agent]")[0])
    nodestrap("apply", "--root", node.root)
    apply(node, 'spot = "ignore"')
    nodestrap("rollback", "--root", node.root)
    imds.items[SPOT] = spot()
    node.spawn()
    node.wait_cordon()


def test_apply_and_rollback_restart_a_running_proxy_on_their_settings():
    ca = Cert.authority("kubernetes")
    config = "/etc/nodestrap/config.toml"
    with Container() as node, Upstream(ca) as upstream:
        node.run("echo 'u nodestrap-proxy' | systemd-sysusers -")
        node.put("/etc/kubernetes/pki/ca.crt", ca.pem)
        node.put("/etc/kubernetes/pki/ca.key", ca.key_pem, 0o600)
        # As on a node that awaits `kubeadm join`, so that nothing waits for kubelet.
        node.put("/usr/bin/kubelet", "#!/bin/sh\n", 0o755)
        node.put("/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet --config=/to-come\n")
        node.run(f"nodestrap proxy cert; systemctl daemon-reload; systemctl start {PROXY}")

        def serves(port):
            return wait_for(f"port {port}", lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").status)

        base = f'cloud.provider = "none"\nkubelet.version = "1.34.3"\nproxy.upstream = "{upstream.url}"\n'
        for port in (4001, 4002):
            node.put(config, base + f'proxy.listen = "127.0.0.1:{port}"\n')
            node.run("nodestrap apply")
            assert serves(port) == 200
        node.run("nodestrap rollback")
        assert serves(4001) == 200
        node.put(config, INVALID)
        node.run(f"systemctl restart {PROXY}")
        assert get(port=4001) == OK
