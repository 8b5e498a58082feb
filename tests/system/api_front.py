"""What can stand between a client and an API server: a front that records and answers requests, and proxies."""

import json
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: list[tuple[str, str]]  # names in lower case
    body: object
    client: str | None  # the common name in its certificate

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


@contextmanager
def serving(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class FrontServer(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        """A client may hang up at any time."""


@contextmanager
def api_front(ca, answer, *, tls=True):
    """`answer` is given each Request, and returns a status, a body, and optionally headers."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def respond(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            peer = self.connection.getpeercert() if tls else None
            client = peer["subject"][-1][0][1] if peer else None
            headers = [(name.lower(), value) for name, value in self.headers.items()]
            server.requests.append(request := Request(self.command, self.path, headers, body, client))
            status, reply, *more = answer(request)
            data = json.dumps(reply).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **dict(*more)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PATCH = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

    server = FrontServer(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    if tls:
        cert, context = ca.issue("front", sans=["127.0.0.1", "front.test"]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cert.path, cert.key_path)
        context.load_verify_locations(ca.path)
        context.verify_mode = ssl.CERT_OPTIONAL
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    with serving(server):
        yield server


@contextmanager
def tunnel(port):
    """An HTTP and SOCKS5 proxy that leads to `port` on loopback, whatever is asked for. `asked` lists the hosts."""

    class Handler(StreamRequestHandler):
        def handle(self):
            is_socks = self.rfile.peek(1)[0] == 5
            server.asked.append(self.greet_socks() if is_socks else self.greet_http())
            with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
                other = {self.connection: upstream, upstream: self.connection}
                while ready := select.select(list(other), [], [], 30)[0]:
                    if not (data := ready[0].recv(65536)):
                        return
                    other[ready[0]].sendall(data)

        def greet_http(self):
            host = self.rfile.readline().split()[1].decode().rpartition(":")[0]
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            return host

        def greet_socks(self):
            self.rfile.read(self.rfile.read(2)[1])  # the ways to log in
            self.wfile.write(b"\x05\x00")
            name_length = self.rfile.read(5)[4]
            host = self.rfile.read(name_length + 2)[:-2].decode()
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            return host

    server = ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.asked, server.address = [], f"127.0.0.1:{server.server_address[1]}"
    with serving(server):
        yield server
