"""Files as people and editors save them read as the clean ones do, or the message names the cause."""

import codecs
import json
import re

import pytest
import yaml
from bootstrap import CA, CA_FILE, CLUSTER, HEAD, TOKEN, Node, eks

SPOT = ["--simulate", "spot"]
SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16LE": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "indented": lambda text: re.sub("(?m)^", "  ", text).encode(),
    "tabs": lambda text: re.sub("(?m)^", "\t", text).replace(" = ", "\t=\t").encode(),
}
NODE_CONFIG = yaml.safe_dump(json.loads(eks(kubelet={"flags": ["--v=2"]})))
FROM_FILES = '[cluster]\napi-server = "https://a.test"\nca-file = "/ca.pem"\nbootstrap-token-file = "/token"\n'
TAINT = "--register-with-taints=theirs:NoSchedule"
UNIT = "/etc/systemd/system/kubelet.service"
# What is saved, where, and the config that reads it. Without a path it is the config.
KINDS = {
    "TOML": (f"{CLUSTER}[node]\nlabels = {{ a = 'b' }}\n", None, None),
    "NodeConfig": (NODE_CONFIG, None, None),
    "PEM": (CA, "/ca.pem", FROM_FILES),
    "token": (f"{TOKEN}\n", "/token", FROM_FILES),
    "unit": (f"[Service]\nExecStart = /usr/bin/kubelet {TAINT}\n", UNIT, "node.taints = ['a:NoExecute']"),
    "environment": (f"ARGS = {TAINT}\n", "/environment", "node.taints = ['a:NoExecute']"),
    "containerd": ("version = 3\n[debug]\nlevel = 'warn'\n", "/etc/containerd/config.toml", CLUSTER),
}
# systemd itself misreads these, so to read them well would be to plan for a unit that does not run.
NAMED = {
    ("NodeConfig", "tabs"): "tab",
    **{(kind, form): "UTF-16" for kind in ("unit", "environment") for form in ("UTF-16LE", "UTF-16BE")},
    **{("environment", form): "byte order mark" for form in ("BOM", "BOM and CRLF")},
}


def written(directory, kind, form=str.encode):
    """What `plan` would write, or its message."""
    (text, path, config), node = KINDS[kind], Node(directory)
    node.put("/ca.pem", CA)
    node.put("/token", TOKEN)
    node.put(UNIT, "[Service]\nEnvironmentFile=-/environment\nExecStart=/usr/bin/kubelet $ARGS\n")
    if path:
        node.put(path, form(text))
    result = node.call("apply", *SPOT, "--output=json", config=config or form(text), status=None)
    if result.returncode:
        return result.returncode, result.stderr
    return 0, {name: node.read(name) for name in json.loads(result.stdout)["changed"]}


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_of_saving_gives_the_same_files_or_names_the_cause(tmp_path, kind):
    clean = written(tmp_path / "clean", kind)
    assert clean[0] == 0 and (kind not in ("unit", "environment") or "theirs:NoSchedule,a:NoExecute" in str(clean))
    for name, form in SAVED.items():
        status, result = written(tmp_path / name, kind, form)
        if cause := NAMED.get((kind, name)):
            assert status == 2 and cause in result and (KINDS[kind][1] or "config") in result, (name, result)
        else:
            assert (status, result) == clean, name


@pytest.mark.parametrize("form", ["BOM", "UTF-16LE", "indented"])
def test_a_ca_at_kubelet_s_own_path_is_refused_in_a_form_that_kubelet_cannot_read(tmp_path, form):
    node = Node(tmp_path)
    node.put(CA_FILE, SAVED[form](CA))
    node.put("/token", TOKEN)
    assert CA_FILE in node.refusal(*SPOT, config=FROM_FILES.replace("/ca.pem", CA_FILE))


def test_unambiguous_spellings_are_accepted(tmp_path):
    node = Node(tmp_path)
    node.boot("node = { name = 'Web-1', taints = ['a:noschedule'] }", "--set", "kubelet.version=1.30")
    assert (node.flags()["hostname-override"], node.flags()["register-with-taints"]) == ("web-1", "a:NoSchedule")
    assert node.state()["generations"][-1]["runtime"]["kubelet-version"].startswith("1.30")
    config = (
        f"{HEAD}spec:\n  featureGates: {{InstanceIdNodeName: True}}\n  instance: {{localStorage: {{strategy: Raid0}}}}"
    )
    shown = node.ask("config", "show", config=config)["config"]
    assert shown == {"node": {"name": "{instance-id}"}, "storage": {"strategy": "raid0"}}
