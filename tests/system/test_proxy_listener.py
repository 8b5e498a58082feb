"""The side that callers see: TLS, IPv6, the bounds, and stopping."""

import http.client
import os
import resource
import signal
import socket
import ssl
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from proxy_bed import (
    OK,
    OWN,
    PORT,
    Upstream,
    bed_fixture,  # noqa: F401
    connect,
    file_flags,
    get,
    raw,
    read_all,
    receive,
    send,
    start_proxy,
)

from testbed import Cert, nodestrap, run, wait_for


def get_over_tls(ca, version=ssl.TLSVersion.TLSv1_3):
    context = ca.client_context()
    context.minimum_version = context.maximum_version = version
    connection = http.client.HTTPSConnection("127.0.0.1", PORT, context=context, timeout=30)
    connection.request("GET", "/readyz")
    return receive(connection)


def test_the_listener_speaks_tls_12_and_13_and_follows_its_certificate(bed):
    serving, new_ca = bed.ca.issue("proxy", sans=["127.0.0.1"], key_type="rsa"), Cert.authority("new")
    with bed.proxy(tls_cert="/tls.crt", tls_key="/tls.key", root=serving.path.parent), connect():
        assert b"HTTP" not in raw(b"GET /readyz HTTP/1.1\r\n\r\n")
        assert get_over_tls(bed.ca, ssl.TLSVersion.TLSv1_2) == get_over_tls(bed.ca) == OK
        new = new_ca.issue("proxy", sans=["127.0.0.1"])
        serving.path.write_text(new.pem)
        serving.key_path.write_text(new.key_pem)
        assert wait_for("the new certificate", lambda: get_over_tls(new_ca), 10) == OK


def test_both_sides_speak_ipv6(bed):
    with Upstream(bed.ca, ("::1", 0)) as upstream, start_proxy(bed.dir, "--listen=[::]:3990", upstream=upstream.url):
        assert get(host="::1") == get(host="127.0.0.1") == OK


def test_by_default_it_listens_on_loopback_only_and_a_taken_port_is_an_error(bed):
    with bed.proxy() as proxy:
        sockets = [line.split()[3] for line in run("ss", "-Hltnp").stdout.splitlines() if f"pid={proxy.pid}," in line]
        assert sockets == ["127.0.0.1:3990"]
        error = nodestrap("proxy", "--root", bed.dir, *file_flags(bed.dir), status=1).stderr
        assert "cannot listen on 127.0.0.1:3990" in error


def test_an_oversized_or_malformed_head_is_refused(bed):
    with bed.proxy():
        assert raw(b"GET /readyz HTTP/1.1\r\nA: %s\r\n\r\n" % (b"a" * 20_000)).startswith(b"HTTP/1.1 431")
        assert raw(b"GET /readyz\0 HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 400")
        assert bed.upstream.seen == []
        assert raw(b"GET /readyz HTTP/1.1\r\nA: %s\r\n\r\n" % (b"a" * 8000)).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    "opening", [b"", b"GET /readyz HTTP/1.1\r\nA: ", b"GET / HTTP/1.1\r\n\r\n"], ids=["silent", "slow", "kept"]
)
def test_idle_and_slow_connections_make_way_for_probes(bed, opening):
    """With so few descriptors it holds 64 connections, and without a bound it would run out of them."""
    with bed.proxy(under=["prlimit", "--nofile=256"], timeout="60s") as proxy, ExitStack() as stack:
        bed.upstream.gate.clear()
        under_way = send("/livez")
        wait_for("the request", lambda: bed.upstream.seen)
        for _ in range(400):
            stack.enter_context(connect()).sendall(opening)
        assert get(OWN) == OK
        assert len(os.listdir(f"/proc/{proxy.pid}/fd")) < 90
        bed.upstream.gate.set()
        assert receive(under_way) == get() == OK


def test_it_holds_1024_connections_and_the_longest_idle_makes_way(bed):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with bed.proxy() as proxy, ExitStack() as stack:
        descriptors = f"/proc/{proxy.pid}/fd"
        before = len(os.listdir(descriptors))
        idle = [stack.enter_context(connect()) for _ in range(1100)]
        assert get(OWN) == OK
        assert len(os.listdir(descriptors)) - before in (1023, 1024)
        assert read_all(idle[0]) == b""


def test_a_head_must_be_whole_within_ten_seconds(bed):
    began = time.monotonic()
    with bed.proxy(), connect() as idle, connect() as slow:
        slow.sendall(b"GET /readyz HTTP/1.1\r\nA: ")
        with pytest.raises(ConnectionError):
            for _ in range(200):
                slow.sendall(b"a")
                time.sleep(0.2)
        assert time.monotonic() - began >= 10
        assert (read_all(idle), get()) == (b"", OK)


@pytest.mark.parametrize("under", [[], ["unshare", "--pid", "--kill-child"]], ids=["plain", "as-process-1"])
def test_sigterm_lets_a_probe_under_way_finish(bed, under):
    def is_refusing():
        with suppress(ConnectionRefusedError), connect():
            return False
        return True

    with bed.proxy(under=under, timeout="60s") as proxy, connect() as idle:
        pid = int(run("pgrep", "-P", proxy.pid).stdout) if under else proxy.pid
        assert (f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()) == bool(under)
        bed.upstream.gate.clear()
        under_way = send()
        wait_for("the request", lambda: bed.upstream.seen)
        os.kill(pid, signal.SIGTERM)
        wait_for("the listener to close", is_refusing)
        assert read_all(idle) == b""
        bed.upstream.gate.set()
        assert (receive(under_way), proxy.wait()) == (OK, 0)


def test_a_port_alone_stands_for_both_families(bed):
    only_v6 = Path("/proc/sys/net/ipv6/bindv6only")  # of the tests' own network namespace
    only_v6.write_text("1")
    try:
        with bed.proxy("--listen=:3990"):
            assert [get(host="127.0.0.1"), get(host="::1")] == [OK, OK]
    finally:
        only_v6.write_text("0")


def test_idle_connections_do_not_block_the_metrics(bed):
    with bed.proxy(metrics_listen="127.0.0.1:3991"), ExitStack() as idle:
        for _ in range(300):
            idle.enter_context(socket.create_connection(("127.0.0.1", 3991)))
        with urllib.request.urlopen("http://127.0.0.1:3991/metrics", timeout=10) as reply:
            assert b"nodestrap_proxy_" in reply.read()
