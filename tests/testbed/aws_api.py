"""A stand-in for DescribeInstances and the Auto Scaling lifecycle calls, for what moto cannot do or be made to fail."""

import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from .moto import PORT
from .pki import Cert
from .process import Service

GROUP = "workers"
TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"
Call = dict[str, str]  # the form's fields, and `region` from the signature


def _elements(**fields: object) -> str:
    return "".join(f"<{name}>{value}</{name}>" for name, value in fields.items() if value is not None)


class AwsApi(Service):
    """It takes moto's port, where AWS_ENDPOINT_URL points."""

    def __init__(self, cert: Cert | None = None) -> None:
        """With a certificate it speaks TLS."""
        self.url = f"{'https' if cert else 'http'}://127.0.0.1:{PORT}"
        self._cert = cert
        self.instances: dict[str, str | None] = {}  # the lifecycle by ID; None is on-demand
        self.private_dns_name: str | None = None  # of every instance
        self.delay = 0.0  # the seconds before each reply
        self.page_size = 1000
        self.hooks = {"drain": TERMINATING, "launch": "autoscaling:EC2_INSTANCE_LAUNCHING"}
        self.heartbeat_timeout = 3
        self.errors: list[tuple[int, str]] = []  # the status and code of the next replies
        self.calls: list[Call] = []
        self.access_keys: list[str] = []  # the ID of the key that signed each call
        self._server: _Server | None = None

    def start(self) -> None:
        self._server = _Server(("127.0.0.1", PORT), _Handler)
        self._server.api = self
        if self._cert:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._cert.path, self._cert.key_path)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def made(self, action: str) -> list[Call]:
        return [call for call in self.calls if call["Action"] == action]

    def answer(self, call: Call) -> tuple[int, str]:
        self.calls.append(call)
        time.sleep(self.delay)
        action = call["Action"]
        if self.errors:
            return self._error(action, *self.errors.pop(0))
        if action == "DescribeInstances":
            return self._describe_instances(call)
        result = ""
        if action == "DescribeAutoScalingInstances":
            member = _elements(InstanceId=call["InstanceIds.member.1"], AutoScalingGroupName=GROUP)
            result = _elements(AutoScalingInstances=_elements(member=member))
        elif action == "DescribeLifecycleHooks":
            hooks = (
                _elements(LifecycleHookName=name, LifecycleTransition=kind, HeartbeatTimeout=self.heartbeat_timeout)
                for name, kind in self.hooks.items()
            )
            result = _elements(LifecycleHooks="".join(_elements(member=hook) for hook in hooks))
        return 200, _elements(**{f"{action}Response": _elements(**{f"{action}Result": result})})

    def _error(self, action: str, status: int, code: str) -> tuple[int, str]:
        error = _elements(Error=_elements(Code=code, Message="refused by the stand-in"))
        is_ec2 = action == "DescribeInstances"
        return status, _elements(Response=_elements(Errors=error)) if is_ec2 else _elements(ErrorResponse=error)

    def _describe_instances(self, call: Call) -> tuple[int, str]:
        named = [value for key, value in call.items() if key.startswith("InstanceId.")]
        filtered = [value for key, value in call.items() if key.startswith("Filter.1.Value.")]
        if any(instance not in self.instances for instance in named):
            return self._error(call["Action"], 400, "InvalidInstanceID.NotFound")
        if len(filtered) > 200:
            return self._error(call["Action"], 400, "FilterLimitExceeded")
        found = [instance for instance in named or filtered or self.instances if instance in self.instances]
        start = int(call.get("NextToken", 0))
        end = start + min(self.page_size, int(call.get("MaxResults", 1000)))
        items = (self._describe(instance) for instance in found[start:end])
        reservations = "".join(_elements(item=_elements(instancesSet=_elements(item=item))) for item in items)
        page = _elements(reservationSet=reservations, nextToken=end if end < len(found) else None)
        return 200, _elements(DescribeInstancesResponse=page)

    def _describe(self, instance: str) -> str:
        # The tags bring a description to some 6 KB, for the sake of a client's memory.
        tags = "".join(_elements(item=_elements(key=f"tag-{index}", value="v" * 100)) for index in range(40))
        lifecycle, name = self.instances[instance], self.private_dns_name
        return _elements(instanceId=instance, instanceLifecycle=lifecycle, privateDnsName=name, tagSet=tags)


class _Server(ThreadingHTTPServer):
    api: AwsApi


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        call = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        access_key, _date, region, *_ = self.headers["Authorization"].partition("Credential=")[2].split("/")
        self.server.api.access_keys.append(access_key)
        status, text = self.server.api.answer(call | {"region": region})
        self.send_response(status)
        self.send_header("Content-Type", "text/xml")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
