"""Reviewing a change before it ships: `config check`, `--strict`, `plan --from`, and failures as JSON."""

import json
import os

import pytest
from bootstrap import CA, CA_FILE, CLUSTER, EKS_TYPE, HEAD, KUBELET_CONFIG, TOKEN, Node, eks, mime
from scratch_node import CONTAINERD_CONFIG, DROP_IN, POD

from testbed import nodestrap

SPOT = ["--simulate", "spot"]
WARNS = f"{CLUSTER}[kubelet.config]\nmaxPod = 9\n"
BY_FILES = '[cluster]\napi-server = "https://api.example.test"\nca-file = "/opt/join/ca.pem"\n'
BY_FILES += 'bootstrap-token-file = "/opt/join/token"\n'
BY_HASH = f'[cluster]\napi-server = "https://127.0.0.1:1"\nbootstrap-token = "{TOKEN}"\nca-hash = "sha256:{"0" * 64}"\n'


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def paths(plan):
    return [change["path"] for change in plan["changes"]]


def test_check_reports_every_error_of_every_file_with_its_line(node):
    node.put("/etc/nodestrap/config.toml", "[node]\ntaints = ['a']\nlables = {}\n[apply]\ncount = '5'\n")
    node.put("/etc/nodestrap/config.d/a.toml", "\n[dns\n")
    node.put("/etc/nodestrap/config.d/b.toml", b"# caf\xe9")
    node.put("/etc/eks/nodeadm.d/c.yaml", f"{HEAD}spec:\n  kubelet:\n    flags: [stray]\n")
    result = node.call("config", "check", "--output", "json", status=2)
    found = json.loads(result.stdout)
    assert [(finding["file"], finding["line"]) for finding in found["findings"]] == [
        ("/etc/nodestrap/config.toml", 2),
        ("/etc/nodestrap/config.toml", 3),
        ("/etc/nodestrap/config.toml", 5),
        ("/etc/nodestrap/config.d/a.toml", 2),
        ("/etc/nodestrap/config.d/b.toml", 1),
        ("/etc/eks/nodeadm.d/c.yaml", 5),
    ]
    assert (found["ok"], found["finding"]["key"]) == (False, "node.taints[0]")
    assert result.stderr.splitlines() == [f"error: {finding['summary']}" for finding in found["findings"]]


@pytest.mark.parametrize("command", [["config", "check"], ["plan"], ["apply"]])
def test_strict_fails_on_a_warning_and_without_a_config(node, command):
    before = node.snapshot()
    for config, words in [(WARNS, "a warning"), (None, "no config")]:
        failure = node.ask(*command, "--strict", *SPOT, config=config, status=1)
        assert (failure["ok"], failure["finding"]["code"]) == (False, "strict-failed")
        assert words in failure["finding"]["summary"]
    assert "maxPod" in node.call(*command, "--strict", *SPOT, config=WARNS, status=1).stderr
    assert node.snapshot() == before
    for options, config in [(["--strict"], CLUSTER), ([], WARNS), ([], None)]:
        assert node.ask(*command, *options, *SPOT, config=config)["ok"]


def test_a_misnamed_config_is_named(node):
    node.put("/etc/nodestrap/nodestrap.toml", CLUSTER)
    node.put("/etc/nodestrap/config.d/site.conf", CLUSTER)
    node.path("/etc/nodestrap/config.toml").symlink_to("absent.toml")
    for command in (["config", "check"], ["plan"], ["apply"]):
        said = node.call(*command, *SPOT).stderr
        assert "/etc/nodestrap/nodestrap.toml is not read" in said and "config.d/site.conf is not read" in said
        assert "config.toml is a symbolic link to a file that does not exist" in said
        node.call(*command, "--strict", *SPOT, status=1)


def test_a_node_that_has_lost_its_config_says_so(node):
    node.put("/etc/nodestrap/config.toml", CLUSTER)
    node.boot(None)
    node.path("/etc/nodestrap/config.toml").unlink()
    for command in (["config", "check"], ["plan"], ["apply"]):
        assert "runs generation 1, from /etc/nodestrap/config.toml" in node.call(*command, *SPOT).stderr
        node.call(*command, "--strict", *SPOT, status=1)


def test_an_empty_directory_is_no_config_with_or_without_its_scheme(node):
    (node.dir / "empty").mkdir()
    for source in ("empty", f"file://{node.dir}/empty"):
        assert node.call("config", "check", source).stdout == "There is no config.\n"
    os.mkfifo(node.dir / "empty/a.toml")
    assert "empty/a.toml: it is a named pipe" in node.call("config", "check", "empty", status=2).stderr


