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
from scratch_node import CONTAINERD_CONFIG, ScratchNode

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


def test_the_machine_s_own_hosts_are_followed_unless_the_config_replaces_them(node, stocked):
    image, closed = "127.0.0.1:1/team/many:v1", "http://127.0.0.1:2"
    node.put(
        CONTAINERD_CONFIG, 'version = 3\n[plugins."io.containerd.cri.v1.images".registry]\nconfig_path = "/site"\n'
    )
    node.put("/site/_default/hosts.toml", f'server = "{stocked.url}"\n')
    assert check(node, image) == f"ok: at {stocked.url}/v2"

    own = "/site/127.0.0.1:1/hosts.toml"
    node.put(own, f'server = "{closed}"\n[host."{stocked.url}"]\ncapabilities = ["pull"]\n')
    assert "lacks the capability `resolve`" in check(node, image)
    assert check(node, f"{image}@{stocked.digest}") == f"ok: at {stocked.url}/v2"
    assert check(node, image, mirror(stocked.url)) == f"ok: at {stocked.url}/v2"
    # A mirror for every registry does not reach one that has a directory of its own.
    assert check(node, image, mirror(stocked.url).replace('"127.0.0.1:1"', '"*"')).startswith("failed")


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


PROVIDERS = """apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- name: provider
  apiVersion: credentialprovider.kubelet.k8s.io/v1
  matchImages: ["127.0.*.1:5013/team"]
  defaultCacheDuration: 12h0m0s
  args: ["a b"]
  env: [{name: OWN, value: own}]
"""


@pytest.fixture(scope="module")
def guarded(archive):
    with Registry(5013, auth=True) as registry:
        for image in ("team/one:v1", "team/two:v1", "other:v1"):
            registry.push(image, archive)
        yield registry


def provide(node, registry, script=None, config=PROVIDERS, **fields):
    """Gives kubelet a provider. Returns the file in which it notes each call."""
    flags = "--image-credential-provider-config=/etc/providers --image-credential-provider-bin-dir /opt/providers"
    node.put("/etc/systemd/system/kubelet.service", f"[Service]\nEnvironment=UNIT=unit\nExecStart=/kubelet {flags}\n")
    node.put("/etc/providers/10-first.yaml", config)
    for unread in ("disabled/other.yaml", "10-first.yaml.old"):
        node.put(f"/etc/providers/{unread}", "[1]")
    right, wrong = ({"username": "tester", "password": word} for word in (registry.password, "wrong-password"))
    auth = {"*.0.0.1:5013": wrong, registry.host: wrong, f"{registry.host}/team": right}
    reply, calls = json.dumps({"cacheKeyType": "Registry", "auth": auth} | fields), node.dir / "calls"
    script = f'echo "$1,$OWN,$UNIT,$(cat)" >>{calls}\n' + (script or f"echo '{reply}'")
    node.put("/opt/providers/provider", f"#!/bin/sh\n{script}\n", 0o755)
    return calls


def check_all(node, registry, more=""):
    """The statuses of other, team/one and team/two, and the log."""
    images = json.dumps([f"{registry.host}/{name}:v1" for name in ("other", "team/one", "team/two")])
    config = f'[images]\narch = "amd64"\npull = {images}\n{more}'
    result = node.run("image", "check", "--output", "json", config=config, status=None)
    assert registry.password not in result.stdout + result.stderr
    return [row["status"] for row in json.loads(result.stdout)["images"]], result.stderr


def test_kubelets_credential_provider_signs_in_for_the_images_that_it_matches(node, guarded):
    calls = provide(node, guarded, config="\ufeff" + PROVIDERS.replace("\n", "\r\n"))
    assert check_all(node, guarded) == (["failed", "ok", "ok"], "")
    (call,) = calls.read_text().splitlines()
    *given, request = call.split(",", 3)
    assert given == ["a b", "own", "unit"]
    kind = {"apiVersion": "credentialprovider.kubelet.k8s.io/v1", "kind": "CredentialProviderRequest"}
    assert json.loads(request) in [kind | {"image": f"{guarded.host}/team/{name}"} for name in ("one", "two")]


@pytest.mark.parametrize(
    ("fields", "count"), [({"cacheKeyType": "Global"}, 1), ({"cacheKeyType": "Image"}, 2), ({"cacheDuration": "0s"}, 4)]
)
def test_a_providers_answer_is_kept_as_it_says(node, guarded, fields, count):
    """Each image is asked for over HTTPS, and then over HTTP."""
    calls = provide(node, guarded, **fields)
    assert check_all(node, guarded)[0] == ["failed", "ok", "ok"]
    assert len(calls.read_text().splitlines()) == count


def test_a_second_provider_s_login_is_tried_when_the_first_is_refused(node, guarded):
    provide(node, guarded)
    node.put("/etc/providers/05-earlier.yaml", PROVIDERS.replace("name: provider", "name: stale"))
    stale = {f"{guarded.host}/team": {"username": "tester", "password": "stale-password"}}
    reply = json.dumps({"cacheKeyType": "Registry", "auth": stale})
    node.put("/opt/providers/stale", f"#!/bin/sh\ncat >/dev/null\necho '{reply}'\n", 0o755)
    assert check_all(node, guarded)[0] == ["failed", "ok", "ok"]


def test_a_provider_is_not_run_beside_a_configured_login_or_without_its_service_account(node, guarded):
    calls = provide(node, guarded)
    assert check_all(node, guarded, login(guarded.host, guarded.password))[0] == ["ok"] * 3
    provide(node, guarded, config=PROVIDERS + "  tokenAttributes: {requireServiceAccount: true}\n")
    assert check_all(node, guarded)[0] == ["failed"] * 3
    assert not calls.exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"script": "echo no role >&2; exit 3"}, "exit status: 3: no role"),
        ({"script": f"echo '\"{Registry.password}\"'"}, "printed no CredentialProviderResponse"),
        ({"config": PROVIDERS.replace("name: provider", "name: absent")}, "/opt/providers/absent"),
        ({"config": PROVIDERS.replace('["a b"]', Registry.password)}, "10-first.yaml: providers[0].args"),
        ({"config": "[1]"}, "10-first.yaml: it names no providers"),
    ],
)
def test_a_broken_provider_is_named_once(node, guarded, options, said):
    provide(node, guarded, **options)
    statuses, log = check_all(node, guarded)
    assert statuses == ["failed"] * 3 and log.count(said) == 1, log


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
