"""The test bed itself works, so that a failure elsewhere is nodestrap's."""

import http.client
import json
import signal

import pytest

from testbed import Cert, Container, Guest, Process, Registry, run, wait_for
from testbed.control_plane import CLUSTER_INFO
from testbed.process import Died


def test_waiting_reports_the_cause():
    with pytest.raises(TimeoutError, match="the answer.*ZeroDivisionError"):
        wait_for("the answer", lambda: 1 / 0, timeout=0.1)
    with pytest.raises(Died, match="exited 3"):
        Process("sh", "-c", "exit 3").wait_for_port(1)
    assert Process("sleep", 60).stop() == -signal.SIGTERM


def test_certificates_verify_with_openssl(ca):
    for key_type, encoding, label in [
        ("rsa", "traditional", "RSA "),
        ("p384", "traditional", "EC "),
        ("ed25519", "pkcs8", ""),
    ]:
        cert = ca.issue("server", sans=["127.0.0.1"], key_type=key_type, encoding=encoding)
        assert cert.key_pem.startswith(f"-----BEGIN {label}PRIVATE KEY")
        run("openssl", "verify", "-x509_strict", "-verify_ip", "127.0.0.1", "-CAfile", ca.path, cert.path)
    assert (
        "expired" in run("openssl", "verify", "-CAfile", ca.path, ca.issue("old", days=(-2, -1)).path, status=2).stderr
    )
    digest = run("sh", "-c", f"openssl x509 -pubkey -noout <{ca.path} | openssl pkey -pubin -outform der | sha256sum")
    assert ca.kubeadm_hash == f"sha256:{digest.stdout.split()[0]}"


def test_control_plane(control_plane):
    plane, nobody = control_plane, control_plane.client(None)
    assert f"jws-kubeconfig-{plane.token[:6]}" in nobody.get(CLUSTER_INFO)["data"]
    may_request = ["auth", "can-i", "create", "csr", "--as=someone", "--as-group=system:bootstrappers"]
    plane.kubectl(*may_request)
    plane.unbind("bootstrap-csr")
    wait_for("the binding to go", lambda: plane.kubectl(*may_request, status=1))
    plane.create_node()
    plane.create_pod("web", fake_ready=True)
    assert plane.client(plane.node_cert()).request("DELETE", "/api/v1/nodes/node1")[0] == 403
    assert plane.client(Cert.create("stranger")).request("GET", "/api/v1/nodes")[0] in (401, 403)

    plane.stop_etcd()
    wait_for("ill health", lambda: nobody.request("GET", "/healthz")[0] == 500)
    plane.start_etcd()
    plane.stop_apiserver()
    plane.anonymous = False
    plane.start_apiserver()
    assert nobody.request("GET", "/healthz")[0] == 401
    assert plane.wait_pod_ready("web", 5)


def test_imds(imds):
    connection = http.client.HTTPConnection("127.0.0.1", 1338, timeout=0.5)

    def ask(path, method="GET", **headers):
        connection.request(
            method, f"/latest/{path}", headers={f"X-aws-ec2-metadata-{k}": v for k, v in headers.items()}
        )
        response = connection.getresponse()
        return response.status, response.read().decode()

    token = ask("api/token", "PUT", **{"token-ttl-seconds": "60"})[1]
    imds.user_data = "hello"
    imds.fail("instance-type", 503, times=1)
    assert [ask("meta-data/instance-type", token=token) for _ in range(2)] == [(503, ""), (200, "m5.large")]
    assert ask("user-data", token=token) == (200, "hello")
    assert ask("meta-data/iam/security-credentials/", token=token) == (200, "node")
    assert ask("meta-data/spot/instance-action", token=token)[0] == 404
    assert json.loads(ask("dynamic/instance-identity/document", token=token)[1])["privateIp"] == "10.0.2.15"
    imds.expire_tokens()
    assert ask("meta-data/mac", token=token)[0] == 401
    assert (imds.count("instance-type"), len(imds.connections)) == (2, 1)
    imds.fail("*", hang=True)
    with pytest.raises(TimeoutError):
        ask("meta-data/mac")


