"""Each form of a kubeconfig must make nodestrap log in as it makes kubectl. `labeler --once` is the shortest way to
one request by the client that all commands share."""

import json
import os

import pytest
from api_front import api_front, tunnel

from testbed import Cert, nodestrap, run

V1 = "client.authentication.k8s.io/v1"
# It logs in with a token that says how it was started.
PLUGIN = f"""#!/bin/sh
printf %s "$KUBERNETES_EXEC_INFO" >"$(dirname "$0")/told"
printf 'apiVersion: {V1}\\nkind: ExecCredential\\nstatus:\\n  token: %s\\n' "$(basename "$0")-$1-$WHO"
"""


class Bed:
    def __init__(self, directory, ca, front):
        self.directory, self.ca, self.front = directory, ca, front
        self.path = directory / "kubeconfig"
        (directory / "bin").mkdir()
        (directory / "bin/login").write_text(PLUGIN)
        (directory / "bin/login").chmod(0o755)
        (directory / "token").write_text("from-file\n")
        client = ca.issue("someone")
        for name, text in {"ca.crt": ca.pem, "client.crt": client.pem, "client.key": client.key_pem}.items():
            (directory / name).write_text(text)

    def write(self, cluster=None, user=None, current="c"):
        cluster = {"server": self.front.url, "certificate-authority": "ca.crt", **(cluster or {})}
        file = {
            "current-context": current,
            "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
            "clusters": [
                {"name": "other", "cluster": {"server": "https://127.0.0.1:1"}},
                {"name": "k", "cluster": cluster},
            ],
            "users": [{"name": "other", "user": {"token": "wrong"}}, {"name": "u", "user": user or {"token": "t"}}],
        }
        self.path.write_text(json.dumps(file))

    def kubectl(self, **options):
        return run(
            "kubectl",
            "--kubeconfig",
            self.path,
            f"--cache-dir={self.directory}",
            "get",
            "--raw=/api/v1/nodes",
            **options,
        )

    def nodestrap(self, **options):
        return nodestrap("labeler", "--once", "--root", self.directory, "--kubeconfig", self.path, **options)

    def login(self, client, **options):
        """Who the server saw, and what the plugin was told if it ran."""
        told = self.directory / "bin/told"
        told.unlink(missing_ok=True)
        self.front.requests.clear()
        client(**options)
        request = self.front.requests[-1]
        headers = sorted(header for header in request.headers if header[0].startswith(("authorization", "imperso")))
        return request.client, headers, told.exists() and json.loads(told.read_text())

    def common_login(self, **options):
        expected = self.login(self.kubectl, **options)
        assert self.login(self.nodestrap, **options) == expected
        return expected


def empty_list(_):
    return 200, {"items": []}


@pytest.fixture
def bed(tmp_path, ca):
    with api_front(ca, empty_list) as front:
        yield Bed(tmp_path, ca, front)


def plugin(**changes):
    exec_ = {"apiVersion": V1, "command": "./bin/login", "args": ["a"], "interactiveMode": "Never"}
    return {"exec": exec_ | {"env": [{"name": "WHO", "value": "me"}]} | changes}


CERT = {"client-certificate": "client.crt", "client-key": "./client.key"}
USERS = {
    "certificate": CERT,
    "certificate and token": CERT | {"token": "t"},
    "token file": {"tokenFile": "token"},
    "token file and token": {"tokenFile": "token", "token": "t"},
    "lost token file and token": {"tokenFile": "lost", "token": "t"},
    "password": {"username": "me", "password": "pass:word"},
    "impersonation": {
        "token": "t",
        "as": "system:node:n1",
        "as-uid": "7",
        "as-groups": ["system:nodes", "others"],
        "as-user-extra": {"example.test/scopes": ["a", "b"], "100%": ["c"]},
    },
    "plugin beside the file": plugin(),
    "plugin on PATH": plugin(command="login", env=[{"name": "PATH", "value": "/usr/bin"}, {"name": "WHO"}]),
    "plugin and token": plugin() | {"token": "t"},
    "plugin and certificate": plugin() | CERT,
}


@pytest.mark.parametrize("form", USERS)
def test_a_user_logs_in_as_with_kubectl(bed, form):
    bed.write(user=USERS[form])
    client, headers, _ = bed.common_login(env={"PATH": f"{bed.directory}/bin:{os.environ['PATH']}"})
    assert client or headers


def test_a_plugin_is_told_the_cluster_if_it_asks(bed):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    bed.write({"extensions": [extension], "tls-server-name": "front.test"}, plugin(provideClusterInfo=True))
    assert bed.common_login()[2]["spec"]["cluster"]["config"] == {"audience": "a"}


def test_a_plugin_is_not_looked_for_in_the_working_directory(bed):
    bed.write(user=plugin(command="not-installed", installHint="Install it from the wiki."))
    (bed.directory / "bin/login").rename(bed.directory / "not-installed")
    for client in (bed.kubectl, bed.nodestrap):
        assert "from the wiki" in client(status=1, cwd=bed.directory).stderr


def test_without_a_ca_the_systems_are_trusted_and_no_others(bed):
    bed.write({"certificate-authority": None})
    bed.common_login(env={"SSL_CERT_FILE": str(bed.ca.path)})
    for client in (bed.kubectl, bed.nodestrap):
        assert "certificate" in client(status=1, env={"SSL_CERT_FILE": str(Cert.authority("other").path)}).stderr


def test_a_server_is_trusted_blindly_only_on_request(bed):
    bed.write({"certificate-authority": None, "insecure-skip-tls-verify": True}, CERT)
    assert bed.common_login()[0] == "someone"


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_proxy_url_is_used_whatever_the_environment_says(bed, scheme):
    with tunnel(bed.front.server_port) as proxy:
        bed.write({"server": "https://front.test", "proxy-url": f"{scheme}://{proxy.address}"})
        bed.common_login(env={"HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "*"})
    assert len(proxy.asked) >= 2 and set(proxy.asked) == {"front.test"}


def test_a_dead_proxy_is_named_without_its_password(bed):
    bed.write({"proxy-url": "http://me:hunter2hunter2@127.0.0.1:1"})
    complaint = bed.nodestrap(status=1).stderr
    assert "through the proxy" in complaint and "hunter2" not in complaint


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_plain_http_gets_no_credentials(tmp_path, ca, scheme):
    with api_front(ca, empty_list, tls=False) as front:
        bed = Bed(tmp_path, ca, front)
        bed.write({"server": f"{scheme}127.0.0.1:{front.server_port}"})
        assert bed.common_login() == (None, [], False)


def test_a_current_context_that_is_missing_is_refused_and_nothing_is_written(bed):
    bed.write(current="prod")
    assert "prod" in bed.kubectl(status=1).stderr
    assert '"prod"' in bed.nodestrap(status=2).stderr
    before = sorted(bed.directory.rglob("*"))
    settings = ["--set=cloud.provider=none", "--set=kubelet.version=1.34.3", "--set=cluster.kubeconfig=/kubeconfig"]
    assert '"prod"' in nodestrap("plan", "--root", bed.directory, *settings, status=2).stderr
    assert (sorted(bed.directory.rglob("*")), bed.front.requests) == (before, [])
    assert '"prod"' in nodestrap("apply", "--root", bed.directory, *settings, status=2).stderr
    assert not (bed.directory / "etc").exists()
