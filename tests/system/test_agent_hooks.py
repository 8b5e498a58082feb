"""The agent's hooks and metrics listener, none of which may stand in the way of a drain."""

import json
import queue
import re
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from spot_node import METRICS, REBALANCE, SPOT, SpotNode, after, light_control_plane, spot

from testbed.imds import INSTANCE_ID


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture
def node(plane, imds, tmp_path):
    with SpotNode.made(plane, imds, tmp_path) as node:
        yield node


@pytest.fixture
def webhook():
    """Its `posts` queue gets each path and body. Paths below /broken get an error."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.put((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(500 if self.path.startswith("/broken") else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.url = queue.Queue(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def command(script, timeout="30s"):
    return f'[[agent.hook]]\ncommand = {json.dumps(["sh", "-c", script])}\ntimeout = "{timeout}"\n'


def url(address):
    return f'[[agent.hook]]\nurl = "{address}"\n'


def test_a_command_and_a_webhook_get_the_notice(node, imds, webhook):
    node.start(command(f'echo "$NODESTRAP_NOTICE" >{node.root}/told') + url(f"{webhook.url}/chat"))
    imds.items[SPOT] = notice = spot()
    told = node.wait("the command", lambda: json.loads((node.root / "told").read_text()))
    assert told == {
        "source": "spot",
        "id": "terminate",
        "event": "terminate",
        "time": notice["time"],
        "until": None,
        "node": node.name,
        "instance-id": INSTANCE_ID,
        "text": f"{node.name}: spot notice: terminate at {notice['time']}",
    }
    assert webhook.posts.get(timeout=60) == ("/chat", told)


def test_a_lasting_notice_is_told_once_even_across_a_restart(node, imds):
    hook, runs = command(f"echo >>{node.root}/runs"), node.root / "runs"
    imds.items[REBALANCE] = {"noticeTime": after(-60)}
    node.start(hook)
    node.wait_condition("RebalanceRecommendation")
    node.wait("the hook", runs.read_text)
    node.start(hook)
    log = node.agent.output()
    node.settle()
    assert node.agent.output() == log and log.count("rebalance notice") == 1
    assert (runs.read_text(), node.events()) == ("\n", [("Warning", "RebalanceRecommendation")])
    imds.items[REBALANCE] = {"noticeTime": after(0)}
    node.wait("the next notice's hook", lambda: runs.read_text() == "\n\n")


def test_failing_and_hanging_hooks_delay_nothing_and_leak_no_url(node, imds, webhook):
    pod, gate = node.pod("web"), node.root / "gate"
    waiting = command(f"for _ in $(seq 600); do [ -e {gate} ] && exit; sleep 0.2; done", "10m")
    missing = '[[agent.hook]]\ncommand = ["/no/such/program"]\n'
    node.start(
        waiting + command("exit 3") + missing + command("exec sleep 60", "100ms") + url(f"{webhook.url}/broken/s3cr3t")
    )
    imds.items[SPOT] = spot()
    node.wait_evicted(pod)
    for index in range(1, 5):
        node.wait_log(f"agent.hook[{index}] failed")
    gate.touch()
    assert "s3cr3t" not in node.agent.output() and "agent.hook[0]" not in node.agent.output()


def test_a_hooks_output_is_not_held_in_memory(node, imds):
    def peak_mib():
        """The kernel keeps a peak only of the resident size. The bound below leaves room for the binary's pages."""
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.agent.pid}/status").read_text())[1]) / 1024

    node.start(command(f"head -c 100M /dev/zero && touch {node.root}/done"))
    before = peak_mib()
    imds.items[REBALANCE] = {"noticeTime": after(0)}
    node.wait("the hook", (node.root / "done").exists)
    assert peak_mib() < before + 50


def test_hooks_do_not_wait_for_a_hanging_api_server(node, plane, imds):
    node.start(command(f"echo >>{node.root}/runs"))
    node.wait_condition("NoNotice")
    server = plane.processes["kube-apiserver"].popen
    server.send_signal(signal.SIGSTOP)
    try:
        for count, (path, notice) in enumerate([(REBALANCE, {"noticeTime": after(0)}), (SPOT, spot())], 1):
            imds.items[path] = notice
            node.wait("the hook", lambda count=count: (node.root / "runs").read_text() == "\n" * count)
        assert "cannot report" not in node.agent.output()
    finally:
        server.send_signal(signal.SIGCONT)


def test_a_busy_metrics_port_does_not_stop_the_drain(node, imds):
    host, port = METRICS.split(":")
    imds.items[SPOT] = spot()
    node.configure()
    with socket.create_server((host, int(port))):
        node.spawn()
        node.wait_cordon()
    assert f"cannot listen on {METRICS}" in node.agent.output()


def test_the_children_of_a_hook_that_runs_out_of_time_end_with_it(node, imds):
    node.start(command(f"sleep 60 & echo $! >{node.root}/child; wait", "500ms"))
    imds.items[SPOT] = spot()
    node.wait_log("agent.hook[0] failed")
    status = Path("/proc", (node.root / "child").read_text().strip(), "status")
    node.wait("the child to end", lambda: not status.exists() or "zombie" in status.read_text(), 10)


def test_a_notice_that_comes_and_goes_runs_its_hooks_once(node, imds):
    node.start(command(f"echo >>{node.root}/runs"))
    for _ in range(3):
        imds.items[SPOT] = spot()
        node.wait_cordon()
        del imds.items[SPOT]
        node.wait_cordon(False)
    assert (node.root / "runs").read_text() == "\n"
    assert node.events().count(("Warning", "SpotInterruption")) == 1