def test_moto(moto):
    moto.launch(spot=True)
    (reservation,) = moto.client("ec2").describe_instances()["Reservations"]
    assert reservation["Instances"][0]["InstanceLifecycle"] == "spot"


@pytest.mark.guest  # the image comes from the guest's root
@pytest.mark.parametrize("secure", [False, True])
def test_registry(secure):
    with Registry(auth=secure, tls=secure) as registry:
        digest = registry.push("team/one:1", platforms="arm64")
        registry.push("team/many:1", platforms=["amd64", "arm/v7"], oci=secure)
        assert registry.request("GET", "/v2/team/one/manifests/1")[0]["Docker-Content-Digest"] == digest
        index = json.loads(registry.request("GET", "/v2/team/many/manifests/1")[1])
        assert [entry["platform"]["architecture"] for entry in index["manifests"]] == ["amd64", "arm"]
        if secure:
            assert "UNAUTHORIZED" in run("curl", "-s", "--cacert", registry.ca.path, f"{registry.url}/v2/").stdout


def test_container(container, imds):
    container.put("/etc/probe/secret", "s3cret", 0o600)
    container.run("cp /etc/probe/secret /share/; strace -o /dev/null python3 -c 'import http.server'")
    assert (container.share / "secret").read_text() == "s3cret"
    assert container.out("stat -c %a /etc/probe/secret /usr/bin/nodestrap").split() == ["600", "755"]
    container.run("systemd-run --wait sh -c 'curl $$AWS_EC2_METADATA_SERVICE_ENDPOINT/latest/user-data'")
    assert imds.count("user-data") == 1
    with Container(install=False) as other:
        other.run("test ! -e /etc/probe -a ! -e /usr/bin/nodestrap")


KUBELET_UNIT = """[Unit]
After=containerd.service
[Service]
ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/bootstrap.conf --kubeconfig=/var/lib/kubelet/kubeconfig
Restart=always
[Install]
WantedBy=multi-user.target
"""
USER_DATA = """#cloud-config
runcmd:
- env >/root/runcmd.env
- systemctl enable --now kubelet
"""


@pytest.mark.guest
def test_guest_joins_and_comes_back(control_plane, imds):
    plane = control_plane
    files = {
        "/etc/systemd/system/kubelet.service": KUBELET_UNIT,
        "/etc/bootstrap.conf": plane.kubeconfig(plane.token, guest=True),
    }
    with Guest(user_data=USER_DATA, files=files) as guest:
        endpoints = {"AWS_EC2_METADATA_SERVICE_ENDPOINT=http://10.0.2.2:1338", "AWS_ENDPOINT_URL=http://10.0.2.2:5000"}
        endpoints.add("NODESTRAP_METADATA_ENDPOINT=http://10.0.2.2:1338")
        for command in ("env", "systemd-run --pipe --quiet env", "cat /root/runcmd.env"):
            assert endpoints <= set(guest.out(command).splitlines()), command
        guest.run("curl $AWS_EC2_METADATA_SERVICE_ENDPOINT/latest/user-data; test -x /usr/bin/nodestrap")
        assert imds.count("user-data") == 1
        plane.wait_node_ready()
        plane.create_pod("web")
        plane.wait_pod_ready("web")
        guest.reboot()
        plane.wait_node_ready(boot_id=guest.boot_id())


@pytest.mark.guest
def test_guest_disks_and_power_cut():
    uuid = "ec2e1916-9099-7caf-fd21-012345abcdef"
    stores = "/dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_*"
    marks = f"for disk in {stores}; do head -c4 $disk | tr -d '\\0'; done"
    with Guest(uuid=uuid, disks=2, install=False) as guest:
        assert guest.out("cat /sys/class/dmi/id/product_uuid") == uuid
        guest.put("/root/synced", "kept")
        guest.run(f"echo -n mark | tee {stores}; sync")
        assert guest.out(marks) == "markmark"
        guest.put("/root/unsynced", "lost")
        guest.power_cut()
        guest.blank_disks()
        guest.boot()
        assert guest.read("/root/synced") == "kept"
        guest.run("test ! -s /root/unsynced")
        assert guest.out(marks) == ""
        assert "Multi-User System" in guest.console()
