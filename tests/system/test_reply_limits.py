"""Endless manifests, logs and replies are cut off at a named limit, in bounded memory and processor time."""

import http.server
import ssl
import threading
from contextlib import contextmanager, suppress

import pytest

from testbed import BINARY, kubeconfig, run

CAP = ["prlimit", f"--data={1200 << 20}", "--cpu=30", "--core=0"]


class Endless(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            for _ in range(256):
                self.wfile.write(b" " * (1 << 20))


@contextmanager
def serving(cert=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Endless) as server:
        if cert:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(cert.path, cert.key_path)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def capped(root, *args, status):
    result = run(*CAP, BINARY, "--root", root, "--set", "cloud.provider=none", *args, status=status)
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("command", "what"), [(["image", "rewrite"], "a manifest"), (["doctor", "--journal"], "a log")]
)
def test_an_endless_input_exits_2_at_its_limit(tmp_path, command, what):
    assert f"larger than 256 MiB, the limit for {what}" in capped(tmp_path, *command, "/dev/zero", status=2)


def test_an_endless_registry_reply_exits_1_at_its_limit(tmp_path):
    with serving() as host:
        said = capped(tmp_path, "image", "check", "--set", f"images.pull={host}/a:1", status=1)
    assert "larger than 4 MiB, the limit for a registry" in said


def test_an_endless_api_server_reply_exits_1_at_its_limit(tmp_path, ca):
    with serving(ca.issue("api", sans=["127.0.0.1"])) as host:
        kubeconfig(f"https://{host}", ca, ca.issue("client"), path=tmp_path / "kubeconfig")
        said = capped(tmp_path, "labeler", "--once", "--kubeconfig", tmp_path / "kubeconfig", status=1)
    assert "larger than 32 MiB, the limit for a Kubernetes" in said
