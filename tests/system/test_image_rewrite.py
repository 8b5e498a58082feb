"""`image rewrite` changes the text of images and nothing else."""

import json
import os

import pytest
from scratch_node import POD, ScratchNode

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
