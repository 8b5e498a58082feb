"""A download site on loopback, which can be slow and can fail in the ways that real ones do."""

import http.server
import os
import re
import socket
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .paths import HOST_FROM_GUEST, scratch
from .pki import Cert
from .process import Service

BLOCK = 64 * 1024


@dataclass
class Fault:
    """How one request is answered. By default that is with the file, as usual."""

    status: int | None = None
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    cut_after: int | None = None  # the connection closes after this many bytes
    stall_after: int | None = None  # nothing more is sent after this many bytes
    ignores_range: bool = False


class Mirror(Service):
    """Serves `directory`. It also answers as an HTTP proxy would, for any host, with the file at HOST/PATH."""

    def __init__(
        self, directory: Path | None = None, *, delay: float = 0, rate: float | None = None, tls: bool = False
    ) -> None:
        """Each reply waits `delay` seconds, and each connection gets at most `rate` bytes a second."""
        self.dir = directory or scratch("mirror")
        self.delay, self.rate = delay, rate
        self.ca = Cert.authority("mirror-ca") if tls else None
        # The next requests for a file of each name meet these faults, one each.
        self.faults: dict[str, list[Fault]] = defaultdict(list)
        # The path and the Range header of each request so far.
        self.requests: list[tuple[str, str | None]] = []
        self.port = 0
        self.stopped = threading.Event()
        self._server: http.server.ThreadingHTTPServer | None = None

    def start(self) -> None:
        self.stopped.clear()
        self._server = server = _Server(("127.0.0.1", self.port), _Handler)
        server.mirror = self
        if self.ca:
            context = self.ca.issue("mirror", sans=["127.0.0.1", HOST_FROM_GUEST]).server_context()
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        self.port = server.server_address[1]
        scheme = "https" if self.ca else "http"
        self.url, self.guest_url = (f"{scheme}://{host}:{self.port}" for host in ("127.0.0.1", HOST_FROM_GUEST))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None


class _Server(http.server.ThreadingHTTPServer):
    mirror: Mirror
    request_queue_size = 64

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients that hang up, or refuse the certificate, are what the tests are about."""


class _Handler(http.server.BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: object) -> None:
        """The requests are in `Mirror.requests`."""

    def do_GET(self) -> None:
        mirror = self.server.mirror
        asked = urlsplit(self.path)
        path = mirror.dir / asked.netloc / unquote(asked.path).lstrip("/")
        mirror.requests.append((self.path, self.headers["Range"]))
        waiting = mirror.faults[path.name]
        fault = waiting.pop(0) if waiting else Fault()
        time.sleep(mirror.delay)
        self.close_connection = True
        if fault.status:
            self._begin(fault.status, {"Content-Length": str(len(fault.body)), **fault.headers})
            self.wfile.write(fault.body)
        elif path.is_file():
            with suppress(ConnectionError):
                self._send_file(path, fault)
        else:
            self._begin(404, {"Content-Length": "0"})

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_file(self, path: Path, fault: Fault) -> None:
        mirror = self.server.mirror
        size = path.stat().st_size
        resumed = None if fault.ignores_range else re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
        start = int(resumed[1]) if resumed else 0
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size - start)}
        if resumed:
            headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        self._begin(206 if resumed else 200, headers)

        limits = [limit for limit in (fault.cut_after, fault.stall_after) if limit is not None]
        length = min([size - start, *limits])
        block = int(min(4 * BLOCK, mirror.rate / 20)) if mirror.rate else 16 * BLOCK
        began = time.monotonic()
        with path.open("rb") as file:
            for sent in range(0, length, block):
                count = min(block, length - sent)
                if mirror.rate:
                    time.sleep(max(0, began + (sent + count) / mirror.rate - time.monotonic()))
                self.wfile.write(os.pread(file.fileno(), count, start + sent))
        if fault.stall_after is not None:
            mirror.stopped.wait(300)
        if fault.cut_after is not None:
            self.connection.shutdown(socket.SHUT_WR)
