"""An admission webhook, through which the real API server refuses chosen requests with any status."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from testbed import wait_for

WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@contextmanager
def admission(plane, resource, operation, decide):
    """`decide` is given each request's object name, and returns the status to refuse it with, or None."""
    probed = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            probed.set()
            code = None if request["dryRun"] else decide(request["name"])
            status = {"code": code, "message": "not now"}
            review["response"] = {"uid": request["uid"], "allowed": not code, "status": status}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

        def log_message(self, *_):
            pass

    def is_in_force():
        plane.admin.post("/api/v1/namespaces/default/configmaps?dryRun=All", {"metadata": {"name": "probe"}})
        return probed.is_set()

    serving, context = plane.ca.issue("webhook", sans=["127.0.0.1"]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(serving.path, serving.key_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        webhook = {
            "name": "refuse.example.test",
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(plane.ca.pem.encode()).decode(),
            },
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": [name], "operations": [verb]}
                for name, verb in [(resource, operation), ("configmaps", "CREATE")]
            ],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            # The API server goes on calling it for a moment after it is removed.
            "failurePolicy": "Ignore",
        }
        plane.admin.post(WEBHOOKS, {"metadata": {"name": "refuse"}, "webhooks": [webhook]})
        try:
            wait_for("the webhook to be called", is_in_force)
            yield
        finally:
            plane.admin.delete(f"{WEBHOOKS}/refuse")
            server.shutdown()
