//! What we need to know of X.509 certificates.

use super::{error::bad, sha256, text};
use anyhow::Result;
use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, pem::PemObject};
use x509_parser::error::X509Error;
use x509_parser::prelude::{FromDer, X509Certificate};
use x509_parser::time::ASN1Time;

/// The bytes that make one 64-character line of PEM.
const BYTES_PER_PEM_LINE: usize = 48;

/// A certificate that parses, with the fields that checks and messages need.
#[derive(Clone, Debug, PartialEq)]
pub struct Cert {
    pub der: CertificateDer<'static>,
    pub common_name: String,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// `sha256:` and the hash of the public key, as kubeadm prints it.
    pub pin: String,
}

impl Cert {
    pub fn from_der(der: CertificateDer<'static>) -> Result<Self> {
        let (_, parsed) = X509Certificate::from_der(&der).map_err(|error| bad!("a certificate is damaged: {error}"))?;
        let common_name = parsed.subject().iter_common_name().find_map(|name| name.as_str().ok());
        Ok(Self {
            common_name: common_name.unwrap_or_default().to_owned(),
            not_before: timestamp(parsed.validity().not_before),
            not_after: timestamp(parsed.validity().not_after),
            pin: format!("sha256:{}", sha256(parsed.public_key().raw)),
            der: der.clone(),
        })
    }

    /// Every certificate in a PEM text; at least one.
    pub fn bundle(pem: &str) -> Result<Vec<Self>> {
        let pem = tidy(pem);
        let mut certs = Vec::new();
        for der in CertificateDer::pem_slice_iter(pem.as_bytes()) {
            let der = der.map_err(|error| match error {
                // The library would list the bytes of the missing line.
                rustls_pki_types::pem::Error::MissingSectionEnd { .. } => bad!("its PEM is damaged: it is cut short"),
                rustls_pki_types::pem::Error::IllegalSectionStart { .. } => {
                    bad!("its PEM is damaged: a BEGIN line is incomplete")
                }
                error => bad!("its PEM is damaged: {error}"),
            })?;
            certs.push(Self::from_der(der)?);
        }
        if certs.is_empty() {
            return Err(bad!("it holds no PEM certificate (-----BEGIN CERTIFICATE-----)"));
        }
        Ok(certs)
    }

    /// The first certificate in a PEM text.
    pub fn first(pem: &str) -> Result<Self> {
        Ok(Self::bundle(pem)?.swap_remove(0))
    }

    /// As `bundle`, for PEM or the base64 of PEM.
    pub fn from_data(data: &str) -> Result<Vec<Self>> {
        match text::unbase64(data.as_bytes()) {
            Some(pem) => Self::bundle(&text::decode(&pem)?),
            None => Self::bundle(data),
        }
    }

    /// False only when it is certain that `issuer` did not sign this.
    pub fn may_be_signed_by(&self, issuer: &Self) -> bool {
        let Ok((_, subject)) = X509Certificate::from_der(&self.der) else { return true };
        let Ok((_, issuer)) = X509Certificate::from_der(&issuer.der) else { return true };
        let verified = subject.verify_signature(Some(issuer.public_key()));
        matches!(verified, Ok(()) | Err(X509Error::SignatureUnsupportedAlgorithm))
    }
}

/// A certificate that never expires is dated to the last second of 9999, which is past the last `Timestamp`.
fn timestamp(time: ASN1Time) -> Timestamp {
    Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
}

/// PEM without the indentation and trailing spaces that pasting adds.
pub fn tidy(pem: &str) -> String {
    pem.lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

pub fn to_pem(certs: &[Cert]) -> String {
    let mut pem = String::new();
    for cert in certs {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in cert.der.chunks(BYTES_PER_PEM_LINE) {
            pem += &text::base64(line);
            pem += "\n";
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem
}
