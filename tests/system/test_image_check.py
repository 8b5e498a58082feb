"""`image check` against a real registry, and against a stand-in for one that hands out tokens."""

import base64
import io
import json
import ssl
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from scratch_node import ScratchNode

from testbed import Registry


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """An image without layers, which is enough for one that never runs."""
    path = tmp_path_factory.mktemp("image") / "empty.tar"
    with tarfile.open(path, "w") as tar:
        for name, text in [("manifest.json", b'[{"Config": "config", "Layers": []}]'), ("config", b"{}")]:
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text))
    return path


@pytest.fixture(scope="module")
def stocked(archive):
    with Registry(5011) as registry:
        registry.digest = registry.push("team/many:v1", archive, platforms=["amd64", "arm64"], oci=True)
        registry.push("team/list:v1", archive, platforms=["amd64", "s390x"])
        registry.push("team/one:v1.0.0", archive)
        registry.push("team/flannel:v1-arm64", archive, platforms="arm64")
        registry.push("team/hyperkube-arm64:v1", archive, platforms="arm64")
        registry.push("prefix/team/below:v1", archive, platforms="arm64")
        yield registry


@pytest.fixture
def node(tmp_path):
    return ScratchNode(tmp_path)


def check(node, image, more=""):
    """The status and the detail, for arm64."""
    config = f'[images]\narch = "arm64"\npull = ["{image}"]\n{more}'
    result = node.run("image", "check", "--output", "json", config=config, status=None)
    (row,) = json.loads(result.stdout)["images"]
    assert result.returncode == (row["status"] != "ok") and "password" not in result.stdout + result.stderr
    return f"{row['status']}: {row['detail']}"


def mirror(*endpoints):
    """For a registry on a closed port."""
    return f'[[images.mirror]]\nregistry = "127.0.0.1:1"\nendpoints = {json.dumps(endpoints)}\n'


def login(host, password):
    return f'[[images.auth]]\nregistry = "{host}"\nusername = "tester"\npassword = "{password}"\n'


@pytest.mark.parametrize(
    ("image", "status", "detail"),
    [
        ("many:v1", "ok", "at http://127.0.0.1:5011/v2"),
        ("list:v1", "missing", "not built for arm64, only for amd64, s390x"),
        ("one:v1.0.0", "missing", "not built for arm64, only for amd64"),
        ("flannel:v1", "missing", "these tags exist: v1-arm64"),
        ("hyperkube:v1", "missing", "127.0.0.1:1/team/hyperkube-arm64:v1 exists"),
        ("one:v1.0.1", "missing", "the nearest tag is v1.0.0"),
        ("nothing:v1", "missing", "it is not at http://127.0.0.1:5011"),
    ],
)
def test_through_a_mirror(node, stocked, image, status, detail):
    found = check(node, f"127.0.0.1:1/team/{image}", mirror(stocked.url))
    assert found.startswith(status) and detail in found


def test_without_a_mirror_and_by_digest(node, stocked):
    assert check(node, f"{stocked.host}/team/many:gone@{stocked.digest}") == f"ok: at {stocked.url}/v2"
    assert check(node, "127.0.0.1:1/team/many:v1").startswith("failed: https://127.0.0.1:1")


def test_mirrors_are_tried_in_turn_and_a_path_is_used_as_written(node, stocked):
    mirrors = mirror("http://127.0.0.1:2", stocked.url, f"{stocked.url}/v2/prefix")
    assert check(node, "127.0.0.1:1/team/below:v1", mirrors) == f"ok: at {stocked.url}/v2/prefix"


def test_a_private_ca_and_basic_authentication(node, archive):
    with Registry(5012, auth=True, tls=True) as registry:
        registry.push("app:v1", archive, platforms="arm64")
        node.put("/ca.crt", registry.ca.pem)
        image, right = "127.0.0.1:1/app:v1", login(registry.host, registry.password)
        trusting = mirror(registry.url) + 'ca-file = "/ca.crt"\n'
        assert check(node, image, trusting + right) == f"ok: at {registry.url}/v2"
        assert "certificate" in check(node, image, mirror(registry.url) + right)
        for wrong in ("", login(registry.host, "wrong-password"), login("other.test", registry.password)):
            assert check(node, image, trusting + wrong).startswith(f"failed: {registry.url}: 401")


@contextmanager
def token_registry(context=None):
    """Yields its host, and the query and the credentials of each request for a token."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, given = urlsplit(self.path), self.headers["Authorization"]
            status, body = 200, {"manifests": [{"platform": {"os": "linux", "architecture": "arm64"}}]}
            if url.path == "/token":
                asked.append((parse_qs(url.query), given))
                body = {"access_token": "granted"}
            elif given != "Bearer granted":
                status = 401
            self.send_response(status)
            realm = f"{'https' if context else 'http'}://{host}/token"
            self.send_header("WWW-Authenticate", f'Bearer realm="{realm}",service="a,b"')
            self.send_header("Content-Length", str(len(json.dumps(body))))
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        host = f"127.0.0.1:{server.server_port}"
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield host, asked
        finally:
            server.shutdown()


def test_bearer_tokens_with_and_without_a_login(node):
    with token_registry() as (host, asked):
        for more in ("", login(host, "a-password")):
            assert check(node, "127.0.0.1:1/team/app:v1", mirror(f"http://{host}") + more).startswith("ok")
    query = {"service": ["a,b"], "scope": ["repository:team/app:pull"]}
    assert asked == [(query, None), (query, "Basic " + base64.b64encode(b"tester:a-password").decode())]


def test_a_mirror_that_wants_a_client_certificate(node, ca):
    server, client = ca.issue("mirror", sans=["127.0.0.1"]), ca.issue("node")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=ca.pem)
    context.load_cert_chain(server.path, server.key_path)
    context.verify_mode = ssl.CERT_REQUIRED
    for name, text in [("/ca.crt", ca.pem), ("/node.crt", client.pem), ("/node.key", client.key_pem)]:
        node.put(name, text)
    with token_registry(context) as (host, _):
        config = mirror(f"https://{host}") + 'ca-file = "/ca.crt"\n'
        assert check(node, "127.0.0.1:1/app:v1", config).startswith("failed")
        config += 'client-cert = "/node.crt"\nclient-key = "/node.key"\n'
        assert check(node, "127.0.0.1:1/app:v1", config) == f"ok: at https://{host}/v2"
