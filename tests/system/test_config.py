"""Where the config comes from, how its layers combine, and what is refused."""

import base64
import gzip
import json
import tomllib

import pytest
from bootstrap import CA, CLUSTER, TOKEN, TOML_TYPE, Node, mime

from testbed import REPOSITORY, nodestrap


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


def test_a_wrapped_file_is_told_from_its_content(node):
    message = mime((TOML_TYPE, layer("a"))).encode()
    for wrapped in (gzip.compress(layer("a").encode()), message, base64.encodebytes(gzip.compress(message))):
        assert order(node.ask("config", "show", config=wrapped)) == ["a"]


def test_tables_merge_and_lists_append_except_in_free_form_tables(node):
    for name in "ab":
        text = f"""node = {{ taints = ["{name}:NoSchedule"], labels = {{ {name} = "" }} }}
        kubelet.config = {{ clusterDNS = ["{name}"], featureGates = {{ {name} = true }} }}
        containerd.config.imports = ["{name}"]"""
        node.put(f"/etc/nodestrap/config.d/{name}.toml", text)
    assert node.ask("config", "show", "--simulate", "spot")["config"] == {
        "node": {"taints": ["a:NoSchedule", "b:NoSchedule"], "labels": {"a": "", "b": ""}},
        "kubelet": {"config": {"clusterDNS": ["b"], "featureGates": {"a": True, "b": True}}},
        "containerd": {"config": {"imports": ["b"]}},
    }


@pytest.mark.parametrize("user_data", [None, "", "#!/bin/sh\n", "#cloud-config\nruncmd: []\n", b"\xff\x00\x01"])
def test_with_no_config_anywhere_apply_does_nothing_and_succeeds(node, imds, user_data):
    imds.user_data = user_data
    assert "no config" in node.refusal(status=0)


def test_toml_pasted_bare_into_user_data_is_not_passed_over_in_silence(node, imds):
    imds.user_data = layer("bare")
    result = node.call("config", "show")
    assert "bare" in result.stdout or TOML_TYPE in result.stderr


def test_show_and_plan_hide_secrets(node):
    config = CLUSTER + '[kubelet.environment]\nHTTPS_PROXY = "http://me:hunter22@p.test"\nAPI_TOKEN = "s3cr3t-value"\n'
    for command in (["config", "show"], ["plan"], ["facts"]):
        for form in ("text", "json"):
            result = node.call(*command, "--output", form, "--simulate", "spot", config=config)
            assert not [word for word in (TOKEN[7:], "hunter22", "s3cr3t") if word in result.stdout + result.stderr]
    shown = node.call("config", "show", config=config).stdout
    assert 'api-server = "https://api.example.test"  # config:2\n' in shown
    assert tomllib.loads(shown)["kubelet"]["environment"]["HTTPS_PROXY"] == "http://me:<redacted>@p.test"


def test_the_schema_is_strict_and_describes_every_key():
    schema = json.loads(nodestrap("config", "schema").stdout)
    assert {"cluster", "cloud", "node", "kubelet", "containerd", "images", "proxy"} <= schema["properties"].keys()
    for table in [schema, *schema["$defs"].values()]:
        for name, key in table.get("properties", {}).items():
            assert key.get("description") and table["additionalProperties"] is False, name


@pytest.mark.parametrize("path", sorted((REPOSITORY / "examples").glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert nodestrap("config", "check", "--config", path).stderr == ""


API = '[cluster]\napi-server = "https://api.example.test"\n'
SIGNED = f'{API}bootstrap-token = "{TOKEN}"\n'
BAD = {
    "unknown key": ("[node]\n\nlables = {}", "config:3: unknown key `node.lables`; the nearest known key is `labels`"),
    "unknown table": ("[kublet]", "config:1: unknown key `kublet`; the nearest known key is `kubelet`"),
    "underscore": ("[cluster]\napi_server = ''", "`api-server`"),
    "syntax": ("[node]\nname = 'a", "config:2: not valid TOML"),
    "text for a list": ("node.taints = 'a:NoSchedule'", "config:1: node.taints: expected a list"),
    "unknown launcher": ("kubelet.launcher = 'rkt'", "`wrapper`"),
    "wrapper without image": ("kubelet.launcher = 'wrapper'", "kubelet.image.url"),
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
    "NUL": ('kubelet.environment.A = "\\u0000"', "kubelet.environment.A", "NUL"),
    "old kubelet": ("kubelet.version = '1.8.0'", "1.9 to 1.35"),
    "text for a number": (f"{CLUSTER}[kubelet.config]\nmaxPods = '110'", "kubelet.config.maxPods"),
    "text for a switch": (f"{CLUSTER}[kubelet.config]\nfailSwapOn = 'false'", "kubelet.config.failSwapOn"),
    "one address for a list": (f"{CLUSTER}[kubelet.config]\nclusterDNS = '10.0.0.1'", "kubelet.config.clusterDNS"),
    "taint in a field": (f"{CLUSTER}[kubelet.config]\nregisterWithTaints = [{{key='a', effect='Never'}}]", "effect"),
    "duration in days": (f"{CLUSTER}[kubelet.config]\nshutdownGracePeriod = '1d'", "shutdownGracePeriod"),
    "second config file": (f"{CLUSTER}[kubelet]\nargs = ['--config=/a']", "kubelet.args[0]", "kubelet.config"),
    "plugin's version": (f"{API}ca-file = '/a'\nexec = {{command = 'a', api-version = 'v1'}}", "exec.api-version"),
    "masked secret": ("kubelet.environment.HTTPS_PROXY = 'http://me:<redacted>@p.test'", "HTTPS_PROXY", "<redacted>"),
    "no CA": (SIGNED, "ca-file, ca-data and ca-hash"),
    "two CAs": (f"{CLUSTER}ca-file = '/ca.pem'", "cluster.ca-data", "cluster.ca-file"),
    "missing CA file": (f"{SIGNED}ca-file = '/ca.pem'", "config:4: cluster.ca-file", "/ca.pem does not exist"),
    "damaged CA": (f"{SIGNED}ca-data = '''{CA[:120] + CA[200:]}'''", "cluster.ca-data", "damaged"),
    "short hash": (f"{SIGNED}ca-hash = 'sha256:abc'", "64 hex digits"),
    "no login": (f"{API}ca-file = '/ca.pem'", "bootstrap-token"),
    "token": (CLUSTER.replace(TOKEN, TOKEN[:-1]), "config:3: cluster.bootstrap-token", "16"),
    "plain HTTP": (CLUSTER.replace("https:", "http:"), "cluster.api-server", "https://"),
    "service range": (f"{CLUSTER}service-cidr = '10.96.0.0'", "cluster.service-cidr"),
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
