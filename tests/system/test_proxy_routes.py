"""Only health goes up, as an upstream that records every request sees it."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from proxy_bed import (
    OK,
    OWN,
    bed_fixture,  # noqa: F401
    get,
    raw,
)

PATHS = ["/healthz", "/readyz", "/livez"]
OTHER_PATHS = r"""
    / * /api /metrics /version /api/v1/secrets /api/healthz /api?/healthz /healthzz /HEALTHZ /healthz/ //healthz
    /./healthz /%68ealthz /healthz%00 /healthz%20 /healthz%3fverbose /healthz;a /healthz. /healthz\..\api /héalthz
    /healthz/.. /healthz/../api /healthz/%2e%2e/api /healthz/.%2e/api /healthz%2f..%2fapi /healthz/%252e%252e/api
    /healthz/..;/api /healthz/%c0%ae%c0%ae/api /readyz/etcd/../../api /readyz/etcd%2f..%2f..%2fapi /readyz//etcd
    /readyz/etcd/ /readyz/./etcd /readyz/etcd\..\..\api /readyz/etcd%0d%0aA:b /readyz/etcd;a /readyzetcd
    http://127.0.0.1/api http://healthz /.kube-apiserver-healthcheck/../api /.kube-apiserver-healthcheck/readyz
""".split()
QUERIES = {
    "": [],
    "verbose&watch=1&timeout=1s&%76erbose=1": [],
    "Exclude=a&exclude[]=a&exclude%00=a&xexclude=a&a=1;exclude=b": [],
    "exclude=etcd&verbose=1&exclude=etcd-readiness": ["etcd", "etcd-readiness"],
    "%65xclude=poststarthook/a": ["poststarthook/a"],
    "exclude=a%26verbose%3d1": ["a&verbose=1"],
    "exclude=a%2526verbose": ["a%26verbose"],
    "exclude=a;verbose": ["a;verbose"],
    "exclude=a?verbose": ["a?verbose"],
    "exclude=a#&verbose": ["a"],
    "exclude=a+HTTP/1.1%0d%0aImpersonate-User:%20b%00": ["a HTTP/1.1\r\nImpersonate-User: b\0"],
}


def statuses(request):
    return [int(status) for status in re.findall(rb"HTTP/1\.[01] (\d+)", raw(request.encode()))]


def test_the_three_paths_go_up_and_its_own_does_not(bed):
    with bed.proxy():
        assert [get(path) for path in [*PATHS, OWN]] == [OK] * 4
        assert statuses("GET /livez HTTP/1.0\r\n\r\n") == [200]
    assert [seen.line for seen in bed.upstream.seen] == [f"GET {path} HTTP/1.1" for path in [*PATHS, "/livez"]]


def test_head_goes_up_as_get_and_comes_back_without_a_body(bed):
    bed.upstream.answer = (500, "unwell")
    with bed.proxy():
        reply = raw(b"HEAD /readyz HTTP/1.1\r\nHost: a\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 500") and reply.endswith(b"\r\n\r\n")
    assert [seen.line for seen in bed.upstream.seen] == ["GET /readyz HTTP/1.1"]


@pytest.mark.parametrize("widened", ["false", "true"])
def test_no_other_path_goes_up_however_it_is_encoded(bed, widened):
    with bed.proxy(allow_single_checks=widened, allow_verbose=widened):
        found = {path: statuses(f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n") for path in OTHER_PATHS}
    assert (found, bed.upstream.seen) == (dict.fromkeys(OTHER_PATHS, [404]), [])


def test_other_methods_are_refused(bed):
    with bed.proxy():
        for method in "POST PUT PATCH DELETE OPTIONS TRACE CONNECT get".split():
            assert [get(path, method)[0] for path in ("/readyz", OWN, "/api")] == [405, 405, 404], method
        assert b"allow: get, head" in raw(b"POST /livez HTTP/1.1\r\n\r\n").lower()
    assert bed.upstream.seen == []


def test_of_the_query_only_exclude_goes_up(bed):
    with bed.proxy():
        for query, excluded in QUERIES.items():
            assert statuses(f"GET /readyz?{query} HTTP/1.1\r\nHost: a\r\n\r\n") == [200], query
            target = bed.upstream.targets[-1]
            assert re.fullmatch(r"/readyz([?&]exclude=[\w%+.-]*)*", target)
            assert parse_qsl(urlsplit(target).query) == [("exclude", name) for name in excluded]
    assert len(bed.upstream.seen) == len(QUERIES)


def test_no_header_body_or_host_of_the_caller_goes_up(bed):
    inner = "GET /api HTTP/1.1\r\nHost: a\r\n\r\n"
    endings = [
        "Authorization: Bearer a\r\nImpersonate-User: a\r\nX-Remote-User: a\r\nCookie: a\r\nUser-Agent: a\r\n\r\n",
        "X-HTTP-Method-Override: DELETE\r\nX-Original-URL: /api\r\nAccept-Encoding: gzip\r\n\r\n",
        "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n",
        f"Content-Length: {len(inner)}\r\n\r\n{inner}",
        f"Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n{len(inner):x}\r\n{inner}\r\n0\r\n\r\n",
    ]
    with bed.proxy():
        for ending in endings:
            assert statuses(f"GET http://127.0.0.1:1/readyz HTTP/1.1\r\nHost: a.test\r\n{ending}") == [200], ending
        assert statuses(f"GET /readyz HTTP/1.1\r\n\r\n{inner}") == [200, 404]
    own = {"host": bed.upstream.url.removeprefix("https://"), "user-agent": "nodestrap-proxy"}
    assert [(seen.line, seen.headers) for seen in bed.upstream.seen] == [("GET /readyz HTTP/1.1", own)] * 6


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["/livez"]),
        ({"allow_verbose": "true"}, ["/livez?verbose"]),
        ({"allow_single_checks": "true"}, ["/livez", "/readyz/etcd", "/livez/poststarthook/rbac/bootstrap-roles"]),
    ],
)
def test_verbose_and_single_checks_each_need_their_setting(bed, settings, expected):
    with bed.proxy(**settings):
        for target in ("/livez?verbose=1", "/readyz/etcd", "/livez/poststarthook/rbac/bootstrap-roles"):
            get(target)
    assert bed.upstream.targets == expected
