"""Where the config comes from, how its layers combine, and what is refused."""

import json
import tomllib

import pytest
from bootstrap import CLUSTER, TOKEN, TOML_TYPE, Node, mime

from testbed import nodestrap


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def layer(name):
    return f'[kubelet]\nargs = ["--root-dir=/{name}"]\n[node.labels]\nlast = "{name}"\n'


def order(shown):
    return [arg.removeprefix("--root-dir=/") for arg in shown["config"]["kubelet"]["args"]]


def test_the_default_search_rises_through_files_and_user_data_to_set(node, imds):
    for name, path in {
        "vendor": "/usr/lib/nodestrap/config.d/99.toml",
        "main": "/etc/nodestrap/config.toml",
        "ten": "/etc/nodestrap/config.d/10.toml",
        "twenty": "/etc/nodestrap/config.d/20.toml",
        "run": "/run/nodestrap/config.d/00.toml",
        "backup": "/etc/nodestrap/config.d/30.toml.bak",
        "hidden": "/etc/nodestrap/config.d/.40.toml",
    }.items():
        node.put(path, layer(name))
    imds.user_data = mime(("text/x-shellscript", "#!/bin/sh"), (TOML_TYPE, layer("data")))
    shown = node.ask("config", "show", "--set", "kubelet.args=--root-dir=/set")
    assert order(shown) == ["vendor", "main", "ten", "twenty", "run", "data", "set"]
    assert shown["config"]["node"]["labels"] == {"last": "data"}
    assert shown["sources"]["kubelet.args[1]"] == "/etc/nodestrap/config.toml:2"
    assert shown["sources"]["node.labels.last"] == "imds://user-data (part 2):4"

    imds.requests.clear()
    for setting in ("cloud.user-data=false", "cloud.provider=none"):
        assert order(node.ask("config", "show", "--set", setting))[-1] == "run"
    assert imds.requests == []


def test_named_sources_replace_the_search_and_count_on_both_sides_of_the_command(node, imds):
    node.put("/etc/nodestrap/config.toml", layer("searched"))
    (node.dir / "d").mkdir()
    for name in ("file", "url", "d/b", "d/a"):
        (node.dir / f"{name}.toml").write_text(layer(name))
    imds.user_data = layer("data")
    before = ["--set=node.labels.last=set", "--config", "file.toml", "--config=d"]
    after = ["--config", "-", "--config", "imds://user-data", "--config", f"file://{node.dir}/url.toml"]
    shown = node.ask(*before, "config", "show", *after, input=layer("stdin"))
    assert order(shown) == ["file", "d/a", "d/b", "stdin", "data", "url"]
    assert shown["config"]["node"]["labels"] == {"last": "set"}


