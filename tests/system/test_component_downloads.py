"""Downloads that go wrong. Each names the component and the cause, and what was installed stays untouched."""

import gzip
import os
import pty
import random
import socket
import subprocess
import tarfile

import pytest
from bare_node import PROGRAMS, BareNode

from testbed import BINARY, Mirror, run
from testbed.mirror import Fault
from testbed.paths import TESTBED
from testbed.publishers import archive, stand_ins

KUBELET = f"{PROGRAMS}/kubelet"
NEW = "1.34.4"
# The script ends before its padding, which makes it long enough to be cut.
LARGE = stand_ins("kubelet", NEW)["kubelet"] + b"exit\n#" + random.Random(1).randbytes(300_000).hex().encode()
XML = b'<?xml version="1.0"?><Error><Code>NoSuchBucket</Code></Error>'
CONTAINERD = [(f"bin/{name}", text) for name, text in stand_ins("containerd", "2.1.5").items()]
WHOLE = archive([*CONTAINERD, ("bin/containerd-shim", random.Random(1).randbytes(200_000))])


@pytest.fixture
def node(tmp_path, mirror):
    """A node with kubelet, containerd and runc installed, whose config asks for a newer kubelet."""
    node = BareNode(tmp_path, mirror, ["kubelet", "containerd", "runc"])
    node.call("apply")
    node.installed = dict(node.tables)
    node.choose("kubelet", NEW, LARGE)
    node.settings["stall-timeout"] = '"500ms"'
    mirror.requests.clear()
    return node


def assert_installs(node):
    said = node.call("apply").stderr
    assert node.path(node.resolved(KUBELET)).read_bytes() == LARGE
    return said


def member(name, kind, target="", size=0):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.size = kind, target, size
    return info


def elf_for_arm64():
    program = bytearray((TESTBED / "guest/root/bin/busybox").read_bytes())
    program[18:20] = b"\xb7\x00"
    return bytes(program)


def test_a_wrong_hash_is_never_run(node, tmp_path):
    marker = tmp_path / "was-run"
    node.publishers.path("kubelet", NEW).write_text(f"#!/bin/sh\ntouch {marker}\necho Kubernetes v{NEW}\n")
    error = node.refusal()
    assert f"kubelet {NEW}" in error and "but the pinned hash is" in error and "[hash-mismatch]" in error
    assert not marker.exists()


def test_a_version_that_was_raised_without_its_hash_does_not_pass_for_the_new_one(node):
    node.tables["kubelet"] = node.installed["kubelet"].replace("1.34.3", NEW)
    assert "[hash-mismatch]" in node.refusal()
    node.tables["kubelet"] += 'url = "https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet"\n'
    assert f"names kubelet {NEW}, but the kubelet with that hash is version 1.34.3" in node.refusal()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Fault(404, XML), "answered 404 Not Found"),
        (Fault(200, XML, {"Content-Type": "application/xml"}), "an error page (application/xml)"),
        (Fault(503), "answered 503"),
        (Fault(302, headers={"Location": "kubelet?X-Amz-Signature=s3cr3t"}), "redirect"),
        (Fault(200, headers={"Content-Length": str(2**31)}), "larger than 1024 MiB"),
        (Fault(stall_after=0), "no answer within 500ms"),
        (Fault(cut_after=1000, ignores_range=True), "broke off after 1000 bytes"),
    ],
    ids=["retired-address", "error-page", "unwell", "redirect-loop", "too-large", "stall", "always-cut"],
)
def test_a_site_that_does_not_give_the_file(node, mirror, fault, words):
    mirror.faults["kubelet"] = [fault] * 100
    error = node.refusal()
    assert f"cannot install kubelet {NEW}" in error and words in error and "[download-failed]" in error
    assert "s3cr3t" not in error


def test_an_unreachable_host_is_reported_as_that_beside_a_mirror_with_another_file(node, mirror):
    node.publishers.path("kubelet", NEW).write_bytes(b"another")
    node.settings["mirrors"] = f'["http://127.0.0.1:9", "{mirror.url}"]'
    error = node.refusal()
    assert "127.0.0.1:9/dl.k8s.io" in error and "it is unreachable" in error and "[download-failed]" in error


def test_a_slow_and_steady_download_outlasts_the_stall_timeout(node, mirror):
    mirror.rate = len(LARGE) / 3
    assert_installs(node)
    assert len(mirror.requests) == 1


