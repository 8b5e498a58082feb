//! Says why a connection to the API server failed.

use crate::net::tls;
use crate::report;
use jiff::Timestamp;
use nodestrap_core::model::error::is_bad_input;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::proxy_env::{Environment, proxy_for};
use rustls::{CertificateError, pki_types::UnixTime};
use url::Url;

/// The way that a request took to a server that did not answer.
#[derive(Debug)]
pub(super) struct Route {
    pub server: String,
    pub proxy: Option<Url>,
}

impl std::fmt::Display for Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "cannot reach {}", self.server)?;
        match &self.proxy {
            Some(proxy) => write!(formatter, " through the proxy {proxy}"),
            None => Ok(()),
        }
    }
}

/// The finding for a request to `server` that brought no answer. `environment` is the one that chose its HTTP proxy.
pub fn explain(error: &anyhow::Error, server: &str, environment: &Environment) -> Finding {
    // These errors already name their cause, such as a damaged CA or a credential plugin that failed.
    if error.is::<Finding>() || is_bad_input(error) {
        return report::finding_in(error, Code::CredentialsFile);
    }
    let proxy = match error.downcast_ref::<Route>() {
        Some(route) => route.proxy.clone(),
        None => server.parse().ok().and_then(|url| proxy_for(environment, &url)),
    };
    let finding = if let Some(tls_error) = tls::cause(error) {
        explain_tls(tls_error, server)
    } else if let Some(proxy) = proxy {
        Code::ApiProxy.found(format!("{server} cannot be reached through the proxy {proxy}"))
    } else if is_dns_failure(error) {
        Code::ApiDns.found(format!("the name in {server} does not resolve"))
    } else {
        Code::ApiUnreachable.found(format!("cannot connect to {server}: {}", error.root_cause()))
    };
    report::masked(finding.evidence(report::describe(error)))
}

fn is_dns_failure(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref::<reqwest::Error>()).any(reqwest::Error::is_dns)
}

fn explain_tls(error: &rustls::Error, server: &str) -> Finding {
    if let rustls::Error::InvalidCertificate(problem) = error
        && let Some(finding) = explain_certificate(problem, server)
    {
        return finding;
    }
    Code::ApiTls.found(format!("TLS with {server} failed: {error}"))
}

/// The finding for those faults of the server's certificate that have a code of their own.
fn explain_certificate(problem: &CertificateError, server: &str) -> Option<Finding> {
    let finding = match problem {
        CertificateError::NotValidYetContext { time, not_before } => Code::ClockWrong.found(format!(
            "this machine's clock says {}, but the certificate of {server} is valid only from {}",
            timestamp(time),
            timestamp(not_before)
        )),
        CertificateError::ExpiredContext { time, not_after } => Code::ApiCertExpired.found(format!(
            "the certificate of {server} ended at {}, and this machine's clock says {}",
            timestamp(not_after),
            timestamp(time)
        )),
        // Clusters' CAs tend to share one name, so the wrong CA often shows as a signature that does not fit its key.
        CertificateError::UnknownIssuer
        | CertificateError::BadSignature
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            Code::ApiWrongCa.found(format!("the certificate of {server} is not signed by the CA that this node trusts"))
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            Code::ApiWrongName.found(format!("{server}: {problem}"))
        }
        _ => return None,
    };
    Some(finding)
}

fn timestamp(time: &UnixTime) -> Timestamp {
    let seconds = i64::try_from(time.as_secs()).unwrap_or(0);
    Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX)
}
