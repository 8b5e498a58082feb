"""The proxy before a real kube-apiserver with anonymous access off."""

import pytest
from proxy_bed import OK, get, kubeadm_manifest, load, mint, start_proxy, with_sidecar

from testbed import Cert, ControlPlane, wait_for


@pytest.fixture(scope="module")
def plane():
    """It also trusts a CA as kubeadm makes it: RSA, with the key in PKCS#1."""
    plane = ControlPlane(anonymous=False, controllers=["serviceaccount"])
    plane.rsa_ca = Cert.authority("kubeadm", key_type="rsa", encoding="traditional")
    (plane.dir / "client-cas").write_text(plane.ca.pem + plane.rsa_ca.pem)
    plane.flags.append(f"--client-ca-file={plane.dir}/client-cas")
    with plane:
        yield plane


@pytest.mark.parametrize("kind", ["ec", "rsa"])
def test_a_direct_probe_gets_401_and_one_through_the_proxy_200(plane, tmp_path, kind):
    mint(plane.rsa_ca if kind == "rsa" else plane.ca, tmp_path)
    (tmp_path / "ca.crt").write_text(plane.ca.pem)
    with start_proxy(tmp_path, timeout="30s", allow_verbose="true"):
        for path in ("/healthz", "/readyz", "/livez"):
            assert (plane.client(None).request("GET", path)[0], get(path), get(path, "HEAD")) == (401, OK, (200, ""))
        assert "[+]etcd excluded: ok" in get("/readyz?verbose&exclude=etcd")[1]


def test_minting_again_with_a_group_opens_single_checks_and_costs_no_probe(plane, tmp_path):
    with start_proxy(mint(plane.ca, tmp_path), timeout="30s", allow_single_checks="true"), load():
        assert get("/readyz/etcd")[0] == 403
        mint(plane.ca, tmp_path, "--group=system:monitoring")
        wait_for("the new certificate", lambda: get("/readyz/etcd") == OK, 10)
        assert get("/readyz/no-such-check")[0] == 404


def test_the_api_server_accepts_the_manifest_with_the_sidecar(plane, tmp_path):
    text = with_sidecar(kubeadm_manifest()).stdout
    created = plane.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", "-n=kube-system", input=text)
    assert created.stdout.startswith("pod/kube-apiserver created")


def test_it_follows_etcd_and_the_api_server_down_and_up_without_a_restart(plane, tmp_path):
    with start_proxy(mint(plane.ca, tmp_path), timeout="30s") as proxy:
        assert get() == OK
        plane.stop_etcd()
        wait_for("the failure", lambda: (answer := get())[0] == 500 and "[-]etcd failed" in answer[1])
        assert get("/readyz?exclude=etcd&exclude=etcd-readiness") == OK
        plane.start_etcd()
        wait_for("etcd's return", lambda: get() == OK, 120, 0.2)
        plane.stop_apiserver()
        assert get()[0] == 502
        plane.start_apiserver()
        assert get() == OK
    assert "/readyz gives 500: failing: etcd" in proxy.output()
