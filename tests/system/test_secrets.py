"""A secret is planted in every place that can hold one, under a real systemd, and none may come out."""

import base64
import json
import re
import tarfile

import pytest
from scratch_node import BASE, CONTAINERD_CONFIG, KUBECONFIG, authority
from stand_in_node import DAEMON_PROGRAM

from testbed import Container, kubeconfig

CLIENT = authority("old").issue("system:node:node1", groups=["system:nodes"])
CONFIG = f"""{BASE}
[cluster]
api-server = "https://127.0.0.1:6444"
ca-data = '''{authority("old").pem}'''
bootstrap-token = "abcdef.planted1bootstra"
[apply]
count = 1
[environment.default]
HTTP_PROXY = "http://user:planted2default@127.0.0.1:3128"
[environment.containerd]
AWS_SECRET_ACCESS_KEY = "planted3containerd"
[kubelet.environment]
HTTPS_PROXY = "user:planted4bare@127.0.0.1:3128"
VAULT_TOKEN = "planted5kubelet"
[kubelet.config]
staticPodURL = "http://user:planted6url@127.0.0.1:1/pods"
staticPodURLHeader = {{ Authorization = ["Token planted7header"], X-Api-Key = ["planted8header"] }}
[containerd.config.plugins."io.containerd.cri.v1.images".registry.configs."b.test".auth]
password = "planted9password"
identitytoken = "planted10identity"
[containerd.base-runtime-spec.process]
env = ["DB_PASSWORD=planted11spec"]
[[images.auth]]
registry = "a.test"
username = "user"
password = "planted12login"
[[addon]]
source = "/opt/addons"
target = "/etc/kubernetes/addons"
[[agent.hook]]
url = "https://chat.example.test/planted13hook"
[[agent.hook]]
command = ["curl", "-u", "user:planted14curl", "-H", "Authorization: Bearer planted15Bearer", "--token", "planted16arg"]
"""
EXEC = f"""
[cluster]
api-server = "https://127.0.0.1:6444"
ca-data = '''{authority("old").pem}'''
[cluster.exec]
command = "/bin/sh"
args = ["-c", "echo refused $CLIENT_SECRET >&2; exit 1", "--password=planted17exec"]
env.CLIENT_SECRET = "planted18exec"
"""
FILES = {
    "/etc/nodestrap/config.toml": CONFIG,
    "/root/exec.toml": BASE + EXEC,
    "/root/typo.toml": '[[images.auth]]\nregistry = "a.test"\nusername = "user"\npassword = "planted19typo\n',
    "/root/short.toml": '[cluster]\napi-server = "https://a.test"\nca-file = "/x"\nbootstrap-token = "planted20short"',
    CONTAINERD_CONFIG: 'version = 3\n[plugins."io.containerd.cri.v1.images".registry]\n'
    'configs."c.test".auth.auth = "planted21own"\nheaders.Authorization = ["Basic planted22Basic"]\n',
    "/etc/default/kubelet": "API_KEY='planted23 file'\nALL_PROXY=socks5://user:planted24file@127.0.0.1:1080\n",
    "/etc/systemd/system/kubelet.service.d/10-site.conf": "[Service]\nEnvironmentFile=/etc/default/kubelet\n"
    'Environment="DB_PASSWORD=two planted25unit" OTHER_TOKEN=planted26unit\n',
    "/opt/addons/secret.yaml": "apiVersion: v1\nkind: Secret\nstringData:\n  anything: planted27addon\n",
    "/opt/addons/pod.yaml": "kind: Pod\nspec:\n  containers:\n  - image: a.test/web:1\n    env:\n"
    "    - name: DB_PASSWORD\n      value: planted28pod\n",
    KUBECONFIG: kubeconfig("https://127.0.0.1:6444", authority("old"), CLIENT).replace(
        "  user:\n", "  user:\n    token: planted29kubeconfig\n"
    ),
    # Some lines quote a secret from above without its name.
    "/root/lines": f"""E0101 00:00:00.000000 1 a.go:1] joining with zyxwvu.planted30logline
GET https://user:planted31log@a.test/x?X-Amz-Signature=planted32log
{{"password":"planted33log"}} Authorization: Bearer eyJhbGciOiJub25lIn0.planted34log.c2ln
quoted planted5kubelet planted12login planted26unit planted29kubeconfig planted9password planted21own
{CLIENT.key_pem}""",
}
COMMANDS = [
    "facts",
    "plan",
    "config show",
    "config check",
    "status",
    "doctor",
    "history",
    "doctor --journal /root/lines",
    *(f"--config /root/exec.toml {command}" for command in ("plan", "config show")),
    *(f"--config /root/{name}.toml config check" for name in ("typo", "short")),
]


