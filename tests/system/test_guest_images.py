"""Mirrors, pulls and containerised kubelets on a real node. The tests share the guest and run in order."""

import json

import pytest

from testbed import Guest, Registry, wait_for

pytestmark = pytest.mark.guest

# The guest resolves no names, so whatever it fetches has come through the mirror.
CONFIG = """
cloud.provider = "none"
apply.health-timeout = "240s"
[cluster]
api-server = "{plane.guest_url}"
ca-file = "/etc/cluster-ca.crt"
bootstrap-token = "{plane.token}"
[images]
sandbox = "k8s.example.test/pause:3.10"
pull = ["tools.example.test/net:1"]
rewrite = [{{ from = "*", to = "registry.example.test" }}, {{ from = "testbed.invalid", to = "testbed.invalid" }}]
arch-rule = [{{ match = "quay.example.test/coreos/flannel", style = "tag-suffix" }}]
auth = [{{ registry = "{registry.guest_host}", username = "{registry.username}", password = "{registry.password}" }}]
[[images.mirror]]
registry = "registry.example.test"
endpoints = ["{registry.guest_url}"]
ca-file = "/etc/mirror-ca.crt"
"""
POD = """apiVersion: v1
kind: Pod
metadata: {name: flannel}
spec:
  nodeName: node1
  containers:
  - name: main
    image: quay.example.test/coreos/flannel:v0.13.0
"""
LATE_CONTAINERD = """[Service]
Type=simple
ExecStart=
ExecStart=sh -c 'until test -e /run/go; do sleep 1; done; exec containerd'
"""
LAUNCHER = """
node.name = "by-{engine}"
[kubelet]
launcher = "{engine}"
version = "1.34.3"
image = {{ url = "testbed.invalid/kubelet", tag = "1" }}
"""
PROVIDER = """
kubelet.args = [
    "--image-credential-provider-config=/etc/providers.json",
    "--image-credential-provider-bin-dir=/opt/providers",
]
images.pull = ["{host}/ours:1"]
images.rewrite = [{{ from = "{host}", to = "{host}" }}]
"""
BEHIND_A_MIRROR = """
images.pull = ["{origin.guest_host}/mirrored:1", "{origin.guest_host}/unmirrored:1"]
images.auth = [{{ registry = "{cache.guest_host}", username = "{cache.username}", password = "{cache.password}" }}]
[[images.mirror]]
registry = "{origin.guest_host}"
endpoints = ["{cache.guest_url}", "{origin.guest_url}"]
ca-file = "/etc/both-cas.crt"
"""
PAUSE, NET = "k8s.example.test/pause:3.10", "tools.example.test/net:1"
FLANNEL = "quay.example.test/coreos/flannel:v0.13.0-amd64"


@pytest.fixture(scope="module")
def mirror():
    with Registry(auth=True, tls=True) as registry:
        for image in (PAUSE, NET):
            registry.push(image, platforms=["amd64", "arm64"])
        registry.push(FLANNEL)
        yield registry


@pytest.fixture(scope="module")
def node(plane, mirror):
    files = {
        "/etc/nodestrap/config.toml": CONFIG.format(plane=plane, registry=mirror),
        "/etc/cluster-ca.crt": plane.ca.path,
        "/etc/mirror-ca.crt": mirror.ca.path,
        "/root/pod.yaml": POD,
    }
    with Guest(files=files) as guest:
        yield guest


def images(node, command, status=0):
    """The rows that an `image` command prints, by the image's path on the mirror."""
    rows = json.loads(node.run(f"nodestrap image {command} /root/pod.yaml --output json", status=status).stdout)
    return {row["image"].removeprefix("registry.example.test/"): row for row in rows["images"]}


def statuses(rows):
    return {image: row["status"] for image, row in rows.items()}


def stored(node):
    return {name.removeprefix("registry.example.test/") for name in node.out("ctr -n k8s.io images list -q").split()}


def test_apply_waits_for_an_active_containerd_to_answer_and_then_pulls(node, plane):
    node.put("/run/systemd/system/containerd.service.d/late.conf", LATE_CONTAINERD)
    node.run("systemctl daemon-reload; systemctl restart containerd")
    failure = node.run("nodestrap apply --set apply.health-timeout=5s", status=1).stderr
    assert "containerd did not answer within 5s" in failure and "[containerd-down]" in failure

    with node.spawn("nodestrap apply --wait ready") as apply:
        apply.wait_for("the wait", lambda: "waiting for containerd" in apply.output(), 240)
        assert (node.show("containerd", "ActiveState"), node.show("kubelet", "MainPID")) == ("active", "0")
        node.run("touch /run/go")
        assert apply.wait(400) == 0, apply.output()
    assert {PAUSE, NET} <= stored(node)
    plane.wait_node_ready(timeout=0)


