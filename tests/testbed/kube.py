"""A small Kubernetes client."""

import http.client
import json
import select
import threading
from typing import Any

from .pki import Cert, Identity


class Kube:
    """JSON requests as one identity, over one kept-alive connection for each thread."""

    def __init__(self, port: int, ca: Cert, identity: Identity) -> None:
        self._port = port
        self._context = ca.client_context(identity if isinstance(identity, Cert) else None)
        self._headers = {"Authorization": f"Bearer {identity}"} if isinstance(identity, str) else {}
        self._local = threading.local()

    def request(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        """The status and the body, decoded if it is JSON. PATCH is a strategic merge, or a JSON patch for a list."""
        if not hasattr(self._local, "connection"):
            self._local.connection = http.client.HTTPSConnection(
                "127.0.0.1", self._port, context=self._context, timeout=30
            )
        connection = self._local.connection
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # the server hung up; the request below reconnects
        patch = "json-patch+json" if isinstance(body, list) else "strategic-merge-patch+json"
        headers = self._headers | {"Content-Type": f"application/{patch if method == 'PATCH' else 'json'}"}
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
            text = response.read().decode()
        except BaseException:
            connection.close()
            raise
        return response.status, json.loads(text) if "json" in response.getheader("Content-Type", "") else text

    def _expect_success(self, method: str, path: str, body: Any = None) -> Any:
        status, reply = self.request(method, path, body)
        if status >= 300:
            raise AssertionError(f"{method} {path} gave {status}: {reply}")
        return reply

    def get(self, path: str) -> Any:
        return self._expect_success("GET", path)

    def post(self, path: str, body: Any) -> Any:
        return self._expect_success("POST", path, body)

    def patch(self, path: str, body: Any) -> Any:
        return self._expect_success("PATCH", path, body)

    def delete(self, path: str, body: Any = None) -> Any:
        return self._expect_success("DELETE", path, body)
