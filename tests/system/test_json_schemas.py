"""What the commands print is what schemas/ says. The tests of `nodes` and `rehearse` check their own."""

import json

import pytest
from bare_node import BareNode
from json_schemas import SCHEMAS, checked
from jsonschema import ValidationError
from scratch_node import ADDON, BASE, DROP_IN, ScratchNode, authority, cluster, labelled

from testbed import REPOSITORY, nodestrap, spawn_nodestrap, wait_for

MANIFEST = "kind: Pod\nspec:\n  containers:\n  - image: a.test/web:1\n    args: [--helper-image=a.test/helper:1]\n"
UNREACHABLE_REGISTRY = '[[images.rewrite]]\nfrom = "*"\nto = "127.0.0.1:9"\n'


@pytest.fixture
def node(tmp_path):
    return ScratchNode(tmp_path).furnish()


def ask(node, schema, *arguments, config=BASE, status=0):
    return checked(schema, node.run("--output", "json", *arguments, config=config, status=status).stdout)


def test_a_missing_field_a_wrong_type_and_an_undocumented_field_are_each_noticed():
    for document in ({"ok": True}, {"ok": True, "count": "1"}, {"ok": True, "count": 1, "more": 1}):
        with pytest.raises(ValidationError):
            checked("wait", json.dumps(document))


def test_the_manual_lists_every_schema():
    page = (REPOSITORY / "docs/json.md").read_text()
    assert [path.name for path in SCHEMAS.iterdir() if f"(../schemas/{path.name})" not in page] == []


def test_a_node_through_its_life(node):
    first, second = labelled("one") + cluster("old"), labelled("two") + cluster("new")
    assert ask(node, "plan", "plan", config=first)["changes"]
    assert ask(node, "apply", "apply", config=first)["generation"] == 1
    assert ask(node, "facts", "facts", config=first)["applied"]
    ask(node, "apply", "apply", config=second)
    checked("apply", node.read("/run/nodestrap/status.json"))
    assert ask(node, "history", "history", "--diff")["generations"][1]["changes"]
    assert ask(node, "rollback", "rollback", "--dry-run")["changes"]
    assert ask(node, "rollback", "rollback")["restores"] == 1
    node.put(DROP_IN, "edited")
    assert ask(node, "status", "status")["drift"]
    assert ask(node, "reset", "reset", "--dry-run")["left"]
    assert ask(node, "reset", "reset")["restored"]


def test_configs_and_failures(node, tmp_path):
    assert ask(node, "config-check", "config", "check", "--set", "kubelet.config.maxpods=1")["findings"]
    assert ask(node, "config-check", "config", "check", config="[node]\nlables = 1\n", status=2)["finding"]["line"] == 2
    assert ask(node, "config-show", "config", "show")["sources"]
    (tmp_path / "old.toml").write_text(BASE)
    assert ask(node, "plan", "plan", "--from", tmp_path / "old.toml", "--set", "apply.count=1")["settings"]
    assert not ask(node, "apply", "apply", "--set", "node.name={nothing}", status=2)["ok"]
    assert not ask(node, "failure", "history", "7", status=2)["ok"]
    assert not ask(node, "failure", "no-such-command", status=2)["ok"]
    without_config = nodestrap(
        "apply", "--output", "json", "--root", tmp_path / "empty", "--set", "cloud.provider=none"
    )
    assert checked("apply", without_config.stdout)["ok"]


@pytest.mark.parametrize(("scenario", "cloud"), [("spot", "aws"), ("azure-spot", "azure"), ("gce-spot", "gce")])
def test_the_facts_of_each_cloud(node, scenario, cloud):
    config = f"kubelet.eni-max-pods = {json.dumps(cloud == 'aws')}\n"
    assert ask(node, "facts", "facts", "--simulate", scenario, config=config)[cloud]["lifecycle"] == "spot"


def test_components(tmp_path, mirror):
    node = BareNode(tmp_path, mirror)
    config = node.config()
    assert ask(node, "components-pin", "components", "pin", config=config)["components"]
    assert ask(node, "plan", "plan", config=config)["components"]
    assert ask(node, "components-fetch", "components", "fetch", "--to", tmp_path / "bundle", config=config)["files"]
    assert ask(node, "components-fetch", "components", "fetch", config=config)["components"]
    assert ask(node, "components-list", "components", "list", config=config)["components"]


def test_images(node, tmp_path):
    manifest = tmp_path / "pod.yaml"
    manifest.write_text(MANIFEST)
    config = BASE + ADDON
    assert ask(node, "image-resolve", "image", "resolve", "a.test/web:1", config=config)["images"][0]["rules"]
    rewritten = ask(node, "image-rewrite", "image", "rewrite", "--check", manifest, config=config, status=3)
    assert rewritten["changes"] and rewritten["left"]
    assert ask(node, "image-list", "image", "list", manifest, config=config)["images"]
    assert ask(node, "image-check", "image", "check", manifest, config=BASE + UNREACHABLE_REGISTRY, status=1)["images"]


def test_the_small_commands(node, tmp_path):
    assert ask(node, "doctor", "doctor", "--journal", REPOSITORY / "tests/logs/swap-on.log", status=1)["findings"]
    assert ask(node, "explain", "explain")["codes"]
    assert ask(node, "explain", "explain", "swap-on")["remedy"]
    assert ask(node, "bundle", "bundle", "--file", tmp_path / "bundle.tar.gz")["contents"]
    assert ask(node, "wait", "wait", "--count", "0", "http://127.0.0.1:9")["ok"]
    ca = authority("old")
    assert ask(node, "proxy-cert", "proxy", "cert", "--ca-cert", ca.path, "--ca-key", ca.key_path)["renewed"]


@pytest.mark.parametrize("scenario", ["spot-interruption", "gce-preempt"])
def test_a_notice_in_its_file_in_the_status_and_in_a_hook(node, tmp_path, scenario):
    command = ["/bin/sh", "-c", f'printf %s "$NODESTRAP_NOTICE" >{tmp_path}/hook.json']
    config = f"kubelet.version = '1.34.3'\n[[agent.hook]]\ncommand = {json.dumps(command)}\n"
    with spawn_nodestrap(*node.arguments("agent", "--simulate", scenario, config=config)):
        assert checked("hook", wait_for("the hook", (tmp_path / "hook.json").read_text))["source"] == "spot"
        wait_for("the notice", lambda: json.loads(node.read("/run/nodestrap/notices.json")))
        checked("notices", node.read("/run/nodestrap/notices.json"))
        assert ask(node, "status", "status")["notices"]