def test_check_finds_a_missing_architecture(node):
    assert statuses(images(node, "check")) == {PAUSE: "ok", NET: "ok", FLANNEL: "ok"}
    rows, for_arm = images(node, "check --set images.arch=arm64", status=1), FLANNEL.replace("amd64", "arm64")
    assert statuses(rows) == {PAUSE: "ok", NET: "ok", for_arm: "missing"}
    assert "v0.13.0-amd64" in rows[for_arm]["detail"]


def test_a_pulled_image_starts_its_pod_without_the_registry(node, plane, mirror):
    assert FLANNEL not in stored(node)
    assert statuses(images(node, "pull")) == {PAUSE: "present", NET: "present", FLANNEL: "pulled"}
    mirror.stop()
    assert set(statuses(images(node, "pull")).values()) == {"present"}
    plane.kubectl("create", "-f", "-", input=node.run("nodestrap image rewrite /root/pod.yaml").stdout)
    assert plane.wait_pod_ready("flannel")["spec"]["containers"][0]["image"] == f"registry.example.test/{FLANNEL}"


def test_a_credential_provider_serves_our_pulls_as_it_does_kubelets(node, plane):
    with Registry(5002, auth=True, tls=True) as registry:
        host = registry.guest_host
        for name in ("ours", "kubelets", "unmirrored"):
            registry.push(f"{name}:1")
        version = "credentialprovider.kubelet.k8s.io/v1"
        provider = {"name": "sign-in", "apiVersion": version, "matchImages": [host], "defaultCacheDuration": "1h"}
        providers = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}
        reply = {"apiVersion": version, "kind": "CredentialProviderResponse", "cacheKeyType": "Registry"}
        reply["auth"] = {host: {"username": registry.username, "password": registry.password}}
        node.put("/etc/providers.json", json.dumps(providers | {"providers": [provider]}))
        node.put(
            "/opt/providers/sign-in",
            f"#!/bin/sh\ncat >>/run/requests\necho >>/run/requests\necho '{json.dumps(reply)}'\n",
        )
        node.put(f"/etc/containerd/certs.d/{host}/ca.crt", registry.ca.pem)
        node.put("/etc/nodestrap/config.d/provider.toml", PROVIDER.format(host=host))
        node.run("chmod +x /opt/providers/sign-in")
        assert "[pull-failed]" not in node.run("nodestrap apply --wait ready").stderr
        assert f"{host}/ours:1" in stored(node)

        pod = {"nodeName": "node1", "containers": [{"name": "main", "image": f"{host}/kubelets:1"}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "provided"}, "spec": pod}
        plane.kubectl("create", "-f", "-", input=json.dumps(pod))
        plane.wait_pod_ready("provided")
        ours, kubelets = (json.loads(line) for line in node.out("cat /run/requests").splitlines() if line)
        assert ours == kubelets | {"image": kubelets["image"].replace("kubelets", "ours")}

        with Registry(5003, auth=True, tls=True) as cache:
            cache.push("mirrored:1")
            node.put("/etc/both-cas.crt", cache.ca.pem + registry.ca.pem)
            node.put(
                "/etc/nodestrap/config.d/provider-mirror.toml", BEHIND_A_MIRROR.format(origin=registry, cache=cache)
            )
            assert "[pull-failed]" not in node.run("nodestrap apply --wait ready").stderr
            assert {f"{host}/mirrored:1", f"{host}/unmirrored:1"} <= stored(node)
    node.run("rm /etc/nodestrap/config.d/provider*.toml")


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_kubelet_runs_in_a_container(node, plane, engine):
    if engine == "docker":
        node.run("systemctl start docker")
    node.run(f"{engine} load -i /opt/kubelet.tar")
    node.run(f"{engine} create --name kubelet testbed.invalid/kubelet:1")  # a leftover
    node.put("/etc/nodestrap/config.d/launcher.toml", LAUNCHER.format(engine=engine))
    node.run("nodestrap apply --wait ready")
    plane.wait_node_ready(f"by-{engine}", timeout=0)
    assert node.out(f"{engine} inspect --format '{{{{.State.Pid}}}}' kubelet") == node.out("pgrep -x kubelet")
    assert f'"Successfully registered node" node="by-{engine}"' in node.journal("kubelet")

    pod = plane.create_pod(engine, f"by-{engine}")
    plane.wait_pod_ready(engine)
    assert pod["metadata"]["uid"] in node.out("findmnt --list --types tmpfs"), "kubelet's mounts must reach the host"
    inhibitors = node.out("systemd-inhibit --list")

    node.run("systemctl stop kubelet")
    assert node.show("kubelet", "Result") == "success"
    assert node.out(f"{engine} ps --all --quiet") == ""
    wait_for("kubelet to be gone", lambda: node.run("pgrep -x kubelet", status=1), 60, 0.5)
    assert "kubelet" in inhibitors, "graceful shutdown needs the host's D-Bus"