def test_a_nodeconfig_without_any_cluster_is_refused_on_a_new_and_on_a_joined_node(node):
    fragment = HEAD + "spec: {kubelet: {flags: [--v=3]}}\n"
    assert "spec.cluster" in node.refusal(*SPOT, config=fragment)
    node.boot(mime((EKS_TYPE, eks()), (EKS_TYPE, fragment)))
    assert "spec.cluster" in node.refusal(*SPOT, config=fragment)
    assert "spec.cluster" in node.call("config", "check", config=fragment, status=2).stderr


def test_a_script_that_calls_bootstrap_sh_is_named_with_its_replacement(node, imds):
    script = "#!/bin/bash\n/etc/eks/bootstrap.sh demo --kubelet-extra-args '--node-labels=a=b'\n"
    imds.user_data = script
    for said in (node.refusal(status=0), node.refusal(config=script)):
        assert "bootstrap.sh" in said and '"kind":"NodeConfig"' in said and "--node-labels=a=b" in said
    assert "\nkind: NodeConfig\n" in node.call("config", "check").stdout
    assert "name: demo" in node.ask("config", "check", config=script, status=2)["node-config"]

    node.boot(mime(("text/x-shellscript", script), (EKS_TYPE, eks())))
    assert node.read(CA_FILE) == CA


def test_plan_says_last_that_apply_will_refuse_a_missing_kubelet():
    config = "cloud.provider = 'none'\nkubelet = {path = '/absent/kubelet', version = '1.34.3'}\nnode.labels.a = 'b'\n"
    last_line = nodestrap("plan", "--config", "-", input=config, status=1).stdout.splitlines()[-1]
    assert last_line.startswith("apply will refuse this config: /absent/kubelet is not installed")


def test_plan_says_last_that_apply_will_refuse_a_config_that_was_rolled_back(node):
    changed = f"{CLUSTER}[node.labels]\na = 'b'\n"
    node.boot(CLUSTER)
    node.boot(changed)
    node.call("rollback")
    state = node.path("/var/lib/nodestrap/state.json")
    # Below --root no unit runs, so none can fail and cause the rollback.
    state.write_text(state.read_text().replace('"withdrawn"', '"rolled-back"'))
    assert "generation 2" in node.refusal(*SPOT, config=changed, status=1)
    for options in ([], ["--check"]):
        assert "generation 2" in node.call("plan", *options, *SPOT, config=changed, status=1).stdout.splitlines()[-1]
    assert node.ask("plan", *SPOT, config=changed, status=1)["finding"]["code"] == "generation-rejected"


class Laptop:
    """A machine with no kubelet, no cluster and none of the files that a config names."""

    def __init__(self, directory):
        self.dir = directory / "laptop"
        self.dir.mkdir()

    def compare(self, old, new, *args, **options):
        (self.dir / "old").write_text(old)
        (self.dir / "new").write_text(new)
        return nodestrap("plan", "--from=old", "--config=new", "--root=root", *args, cwd=self.dir, **options)

    def ask(self, old, new, *args, **options):
        return json.loads(self.compare(old, new, "--output=json", *args, **options).stdout)


@pytest.fixture
def laptop(tmp_path):
    return Laptop(tmp_path)


@pytest.mark.parametrize("old", [CLUSTER, BY_FILES, BY_HASH], ids=["ca-data", "ca-file", "ca-hash"])
def test_from_shows_only_what_differs_without_a_cluster_or_its_files(laptop, old):
    assert laptop.compare(old, f"# a comment\n{old}", "--check", *SPOT).stdout.endswith("No changes.\n")
    new = f"{old}[kubelet.config]\nmaxPods = 50\n"
    plan = laptop.ask(old, new, "--check", "--set=kubelet.version=1.31.2", *SPOT, status=3)
    assert (paths(plan), plan["restarts"], plan["findings"]) == ([KUBELET_CONFIG], ["kubelet.service"], [])
    lines = plan["changes"][0]["diff"].splitlines()
    assert [line for line in lines if line.startswith(("+", "-"))] == ['+  "maxPods": 50,']
    assert sorted(os.listdir(laptop.dir)) == ["new", "old"]


def test_from_takes_the_machine_from_recorded_facts(node, laptop):
    node.put("/opt/join/ca.pem", CA)
    node.put("/opt/join/token", TOKEN)
    (laptop.dir / "facts").write_text(json.dumps(node.ask("facts", *SPOT, config=BY_FILES)))
    plan = laptop.ask(BY_FILES, BY_FILES, "--facts=facts", "--set=node.labels.zone={zone}")
    assert (paths(plan), plan["not-compared"]) == ([DROP_IN], [])
    assert "zone=us-" in plan["changes"][0]["diff"]


