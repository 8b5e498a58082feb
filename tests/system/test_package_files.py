"""What packaging/ makes, and what it refuses."""

import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest
from packages import STAMP, VERSION, assemble, package

from testbed import REPOSITORY, run
from testbed.machine import product_files

SMALL_PROGRAM = Path("/usr/bin/true")


def test_lintian_has_no_error_or_warning():
    run("lintian", "--fail-on", "error,warning", package("deb"), timeout=600)


@pytest.mark.parametrize("kind", ["deb", "rpm", "tarball", "image"])
def test_another_checkout_gives_the_same_bytes(kind, tmp_path):
    for name in ("examples", "man", "packaging", "schemas", "units"):
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    for name in ("Cargo.toml", "LICENSE"):
        shutil.copy(REPOSITORY / name, tmp_path)
    run("chmod", "-R", "go=", tmp_path)
    run("find", tmp_path, "-exec", "touch", "-d", "2001-01-01", "{}", "+")
    first, second = (assemble(kind, binary=SMALL_PROGRAM, repository=place) for place in (REPOSITORY, tmp_path))
    assert (first.name, first.read_bytes()) == (second.name, second.read_bytes())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["arm64"], "is not a program for arm64"), (["s390x"], "is not amd64 or arm64"), (["amd64", "msi"], "msi is not")],
)
def test_a_wrong_request_makes_nothing(arguments, message, tmp_path):
    arch, *kinds = arguments
    assert message in run(REPOSITORY / "packaging/assemble", SMALL_PROGRAM, arch, tmp_path, *kinds, status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_image_holds_the_binary_its_libraries_and_public_authorities(tmp_path):
    with tarfile.open(package("image")) as archive:

        def blob(descriptor):
            data = archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/")).read()
            assert (f"sha256:{hashlib.sha256(data).hexdigest()}", len(data)) == (
                descriptor["digest"],
                descriptor["size"],
            )
            return data

        (entry,) = json.load(archive.extractfile("index.json"))["manifests"]
        manifest = json.loads(blob(entry))
        config, (layer,) = json.loads(blob(manifest["config"])), map(blob, manifest["layers"])
    assert entry["annotations"]["io.containerd.image.name"] == f"localhost/nodestrap:{VERSION}"
    assert (config["created"], config["config"]["User"]) == ("2023-11-14T22:13:20Z", "65532:65532")

    with tarfile.open(fileobj=io.BytesIO(layer)) as files:
        assert {(file.mtime, file.uid) for file in files} == {(STAMP, 0)}
        names = {Path(file.name).name for file in files if not file.isdir()}
        files.extractall(tmp_path / "root", filter="data")
    loaded = run("ldd", product_files()["/usr/bin/nodestrap"]).stdout.splitlines()
    assert names == {"nodestrap", "ca-certificates.crt"} | {
        Path(line.split()[0]).name for line in loaded if "/" in line
    }
    public = len(list(Path("/usr/share/ca-certificates/mozilla").iterdir()))
    assert (tmp_path / "root/etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERTIFICATE") == public
    ran = run("chroot", "--userspec=65532:65532", tmp_path / "root", *config["config"]["Entrypoint"], "--version")
    assert ran.stdout == f"nodestrap {VERSION}\n"
