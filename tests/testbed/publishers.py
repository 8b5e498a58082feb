"""Lays programs out as their publishers do, below a directory that then serves as a mirror."""

import gzip
import hashlib
import io
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from .mirror import Mirror
from .paths import TESTBED, require
from .registry import Registry

GITHUB = "github.com/{repository}/releases/download/v{{version}}/"
# Each component's HOST/PATH, and the directory of its archive that holds the programs.
LAYOUTS: dict[str, tuple[str, str | None]] = {
    "kubelet": ("dl.k8s.io/release/v{version}/bin/linux/{arch}/kubelet", None),
    "containerd": (
        GITHUB.format(repository="containerd/containerd") + "containerd-{version}-linux-{arch}.tar.gz",
        "bin/",
    ),
    "runc": (GITHUB.format(repository="opencontainers/runc") + "runc.{arch}", None),
    "cni-plugins": (
        GITHUB.format(repository="containernetworking/plugins") + "cni-plugins-linux-{arch}-v{version}.tgz",
        "./",
    ),
    "crictl": (GITHUB.format(repository="kubernetes-sigs/cri-tools") + "crictl-v{version}-linux-{arch}.tar.gz", ""),
    "credential-provider": (
        "artifacts.k8s.io/binaries/cloud-provider-aws/v{version}/linux/{arch}/ecr-credential-provider-linux-{arch}",
        None,
    ),
    "acr-credential-provider": (
        GITHUB.format(repository="kubernetes-sigs/cloud-provider-azure") + "azure-acr-credential-provider-linux-{arch}",
        None,
    ),
    "gcp-credential-provider": (
        "artifacts.k8s.io/binaries/cloud-provider-gcp/v{version}/auth-provider-gcp/linux/{arch}/auth-provider-gcp",
        None,
    ),
}
SIGNED = "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{}-----BEGIN PGP SIGNATURE-----\n\niQJEBAEB\n=abcd\n"

Programs = Mapping[str, bytes]


def archive(members: Iterable[tuple[tarfile.TarInfo | str, bytes]], level: int = 6) -> bytes:
    """A tar.gz. A name stands for an executable file."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for member, contents in members:
            if isinstance(member, str):
                member = tarfile.TarInfo(member)
                member.mode, member.size = 0o755, len(contents)
            tar.addfile(member, io.BytesIO(contents))
    return gzip.compress(packed.getvalue(), level, mtime=0)


def stand_ins(component: str, version: str) -> dict[str, bytes]:
    """Scripts that tell their version as the real programs do, and do nothing else."""
    outputs = {
        "kubelet": {"kubelet": f"Kubernetes v{version}"},
        "containerd": {
            "containerd": f"containerd github.com/containerd/containerd/v2 v{version} 75cb2b7",
            "containerd-shim-runc-v2": f"containerd-shim-runc-v2:\n  Version:  v{version}",
            "containerd-stress": "",
            "ctr": f"ctr github.com/containerd/containerd/v2 v{version}",
        },
        "runc": {"runc": f"runc version {version}\nspec: 1.2.1"},
        "cni-plugins": {name: f"CNI {name} plugin v{version}" for name in ("bridge", "loopback", "portmap")},
        "crictl": {"crictl": f"crictl version v{version}"},
        "credential-provider": {"ecr-credential-provider": version},
        "acr-credential-provider": {"acr-credential-provider": version},
        "gcp-credential-provider": {"gcp-credential-provider": version},
    }
    return {name: f"#!/bin/sh\necho '{text}'\n".encode() for name, text in outputs[component].items()}


def real(component: str, version: str) -> dict[str, bytes]:
    """The programs from conda-forge and Debian. `REAL` lists their versions."""
    debian = TESTBED / "guest/root"
    paths = {
        ("kubelet", "1.33.4"): [TESTBED / "kubelet-1.33/bin/kubelet"],
        ("kubelet", "1.34.0"): [TESTBED / "kubelet-1.34.0/bin/kubelet"],
        ("kubelet", "1.34.3"): [TESTBED / "tools/bin/kubelet"],
        ("containerd", "1.6.20"): [*debian.glob("usr/bin/containerd*"), debian / "usr/bin/ctr"],
        ("containerd", "2.1.9"): list(TESTBED.glob("containerd-2/usr/bin/c*")),
        ("runc", "1.1.5"): [debian / "usr/sbin/runc"],
        ("cni-plugins", "1.1.1"): list(debian.glob("usr/lib/cni/*")),
    }
    return {path.name: require(path, "tests/testbed/install guest").read_bytes() for path in paths[component, version]}


def real_for_host(component: str, version: str) -> dict[str, bytes]:
    """The same outside a guest, where kubelet must not run. A script in front of its bytes tells its version."""
    if component != "kubelet":
        return real(component, version)
    return {"kubelet": stand_ins(component, version)["kubelet"] + b"exit\n" + real(component, version)["kubelet"]}


REAL = {"kubelet": "1.34.3", "containerd": "2.1.9", "runc": "1.1.5", "cni-plugins": "1.1.1"}


class Publishers:
    def __init__(self, directory: Path, level: int = 1) -> None:
        """`level` is gzip's."""
        self.dir, self.level = directory, level

    def path(self, component: str, version: str, arch: str = "amd64") -> Path:
        return self.dir / LAYOUTS[component][0].format(version=version, arch=arch)

    def publish(
        self, component: str, version: str, contents: Programs | bytes | None = None, arch: str = "amd64"
    ) -> str:
        """Publishes the programs, by default stand-ins, or else these very bytes. Returns the file's hash."""
        contents = stand_ins(component, version) if contents is None else contents
        data = contents if isinstance(contents, bytes) else self._pack(component, contents)
        path = self.path(component, version, arch)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

        digest = hashlib.sha256(data).hexdigest()
        listed = f"{digest}  {path.name}\n"
        if component == "runc":
            builds = sorted(set(path.parent.glob("runc.*")) - {path.with_name("runc.sha256sum")})
            lines = "".join(f"{hashlib.sha256(build.read_bytes()).hexdigest()}  {build.name}\n" for build in builds)
            path.with_name("runc.sha256sum").write_text(SIGNED.format(lines))
        elif component == "containerd":
            path.with_name(f"{path.name}.sha256sum").write_text(listed)
        else:
            path.with_name(f"{path.name}.sha256").write_text(listed if component == "cni-plugins" else digest)
        return digest

    def table(self, component: str, version: str, contents: Programs | bytes | None = None) -> str:
        """Publishes, and returns the component's table for a config."""
        digest = self.publish(component, version, contents)
        return f'[components.{component}]\nversion = "{version}"\nsha256 = "{digest}"\n'

    def _pack(self, component: str, programs: Programs) -> bytes:
        directory = LAYOUTS[component][1]
        if directory is None:
            (program,) = programs.values()
            return program
        documents = {"README.md": b"# Plugins\n", "LICENSE": b"Apache\n"} if component == "cni-plugins" else {}
        files = {**programs, **documents}
        return archive(((directory + name, contents) for name, contents in files.items()), self.level)


def closed_network(mirror: Mirror, registry: Registry) -> str:
    """The config with which a guest takes every program from this mirror, and every image from this registry."""
    return f"""
components.mirrors = ["{mirror.guest_url}"]
components.upstream = false
images.mirror = [{{ registry = "*", endpoints = ["{registry.guest_url}"] }}]
"""