def test_from_compares_with_the_machine_s_own_file_where_one_config_leaves_it_alone(node):
    node.put(CONTAINERD_CONFIG, "version = 3\noom_score = -9\n")
    (node.dir / "old").write_text("node.labels.a = 'b'")
    plan = node.ask("plan", "--from=old", *SPOT, config="node.labels.a = 'b'\ncontainerd.config.root = '/data'")
    (change,) = [change for change in plan["changes"] if change["path"] == CONTAINERD_CONFIG]
    assert change["action"] == "update" and "\n version = 3\n" in change["diff"]


def test_from_shows_the_changes_that_no_file_at_hand_would(laptop):
    login = "[[images.auth]]\nregistry = 'a.test'\nusername = 'me'\npassword = '{}'\n"
    old = CLUSTER + login.format("one")
    new = BY_FILES + login.format("two") + "[apply]\ncount = 7\n[[addon]]\nsource = '/opt/pods'\n"
    plan = laptop.ask(old, new, *SPOT)
    settings = {setting["key"]: (setting["from"], setting["to"]) for setting in plan["settings"]}
    assert settings["apply.count"] == (5, 7) and settings["cluster.ca-file"] == (None, "/opt/join/ca.pem")
    assert settings["addon[0].source"] == (None, "/opt/pods")
    assert settings["images.auth[0].password"] == ("<redacted>", "<redacted>")
    assert CA_FILE in plan["not-compared"] and CA_FILE not in paths(plan)
    assert TOKEN[7:] not in json.dumps(plan)
    assert "set apply.count: 5 -> 7\n" in laptop.compare(old, new, *SPOT).stdout


def test_from_warns_only_of_what_is_new_and_says_which_config_is_wrong(laptop):
    assert laptop.compare(WARNS, f"\n\n{WARNS}", "--strict", *SPOT).stderr == ""
    assert "maxPod" in laptop.compare(CLUSTER, WARNS, "--strict", *SPOT, status=1).stderr
    assert "error: --from: old:1: unknown key" in laptop.compare("a = 1", CLUSTER, *SPOT, status=2).stderr


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("", 2, "command"),
        ("plna", 2, "plna"),
        ("plan --chek", 2, "--chek"),
        ("rollback first", 2, "first"),
        ("image resolve", 2, "<REF>"),
        ("status --strict", 2, "--strict is for"),
        ("plan --set nod.name=a --set node.nme=b", 2, "nod"),
        ("apply --config absent.toml", 2, "absent.toml"),
        ("facts --simulate spott", 2, "spott"),
        ("config show absent.toml", 2, "absent.toml"),
        ("config user-data", 2, "name the config"),
        ("image rewrite absent.yaml --set cloud.provider=none", 2, "absent.yaml"),
        ("explain no-such-code", 2, "no-such-code"),
        ("doctor --journal absent.log", 2, "absent.log"),
        ("proxy cert", 2, "ca.crt"),
        ("rollback", None, ""),
        ("wait http://127.0.0.1:1 --timeout 1ms", 1, "127.0.0.1"),
    ],
)
def test_every_failure_is_one_json_object(node, command, status, words):
    result = node.call(*command.split(), "--output", "json", status=status)
    failure = json.loads(result.stdout)
    assert result.returncode != 0 and failure["ok"] is False and words in failure["finding"]["summary"]
    assert failure["finding"].keys() >= {"code", "severity", "summary", "evidence", "remedy"}


def test_help_is_no_failure_and_stays_text():
    assert "Usage:" in nodestrap("plan", "--output=json", "--help").stdout


def test_an_add_on_s_directory_gives_only_its_manifests(node):
    for name, text in {"token": TOKEN, "ca.pem": CA, "web.yaml": POD}.items():
        node.put(f"/opt/join/{name}", text)
    message = node.refusal(*SPOT, config=f"{BY_FILES}[[addon]]\nsource = '/opt/join/token'\n")
    assert "there is no .yaml, .yml or .json file at /opt/join/token" in message
    for token in ("token", "token.json"):
        node.put(f"/opt/join/{token}", TOKEN)
        node.boot(BY_FILES.replace("join/token", f"join/{token}") + "[[addon]]\nsource = '/opt/join'\n")
        assert [path.name for path in node.path("/etc/kubernetes/manifests").glob("[!.]*")] == ["web.yaml"]
