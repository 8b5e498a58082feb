"""Faults on the way to a real API server and to metadata, and what `doctor` puts first. No kubelet runs."""

import base64
import itertools
import json
import re
import socket
from datetime import datetime, timedelta

import pytest
from bootstrap import Node
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from scratch_node import CA, CLIENT_CERT, DMI, KUBECONFIG

from testbed import Cert, Process, kubeconfig, wait_for

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
NUMBERS = itertools.count()


class Patient(Node):
    """Each has a name of its own, as they share the cluster."""

    def __init__(self, directory, plane, **options):
        super().__init__(directory, **options)
        self.plane, self.name = plane, f"node{next(NUMBERS)}"
        self.put("/etc/hostname", self.name)

    def prepare(self, server=None, ca=None, login=None, more="", provider="none"):
        login = login or f'bootstrap-token = "{self.plane.token}"'
        cluster = f"api-server = '{server or self.plane.url}'\nca-data = '''{(ca or self.plane.ca).pem}'''\n{login}"
        self.put("/etc/nodestrap/config.toml", f"[cloud]\nprovider = '{provider}'\n[cluster]\n{cluster}\n{more}")
        self.call("apply")
        return self

    def holds(self, cert):
        """Leave what kubelet does once it has a certificate."""
        self.put(CLIENT_CERT, cert.pem + cert.key_pem, 0o600)
        self.put(KUBECONFIG, kubeconfig(self.plane.url, self.plane.ca, cert), 0o600)
        return self

    def registers(self, ready="True", message="", uuid=""):
        self.holds(self.plane.node_cert(self.name))
        status = {"conditions": [{"type": "Ready", "status": ready, "message": message}]}
        node = {"metadata": {"name": self.name}, "status": status | {"nodeInfo": {"systemUUID": uuid}}}
        self.plane.admin.post("/api/v1/nodes", node)
        return self

    def asks_for_a_certificate(self):
        cert = self.plane.node_cert(self.name)
        request = x509.CertificateSigningRequestBuilder(cert.certificate.subject).sign(cert.key, hashes.SHA256())
        spec = {
            "request": base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode(),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        }
        self.plane.client(self.plane.token).post(REQUESTS, {"metadata": {"name": f"csr-{self.name}"}, "spec": spec})

    def findings(self, status=1, **options):
        before = self.snapshot()
        findings = self.ask("doctor", status=status, **{"timeout": 10, **options})["findings"]
        assert self.snapshot() == before
        return findings

    def has(self, code, *words, **options):
        findings = self.findings(**options)
        assert findings[0]["code"] == code and findings[0]["remedy"], json.dumps(findings, indent=1)
        assert [word for word in words if word not in findings[0]["summary"]] == [], findings[0]
        return findings


@pytest.fixture
def node(tmp_path, plane):
    return Patient(tmp_path, plane)


