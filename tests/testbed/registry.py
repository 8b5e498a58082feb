"""A real image registry on loopback."""

import base64
import gzip
import hashlib
import http.client
import json
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .paths import BUSYBOX_ARCHIVE, HOST_FROM_GUEST, require, scratch
from .pki import Cert
from .process import Process, Service

PASSWORD_BCRYPT = "$2b$04$vCL2HiZfsZEQbbhyRu6IG.aC7OQBIDFMXIE6zeJMGMg.XmlYnR.KO"
DOCKER_TYPES = {
    "config": "application/vnd.docker.container.image.v1+json",
    "layer": "application/vnd.docker.image.rootfs.diff.tar.gzip",
    "manifest": "application/vnd.docker.distribution.manifest.v2+json",
    "index": "application/vnd.docker.distribution.manifest.list.v2+json",
}
OCI_TYPES = {
    "config": "application/vnd.oci.image.config.v1+json",
    "layer": "application/vnd.oci.image.layer.v1.tar+gzip",
    "manifest": "application/vnd.oci.image.manifest.v1+json",
    "index": "application/vnd.oci.image.index.v1+json",
}


def _describe(media_type: str, data: bytes) -> dict[str, Any]:
    return {"mediaType": media_type, "size": len(data), "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"}


def _read_archive(path: Path) -> tuple[Any, list[bytes]]:
    """The config and the compressed layers of what `docker save` writes."""
    with tarfile.open(require(path, "tests/testbed/install guest")) as archive:
        files = {m.name.removeprefix("./"): file.read() for m in archive if (file := archive.extractfile(m))}
    entry = json.loads(files["manifest.json"])[0]
    return json.loads(files[entry["Config"]]), [gzip.compress(files[name], 1, mtime=0) for name in entry["Layers"]]


class Registry(Service):
    """What was pushed survives `stop` and `start`."""

    username, password = "tester", "registry-password"
    process: Process | None = None

    def __init__(self, port: int = 5001, *, auth: bool = False, tls: bool = False) -> None:
        self.port, self.dir = port, scratch("registry")
        self.host, self.guest_host = f"127.0.0.1:{port}", f"{HOST_FROM_GUEST}:{port}"
        self.url, self.guest_url = (f"{'https' if tls else 'http'}://{host}" for host in (self.host, self.guest_host))
        self.ca = Cert.authority("registry-ca") if tls else None
        config: dict[str, Any] = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.dir / "data")}},
            "http": {"addr": self.host, "relativeurls": True},
        }
        if self.ca:
            cert = self.ca.issue("registry", sans=["127.0.0.1", "localhost", HOST_FROM_GUEST])
            config["http"]["tls"] = {"certificate": str(cert.path), "key": str(cert.key_path)}
        if auth:
            (self.dir / "htpasswd").write_text(f"{self.username}:{PASSWORD_BCRYPT}\n")
            config["auth"] = {"htpasswd": {"realm": "testbed", "path": str(self.dir / "htpasswd")}}
        (self.dir / "config.yml").write_text(json.dumps(config))

    def start(self) -> None:
        self.process = Process("docker-registry", "serve", self.dir / "config.yml", log=self.dir / "log")
        self.process.wait_for_port(self.port)

    def stop(self) -> None:
        if self.process:
            self.process.kill()

    def request(self, method: str, path: str, body: bytes = b"", media_type: str = "") -> tuple[Any, bytes]:
        """The headers and the body of an authenticated request, which must succeed."""
        connection = (
            http.client.HTTPSConnection(self.host, context=self.ca.client_context(), timeout=60)
            if self.ca
            else http.client.HTTPConnection(self.host, timeout=60)
        )
        headers = {
            "Authorization": "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode(),
            "Accept": ", ".join([*DOCKER_TYPES.values(), *OCI_TYPES.values()]),
            "Content-Type": media_type or "application/octet-stream",
        }
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            reply = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise AssertionError(f"{method} {path} gave {response.status}: {reply!r}")
        return response.headers, reply

    def push(
        self,
        reference: str,
        archive: Path = BUSYBOX_ARCHIVE,
        *,
        platforms: str | Sequence[str] = "amd64",
        oci: bool = False,
    ) -> str:
        """Push a docker-archive as NAME:TAG, and return the digest.

        One platform (`arm64`, `arm/v7`) gives a single manifest, and a list gives an index. The layers stay the same.
        """
        name, tag = reference.rsplit(":", 1)
        types = OCI_TYPES if oci else DOCKER_TYPES

        def blob(kind: str, data: bytes) -> dict[str, Any]:
            descriptor = _describe(types[kind], data)
            location = self.request("POST", f"/v2/{name}/blobs/uploads/")[0]["Location"]
            self.request("PUT", f"{location}&digest={descriptor['digest']}", data)
            return descriptor

        def manifest(kind: str, tag: str | None, **fields: Any) -> dict[str, Any]:
            data = json.dumps({"schemaVersion": 2, "mediaType": types[kind], **fields}).encode()
            descriptor = _describe(types[kind], data)
            self.request("PUT", f"/v2/{name}/manifests/{tag or descriptor['digest']}", data, types[kind])
            return descriptor

        config, contents = _read_archive(archive)
        layers = [blob("layer", content) for content in contents]

        def image(platform: str, tag: str | None) -> dict[str, Any]:
            fields = {"os": "linux", **dict(zip(("architecture", "variant"), platform.split("/"), strict=False))}
            described = blob("config", json.dumps(config | fields).encode())
            return manifest("manifest", tag, config=described, layers=layers) | {"platform": fields}

        if isinstance(platforms, str):
            return str(image(platforms, tag)["digest"])
        return str(manifest("index", tag, manifests=[image(platform, None) for platform in platforms])["digest"])
