"""One set of rules names every image: in `image resolve` and `list`, and in the files that `apply` writes."""

import re
import tomllib

import pytest
from scratch_node import ADDON, BASE, CONTAINERD_CONFIG, DROP_IN, ScratchNode, authority

from testbed import REPOSITORY

DIGEST = "sha256:" + "ab" * 32
ARCH_RULES = """[images]
pull = ["q.test/flannel:v1", "q.test/hyperkube:v1", "q.test/etcd:v1"]
rewrite = [{from = "q.test", to = "m.test/q"}]
arch-rule = [
    {match = "q.test/flannel", style = "tag-suffix"},
    {match = "q.test/hyperkube", style = "name-suffix"},
    {match = "q.test/etcd", style = "tag-suffix-unless-amd64"},
]
"""


@pytest.fixture
def node(tmp_path):
    return ScratchNode(tmp_path).furnish()


def resolve(node, config, *references):
    return node.run("image", "resolve", *references, config=config).stdout.splitlines()


@pytest.mark.parametrize("name", ["azure-china", "private-registry", "ecr-pull-through"])
def test_the_examples_apply_without_a_warning(node, name):
    config = (REPOSITORY / f"examples/{name}.toml").read_text()
    assert "warning" not in node.apply(BASE + config).stderr


@pytest.mark.parametrize("arch", ["amd64", "arm", "arm64", "ppc64le", "s390x"])
def test_the_list_equals_what_the_rewritten_manifest_names(node, arch):
    config = ARCH_RULES.replace("[images]", f'[images]\narch = "{arch}"')
    manifest = node.dir / "pod.yaml"
    names = ("flannel:v1-amd64", "hyperkube-amd64:v1", "etcd:v1-arm64")
    manifest.write_text("containers:\n" + "".join(f"- image: q.test/{name}\n" for name in names))
    expected = ["m.test/q/etcd:v1" + f"-{arch}" * (arch != "amd64"), f"m.test/q/flannel:v1-{arch}"]
    expected.append(f"m.test/q/hyperkube-{arch}:v1")
    assert sorted(re.findall("image: (.*)", node.run("image", "rewrite", manifest, config=config).stdout)) == expected
    assert node.run("image", "list", config=config).stdout.split() == expected
    assert node.json("image", "list", manifest, config=config) == {"images": expected}


def test_pins_and_their_explanation(node):
    config = f"""[images]
    rewrite = [{{from = "docker.io", to = "m.test"}}]
    pin = [{{match = "nginx", tag = "1.27"}}, {{match = "nginx:old", digest = "{DIGEST}"}}]"""
    other = "sha256:" + "cd" * 32
    assert resolve(node, config, "--explain", "nginx", "nginx:old", f"nginx@{other}", "q.test/a") == [
        "m.test/library/nginx:1.27  # pin for nginx; rewrite from docker.io to m.test",
        f"m.test/library/nginx:old@{DIGEST}  # pin for nginx:old; rewrite from docker.io to m.test",
        f"m.test/library/nginx@{other}  # rewrite from docker.io to m.test",
        "q.test/a  # no rule applies",
    ]


def test_a_bad_reference_or_rule_is_named(node):
    result = node.run("image", "resolve", "nginx", "quay.io/A/b", status=2)
    assert result.stdout == "" and "quay.io/A/b" in result.stderr
    rule = '\n[[images.rewrite]]\nfrom = "https://a.test"\nto = "b.test"\n'
    assert re.search(r"config.toml:[23]\b.*no scheme", node.run("image", "list", config=rule, status=2).stderr)


def test_add_ons_are_installed_resolved_and_a_broken_one_changes_nothing(node):
    node.put("/opt/addons/dns.json", '{"containers": [{"image": "a.test/dns:1"}, {"image": "<img>"}]}\r\n')
    node.put("/opt/addons/notes.txt", "not a manifest")
    assert "the placeholder" in node.apply(BASE + ADDON).stderr
    target = node.path("/etc/kubernetes/manifests")
    assert sorted(path.name for path in target.iterdir()) == ["dns.json", "web.yaml"]
    assert (target / "dns.json").read_bytes() == b'{"containers": [{"image": "b.test/dns:1"}, {"image": "<img>"}]}\r\n'
    assert node.run("image", "list", config=ADDON).stdout.split() == ["b.test/dns:1", "b.test/web:1"]
    node.put("/opt/addons/web.yaml", "a: b\n c: d\n")
    before = node.snapshot()
    assert "/opt/addons/web.yaml:2" in node.apply(BASE + ADDON, status=2).stderr
    assert node.snapshot() == before


def test_mirrors_become_hosts_files_in_order_and_the_sandbox_is_resolved(node):
    node.put("/etc/mirror-ca.crt", authority("mirror").pem)
    node.apply(f"""{BASE}[images]
    rewrite = [{{from = "registry.k8s.io", to = "m.test/k8s"}}]
    [[images.mirror]]
    registry = "docker.io"
    endpoints = ["https://z.test", "https://a.test:5000/v2/hub/"]
    ca-file = "/etc/mirror-ca.crt"
    client-cert = "/etc/node.crt"
    client-key = "/etc/node.key"
    [[images.mirror]]
    registry = "*"
    endpoints = ["http://all.test"]""")

    def hosts(name):
        return list(tomllib.loads(node.read(f"/etc/containerd/certs.d/{name}/hosts.toml"))["host"].items())

    plain = {"capabilities": ["pull", "resolve"]}
    secure = plain | {"ca": "/etc/mirror-ca.crt", "client": [["/etc/node.crt", "/etc/node.key"]]}
    assert hosts("docker.io") == [
        ("https://z.test", secure),
        ("https://a.test:5000/v2/hub", secure | {"override_path": True}),
    ]
    assert hosts("_default") == [("http://all.test", plain)]
    assert tomllib.loads(node.read(CONTAINERD_CONFIG))["plugins"]["io.containerd.cri.v1.images"] == {
        "registry": {"config_path": "/etc/containerd/certs.d"},
        "pinned_images": {"sandbox": "m.test/k8s/pause:3.10.1"},
    }


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_container_launcher_runs_the_resolved_image(node, engine):
    node.put(f"/usr/bin/{engine}", "", 0o755)
    config = f"""cloud.provider = "none"
    images = {{arch = "arm64", rewrite = [{{from = "a.test", to = "b.test"}}]}}
    [kubelet]
    launcher = "{engine}"
    args = ["--root-dir=/data/kubelet"]
    image = {{url = "a.test/kubelet-{{arch}}", tag = "v1.34.3", runtime-args = ["--log-level=warn"], run-args = ["-q"]}}
    """
    node.apply(config)
    lines = re.sub(r" \\\n +", " ", node.read(DROP_IN)).splitlines()
    client, start = f"/usr/bin/{engine} --log-level=warn", lines[-1]
    assert f"ExecStartPre=-{client} rm --force kubelet" in lines
    assert f"ExecStop=-{client} stop --time 30 kubelet" in lines
    assert ("After=docker.service" in lines) == (engine == "docker")
    assert start.startswith(f"ExecStart={client} run --name kubelet --privileged ")
    assert "--volume /data/kubelet:/data/kubelet:rshared" in start and "/var/lib/kubelet:" not in start
    assert start.endswith(" -q b.test/kubelet-arm64:v1.34.3 --root-dir=/data/kubelet")
    assert node.run("image", "list", config=config).stdout == "b.test/kubelet-arm64:v1.34.3\n"
