"""What the proxy makes of the upstream's answers, and how it spares the upstream."""

import re
import time

from proxy_bed import (
    OK,
    OWN,
    Upstream,
    bed_fixture,  # noqa: F401
    get,
    raw,
    receive,
    send,
    start_proxy,
)

from testbed import wait_for

UNWELL = (500, "[+]ping ok\n[-]etcd failed: reason withheld\n[-]shutdown failed: reason withheld\n")


def send_all(targets):
    """Returns once the proxy has read them all: it has one thread, and takes its callers in order."""
    callers = [send(target) for target in targets]
    assert [get(OWN), get(OWN)] == [OK, OK]
    return callers


def test_status_and_body_pass_through_and_no_answer_is_served_twice(bed):
    with bed.proxy():
        for answer in [OK, UNWELL, OK, (401, "Unauthorized"), (429, ""), OK, OK]:
            bed.upstream.answer = answer
            assert get() == answer
        assert b"audit-id" not in raw(b"GET /readyz HTTP/1.1\r\n\r\n").lower()
    assert len(bed.upstream.seen) == 8
    assert len({seen.port for seen in bed.upstream.seen}) == 1


def test_identical_probes_share_the_request_in_flight(bed):
    distinct = ["/livez", "/readyz", "/readyz?exclude=etcd"]
    with bed.proxy(timeout="60s"):
        bed.upstream.gate.clear()
        callers = send_all(distinct * 20 + ["/readyz?dropped=1"])
        wait_for("three requests", lambda: len(bed.upstream.seen) >= 3)
        bed.upstream.answer = UNWELL
        bed.upstream.gate.set()
        assert [receive(caller) for caller in callers] == [OK] * 61
        assert sorted(bed.upstream.targets) == distinct
        assert get() == UNWELL


def test_a_shared_request_outlives_the_caller_that_began_it(bed):
    with bed.proxy(timeout="60s"):
        bed.upstream.gate.clear()
        first, second = send_all(["/readyz"] * 2)
        first.close()
        assert get(OWN) == OK
        bed.upstream.gate.set()
        assert (receive(second), len(bed.upstream.seen)) == (OK, 1)


def test_varied_probes_go_up_eight_at_a_time_and_do_not_hold_up_plain_ones(bed):
    with bed.proxy(timeout="60s"):
        bed.upstream.gate.clear()
        callers = send_all([*(f"/readyz?exclude={n}" for n in range(40)), "/livez"])
        wait_for("nine requests", lambda: len(bed.upstream.seen) >= 9 and "/livez" in bed.upstream.targets)
        assert len(bed.upstream.seen) == 9
        bed.upstream.gate.set()
        assert [receive(caller) for caller in callers] == [OK] * 41


def test_a_refused_connection_gives_502_until_the_upstream_is_there(bed):
    with start_proxy(bed.dir):
        assert (get()[0], get(OWN)) == (502, OK)
        with Upstream(bed.ca, ("127.0.0.1", 6443)):
            assert get() == OK
        assert get()[0] == 502


def test_a_hanging_upstream_gives_504_and_its_late_answer_is_not_used(bed):
    with bed.proxy(timeout="2s"):
        bed.upstream.gate.clear()
        assert [receive(caller)[0] for caller in send_all(["/readyz"] * 3)] == [504] * 3
        bed.upstream.answer = UNWELL
        bed.upstream.gate.set()
        assert get() == UNWELL


def test_a_kept_connection_that_the_upstream_closed_costs_no_probe(bed):
    with bed.proxy():
        for _ in range(3):
            assert get() == OK
            bed.upstream.hang_up()
        bed.upstream.answer = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"
        assert [get() for _ in range(20)] == [OK] * 20


def test_a_broken_or_oversized_reply_gives_502(bed):
    head = b"HTTP/1.1 200 OK\r\n"
    broken = [b"", b"nonsense\r\n\r\n", head + b"Content-Length: 9\r\n\r\nok", head + b"A: " + b"a" * 200_000]
    with bed.proxy():
        for answer in [*broken, (200, "a" * 65537)]:
            bed.upstream.answer = answer
            assert get()[0] == 502
        bed.upstream.answer = (200, "a" * 65536)
        assert get() == bed.upstream.answer


def test_each_change_of_health_is_logged_once_with_the_failing_checks(bed):
    with bed.proxy() as proxy:
        for answer in [OK, UNWELL, OK]:
            bed.upstream.answer = answer
            assert [get() for _ in range(5)] == [answer] * 5
    well, unwell, again = (line for line in proxy.output().splitlines() if "/readyz" in line)
    assert well == again == "/readyz is healthy"
    assert re.match("warning: .*/readyz gives 500: failing: etcd, shutdown", unwell)


def test_a_new_cause_behind_the_same_status_is_logged(bed):
    with start_proxy(bed.dir) as proxy:
        assert get()[0] == 502
        with Upstream(bed.ca, ("127.0.0.1", 6443), sans=["kubernetes"]):
            assert [get()[0] for _ in range(3)] == [502] * 3
    assert (proxy.output().count("refused"), proxy.output().count("not valid for name")) == (1, 1)


def test_an_expired_server_is_logged_once_though_the_cause_holds_the_time(bed):
    bed.upstream.use(bed.ca.issue("expired", sans=["127.0.0.1"], days=(-2, -1)), bed.ca)
    with bed.proxy() as proxy:
        assert get()[0] == 502
        time.sleep(1.1)
        assert get()[0] == 502
    assert ["expired" in line for line in proxy.output().splitlines() if "/readyz" in line] == [True]


def test_metrics_are_on_their_own_listener(bed):
    with bed.proxy(metrics_listen="127.0.0.1:3991"):
        assert [get()[0], get(OWN)[0], get("/metrics")[0], get(port=3991)[0]] == [200, 200, 404, 404]
        bed.upstream.answer = UNWELL
        get("/livez")
        lines = get("/metrics", port=3991)[1].replace("nodestrap_proxy_", "").splitlines()
    samples = {name: int(value) for name, value in (line.split() for line in lines if line[0] != "#")}
    end = bed.ca.certificate.not_valid_after_utc.timestamp()
    assert 0 <= samples.pop('certificate_expiry_seconds{role="client"}') - end < 60
    assert samples == {
        'requests_total{code="200"}': 2,
        'requests_total{code="404"}': 1,
        'requests_total{code="500"}': 1,
        "upstream_requests_total": 2,
        'upstream_healthy{path="/readyz"}': 1,
        'upstream_healthy{path="/livez"}': 0,
        'certificate_expiry_seconds{role="ca"}': end,
    }
    assert {"# TYPE requests_total counter", "# TYPE upstream_healthy gauge"} <= set(lines)


def test_one_timeout_gives_up_all_kept_connections(bed):
    with bed.proxy(timeout="2s"):
        bed.upstream.gate.clear()
        callers = send_all(["/livez", "/readyz", "/healthz"])
        wait_for("three connections", lambda: len(bed.upstream.seen) == 3)
        bed.upstream.gate.set()
        assert [receive(caller) for caller in callers] == [OK] * 3
        kept = {seen.port for seen in bed.upstream.seen}

        bed.upstream.gate.clear()
        assert get()[0] == 504
        bed.upstream.gate.set()
        assert get() == OK
        assert bed.upstream.seen[-1].port not in kept
