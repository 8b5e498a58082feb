"""An IMDSv2 stand-in that shares no code with the product's simulator, and a way to run that simulator."""

import json
import secrets
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .process import Process, Service, spawn_nodestrap

PORT = 1338
INSTANCE_ID = "i-0123456789abcdef0"
MAC = "0e:49:61:0f:c3:11"
CREDENTIALS = {
    "Code": "Success",
    "Type": "AWS-HMAC",
    "AccessKeyId": "ASIATESTBEDEXAMPLE00",
    "SecretAccessKey": "testbed-secret-access-key",
    "Token": "testbed-session-token",
    "LastUpdated": "2025-01-01T00:00:00Z",
    "Expiration": "2099-01-01T00:00:00Z",
}
INTERFACE = {
    "device-number": "0",
    "interface-id": "eni-0123456789abcdef0",
    "local-ipv4s": "10.0.2.15",
    "subnet-id": "subnet-0123456789abcdef0",
    "vpc-id": "vpc-0123456789abcdef0",
    "vpc-ipv4-cidr-blocks": "10.0.0.0/16",
}
ITEMS = {
    "ami-id": "ami-0123456789abcdef0",
    "events/maintenance/scheduled": "[]",
    "hostname": "ip-10-0-2-15.ec2.internal",
    "iam/security-credentials/node": json.dumps(CREDENTIALS),
    "instance-id": INSTANCE_ID,
    "instance-life-cycle": "spot",
    "instance-type": "m5.large",
    "local-hostname": "ip-10-0-2-15.ec2.internal",
    "local-ipv4": "10.0.2.15",
    "mac": MAC,
    "placement/availability-zone": "us-east-1a",
    "placement/availability-zone-id": "use1-az4",
    "placement/region": "us-east-1",
    "services/domain": "amazonaws.com",
    "services/partition": "aws",
    **{f"network/interfaces/macs/{MAC}/{name}": value for name, value in INTERFACE.items()},
}
DOCUMENT = "dynamic/instance-identity/document"
DOCUMENT_ITEMS = {
    "availabilityZone": "placement/availability-zone",
    "imageId": "ami-id",
    "instanceId": "instance-id",
    "instanceType": "instance-type",
    "privateIp": "local-ipv4",
    "region": "placement/region",
}


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]  # names in lower case
    time: float  # time.monotonic()


@dataclass
class Fault:
    status: int = 200
    body: str | bytes = ""
    raw: bytes | None = None  # sent instead of HTTP, and then the connection is closed
    hang: bool = False
    times: int | None = None  # None: until it is deleted


class Imds(Service):
    """Paths are below /latest/meta-data/, except `api/token`, `user-data` and DOCUMENT, which are below /latest/."""

    url = f"http://127.0.0.1:{PORT}"

    def __init__(self) -> None:
        self.items: dict[str, Any] = dict(ITEMS)  # what is not text or bytes is served as JSON
        self.user_data: str | bytes | None = None
        self.faults: dict[str, Fault] = {}
        self.requests: list[Request] = []
        self.delay = 0.0
        self.token_lifetime: float | None = None  # in seconds, whatever the client asks for
        self.connections: set[socket.socket] = set()
        self._tokens: dict[str, float] = {}
        self._lock = threading.Lock()
        self._server: _Server | None = None

    def start(self) -> None:
        self._server = _Server(("127.0.0.1", PORT), _Handler)
        self._server.imds = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def fail(self, path: str, status: int = 200, **options: Any) -> None:
        """Answer `path`, or every path for `*`, with a `Fault`."""
        self.faults[path] = Fault(status, **options)

    def expire_tokens(self) -> None:
        self._tokens.clear()

    def count(self, path: str) -> int:
        return sum(request.path == path for request in self.requests)

    def take_fault(self, path: str) -> Fault | None:
        with self._lock:
            key = path if path in self.faults else "*"
            fault = self.faults.get(key)
            if fault and fault.times is not None:
                fault.times -= 1
                if fault.times <= 0:
                    self.faults.pop(key, None)
            return fault

    def answer(self, request: Request) -> tuple[int, Any]:
        if request.path == "api/token":
            ttl = request.headers.get("x-aws-ec2-metadata-token-ttl-seconds", "")
            if request.method != "PUT":
                return 405, ""
            if "x-forwarded-for" in request.headers:
                return 403, ""
            if not ttl.isdecimal() or not 1 <= int(ttl) <= 21600:
                return 400, ""
            token = secrets.token_urlsafe(42)
            self._tokens[token] = request.time + (int(ttl) if self.token_lifetime is None else self.token_lifetime)
            return 200, token
        if request.method == "PUT":
            return 403, ""
        if self._tokens.get(request.headers.get("x-aws-ec2-metadata-token", ""), 0) <= request.time:
            return 401, ""
        value = self._lookup(request.path)
        return (404, "<html><title>404 - Not Found</title></html>") if value is None else (200, value)

    def _lookup(self, path: str) -> Any:
        if path in self.items:
            return self.items[path]
        if path == "user-data":
            return self.user_data
        if path == DOCUMENT:
            fixed = {"accountId": "123456789012", "architecture": "x86_64", "kernelId": None, "version": "2017-09-30"}
            current = {field: self.items.get(item) for field, item in DOCUMENT_ITEMS.items()}
            return {**fixed, **current, "pendingTime": "2025-01-01T00:00:00Z"}
        prefix = path and path.rstrip("/") + "/"
        below = [name.removeprefix(prefix) for name in list(self.items) if name.startswith(prefix)]
        return "\n".join(sorted({"".join(name.partition("/")[:2]) for name in below})) or None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    imds: Imds


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # one write for each response
    server: _Server

    def handle(self) -> None:
        self.server.imds.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.imds.connections.discard(self.connection)

    def finish(self) -> None:
        with suppress(OSError):
            super().finish()

    def do_GET(self) -> None:
        imds = self.server.imds
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        special = self.path in (f"/latest/{name}" for name in ("api/token", "user-data", DOCUMENT))
        path = self.path.removeprefix("/latest/" if special else "/latest/meta-data/")
        request = Request(self.command, path, {k.lower(): v for k, v in self.headers.items()}, time.monotonic())
        imds.requests.append(request)
        if imds.delay:
            time.sleep(imds.delay)
        fault = imds.take_fault(path)
        if fault and (fault.hang or fault.raw is not None):
            self.wfile.write(fault.raw or b"")
            self.wfile.flush()
            if fault.hang:
                self.rfile.read()  # until the client gives up, or we stop
            self.close_connection = True
            return
        status, value = (fault.status, fault.body) if fault else imds.answer(request)
        body = value if isinstance(value, bytes) else (value if isinstance(value, str) else json.dumps(value)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        if ttl := request.headers.get("x-aws-ec2-metadata-token-ttl-seconds"):  # the SDKs need it echoed
            self.send_header("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", ttl)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


def simulate(scenario: str | Path, user_data: Path | None = None) -> Process:
    """Run `nodestrap simulate` on the port that `Imds` would take. Use the result in a `with` block."""
    options = ["--user-data", str(user_data)] if user_data else []
    return spawn_nodestrap("simulate", scenario, "--listen", f"127.0.0.1:{PORT}", *options).wait_for_port(PORT)
