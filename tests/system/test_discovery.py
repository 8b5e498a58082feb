"""Finding the cluster's CA from its hash and a bootstrap token."""

import base64
import hmac
import json
import select
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
from bootstrap import CA_FILE, TOKEN, Node

from testbed import Cert, ControlPlane, kubeconfig

SPOT = ["--simulate", "spot"]
BRIEF = [*SPOT, "--set", "apply.discovery-timeout=3s"]


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controllers=["bootstrapsigner"]) as plane:
        yield plane


def config(server, token, pin):
    return f'[cluster]\napi-server = "{server}"\nbootstrap-token = "{token}"\nca-hash = "{pin}"\n'


def test_the_right_hash_and_token_give_the_ca(node, plane):
    node.boot(config(plane.url, plane.token, plane.ca.kubeadm_hash))
    assert node.read(CA_FILE) == plane.ca.pem
    whoami = plane.kubectl(
        f"--kubeconfig={node.path('/etc/kubernetes/bootstrap-kubelet.conf')}",
        f"--certificate-authority={node.path(CA_FILE)}",
        *("auth", "whoami"),
    )
    assert f"system:bootstrap:{plane.token[:6]}" in whoami.stdout


def test_a_later_run_needs_neither_the_server_nor_a_live_token(node, plane):
    node.boot(config(plane.url, plane.token, plane.ca.kubeadm_hash))
    node.boot(config("https://127.0.0.1:1", TOKEN, plane.ca.kubeadm_hash.upper()))
    assert node.read(CA_FILE) == plane.ca.pem


def test_a_wrong_hash_is_refused_with_the_real_one(node, plane, ca):
    message = node.refusal(*SPOT, config=config(plane.url, plane.token, ca.kubeadm_hash), status=1)
    assert "api-wrong-ca" in message and plane.ca.kubeadm_hash in message


def test_a_wrong_or_unknown_token_is_refused(node, plane):
    for token, cause in [(plane.token[:6] + TOKEN[6:], "does not match"), (TOKEN, "has no signature")]:
        message = node.refusal(*BRIEF, config=config(plane.url, token, plane.ca.kubeadm_hash), status=1)
        assert "token-rejected" in message and cause in message and TOKEN[7:] not in message


def test_an_unreachable_server_exits_1_with_the_cause(node, ca):
    message = node.refusal(*BRIEF, config=config("https://127.0.0.1:1", TOKEN, ca.kubeadm_hash), status=1)
    assert "api-unreachable" in message and "refused" in message


@contextmanager
def serving(cert, published, refusals=0):
    """A server that publishes this CA, rightly signed, after some refusals. Yields its URL and its requests."""

    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    info, header = kubeconfig("https://127.0.0.1", published, None), encoded(b'{"alg":"HS256","kid":"abcdef"}')
    tag = hmac.digest(TOKEN[7:].encode(), f"{header}.{encoded(info.encode())}".encode(), "sha256")
    body = json.dumps({"data": {"kubeconfig": info, "jws-kubeconfig-abcdef": f"{header}..{encoded(tag)}"}}).encode()
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(f"{self.requestline}\n{self.headers}")
            status = 403 if len(requests) <= refusals else 200
            self.wfile.write(b"HTTP/1.0 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert.path, cert.key_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_no_part_of_the_token_is_sent(node, ca):
    with serving(ca.issue("api", sans=["127.0.0.1"]), ca) as (url, requests):
        node.boot(config(url, TOKEN, ca.kubeadm_hash))
    assert len(requests) == 2  # one unverified, and one under the pinned CA
    assert not [word for word in (*TOKEN.split("."), "authorization") if word in "".join(requests).lower()]


def test_a_new_control_plane_s_first_refusals_are_waited_out(node, ca):
    with serving(ca.issue("api", sans=["127.0.0.1"]), ca, refusals=3) as (url, _):
        node.boot(config(url, TOKEN, ca.kubeadm_hash))
    assert node.read(CA_FILE) == ca.pem


@pytest.mark.parametrize("form", ['"{},{}"', '["{}", "{}"]'])
def test_either_of_two_hashes_may_match(node, ca, form):
    hashes = form.format(Cert.authority("next").kubeadm_hash, ca.kubeadm_hash)
    with serving(ca.issue("api", sans=["127.0.0.1"]), ca) as (url, _):
        node.boot(config(url, TOKEN, "HASHES").replace('"HASHES"', hashes))
    assert node.read(CA_FILE) == ca.pem


@contextmanager
def tunnel_to(port):
    """An HTTP proxy that connects every caller to this port of the loopback address. Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other_end = {server: self.connection, self.connection: server}
                while ready := select.select(other_end, [], [], 10)[0]:
                    if not (data := ready[0].recv(65536)):
                        return
                    other_end[ready[0]].sendall(data)

    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


@pytest.mark.parametrize("table", ["environment.default", "kubelet.environment"])
def test_discovery_takes_the_proxy_that_kubelet_will(node, ca, table):
    with serving(ca.issue("api", sans=["api.example.test"]), ca) as (url, _), tunnel_to(urlsplit(url).port) as proxy:
        node.boot(config("https://api.example.test", TOKEN, ca.kubeadm_hash) + f'[{table}]\nHTTPS_PROXY = "{proxy}"\n')
    assert node.read(CA_FILE) == ca.pem


def test_a_server_that_only_repeats_the_right_ca_is_not_trusted(node, ca):
    with serving(Cert.authority("other").issue("api", sans=["127.0.0.1"]), ca) as (url, requests):
        assert "api-wrong-ca" in node.refusal(*BRIEF, config=config(url, TOKEN, ca.kubeadm_hash), status=1)
    assert TOKEN[7:] not in "".join(requests)


def test_with_anonymous_access_off_the_advice_is_ca_data(node, plane):
    """Last, as it leaves the shared server without anonymous access."""
    plane.stop_apiserver()
    plane.anonymous = False
    plane.start_apiserver()
    message = node.refusal(*BRIEF, config=config(plane.url, plane.token, plane.ca.kubeadm_hash), status=1)
    assert "discovery-refused" in message and "cluster.ca-data" in message