@pytest.mark.parametrize("fault", [Fault(cut_after=50_000), Fault(stall_after=250_000)], ids=["cut", "stalled"])
def test_a_broken_download_resumes_where_it_was(node, mirror, fault):
    mirror.faults["kubelet"] = [fault] * 100
    assert_installs(node)
    step = fault.cut_after or fault.stall_after
    assert [asked for _, asked in mirror.requests] == [None, *(f"bytes={at}-" for at in range(step, len(LARGE), step))]


def test_a_site_that_cannot_resume_starts_over(node, mirror):
    mirror.faults["kubelet"] = [Fault(cut_after=100_000), Fault(ignores_range=True)]
    assert_installs(node)


def test_each_mirror_is_tried_and_then_the_files_own_url(node, mirror):
    path = node.publishers.path("kubelet", NEW).relative_to(mirror.dir)
    node.tables["kubelet"] += f'url = "{mirror.url}/{path}"\n'
    with Mirror() as empty, Mirror() as wrong, Mirror() as silent:
        (wrong.dir / f"127.0.0.1:{mirror.port}" / path).parent.mkdir(parents=True)
        (wrong.dir / f"127.0.0.1:{mirror.port}" / path).write_bytes(LARGE + b"!")
        silent.delay = 5
        sites = ["http://127.0.0.1:9", empty.url, wrong.url, silent.url, "file:///nowhere"]
        node.settings["mirrors"] = str(sites)
        node.refusal()
        assert mirror.requests == []
        node.settings["upstream"] = "true"
        assert assert_installs(node).count("warning: ") == len(sites)


def test_redirects_lead_to_other_hosts_and_a_busy_site_is_asked_again(node, mirror):
    with Mirror() as front:
        target = f"{mirror.url}/{node.publishers.path('kubelet', NEW).relative_to(mirror.dir)}"
        front.faults["kubelet"] = [Fault(503), Fault(429), Fault(302, headers={"Location": target})]
        node.settings["mirrors"] = f'["{front.url}"]'
        assert_installs(node)


@pytest.mark.parametrize("way", ["config", "process"])
def test_the_http_proxy_is_obeyed(node, mirror, way):
    node.tables["kubelet"] += 'url = "http://files.example.test/release/v{version}/bin/linux/{arch}/kubelet"\n'
    (mirror.dir / "dl.k8s.io").rename(mirror.dir / "files.example.test")
    node.settings = {}
    if way == "config":
        node.call("components", "fetch", more=f'environment.default.HTTP_PROXY = "{mirror.url}"')
    else:
        node.call("components", "fetch", env={"http_proxy": mirror.url})
    assert [path for path, _ in mirror.requests] == [
        f"http://files.example.test/release/v{NEW}/bin/linux/amd64/kubelet"
    ]


@pytest.mark.parametrize("way", ["ca-file", "variable"])
def test_a_private_ca_is_trusted_only_when_it_is_named(node, mirror, way):
    with Mirror(mirror.dir, tls=True) as private:
        node.settings["mirrors"] = f'["{private.url}"]'
        assert "certificate" in node.refusal()
        node.put("/etc/site-ca.pem", private.ca.pem)
        if way == "ca-file":
            node.call("apply", "--set", "components.ca-file=/etc/site-ca.pem")
        else:
            node.call("apply", more='environment.default.SSL_CERT_FILE = "/etc/site-ca.pem"')


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (WHOLE[: len(WHOLE) // 2], "cut short"),
        (WHOLE[:-4], "cut short"),
        (gzip.compress(gzip.decompress(WHOLE)[:100_000]), "ends early"),
        (XML, "is no tar.gz"),
        (archive([*CONTAINERD, ("bin/../../../escaped", b"x")]), '"bin/../../../escaped" leaves'),
        (archive([*CONTAINERD, ("/etc/passwd", b"x")]), '"/etc/passwd" leaves'),
        (archive([(member("bin", tarfile.SYMTYPE, "/etc"), b""), *CONTAINERD]), '"bin" is a link'),
        (archive([*CONTAINERD, (member("bin/ctr", tarfile.LNKTYPE, "/etc/shadow"), b"")]), "is a link"),
        (archive([*CONTAINERD, (member("bin/sda", tarfile.BLKTYPE), b"")]), "is a device"),
        (archive([*CONTAINERD, (member("pipe", tarfile.FIFOTYPE), b"")]), "is a device or a pipe"),
        (gzip.compress(member("bin/ctr", tarfile.REGTYPE, size=2**31).tobuf()), "larger than 1024 MiB"),
        (archive((f"doc/{number}", b"") for number in range(1001)), "more than 1000 entries"),
        (archive(CONTAINERD[:1]), "no program containerd-shim-runc-v2 in bin"),
    ],
    ids=lambda value: value.replace(" ", "-") if isinstance(value, str) else "",
)
def test_an_archive_with_the_pinned_hash_is_still_refused(node, contents, words):
    node.tables = dict(node.installed)
    node.choose("containerd", "2.1.5", contents)
    error = node.refusal()
    assert "cannot install containerd 2.1.5" in error and words in error and "[component-unusable]" in error


