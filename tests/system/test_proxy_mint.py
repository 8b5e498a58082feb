"""`nodestrap proxy cert`."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from proxy_bed import mint

from testbed import BINARY, Cert, nodestrap, run


def minted(directory):
    return x509.load_pem_x509_certificate((directory / "client.crt").read_bytes())


def mode_and_group(path):
    return path.stat().st_mode & 0o777, path.stat().st_gid


@pytest.mark.parametrize("kind", ["rsa traditional", "rsa pkcs8", "p256 traditional", "p384 pkcs8", "ed25519 pkcs8"])
def test_it_signs_a_client_certificate_without_a_group(tmp_path, kind):
    ca = Cert.authority(key_type=kind.split()[0], encoding=kind.split()[1])
    certificate = minted(mint(ca, tmp_path))
    certificate.verify_directly_issued_by(ca.certificate)
    assert certificate.subject.rfc4514_string() == "CN=nodestrap-proxy"
    usage = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert list(usage) == [x509.ExtendedKeyUsageOID.CLIENT_AUTH]
    assert (tmp_path / "client.key").stat().st_mode & 0o037 == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ca.crt", "client.crt", "client.key"]


def test_group_and_lifetime_can_be_set_but_it_never_outlasts_the_ca(tmp_path):
    ca = Cert.authority(days=(-1, 30))
    assert minted(mint(ca, tmp_path)).not_valid_after_utc == ca.certificate.not_valid_after_utc
    certificate = minted(mint(ca, tmp_path, "--group=system:monitoring", "--lifetime=2d"))
    assert certificate.subject.rfc4514_string() == "CN=nodestrap-proxy,O=system:monitoring"
    assert abs(certificate.not_valid_after_utc - datetime.now(UTC) - timedelta(2)) < timedelta(minutes=5)


def test_on_request_a_certificate_is_renewed_only_near_its_end_or_if_it_no_longer_fits(ca, tmp_path):
    def is_renewed(authority, *flags):
        before = (tmp_path / "client.key").read_text()
        return (mint(authority, tmp_path, *flags) / "client.key").read_text() != before

    mint(ca, tmp_path, "--renew-within=1d", "--lifetime=2d")
    assert not is_renewed(ca, "--renew-within=1d")
    assert is_renewed(ca, "--renew-within=3d")
    assert is_renewed(ca, "--renew-within=1d", "--group=other")
    assert is_renewed(other_ca := Cert.authority("other"), "--renew-within=1d", "--group=other")
    (tmp_path / "client.key").write_text(ca.key_pem)
    assert is_renewed(other_ca, "--renew-within=1d", "--group=other")


def test_a_key_beside_the_cas_certificate_is_not_copied(ca, tmp_path):
    pem = ca.pem
    ca.path.write_text(pem + ca.key_pem)
    assert (mint(ca, tmp_path) / "ca.crt").read_text() == pem


def test_the_sidecar_can_read_the_key_also_after_a_plain_renewal(ca, tmp_path):
    assert mode_and_group(mint(ca, tmp_path, "--for-sidecar") / "client.key") == (0o640, 65532)
    assert mode_and_group(mint(ca, tmp_path) / "client.key") == (0o640, 65532)


def test_a_strict_umask_does_not_lock_the_proxy_out(ca, tmp_path):
    command = f"umask 077; {BINARY} proxy cert --ca-cert {ca.path} --ca-key {ca.key_path} --dir {tmp_path}/a/b"
    run("sh", "-c", command)
    assert [mode_and_group(tmp_path / name)[0] for name in ("a", "a/b", "a/b/client.crt")] == [0o755, 0o755, 0o644]


def test_the_default_paths_are_below_root(ca, tmp_path):
    run("install", "-D", ca.path, tmp_path / "etc/kubernetes/pki/ca.crt")
    run("install", "-D", ca.key_path, tmp_path / "etc/kubernetes/pki/ca.key")
    # With /etc read-only, a mistake cannot touch this machine.
    script = 'mount --bind -o ro /etc /etc; exec "$@"'
    run("unshare", "--mount", "sh", "-ec", script, "-", BINARY, "proxy", "cert", "--root", tmp_path)
    minted(tmp_path / "etc/nodestrap/proxy").verify_directly_issued_by(ca.certificate)


def test_off_a_control_plane_it_says_where_to_run_it(tmp_path):
    assert "run this on a control plane node" in nodestrap("proxy", "cert", "--root", tmp_path, status=2).stderr


def test_what_cannot_sign_is_refused_and_nothing_is_written(ca, tmp_path):
    leaf, expired = ca.issue("leaf"), Cert.authority(days=(-9, -1))
    for cert, key, cause in [
        (ca.path, leaf.key_path, "does not belong"),
        (leaf.path, leaf.key_path, "not a CA"),
        (expired.path, expired.key_path, "not valid now"),
        (ca.path, tmp_path / "absent", "cannot read"),
    ]:
        assert (
            cause in nodestrap("proxy", "cert", "--ca-cert", cert, "--ca-key", key, "--dir", tmp_path, status=2).stderr
        )
    assert list(tmp_path.iterdir()) == []
