"""`nodestrap wait`."""

import itertools
import json
import time

import pytest
from proxy_bed import OK, Upstream

from testbed import Cert, nodestrap, spawn_nodestrap, wait_for

UNWELL = (500, "[+]ping ok\n[-]etcd failed: reason withheld\n")


@pytest.fixture
def server():
    with Upstream() as server:
        yield server


@pytest.mark.parametrize(("count", "checks"), [(0, 0), (1, 2), (2, 5), (3, 9)])
def test_it_needs_so_many_successes_in_a_row(server, count, checks):
    script = iter([UNWELL, OK, (302, ""), OK, OK, UNWELL, OK, (202, ""), OK, OK])
    server.answer = lambda: next(script)
    done = nodestrap("wait", f"{server.url}/readyz?a=b", "--count", count, "--interval=1ms", "--output=json")
    assert server.targets == ["/readyz?a=b"] * checks
    assert json.loads(done.stdout) == {"ok": True, "count": count}


def test_checks_are_an_interval_apart_and_none_follows_the_last(server):
    times = []
    server.answer = lambda: times.append(time.monotonic()) or OK
    nodestrap("wait", server.url, "--count=3", "--interval=200ms")
    assert [b - a >= 0.2 for a, b in itertools.pairwise(times)] == [True, True]
    assert nodestrap("wait", server.url, "--interval=1h").stdout == ""


def test_it_waits_for_a_server_that_is_not_there_yet():
    with spawn_nodestrap("wait", "http://127.0.0.1:3990/", "--interval=10ms") as waiting:
        wait_for("a refusal", lambda: "refused" in waiting.output())
        with Upstream(address=("127.0.0.1", 3990)):
            assert waiting.wait() == 0
    assert waiting.output().count("refused") == 1


def test_a_timeout_exits_1_with_the_last_cause(server):
    server.answer = lambda: UNWELL if server.seen else (503, "starting")
    last = nodestrap("wait", server.url, "--interval=20ms", "--timeout=2s", status=1).stderr.splitlines()[-1]
    assert "timed out after 2s" in last and "500" in last and "failing: etcd" in last


def test_the_timeout_cuts_a_hanging_check_short(server):
    server.gate.clear()
    assert "no answer" in nodestrap("wait", server.url, "--timeout=300ms", status=1).stderr


def test_a_password_in_the_url_is_not_printed(server):
    server.answer = UNWELL
    error = nodestrap("wait", server.url.replace("//", "//user:hunter2@"), "--timeout=500ms", status=1).stderr
    assert "timed out" in error and "hunter2" not in error


def test_https_verifies_the_server_and_can_present_a_certificate(ca):
    client = ca.issue("waiter")
    identity = ["--client-cert", client.path, "--client-key", client.key_path]
    with Upstream(ca) as server:
        with spawn_nodestrap("wait", server.url, "--ca-cert", Cert.authority("other").path, *identity) as waiting:
            waiting.wait_for("a refusal", lambda: "invalid peer certificate" in waiting.output())
        nodestrap("wait", server.url, "--ca-cert", ca.path, *identity)
    assert [seen.client for seen in server.seen] == ["waiter"]


@pytest.mark.parametrize(
    "args",
    [
        "localhost:1/healthz",
        "http://127.0.0.1:1 --count=-1",
        "http://127.0.0.1:1 --interval=soon",
        "https://127.0.0.1:1 --ca-cert=/nowhere",
        "https://127.0.0.1:1 --client-cert=/dev/null",
    ],
)
def test_bad_arguments_exit_2(args):
    assert nodestrap("wait", *args.split(), status=2).stdout == ""


@pytest.mark.parametrize("url", ["127.0.0.1:3990/readyz", "localhost:3990/readyz"])
def test_a_url_without_its_scheme_is_told_how_to_look(url):
    assert "with http:// or https://" in nodestrap("wait", url, status=2).stderr
