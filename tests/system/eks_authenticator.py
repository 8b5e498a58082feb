"""A stand-in for EKS's token webhook. It checks the presigned request with botocore, and sends it nowhere."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from testbed.paths import scratch
from testbed.process import Service

PREFIX = "k8s-aws-v1."
SIMULATED_ROLE = Credentials("ASIASIMULATED0000000", "simulated", "simulated")


def is_signed(token, cluster, region="us-east-1", credentials=SIMULATED_ROLE):
    url = urlsplit(base64.urlsafe_b64decode(token.removeprefix(PREFIX) + "==").decode())
    query = dict(parse_qsl(url.query))
    request = AWSRequest(
        "GET",
        f"https://sts.{region}.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15",
        headers={"x-k8s-aws-id": cluster},
    )
    # The steps of `add_auth`, but at the token's time.
    signer = SigV4QueryAuth(credentials, "sts", region, expires=60)
    request.context["timestamp"] = query["X-Amz-Date"]
    signer._modify_request_before_signing(request)
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    ours = urlsplit(request.url)
    return url[:3] == ours[:3] and query == dict(parse_qsl(ours.query)) | {"X-Amz-Signature": signature}


class Authenticator(Service):
    """Maps the simulator's role to the user `system:node:NODE`, while `admits` is true."""

    def __init__(self, cluster, node):
        self.cluster, self.node, self.admits = cluster, node, True
        self.signatures = []  # for each token seen, whether it verified

    def review(self, token):
        if not token.startswith(PREFIX):
            return {"authenticated": False}
        self.signatures.append(signed := is_signed(token, self.cluster))
        user = {"username": f"system:node:{self.node}", "groups": ["system:bootstrappers", "system:nodes"]}
        return {"authenticated": True, "user": user} if signed and self.admits else {"authenticated": False}

    def start(self):
        review = self.review

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(asked | {"status": review(asked["spec"]["token"])}).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        config = {
            "clusters": [{"name": "eks", "cluster": {"server": f"http://127.0.0.1:{self._server.server_port}"}}],
            "contexts": [{"name": "eks", "context": {"cluster": "eks"}}],
            "current-context": "eks",
        }
        path = scratch("authenticator") / "kubeconfig"
        path.write_text(json.dumps(config))
        self.flags = [
            f"--authentication-token-webhook-config-file={path}",
            "--authentication-token-webhook-cache-ttl=0",
        ]

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