def test_a_program_loses_the_archives_set_user_id_bit(node):
    special = member("bin/ctr", tarfile.REGTYPE, size=1)
    special.mode = 0o6777
    node.choose("containerd", "2.1.5", archive([*CONTAINERD, (special, b"x")]))
    node.call("apply")
    assert node.path(node.resolved(f"{PROGRAMS}/ctr")).stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(("component", "program"), [("runc", "runc"), ("cni-plugins", "bridge")])
def test_a_program_for_another_architecture(node, component, program):
    node.tables = dict(node.installed)
    node.choose(component, "1.9.9", {program: elf_for_arm64()})
    error = node.refusal()
    assert f"{component} 1.9.9" in error and "built for the architecture arm64, and this machine is amd64" in error


@pytest.mark.parametrize("program", ["containerd", "containerd-shim-runc-v2"])
def test_a_containerd_that_needs_a_newer_glibc_advises_the_static_build(node, program):
    # Debian 14's runc is a real program that Debian 12's glibc is too old for.
    too_new = (TESTBED / "containerd-2/usr/sbin/runc").read_bytes()
    node.tables = dict(node.installed)
    node.choose("containerd", "2.1.5", stand_ins("containerd", "2.1.5") | {program: too_new})
    error = node.refusal()
    assert f"{program} needs a newer glibc" in error and "GLIBC_2.38" in error and "static = true" in error

    dynamic = node.publishers.path("containerd", "2.1.5")
    node.choose("containerd", "2.1.5")
    dynamic.rename(dynamic.with_name("containerd-static-2.1.5-linux-amd64.tar.gz"))
    node.tables["containerd"] += "static = true\n"
    node.call("apply")


@pytest.mark.parametrize(
    ("options", "words"),
    [("size=256k", "No space left on device"), ("noexec", "mounted noexec")],
    ids=["full", "noexec"],
)
def test_a_store_that_cannot_hold_or_run_the_program(tmp_path, mirror, options, words):
    node = BareNode(tmp_path, mirror, [])
    node.choose("kubelet", NEW, LARGE)
    node.path("/opt").mkdir()
    before = node.snapshot()
    script = 'mount -t tmpfs -o "$1" tmpfs "$2"; opt=$2; shift 2; ! "$@"; ls -A "$opt"'
    command = [BINARY, *node.arguments("apply", config=node.config())]
    result = run("unshare", "--mount", "sh", "-ec", script, "-", options, node.path("/opt"), *command)
    assert f"cannot install kubelet {NEW}" in result.stderr and words in result.stderr
    assert result.stdout == "" and node.snapshot() == before


def test_a_baked_store_that_is_mounted_noexec_later_is_refused_before_any_change(tmp_path, mirror):
    node = BareNode(tmp_path, mirror, ["kubelet"])
    node.call("components", "fetch")
    script = 'mount --bind "$1" "$1"; mount -o remount,bind,noexec "$1"; shift; exec "$@"'
    command = [BINARY, *node.arguments("apply", config=node.config())]
    assert (
        "mounted noexec" in run("unshare", "-m", "sh", "-ec", script, "-", node.path("/opt"), *command, status=1).stderr
    )
    assert not node.path(PROGRAMS).exists()


def test_progress_shows_on_a_terminal_and_in_the_units_status(node, mirror, tmp_path):
    mirror.rate = len(LARGE) / 1.5
    ours, theirs = pty.openpty()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        command = [BINARY, *node.arguments("apply", config=node.config())]
        environment = os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify")}
        with subprocess.Popen(command, stderr=theirs, env=environment) as process:
            systemd.settimeout(30)
            told = [systemd.recv(4096) for _ in range(2)]
            systemd.close()
            assert process.wait(60) == 0
    assert told[0].startswith(f"STATUS=Downloading kubelet {NEW}: 0 ".encode())
    assert told[1].startswith(b"EXTEND_TIMEOUT_USEC=")
    assert b"\r\x1b[Kdownloaded 0 of 0 MiB\r" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
