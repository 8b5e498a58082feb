"""`image rewrite` changes the text of images and nothing else."""

import json
import os
import signal
import subprocess

import pytest
from scratch_node import POD, ScratchNode

from testbed import BINARY, run

RULES = '[images]\nmanifest-keys = ["sidecar-istio-proxy-image"]\nrewrite = [{from = "a.test", to = "b.test"}]\n'


@pytest.fixture
def node(tmp_path):
    return ScratchNode(tmp_path)


def rewrite(node, *args, **options):
    return node.run("image", "rewrite", *args, config=RULES, cwd=node.root, **options)


def test_standard_input(node):
    text = '\ufeff# é😀\r\nsidecar-istio-proxy-image: a.test/x\r\ncontainers:\r\n- image: "a.test/y"'
    result = rewrite(node, input=text)
    assert (result.stdout, result.stderr) == (text.replace("a.test", "b.test"), "")


def test_a_placeholder_is_left_and_reported(node):
    text = "containers:\n- image: <img>\n- image: a.test/x\n"
    result = rewrite(node, input=text)
    assert result.stdout == text.replace("a.test", "b.test")
    assert "standard input:2: the placeholder <img> is left" in result.stderr


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"containers:\n- image: a.test/Upper\n", "bad.yaml:2: "),
        (b"a: b\nc: [d\ne: f: g\n", "bad.yaml:3: "),
        (b'{"a": 1,\n"b": }}', "bad.yaml:2: "),
        (b"a: *nowhere\n", "bad.yaml:1: "),
        (POD.encode("utf-16"), "UTF-16"),
        (b"a: \xff\n", "UTF-8"),
        (b"[" * 100_000, "64 levels"),
        (b"- " * 100_000, "64 levels"),
    ],
    ids=["reference", "yaml", "json", "alias", "utf-16", "not-utf-8", "deep-flow", "deep-block"],
)
def test_one_bad_file_is_named_and_no_file_changes(node, content, said):
    for name, text in [("a.yaml", POD), ("bad.yaml", content), ("c.yaml", POD)]:
        node.put(name, text)
    before = node.snapshot()
    error = rewrite(node, "--in-place", ".", status=2).stderr
    assert "bad.yaml" in error and said in error
    assert node.snapshot() == before and rewrite(node, ".", status=2).stdout == ""


def test_a_tree_is_checked_printed_and_replaced_keeping_modes_owners_and_links(node):
    node.put("tree/a.yaml", POD.rstrip(), 0o640, (12, 34))
    node.put("tree/deep/b.YML", POD, 0o400)
    node.put("elsewhere.yaml", POD)
    node.path("tree/link.yaml").symlink_to("../elsewhere.yaml")
    untouched = {"tree/.hidden.yaml": POD, "tree/notes.txt": POD, "tree/same.json": "{}"}
    for name, text in untouched.items():
        node.put(name, text)
    before, inode = node.snapshot(), node.path("tree/same.json").stat().st_ino
    new = POD.replace("a.test", "b.test")
    assert rewrite(node, "tree").stdout == f"{new}---\n" * 3 + "{}"
    assert json.loads(rewrite(node, "--check", "tree", "--output", "json", status=3).stdout)["changes"] == [
        {"path": f"tree/{name}", "line": 4, "from": "a.test/web:1", "to": "b.test/web:1"}
        for name in ("a.yaml", "deep/b.YML", "link.yaml")
    ]
    assert node.snapshot() == before
    rewrite(node, "--in-place", "tree", "elsewhere.yaml")
    for name in ("/tree/a.yaml", "/tree/deep/b.YML", "/elsewhere.yaml"):
        before[name] = (*before[name][:3], before[name][3].replace(b"a.test", b"b.test"))
    assert node.snapshot() == before and node.path("tree/same.json").stat().st_ino == inode
    assert rewrite(node, "--check", "tree").stdout == ""
    assert "missing.yaml" in rewrite(node, "missing.yaml", status=2).stderr