@pytest.fixture
def silent():
    """A port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def without(plane, binding):
    plane.unbind(binding)
    yield
    plane.bind(binding)


@pytest.fixture
def no_approval(plane):
    yield from without(plane, "bootstrap-approve")


@pytest.fixture
def no_requests(plane):
    yield from without(plane, "bootstrap-csr")


def serving(cert):
    """A TLS server on port 7443. The handshake is as far as a client gets."""
    command = ("openssl", "s_server", "-www", "-accept", "127.0.0.1:7443", "-cert", cert.path, "-key", cert.key_path)
    return Process(*command).wait_for_port(7443)


def test_a_joined_node_has_no_finding(node):
    assert node.prepare().registers().findings(status=0) == []


def test_the_name_does_not_resolve(node):
    node.prepare("https://api.example.test").has("api-dns", "api.example.test")


def test_the_port_is_closed(node):
    node.prepare("https://127.0.0.1:6444").has("api-unreachable", "127.0.0.1:6444", "refused")


def test_the_server_never_answers(node, silent):
    node.prepare(f"https://127.0.0.1:{silent}").has("api-unreachable", f":{silent}")


def test_the_port_does_not_speak_tls(node, imds):
    node.prepare(imds.url.replace("http", "https")).has("api-tls", ":1338")


@pytest.mark.parametrize("name", ["kubernetes", "other"])
def test_the_ca_is_another_clusters(node, name):
    node.prepare(ca=Cert.authority(name)).has("api-wrong-ca", node.plane.url)


def test_the_certificate_is_for_another_name(node):
    with serving(node.plane.ca.issue("api", sans=["api.example.test"])):
        node.prepare("https://127.0.0.1:7443").has("api-wrong-name", "127.0.0.1", "api.example.test")


@pytest.mark.parametrize("is_ca_new", [False, True])
def test_a_clock_that_is_behind_is_blamed_with_both_times(node, is_ca_new):
    hour = 1 / 24
    ca = Cert.authority(days=(hour if is_ca_new else -1, 9))
    with serving(ca.issue("api", sans=["127.0.0.1"], days=(hour, 9))):
        summary = node.prepare("https://127.0.0.1:7443", ca).has("clock-wrong")[0]["summary"]
    now, start = map(datetime.fromisoformat, re.findall(r"\d{4}-\S+Z", summary))
    assert timedelta(minutes=55) < start - now <= timedelta(hours=1)


def test_the_servers_certificate_has_expired(node):
    cert = node.plane.ca.issue("api", sans=["127.0.0.1"], days=(-9, -1))
    with serving(cert):
        node.prepare("https://127.0.0.1:7443").has("api-cert-expired", f"{cert.certificate.not_valid_after_utc:%F}")


def test_a_range_in_no_proxy_does_not_keep_a_name_from_a_dead_proxy(node):
    proxy = '[kubelet.environment]\nHTTPS_PROXY = "http://127.0.0.1:3128"\nNO_PROXY = "10.0.0.0/8"\n'
    findings = node.prepare("https://api.example.test", more=proxy).has("api-proxy", "127.0.0.1:3128")
    assert [finding["code"] for finding in findings] == ["api-proxy", "proxy-in-the-way"]
    assert "add api.example.test to NO_PROXY" in findings[1]["remedy"]
    planned = node.call("plan")
    assert "add api.example.test to NO_PROXY" in planned.stdout + planned.stderr


def test_the_token_is_wrong(node):
    node.prepare(login=f'bootstrap-token = "{node.plane.token[:7]}{"0" * 16}"').has("token-rejected")


def test_the_token_has_expired(node):
    token = node.plane.create_token(expiration="2020-01-01T00:00:00Z")
    node.prepare(login=f'bootstrap-token = "{token}"').has("token-rejected")


def test_the_token_may_not_ask_for_a_certificate(node, no_requests):
    wait_for("the binding to go", lambda: node.plane.client(node.plane.token).request("GET", REQUESTS)[0] == 403)
    node.prepare().has("csr-forbidden", "system:bootstrap:")


def test_the_request_is_not_approved_and_then_denied(node, no_approval):
    node.prepare().asks_for_a_certificate()
    node.has("csr-pending", f"csr-{node.name}")
    node.plane.kubectl("certificate", "deny", f"csr-{node.name}")
    node.has("csr-denied", f"csr-{node.name}")


def test_the_client_certificate_has_expired(node):
    node.prepare().holds(node.plane.node_cert(node.name, days=(-9, -1))).has("client-cert-expired")


def test_the_client_certificate_is_another_clusters(node):
    cert = Cert.authority("kubernetes").issue(f"system:node:{node.name}", groups=["system:nodes"])
    node.prepare().holds(cert).has("client-cert-rejected")


def test_the_client_certificate_is_another_nodes(node):
    node.prepare().registers().holds(node.plane.node_cert("other")).has("api-forbidden", "other", node.name)


@pytest.mark.parametrize(
    ("script", "words"), [("echo no role here >&2; exit 1", "no role here"), ("exec sleep 20", "")]
)
def test_the_credential_plugin_fails_or_hangs(node, script, words):
    node.put("/usr/bin/plugin", f"#!/bin/sh\n{script}\n", 0o755)
    node.prepare(login='exec.command = "/usr/bin/plugin"').has("exec-failed", "plugin", words)


def test_the_ca_file_of_a_node_that_logs_in_by_a_plugin_is_cut_short(node):
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}
    node.put("/usr/bin/plugin", f"#!/bin/sh\necho '{json.dumps(credential)}'\n", 0o755)
    node.prepare(login='exec.command = "/usr/bin/plugin"')
    node.put(CA, node.read(CA)[:200])
    node.has("credentials-file", CA, "cut short")


@pytest.mark.parametrize("version", ["1.30.2", "1.35.0"])
def test_kubelet_is_too_old_or_too_new(tmp_path, plane, version):
    Patient(tmp_path, plane, kubelet=version).prepare().registers().has("version-skew", version, "1.34")


def test_the_name_is_another_machines(node):
    node.put(DMI, "11111111-1111-1111-1111-111111111111\n")
    node.prepare().registers(uuid="22222222-2222-2222-2222-222222222222").has("name-taken", "22222222")


def test_the_node_was_deleted(node):
    node.prepare().registers().plane.admin.delete(f"/api/v1/nodes/{node.name}")
    node.has("node-not-registered", node.name)


def test_metadata_is_switched_off(node, imds):
    node.prepare(provider="aws").registers()
    imds.fail("*", 403)
    node.has("metadata-disabled")


def test_the_metadata_token_never_arrives(node, imds):
    node.prepare(provider="aws").registers()
    imds.fail("api/token", hang=True)
    node.has("metadata-hop-limit")


def test_it_ends_in_time_with_everything_silent(node, imds, silent):
    node.prepare(f"https://127.0.0.1:{silent}", provider="aws")
    node.put("/usr/bin/kubelet", "#!/bin/sh\nexec sleep 20\n", 0o755)
    imds.fail("*", hang=True)
    assert "api-unreachable" in [finding["code"] for finding in node.has("metadata-unreachable")]


def test_a_config_that_does_not_parse_hides_no_other_fault(node):
    node.prepare("https://127.0.0.1:6444").put("/etc/nodestrap/config.d/typo.toml", "[node]\nlables = {}\n")
    assert node.has("config-invalid", "typo.toml", "labels")[1]["code"] == "api-unreachable"


def test_a_damaged_kubeconfig_is_named(node):
    node.prepare().put("/etc/kubernetes/bootstrap-kubelet.conf", "")
    node.has("credentials-file", "bootstrap-kubelet.conf")


def test_an_operators_drop_in_that_wins_is_named(node):
    override = "/etc/systemd/system/kubelet.service.d/override.conf"
    node.prepare().registers().put(override, "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --v=4\n")
    assert any(override in finding["summary"] for finding in node.findings(status=None))


@pytest.mark.parametrize(
    ("name", "delay", "is_named"),
    [
        ("zzz.conf", "30", True),
        ("zzz.conf", "1min 29s", True),
        ("zzz.conf", "90", False),
        ("zzz.conf", "infinity", False),
        ("99-earlier.conf", "30", False),
    ],
)
def test_a_logind_file_that_cuts_the_grace_period_short_is_named(node, name, delay, is_named):
    node.prepare(more="[kubelet.config]\nshutdownGracePeriod = '90s'").registers()
    node.put(f"/usr/lib/systemd/logind.conf.d/{name}", f"[Login]\nInhibitDelayMaxSec={delay}\n")
    found = [(finding["code"], name in finding["summary"]) for finding in node.findings(status=0)]
    assert found == [("shutdown-delay", True)] * is_named


def test_etcd_is_down(node):
    """Last, as the API server is slow to recover."""
    node.prepare().registers().plane.stop_etcd()
    node.has("api-unwell")