def leaks(text):
    key = "|".join(map(re.escape, (CLIENT.key_pem.split("\n")[1], base64.b64encode(CLIENT.key_pem.encode()).decode())))
    return sorted(set(re.findall(rf"planted\d+|{key}", text)))


def outputs(node, commands):
    for command in commands:
        for form in ("text", "json"):
            result = node.run(f"nodestrap {command} --output {form}", status=None)
            assert result.returncode in ((2,) if "typo" in command or "short" in command else (0, 1)), result.stderr
            yield f"{command} ({form})", result.stdout + result.stderr


def assert_clean(texts):
    found = {name: leaked for name, text in texts if (leaked := leaks(text))}
    assert not found, json.dumps(found)


def bundle(node, options=""):
    node.run(f"journalctl --sync; nodestrap {options} bundle --file /share/bundle.tar.gz")
    assert (node.share / "bundle.tar.gz").stat().st_mode & 0o777 == 0o600
    with tarfile.open(node.share / "bundle.tar.gz") as archive:
        return {each.name.partition("/")[2]: archive.extractfile(each).read().decode() for each in archive}


@pytest.fixture(scope="module")
def planted():
    with Container() as node:
        for name in ("kubelet", "containerd"):
            node.put(f"/usr/bin/{name}", DAEMON_PROGRAM, 0o755)
            unit = f"[Service]\nExecStart=/usr/bin/{name}\nRuntimeDirectory={name}\n"
            node.put(f"/usr/lib/systemd/system/{name}.service", unit + "ExecStartPre=cat /root/lines\n")
        for path, text in FILES.items():
            node.put(path, text, 0o600)
        node.run("systemctl daemon-reload")
        yield node


@pytest.fixture(scope="module")
def applied(planted):
    planted.run("systemd-run --wait -u first nodestrap apply || { journalctl -u first; false; }")
    return planted


def test_the_first_plan_shows_none(planted):
    assert "+ExecStart=/usr/bin/kubelet" in planted.out("nodestrap plan")
    assert_clean(outputs(planted, ["plan", "facts"]))


def test_no_command_shows_any(applied):
    assert_clean(outputs(applied, COMMANDS))


def test_the_bundle_holds_what_support_needs_and_none(applied):
    files = bundle(applied)
    assert not [name for name in files if name.endswith(".error")]
    assert {"config.toml", "facts.json", "plan.json", "status.json", "containerd-config.toml"} <= set(files)
    assert "10-site.conf" in files["units/kubelet.service"]
    assert "joining with zyxwvu.<redacted>" in files["logs/kubelet.service.log"]
    assert json.loads(files["findings.json"])["findings"][0]["code"] == "api-unreachable"
    assert_clean(files.items())


def test_a_bundle_is_made_despite_a_config_that_does_not_parse(applied):
    files = bundle(applied, "--config /root/typo.toml")
    assert "typo.toml" in files["config.toml.error"]
    assert_clean((name, text) for name, text in files.items() if not name.startswith("logs/"))


def test_the_secrets_of_a_good_source_are_masked_in_logs_when_a_later_one_does_not_parse(applied):
    files = bundle(applied, "--config /etc/nodestrap/config.toml --config /root/typo.toml")
    assert "typo.toml" in files["config.toml.error"]
    assert "joining with zyxwvu.<redacted>" in files["logs/kubelet.service.log"]
    assert_clean(files.items())


def test_the_journal_and_the_verdict_hold_none(applied):
    applied.run("systemd-run --wait -u second nodestrap --config /root/exec.toml --set apply.count=1 apply")
    journal = applied.out("journalctl --sync; journalctl -o export _COMM=nodestrap")
    assert "exec-failed" in journal
    assert_clean([("journal", journal), ("verdict", applied.read("/run/nodestrap/status.json"))])
    assert_clean(outputs(applied, ["status", "doctor"]))