def test_check_and_show_take_sources_as_arguments(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(layer(name))
    named = [tmp_path / "b", tmp_path / "c", "--config", tmp_path / "a", "--output", "json"]
    assert order(json.loads(nodestrap("config", "show", *named).stdout)) == ["a", "b", "c"]
    (tmp_path / "c").write_text("nod.name = 'x'\n")
    assert f"{tmp_path}/c:1: unknown key" in nodestrap("config", "check", *named, status=2).stderr


@pytest.mark.parametrize("user_data", [None, "", "#!/bin/sh\n", "#cloud-config\nruncmd: []\n", b"\xff\x00\x01"])
def test_with_no_config_anywhere_apply_does_nothing_and_succeeds(node, imds, user_data):
    imds.user_data = user_data
    assert "no config" in node.refusal(status=0)


def test_toml_pasted_bare_into_user_data_is_not_passed_over_in_silence(node, imds):
    imds.user_data = layer("bare")
    result = node.call("config", "show")
    assert "bare" not in result.stdout
    assert f"looks like a config, but counts only as a part of type {TOML_TYPE}" in result.stderr


def test_show_and_plan_hide_secrets(node):
    config = CLUSTER + '[kubelet.environment]\nHTTPS_PROXY = "http://me:hunter22@p.test"\nAPI_TOKEN = "s3cr3t-value"\n'
    for command in (["config", "show"], ["plan"], ["facts"]):
        for form in ("text", "json"):
            result = node.call(*command, "--output", form, "--simulate", "spot", config=config)
            assert not [word for word in (TOKEN[7:], "hunter22", "s3cr3t") if word in result.stdout + result.stderr]
    shown = node.call("config", "show", config=config).stdout
    assert 'api-server = "https://api.example.test"  # config:2\n' in shown
    assert tomllib.loads(shown)["kubelet"]["environment"]["HTTPS_PROXY"] == "http://me:<redacted>@p.test"


def test_the_schema_is_printed_as_json():
    schema = json.loads(nodestrap("config", "schema").stdout)
    assert {"cluster", "cloud", "node", "kubelet", "containerd", "images", "proxy"} <= schema["properties"].keys()


API = '[cluster]\napi-server = "https://api.example.test"\n'
SIGNED = f'{API}bootstrap-token = "{TOKEN}"\n'
BAD = {
    "unknown key": ("[node]\n\nlables = {}", "config:3: unknown key `node.lables`; the nearest known key is `labels`"),
    "taint": ("node.taints = ['a=b']", "config:1: node.taints[0]", "key=value:Effect"),
    "taint of the other lifecycle": ("node.on-demand.taints = ['a:Never']", "node.on-demand.taints[0]"),
    "label value": ("node.labels.a = 'b,c=d'", "config:1: node.labels.a", "63"),
    "reserved label": ("node.labels.'node-role.kubernetes.io/web' = ''", "reserved", "labeler"),
    "reserved label by flag": ("kubelet.args = ['--node-labels=kubernetes.io/role=a']", "kubelet.args[0]", "reserved"),
    "placeholder": ("node.name = '{instanceid}'", "node.name", "{instance-id}"),
    "placeholder without a value": ("node.ip = '{ipv6}'", "node.ip", "no such value"),
    "node name": ("node.name = 'a_b'", "not a valid node name"),
    "removed flag": ("kubelet.args = ['--v=2', '--network-plugin=cni']", "kubelet.args[1]", "removed in kubelet 1.24"),
    "misspelt flag": ("kubelet.args = ['--node-label=a=b']", "--node-labels"),
    "stray word": ("kubelet.args = ['--fail-swap-on', 'false']", "kubelet.args[1]", "--name=value"),
    "flag and value in one item": ("kubelet.args = ['--max-pods 9']", "--name=value"),
    "old kubelet": ("kubelet.version = '1.8.0'", "1.9 to 1.37"),
    "text for a number": (f"{CLUSTER}[kubelet.config]\nmaxPods = '110'", "kubelet.config.maxPods"),
    "text for a switch": (f"{CLUSTER}[kubelet.config]\nfailSwapOn = 'false'", "kubelet.config.failSwapOn"),
    "one address for a list": (f"{CLUSTER}[kubelet.config]\nclusterDNS = '10.0.0.1'", "kubelet.config.clusterDNS"),
    "taint in a field": (f"{CLUSTER}[kubelet.config]\nregisterWithTaints = [{{key='a', effect='Never'}}]", "effect"),
    "duration in days": (f"{CLUSTER}[kubelet.config]\nshutdownGracePeriod = '1d'", "shutdownGracePeriod"),
    "second config file": (f"{CLUSTER}[kubelet]\nargs = ['--config=/a']", "kubelet.args[0]", "kubelet.config"),
    "missing CA file": (f"{SIGNED}ca-file = '/ca.pem'", "config:4: cluster.ca-file", "/ca.pem does not exist"),
    "token": (CLUSTER.replace(TOKEN, TOKEN[:-1]), "config:3: cluster.bootstrap-token", "16"),
    "schema 3 on containerd 1": ("[containerd]\nversion = '1.7.27'\nconfig.version = 3", "exits on schema 3"),
    "user data without a config": (mime(("text/x-shellscript", "#!/bin/sh")), "holds no config"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_config_exits_2_says_why_and_changes_nothing(node, name):
    config, *words = BAD[name]
    message = node.refusal("--simulate", "spot", config=config)
    assert [word for word in words if word not in message] == [], message
    assert TOKEN[7:-1] not in message


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--config", "absent.toml"], "absent.toml"),
        (["--config", "https://example.test/a.toml"], "imds://user-data"),
        (["--set", "node.name"], "KEY=VALUE"),
        (["--set", "node.nme=a"], "the nearest known key is `name`"),
        (["--facts", "/dev/null"], "nodestrap facts --output json"),
        (["--simulate", "spott"], "spot"),
    ],
)
def test_a_bad_option_exits_2(node, args, cause):
    assert cause in node.refusal(*args)


def test_a_bad_config_is_refused_before_any_metadata_is_needed(node):
    assert "malformed" in node.refusal(config="node.taints = ['a']")  # nothing listens at the metadata endpoint
