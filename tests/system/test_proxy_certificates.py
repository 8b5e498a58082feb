"""The proxy's certificates: which it accepts, and how it follows their rotation."""

import pytest
from proxy_bed import (
    OK,
    bed_fixture,  # noqa: F401
    file_flags,
    get,
    load,
    write_files,
)

from testbed import Cert, nodestrap, wait_for

WITHIN = 10  # seconds: the promise


@pytest.mark.parametrize(
    ("key_type", "encoding", "label"),
    [
        ("rsa", "traditional", "RSA PRIVATE"),
        ("rsa", "pkcs8", "PRIVATE"),
        ("p256", "traditional", "EC PRIVATE"),
        ("p384", "traditional", "EC PRIVATE"),
        ("ed25519", "pkcs8", "PRIVATE"),
    ],
)
def test_pkcs1_pkcs8_and_sec1_keys_are_accepted(bed, key_type, encoding, label):
    client = bed.ca.issue(key_type, key_type=key_type, encoding=encoding)
    assert client.key_pem.startswith(f"-----BEGIN {label} KEY")
    write_files(bed.dir, bed.ca, client)
    with bed.proxy():
        assert bed.client_in_use() == key_type


@pytest.mark.parametrize("name", ["ca.crt", "client.crt", "client.key"])
def test_an_unusable_file_at_the_start_is_named(bed, name):
    (bed.dir / name).write_text(bed.ca.key_pem)
    error = nodestrap("proxy", "--root", bed.dir, *file_flags(bed.dir), status=2).stderr
    assert str(bed.dir / name) in error and bed.ca.key_pem.splitlines()[1] not in error


def test_the_server_is_verified_under_the_expected_name(bed):
    with bed.proxy(server_name="kubernetes") as proxy:
        for serving in [
            bed.ca.issue("other-name", sans=["127.0.0.1"]),
            bed.ca.issue("expired", sans=["kubernetes"], days=(-2, -1)),
            Cert.authority().issue("other-ca", sans=["kubernetes"]),
        ]:
            bed.upstream.use(serving, bed.ca)
            assert (get()[0], bed.upstream.seen) == (502, [])
        assert 'not valid for name "kubernetes"' in proxy.output()
        bed.upstream.use(bed.ca.issue("right", sans=["kubernetes"]), bed.ca)
        assert get() == OK


def test_a_symlink_swap_under_load_costs_no_probe(bed, tmp_path):
    """The layout is that of a Secret volume."""
    (bed.dir / "..data").symlink_to(write_files(tmp_path / "1", bed.ca, bed.ca.issue("first")))
    for name in ("ca.crt", "client.crt", "client.key"):
        (bed.dir / name).unlink()
        (bed.dir / name).symlink_to(f"..data/{name}")
    with bed.proxy(), load():
        (bed.dir / "..new").symlink_to(write_files(tmp_path / "2", bed.ca, bed.ca.issue("second")))
        (bed.dir / "..new").rename(bed.dir / "..data")
        wait_for("the new certificate", lambda: bed.client_in_use() == "second", WITHIN)
    assert {seen.client for seen in bed.upstream.seen[-10:]} == {"second"}


def test_the_last_good_pair_serves_until_the_key_follows_the_certificate(bed):
    second = bed.ca.issue("second")
    with bed.proxy() as proxy, load():
        (bed.dir / "client.crt").write_text(second.pem)
        wait_for("a warning", lambda: "the key does not belong" in proxy.output())
        bed.upstream.hang_up()
        assert bed.client_in_use() == "first"
        (bed.dir / "client.key").write_text(second.key_pem)
        wait_for("the new pair", lambda: bed.client_in_use() == "second", WITHIN)
    assert proxy.output().count("the key does not belong") == 1


def test_missing_and_half_written_files_replace_nothing(bed):
    with bed.proxy() as proxy:
        (bed.dir / "ca.crt").write_text(bed.ca.pem[:200])
        (bed.dir / "client.key").unlink()
        wait_for("two warnings", lambda: proxy.output().count("keeping the last good") >= 2)
        assert bed.client_in_use() == "first"


def test_an_expired_pair_does_not_replace_a_valid_one(bed):
    with bed.proxy() as proxy:
        write_files(bed.dir, bed.ca, bed.ca.issue("expired", days=(-2, -1)))
        wait_for("a warning", lambda: "expired" in proxy.output())
        assert bed.client_in_use() == "first"


def test_a_pair_that_is_not_yet_valid_comes_into_use_when_it_is(bed):
    with bed.proxy(), load():
        write_files(bed.dir, bed.ca, bed.ca.issue("early", days=(3.5 / 86400, 1)))
        wait_for("the new pair", lambda: bed.client_in_use() == "early")


def test_a_changed_ca_ends_the_trust_in_the_old_one(bed):
    new = Cert.authority("new")
    with bed.proxy():
        assert get() == OK
        (bed.dir / "ca.crt").write_text(Cert.authority("spare").pem + new.pem)
        wait_for("the old server to be refused", lambda: get()[0] == 502, WITHIN)
        bed.upstream.use(new.issue("kube-apiserver", sans=["127.0.0.1"]), bed.ca)
        assert get() == OK


@pytest.mark.parametrize(
    ("days", "word"), [((-300, 40), None), ((-300, 20), "expires"), ((-1, 5), None), ((-9, -1), "expired")]
)
def test_expiry_is_warned_of_ahead(bed, days, word):
    client = bed.ca.issue("client", days=days)
    write_files(bed.dir, bed.ca, client)
    with bed.proxy() as proxy:
        warnings = [line for line in proxy.output().splitlines() if line.startswith("warning")]
    expected = f"client certificate {word} at {client.certificate.not_valid_after_utc:%Y-%m-%d}"
    assert [expected in line for line in warnings] == ([True] if word else [])
