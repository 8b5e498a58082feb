"""What the stand-ins for Azure's and Compute Engine's metadata services share. They share no code with the product."""

import json
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlsplit

from .imds import PORT
from .process import Service

# A run with this environment finds its cloud by the firmware. NODESTRAP_METADATA_ENDPOINT still leads to the stand-in.
BY_FIRMWARE = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": None}


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    body: bytes
    client_port: int
    time: float = field(default_factory=time.monotonic)


@dataclass
class Reply:
    status: int = 200
    body: Any = ""  # what is not text or bytes is served as JSON
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Stall:
    """The request is answered as usual, but only after this long."""

    seconds: float


class MetadataService(Service):
    """It takes the port of the stand-in for EC2's service, so only one of them can run."""

    provider: ClassVar[str]
    dmi: ClassVar[Mapping[str, str]]  # by the names of the files in /sys/class/dmi/id
    url = f"http://127.0.0.1:{PORT}"

    def __init__(self) -> None:
        self.requests: list[Request] = []
        # The next requests for a path with each ending meet these faults, one each.
        self.faults: dict[str, list[Reply | Stall]] = defaultdict(list)
        self.delay = 0.0
        self.stopped = threading.Event()
        self.connections: set[socket.socket] = set()
        self._server: _Server | None = None

    def answer(self, request: Request) -> Reply:
        raise NotImplementedError

    def set_user_data(self, data: bytes) -> None:
        raise NotImplementedError

    def preempt(self, seconds: int = 30) -> None:
        """Takes the spot machine back, with this much warning if the cloud's notices name a time."""
        raise NotImplementedError

    def withdraw(self) -> None:
        """Ends every notice."""
        raise NotImplementedError

    def start(self) -> None:
        self._server = _Server(("127.0.0.1", PORT), _Handler)
        self._server.service = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def asked(self, ending: str, method: str = "GET") -> list[Request]:
        return [each for each in self.requests if each.path.endswith(ending) and each.method == method]

    def respond(self, request: Request) -> Reply:
        self.requests.append(request)
        queues = (queue for ending, queue in list(self.faults.items()) if queue and request.path.endswith(ending))
        fault = next(queues, [Stall(self.delay)]).pop(0)
        if isinstance(fault, Reply):
            return fault
        self.stopped.wait(fault.seconds)
        return self.answer(request)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    daemon_threads = True
    service: MetadataService

    def handle_error(self, request: object, client_address: object) -> None:
        """A client may hang up at any time."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # one write for each response
    server: _Server

    def do_GET(self) -> None:
        self.server.service.connections.add(self.connection)
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body, self.client_address[1])
        reply = self.server.service.respond(request)
        text = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
        data = text.encode() if isinstance(text, str) else text
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(len(data))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_GET  # noqa: N815

    def log_message(self, format: str, *args: Any) -> None:
        pass
