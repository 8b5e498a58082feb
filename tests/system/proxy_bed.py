"""For the proxy's tests: an upstream that records, the proxy itself, and its callers."""

import http.client
import socket
import socketserver
import ssl
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from testbed import BINARY, Cert, Process, nodestrap, wait_for
from testbed.paths import scratch

PORT = 3990
OWN = "/.kube-apiserver-healthcheck/healthz"
OK = (200, "ok")


@dataclass
class Seen:
    line: str
    headers: dict
    client: str | None  # the common name in its certificate
    group: str | None
    port: int  # tells connections apart


class Upstream(socketserver.ThreadingTCPServer):
    """Speaks mTLS if it has a CA. `answer` is a status and a body, raw bytes to send before closing, or a function."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, ca=None, address=("127.0.0.1", 0), sans=None):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, None)
        self.seen, self.answer, self.context, self.streams = [], OK, None, []
        self.gate = threading.Event()  # answers wait while it is clear
        self.gate.set()
        if ca:
            self.use(ca.issue("kube-apiserver", sans=sans or [address[0]]), ca)
        host = f"[{address[0]}]" if ":" in address[0] else address[0]
        self.url = f"{'https' if ca else 'http'}://{host}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def use(self, serving, clients_ca):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(serving.path, serving.key_path)
        context.load_verify_locations(clients_ca.path)
        context.verify_mode = ssl.CERT_REQUIRED
        self.context = context

    def finish_request(self, stream, peer):
        with suppress(OSError), self.context.wrap_socket(stream, True) if self.context else stream as stream:
            self.streams.append(stream)
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            subject = dict(part[0] for part in stream.getpeercert()["subject"]) if self.context else {}
            client = subject.get("commonName"), subject.get("organizationName")
            with stream.makefile("rb") as reader:
                while line := reader.readline():
                    headers = {name.lower(): value for name, value in http.client.parse_headers(reader).items()}
                    answer = self.answer() if callable(self.answer) else self.answer
                    self.seen.append(Seen(line.decode("latin-1").strip(), headers, *client, peer[1]))
                    self.gate.wait()
                    if isinstance(answer, bytes):
                        return stream.sendall(answer)
                    status, body = answer
                    head = f"HTTP/1.1 {status} X\r\nAudit-Id: 1\r\nContent-Length: {len(body)}\r\n\r\n"
                    stream.sendall((head + body).encode())

    @property
    def targets(self):
        return [seen.line.split()[1] for seen in self.seen]

    def hang_up(self):
        while self.streams:
            with suppress(OSError):
                socket.socket.shutdown(self.streams.pop(), socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.hang_up()
        self.gate.set()


def write_files(directory, ca, client):
    directory.mkdir(exist_ok=True)
    for name, text in {"ca.crt": ca.pem, "client.crt": client.pem, "client.key": client.key_pem}.items():
        (directory / name).write_text(text)
    return directory


def file_flags(directory):
    """The flags of kops's sidecar."""
    names = {"ca-cert": "ca.crt", "client-cert": "client.crt", "client-key": "client.key"}
    return [f"--{flag}={directory}/{name}" for flag, name in names.items()]


def start_proxy(directory, *flags, under=(), root=None, **settings):
    """`settings` are keys of [proxy], and `under` is a command to run it with."""
    sets = [f"--set=proxy.{key.replace('_', '-')}={value}" for key, value in settings.items()]
    proxy = Process(*under, BINARY, "proxy", "--root", root or scratch("root"), *file_flags(directory), *flags, *sets)
    proxy.wait_for("the proxy to serve", lambda: "serving" in proxy.output(), interval=0.01)
    return proxy


class Bed:
    """An upstream, and files for a proxy that may ask it."""

    def __init__(self, upstream, ca):
        self.upstream, self.ca = upstream, ca
        self.dir = write_files(scratch("files"), ca, ca.issue("first"))

    def proxy(self, *flags, **options):
        return start_proxy(self.dir, f"--upstream={self.upstream.url}", *flags, **options)

    def client_in_use(self):
        assert get() == OK
        return self.upstream.seen[-1].client


@pytest.fixture(name="bed")
def bed_fixture():
    ca = Cert.authority()
    with Upstream(ca) as upstream:
        yield Bed(upstream, ca)


def send(target="/readyz", method="GET", host="127.0.0.1", port=PORT):
    connection = http.client.HTTPConnection(host, port, timeout=30)
    connection.request(method, target)
    return connection


def receive(connection):
    with closing(connection):
        response = connection.getresponse()
        return response.status, response.read().decode()


def get(*args, **options):
    return receive(send(*args, **options))


def connect():
    return socket.create_connection(("127.0.0.1", PORT), timeout=30)


def read_all(stream):
    data = b""
    with suppress(ConnectionResetError):
        while chunk := stream.recv(65536):
            data += chunk
    return data


def raw(request):
    """All that comes back for these bytes."""
    with connect() as stream:
        with suppress(OSError):  # it may be refused before it is all sent
            stream.sendall(request)
            stream.shutdown(socket.SHUT_WR)
        return read_all(stream)


@contextmanager
def load():
    """Probes from several callers, kept alive and not, for the length of the block. Fails if any probe does."""
    results, done = [], threading.Event()

    def caller(path, headers):
        with closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=30)) as connection:
            while not done.wait(0.002):
                try:
                    connection.request("GET", path, headers=headers)
                    response = connection.getresponse()
                    results.append((response.status, response.read().decode()))
                except Exception as error:
                    return results.append(repr(error))

    kinds = [(path, headers) for path in ("/readyz", "/livez") for headers in ({}, {"Connection": "close"})]
    threads = [threading.Thread(target=caller, args=kind) for kind in kinds]
    for thread in threads:
        thread.start()
    try:
        wait_for("the first probes", lambda: len(results) > 50)
        yield
        so_far = len(results)
        wait_for("the last probes", lambda: len(results) > so_far + 50)
    finally:
        done.set()
        for thread in threads:
            thread.join()
        print(Counter(results))
    assert set(results) == {OK}


def mint(ca, directory, *flags, **options):
    nodestrap("proxy", "cert", "--ca-cert", ca.path, "--ca-key", ca.key_path, "--dir", directory, *flags, **options)
    return directory


def kubeadm_manifest():
    return Path(__file__).with_name("kube-apiserver.yaml").read_text()


def with_sidecar(manifest, *flags, **options):
    flags = ["--root", scratch("root"), "--set=cloud.provider=none", *flags]
    return nodestrap("proxy", "sidecar", "-", *flags, input=manifest, **options)