@pytest.mark.parametrize("call", ["write", "fsync"])
def test_a_disk_that_fills_at_the_second_file_leaves_the_first_as_it_was(node, call):
    node.put("a.yaml", POD)
    node.put("b.yaml", POD)
    before = node.snapshot()
    options = ["-e", f"inject={call}:error=ENOSPC:when=2"]
    result, _ = node.traced(options, "image", "rewrite", "--in-place", node.root, config=RULES)
    assert result.returncode == 1 and "b.yaml: No space left" in result.stderr
    assert node.snapshot() == before


def test_kubelet_never_sees_a_second_or_a_torn_manifest(node):
    node.put("a.yaml", POD)
    node.traced(["-e", "inject=/^rename:signal=KILL"], "image", "rewrite", "--in-place", node.root, config=RULES)
    assert [name for name in os.listdir(node.root) if not name.startswith(".")] == ["a.yaml"]
    assert node.read("a.yaml") == POD
    rewrite(node, "--in-place", ".")
    assert os.listdir(node.root) == ["a.yaml"]


def test_an_image_outside_a_container_is_reported_and_fails_only_a_strict_run(node):
    text = f"{POD}---\nkind: Prometheus\nspec: {{image: a.test/db:1}}\n"
    node.put("a.yaml", text)
    assert "--strict" in rewrite(node, "--in-place", "--strict", ".", status=1).stderr
    assert node.read("a.yaml") == text
    result = rewrite(node, "--in-place", "a.yaml", "--output", "json")
    assert "warning: a.yaml:7: a.test/db:1 is left" in result.stderr
    left = {"path": "a.yaml", "line": 7, "from": "a.test/db:1", "to": "b.test/db:1", "key": "image"}
    assert json.loads(result.stdout)["left"] == [left]


def test_more_files_are_replaced_than_may_be_open(node):
    for number in range(1100):
        node.put(f"{number % 100}/{number}.yaml", POD)
    run("prlimit", "--nofile=64", BINARY, *node.arguments("image", "rewrite", "--in-place", node.root, config=RULES))
    assert [path.read_text() for path in node.root.rglob("*.yaml")] == [POD.replace("a.test", "b.test")] * 1100


def test_a_second_rewrite_of_the_same_files_waits_for_the_first(node):
    for name in ("a.yaml", "deep/b.yaml"):
        node.put(name, POD)
    command = [BINARY, *node.arguments("image", "rewrite", "--in-place", config=RULES)]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # The first run stops just after it has replaced its first file.
    stops = ["strace", "-e", "trace=/^rename", "-e", "inject=/^rename:signal=STOP:when=1"]
    first = subprocess.Popen([*stops, *command, node.root], start_new_session=True, **piped)
    try:
        assert any("stopped by SIGSTOP" in line for line in first.stderr)
        impatient = rewrite(node, "--in-place", "deep", "--set", "apply.lock-timeout=1ms", status=1)
        assert "[lock-busy]" in impatient.stderr
        second = subprocess.Popen([*command, node.path("deep")], **piped)
        assert "waiting for another nodestrap" in second.stderr.readline()
    finally:
        os.killpg(first.pid, signal.SIGCONT)
    assert first.communicate(timeout=30)[0].count("->") == 2 and first.returncode == 0
    assert second.communicate(timeout=30)[0] == "" and second.returncode == 0


def test_a_named_pipe_is_refused_at_once_and_a_shell_s_pipe_is_read(node):
    os.mkfifo(node.path("a.yaml"))
    for args in (["a.yaml"], ["."], ["--in-place", "a.yaml"], ["--check", "."]):
        message = rewrite(node, *args, status=2, timeout=20).stderr
        assert "a.yaml" in message and "named pipe" in message
    assert rewrite(node, "/dev/stdin", input=POD).stdout == POD.replace("a.test", "b.test")
    assert "cannot replace" in rewrite(node, "--in-place", "/dev/stdin", input=POD, status=2).stderr
