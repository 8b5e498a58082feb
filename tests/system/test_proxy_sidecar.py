"""`nodestrap proxy sidecar`."""

import json

import pytest
import yaml
from proxy_bed import OK, OWN, Upstream, get, kubeadm_manifest, mint, with_sidecar

from testbed import nodestrap, spawn_nodestrap

MANIFEST = kubeadm_manifest()


def sidecar_of(manifest, *flags):
    return yaml.safe_load(with_sidecar(manifest, *flags).stdout)["spec"]["containers"][1]


def test_it_adds_the_proxy_and_points_the_probes_at_it_and_changes_nothing_else():
    pod, expected = yaml.safe_load(with_sidecar(MANIFEST).stdout), yaml.safe_load(MANIFEST)
    sidecar, volume = pod["spec"]["containers"].pop(), pod["spec"]["volumes"].pop()
    at_proxy = {"host": "127.0.0.1", "port": 3990, "scheme": "HTTP"}
    for probe in ("livenessProbe", "readinessProbe", "startupProbe"):
        expected["spec"]["containers"][0][probe]["httpGet"] |= at_proxy
    assert pod == expected
    assert volume["hostPath"] == {"path": "/etc/nodestrap/proxy", "type": "Directory"}
    assert sidecar["volumeMounts"] == [{"name": volume["name"], "mountPath": "/etc/nodestrap/proxy", "readOnly": True}]
    assert sidecar["livenessProbe"]["httpGet"] == {"path": OWN, **at_proxy}
    assert sidecar["securityContext"]["runAsUser"] == 65532


def test_it_waits_as_long_as_the_probes_do_unless_a_timeout_is_set():
    assert "--set=proxy.timeout=15s" in sidecar_of(MANIFEST)["args"]
    for manifest, flags in [
        (MANIFEST, ["--set=proxy.timeout=5s"]),
        (MANIFEST.replace("timeoutSeconds: 15", "timeoutSeconds: 1"), []),
    ]:
        assert not [word for word in sidecar_of(manifest, *flags)["args"] if "timeout" in word]


def test_the_manifest_is_printed_while_metadata_is_down(tmp_path):
    result = nodestrap("proxy", "sidecar", "-", "--root", tmp_path, "--set=cloud.provider=aws", input=MANIFEST)
    assert result.stdout == with_sidecar(MANIFEST).stdout and "user data" in result.stderr


def test_a_second_run_adds_nothing():
    once = with_sidecar(MANIFEST).stdout
    assert with_sidecar(once).stdout == once
    assert json.loads(with_sidecar(once, "--output=json").stdout) == yaml.safe_load(once)
    assert sidecar_of(once, "--image=reg.example.test/nodestrap:2")["image"] == "reg.example.test/nodestrap:2"


def test_its_arguments_reach_a_server_with_kubeadms_names_and_carry_the_settings(ca, tmp_path):
    mint(ca, tmp_path)
    files = {"ca-cert": "ca.crt", "client-cert": "client.crt", "client-key": "client.key"}
    settings = [f"--set=proxy.{key}={tmp_path}/{name}" for key, name in files.items()]
    manifest = MANIFEST.replace("--secure-port=6443", "--secure-port=8443\n    - --bind-address=127.0.0.2")
    args = sidecar_of(manifest, *settings, "--set=proxy.allow-single-checks=true")["args"]
    with (
        Upstream(ca, ("127.0.0.2", 8443), sans=["kubernetes", "192.0.2.10"]),
        spawn_nodestrap(*args, "--root", tmp_path) as proxy,
    ):
        proxy.wait_for_port(3990)
        assert get() == OK
        assert get("/readyz/etcd") == OK


@pytest.mark.parametrize(
    "manifest",
    [
        "",
        "[",
        "- 1",
        f"{MANIFEST}---\n{MANIFEST}",
        MANIFEST.replace("kind: Pod", "kind: Job"),
        MANIFEST.replace("hostNetwork: true", "hostNetwork: false"),
        MANIFEST.replace("    name: kube-apiserver", "    name: etcd"),
    ],
    ids=["empty", "not-yaml", "a-list", "two-pods", "no-pod", "own-network", "no-api-server"],
)
def test_other_input_is_refused(manifest):
    assert with_sidecar(manifest, status=2).stdout == ""
