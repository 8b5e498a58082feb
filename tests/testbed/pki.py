"""Certificates and kubeconfigs."""

import base64
import hashlib
import ipaddress
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from .paths import scratch

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey
KeyType = Literal["p256", "p384", "rsa", "ed25519"]


def _new_key(kind: KeyType) -> Key:
    if kind == "rsa":
        return rsa.generate_private_key(65537, 2048)
    if kind == "ed25519":
        return ed25519.Ed25519PrivateKey.generate()
    return ec.generate_private_key({"p256": ec.SECP256R1(), "p384": ec.SECP384R1()}[kind])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


@dataclass(frozen=True)
class Cert:
    """A certificate and its key, also on disk as `path` and `key_path`."""

    certificate: x509.Certificate
    key: Key
    path: Path
    key_path: Path

    @staticmethod
    def authority(name: str = "testbed-ca", **options: Any) -> "Cert":
        """A self-signed CA, with the options of `create`."""
        return Cert.create(name, ca=True, **options)

    def issue(self, name: str, **options: Any) -> "Cert":
        """A certificate signed by this one, with the options of `create`."""
        return Cert.create(name, issuer=self, **options)

    @staticmethod
    def create(
        name: str,
        *,
        issuer: "Cert | None" = None,
        groups: Sequence[str] = (),
        sans: Sequence[str] = (),
        days: tuple[float, float] = (-1, 365),
        key_type: KeyType = "p256",
        encoding: Literal["pkcs8", "traditional"] = "pkcs8",
        ca: bool = False,
    ) -> "Cert":
        """With `sans` it is for a server, else for a client. `days` is the validity, counted from now.

        The traditional key encoding is PKCS #1 for RSA and SEC 1 for EC.
        """
        key, now = _new_key(key_type), datetime.now(UTC)
        signer = issuer.key if issuer else key
        organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        subject = x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])
        builder = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer.certificate.subject if issuer else subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now + timedelta(days[0]))
            .not_valid_after(now + timedelta(days[1]))
            .add_extension(x509.BasicConstraints(ca, None), True)
            .add_extension(x509.KeyUsage(True, False, False, False, False, ca, ca, False, False), True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
        )
        if sans:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(_alternative_name, sans)), False)
        if not ca:
            usage = ExtendedKeyUsageOID.SERVER_AUTH if sans else ExtendedKeyUsageOID.CLIENT_AUTH
            builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), False)
        certificate = builder.sign(signer, None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256())
        form = PrivateFormat.PKCS8 if encoding == "pkcs8" else PrivateFormat.TraditionalOpenSSL
        directory = scratch("cert")
        cert = Cert(certificate, key, directory / "tls.crt", directory / "tls.key")
        cert.path.write_bytes(certificate.public_bytes(Encoding.PEM))
        cert.key_path.write_bytes(key.private_bytes(Encoding.PEM, form, NoEncryption()))
        return cert

    @property
    def pem(self) -> str:
        return self.path.read_text()

    @property
    def key_pem(self) -> str:
        return self.key_path.read_text()

    @property
    def kubeadm_hash(self) -> str:
        """What `kubeadm join --discovery-token-ca-cert-hash` takes."""
        public = self.key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        return f"sha256:{hashlib.sha256(public).hexdigest()}"

    def server_context(self) -> ssl.SSLContext:
        """Presents this certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key_path)
        return context

    def client_context(self, client: "Cert | None" = None) -> ssl.SSLContext:
        """TLS settings that trust only this CA."""
        context = ssl.create_default_context(cadata=self.pem)
        if client:
            context.load_cert_chain(client.path, client.key_path)
        return context


Identity = Cert | str | None  # a client certificate, a bearer token, or nobody


def kubeconfig(server: str, ca: Cert, identity: Identity, path: Path | None = None) -> str:
    """A self-contained kubeconfig, also written to `path` if one is given."""

    def data(text: str) -> str:
        return base64.b64encode(text.encode()).decode()

    cluster = {"server": server, "certificate-authority-data": data(ca.pem)}
    config: dict[str, Any] = {"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]}
    if identity is not None:  # without one, it has the shape that kubeadm publishes in cluster-info
        if isinstance(identity, Cert):
            user = {"client-certificate-data": data(identity.pem), "client-key-data": data(identity.key_pem)}
        else:
            user = {"token": identity}
        config |= {
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "testbed", "user": user}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
            "current-context": "testbed",
        }
    text: str = yaml.safe_dump(config)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return text
