"""Components that come out of an image, in a real registry."""

import gzip
import io
import json
import os
import tarfile

import pytest
from bare_node import PLUGINS, PROGRAMS, BareNode

from testbed import Registry
from testbed.publishers import archive, stand_ins

KUBELET = stand_ins("kubelet", "1.34.3")["kubelet"]
PATH = "usr/local/bin/kubelet"


@pytest.fixture(scope="module")
def registry():
    with Registry(auth=True, tls=True) as registry:
        yield registry


@pytest.fixture
def node(tmp_path, mirror, registry):
    """Its images are rewritten to a name that only the private registry serves, as a mirror."""
    node = BareNode(tmp_path, mirror, [])
    node.put("/etc/registry-ca.pem", registry.ca.pem)
    node.tables["images"] = f"""[images]
        rewrite = [{{ from = "public.example.test", to = "private.example.test/team" }}]
        mirror = [{{ registry = "*", endpoints = ["{registry.url}"], ca-file = "/etc/registry-ca.pem" }}]
        auth = [{{ registry = "{registry.host}", username = "{registry.username}", password = "{registry.password}" }}]
    """
    return node


def push(registry, tmp_path, layers, name="kubelet:v1.34.3", platforms=("arm64", "amd64")):
    """Pushes layers, each a list of members and the lowest first. Returns the digest."""
    files = {f"{index}.tar": gzip.decompress(archive(layer)) for index, layer in enumerate(layers)}
    files["manifest.json"] = json.dumps([{"Config": "config.json", "Layers": list(files)}]).encode()
    files["config.json"] = b"{}"
    with tarfile.open(tmp_path / "image.tar", "w") as image:
        for path, contents in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(contents)
            image.addfile(entry, io.BytesIO(contents))
    return registry.push(f"team/{name}", tmp_path / "image.tar", platforms=platforms)


def table(digest, path=f"/{PATH}"):
    image = "public.example.test/kubelet:v{version}" + (f"@{digest}" if digest else "")
    return f'[components.kubelet]\nversion = "1.34.3"\nimage = "{image}"\npath = "{path}"\n'


def link(name, target):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = tarfile.SYMTYPE, target
    return entry, b""


def test_kubelet_comes_from_the_top_layer_that_has_it_through_rules_mirror_and_login(node, registry, tmp_path):
    layers = [[(PATH, b"an older one")], [link("bin", "usr/bin"), (f"./{PATH}", KUBELET)], [("etc/motd", b"")]]
    digest = push(registry, tmp_path, layers)
    node.tables["kubelet"] = table(None)
    assert "needs a digest" in node.refusal(status=2)
    node.tables["kubelet"] = node.call("components", "pin").stdout
    assert node.tables["kubelet"] == table(digest)

    said = node.call("apply").stderr
    assert node.program(f"{PROGRAMS}/kubelet").encode() == KUBELET
    assert registry.password not in said
    node.call("plan", "--check")


def test_the_plugins_of_a_directory_come_from_all_layers_but_for_deleted_ones(node, registry, tmp_path):
    script = b"#!/bin/sh\n"
    layers = [
        [("cni/hidden", script)],
        [("cni/.wh..wh..opq", b""), ("cni/bridge", b"old"), ("cni/flannel", script), ("cni/ptp", script)],
        [("cni/bridge", script), ("cni/.wh.flannel", b""), ("cni/LICENSE", b"")],
    ]
    digest = push(registry, tmp_path, layers, "cni:1", "amd64")
    node.tables["cni"] = f'[components.cni-plugins]\nversion = "1.8.0"\nimage = "public.example.test/cni@{digest}"\n'
    node.call("components", "fetch", "--set", "components.cni-plugins.path=/cni/")
    node.call("apply", "--set", "components.cni-plugins.path=/cni/", more='kubelet.version = "1.34.3"')
    assert sorted(os.listdir(node.path(PLUGINS))) == ["bridge", "ptp"]
    assert node.program(f"{PLUGINS}/bridge").encode() == script


@pytest.mark.parametrize(
    ("layers", "platforms", "words"),
    [
        ([[("usr/bin/kubelet", KUBELET)]], "amd64", f"no program at /{PATH}"),
        ([[(PATH, KUBELET)], [("usr/.wh.local", b"")]], "amd64", f"no program at /{PATH}"),
        ([[link(PATH, "/hyperkube")]], "amd64", "is a link to /hyperkube"),
        ([[(PATH, KUBELET)]], ["arm64"], "not built for the architecture amd64"),
    ],
    ids=["elsewhere", "deleted", "link", "architecture"],
)
def test_an_image_without_the_program(node, registry, tmp_path, layers, platforms, words):
    node.tables["kubelet"] = table(push(registry, tmp_path, layers, platforms=platforms))
    error = node.refusal()
    assert "cannot install kubelet 1.34.3" in error and words in error


def test_a_layer_that_the_registry_has_altered_is_not_unpacked(node, registry, tmp_path):
    before = set(registry.dir.rglob("data"))
    node.tables["kubelet"] = table(push(registry, tmp_path, [[(PATH, KUBELET + b"# another\n")]], platforms="amd64"))
    (layer,) = (blob for blob in set(registry.dir.rglob("data")) - before if blob.read_bytes()[:2] == b"\x1f\x8b")
    layer.write_bytes(layer.read_bytes()[:-1] + b"!")
    assert "but the pinned hash is" in node.refusal()


def test_a_wrong_password_is_named(node, registry, tmp_path):
    node.tables["kubelet"] = table(push(registry, tmp_path, [[(PATH, KUBELET)]]))
    node.tables["images"] = node.tables["images"].replace(registry.password, "not-the-password")
    assert "needs a login in [[images.auth]]" in node.refusal()
