//! TLS settings from PEM text.

use crate::host::files::Root;
use anyhow::Result;
use nodestrap_core::model::cert::{Cert, tidy};
use nodestrap_core::model::{error::bad, proxy_env::Environment};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use std::sync::Arc;

/// The cryptography behind all TLS: ring. It lacks post-quantum key exchange, but builds for any target with a C compiler.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

/// A certificate chain and its key, in PKCS#1, PKCS#8 or SEC1.
pub fn identity(cert_pem: &str, key_pem: &str) -> Result<CertifiedKey> {
    let chain = Cert::bundle(cert_pem)?.into_iter().map(|cert| cert.der).collect();
    // The word stands in the first line of an encrypted PKCS#8 key, and in the `Proc-Type` header of the older forms.
    if key_pem.contains("ENCRYPTED") {
        return Err(bad!("the key is encrypted; remove its passphrase"));
    }
    let key = PrivateKeyDer::from_pem_slice(tidy(key_pem).as_bytes())
        .map_err(|_| bad!("the key file holds no whole PEM private key"))?;
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => bad!("the key does not belong to the certificate"),
        error => bad!(
            "cannot use the certificate and key (they must be X.509 v3, and RSA, P-256, P-384 or Ed25519): {error}"
        ),
    })
}

/// Verifies the server against these CAs only; under `name` if one is given, else under the name dialled.
pub fn client(roots: &[Cert], name: Option<&str>, identity: Option<CertifiedKey>) -> Result<ClientConfig> {
    client_trusting(roots.iter().map(|cert| cert.der.clone()).collect(), name, identity)
}

/// As `client`, for CAs that have not been parsed, such as the system's. One that does not parse is left out.
pub fn client_trusting(
    roots: Vec<CertificateDer<'static>>,
    name: Option<&str>,
    identity: Option<CertifiedKey>,
) -> Result<ClientConfig> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots);
    let trust = WebPkiServerVerifier::builder_with_provider(store.into(), provider())
        .build()
        .map_err(|_| bad!("the CA is not usable"))?;
    let name = name.map(server_name).transpose()?;
    with_verifier(Verifier { trust: Some(trust), name }, identity)
}

/// The system's CAs, and those that `SSL_CERT_FILE` and `SSL_CERT_DIR` in `environment` name.
pub fn system_cas(root: &Root, environment: &Environment) -> Vec<CertificateDer<'static>> {
    let mut cas = rustls_native_certs::load_native_certs().certs;
    if let Some(file) = environment.get("SSL_CERT_FILE") {
        cas.extend(rustls_native_certs::load_certs_from_paths(Some(&root.follow(file)), None).certs);
    }
    for directory in environment.get("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths) {
        cas.extend(rustls_native_certs::load_certs_from_paths(None, Some(&root.follow(directory))).certs);
    }
    cas
}

/// Accepts any server. Only for asking what is public and is checked by other means; never send a secret over it.
pub fn unverified_client() -> Result<ClientConfig> {
    with_verifier(Verifier { trust: None, name: None }, None)
}

/// Accepts any server, and logs in to it. Only for a kubeconfig that says `insecure-skip-tls-verify`.
pub fn insecure_client(identity: Option<CertifiedKey>) -> Result<ClientConfig> {
    with_verifier(Verifier { trust: None, name: None }, identity)
}

/// The name to expect in a server's certificate. An IPv6 address may stand in brackets, as it does in a URL.
pub fn server_name(name: &str) -> Result<ServerName<'static>> {
    ServerName::try_from(name.trim_matches(['[', ']']).to_owned())
        .map_err(|_| bad!("{name:?} is not a host name or address"))
}

fn with_verifier(verifier: Verifier, identity: Option<CertifiedKey>) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    })
}

/// Settings for a server that presents `identity` and asks for no client certificate.
pub fn server(identity: CertifiedKey) -> Result<ServerConfig> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

/// The TLS error inside a failed request, if that is why it failed.
pub fn cause(error: &anyhow::Error) -> Option<&rustls::Error> {
    /// An `io::Error` leaves the error that it wraps out of the chain of causes, so it has to be opened.
    fn unwrapped<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
        if let Some(tls_error) = error.downcast_ref::<rustls::Error>() {
            return Some(tls_error);
        }
        let wrapped = error.downcast_ref::<std::io::Error>()?.get_ref()?;
        unwrapped(wrapped)
    }
    error.chain().find_map(unwrapped)
}

/// Checks a server's certificate as rustls does, but can expect another name than the one dialled, or trust anyone.
#[derive(Debug)]
struct Verifier {
    /// None accepts any certificate.
    trust: Option<Arc<WebPkiServerVerifier>>,
    /// None expects the name that was dialled.
    name: Option<ServerName<'static>>,
}

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        dialled: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        match &self.trust {
            Some(trust) => trust.verify_server_cert(leaf, chain, self.name.as_ref().unwrap_or(dialled), ocsp, now),
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, cert, signed, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, cert, signed, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
