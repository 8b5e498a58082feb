//! Makes the proxy's client certificate with the cluster's CA.

use crate::net::tls;
use anyhow::{Context, Result, bail};
use nodestrap_core::model::{cert::Cert, error::bad};
use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, KeyUsagePurpose,
    SignatureAlgorithm,
};
use rustls::SignatureScheme;
use rustls::sign::{CertifiedKey, Signer};
use std::time::Duration;
use x509_parser::{prelude::FromDer, prelude::X509Certificate, time::ASN1Time};

/// The proxy's user name in the cluster, which is also the name of its user and group on the host.
pub const USER: &str = "nodestrap-proxy";
/// A certificate is valid from this long before it was made, for an API server whose clock is behind.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

/// Lets rcgen sign with the CA's key as rustls reads it. rcgen by itself reads only PKCS#8, and kubeadm writes PKCS#1.
struct CaKey {
    signer: Box<dyn Signer>,
    public_key: Vec<u8>,
    algorithm: &'static SignatureAlgorithm,
}

impl CaKey {
    /// Finds the signature algorithm that suits the CA's kind of key.
    fn new(identity: &CertifiedKey, ca: &X509Certificate<'_>) -> Result<Self> {
        let algorithms = [
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
            (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
        ];
        for (scheme, algorithm) in algorithms {
            if let Some(signer) = identity.key.choose_scheme(&[scheme]) {
                let public_key = ca.public_key().subject_public_key.data.to_vec();
                return Ok(Self { signer, public_key, algorithm });
            }
        }
        bail!("the CA's kind of key is not supported")
    }
}

impl rcgen::PublicKeyData for CaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public_key
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl rcgen::SigningKey for CaKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}

/// Returns a client certificate for [`USER`] and then its new key, both as PEM. The certificate never outlasts the CA.
/// `group` is the Kubernetes group that it puts the user in.
pub fn mint(ca_pem: &str, ca_key_pem: &str, group: Option<&str>, lifetime: Duration) -> Result<(String, String)> {
    let ca_identity = tls::identity(ca_pem, ca_key_pem).context("the CA")?;
    let ca = Cert::first(ca_pem)?;
    let (_, parsed_ca) = X509Certificate::from_der(&ca.der)?;
    if !parsed_ca.is_ca() || !parsed_ca.validity().is_valid() {
        return Err(bad!(
            "the certificate of {} is not a CA's, or is not valid now; give the cluster's CA",
            ca.common_name
        ));
    }
    let issuer = Issuer::from_ca_cert_der(&ca.der, CaKey::new(&ca_identity, &parsed_ca)?)?;

    let now = ASN1Time::now().to_datetime();
    let ca_end = parsed_ca.validity().not_after.to_datetime();
    let mut params = CertificateParams::default();
    params.distinguished_name = subject(group);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params.not_before = now - CLOCK_SKEW;
    params.not_after = (now + lifetime).min(ca_end);

    let key = KeyPair::generate()?;
    let certificate = params.signed_by(&key, &issuer)?;
    Ok((certificate.pem(), key.serialize_pem()))
}

/// Kubernetes takes a certificate's common name as the user, and its organization as the group.
fn subject(group: Option<&str>) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    if let Some(group) = group {
        name.push(DnType::OrganizationName, group);
    }
    name.push(DnType::CommonName, USER);
    name
}

/// The Kubernetes group that a certificate puts its user in.
pub fn group_of(certificate: &Cert) -> Option<String> {
    let (_, parsed) = X509Certificate::from_der(&certificate.der).ok()?;
    let organization = parsed.subject().iter_organization().next()?;
    Some(organization.as_str().ok()?.to_owned())
}
