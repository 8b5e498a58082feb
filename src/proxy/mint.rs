//! Makes the proxy's client certificate with the cluster's CA.

use crate::net::tls;
use nodestrap_core::model::{cert::Cert, error::bad};
use anyhow::{Context, Result};
use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, KeyUsagePurpose,
    SignatureAlgorithm,
};
use rustls::SignatureScheme;
use std::time::Duration;
use x509_parser::{prelude::FromDer, prelude::X509Certificate, time::ASN1Time};

pub const USER: &str = "nodestrap-proxy";

/// The CA's key as rustls reads it. rcgen by itself reads only PKCS#8, and kubeadm writes PKCS#1.
struct CaKey {
    signer: Box<dyn rustls::sign::Signer>,
    public: Vec<u8>,
    algorithm: &'static SignatureAlgorithm,
}

impl rcgen::PublicKeyData for CaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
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

/// Returns the certificate and its new key, as PEM. It never outlasts the CA.
pub fn mint(ca_pem: &str, ca_key_pem: &str, group: Option<&str>, lifetime: Duration) -> Result<(String, String)> {
    let (identity, ca) = (tls::identity(ca_pem, ca_key_pem).context("the CA")?, Cert::first(ca_pem)?);
    let (_, parsed) = X509Certificate::from_der(&ca.der)?;
    if !parsed.is_ca() || !parsed.validity().is_valid() {
        return Err(bad!(
            "the certificate of {} is not a CA's, or is not valid now; give the cluster's CA",
            ca.common_name
        ));
    }
    let schemes = [
        (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
        (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
        (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
        (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
    ];
    let (signer, algorithm) = schemes
        .iter()
        .find_map(|(scheme, algorithm)| Some((identity.key.choose_scheme(&[*scheme])?, *algorithm)))
        .context("the CA's kind of key is not supported")?;
    let issuer = Issuer::from_ca_cert_der(
        &ca.der,
        CaKey { signer, algorithm, public: parsed.public_key().subject_public_key.data.to_vec() },
    )?;

    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    group.into_iter().for_each(|group| params.distinguished_name.push(DnType::OrganizationName, group));
    params.distinguished_name.push(DnType::CommonName, USER);
    (params.key_usages, params.extended_key_usages) =
        (vec![KeyUsagePurpose::DigitalSignature], vec![ExtendedKeyUsagePurpose::ClientAuth]);
    let now = ASN1Time::now().to_datetime();
    // It starts a little early, for clocks that differ.
    params.not_before = now - Duration::from_secs(300);
    params.not_after = (now + lifetime).min(parsed.validity().not_after.to_datetime());
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
}
