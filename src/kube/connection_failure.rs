//! Says why a connection to the API server failed.

use super::tls;
use nodestrap_core::model::error::describe;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::proxy_env::{Environment, proxy_for};
use jiff::Timestamp;
use rustls::{CertificateError as Bad, Error::InvalidCertificate, pki_types::UnixTime};

pub fn explain(error: &anyhow::Error, server: &str, environment: &Environment) -> Finding {
    let time =
        |time: &UnixTime| Timestamp::from_second(time.as_secs().try_into().unwrap_or(0)).unwrap_or(Timestamp::MAX);
    let cause = describe(error);
    let proxy = server.parse().ok().and_then(|url| proxy_for(environment, &url));
    let finding = match (tls::cause(error), proxy) {
        _ if error.is::<Finding>() || nodestrap_core::model::error::is_bad_input(error) => {
            return Code::CredentialsFile.or_within(error);
        }
        (Some(InvalidCertificate(Bad::NotValidYetContext { time: now, not_before })), _) => {
            Code::ClockWrong.found(format!(
                "this machine's clock says {}, but the certificate of {server} is valid only from {}",
                time(now),
                time(not_before)
            ))
        }
        (Some(InvalidCertificate(Bad::ExpiredContext { time: now, not_after })), _) => {
            Code::ApiCertExpired.found(format!(
                "the certificate of {server} ended at {}, and this machine's clock says {}",
                time(not_after),
                time(now)
            ))
        }
        (
            Some(InvalidCertificate(
                Bad::UnknownIssuer | Bad::BadSignature | Bad::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
            )),
            _,
        ) => {
            Code::ApiWrongCa.found(format!("the certificate of {server} is not signed by the CA that this node trusts"))
        }
        (Some(InvalidCertificate(why @ (Bad::NotValidForName | Bad::NotValidForNameContext { .. }))), _) => {
            Code::ApiWrongName.found(format!("{server}: {why}"))
        }
        (Some(why), _) => Code::ApiTls.found(format!("TLS with {server} failed: {why}")),
        (None, Some(proxy)) => Code::ApiProxy.found(format!("{server} cannot be reached through the proxy {proxy}")),
        (None, None) if cause.contains("dns error") => {
            Code::ApiDns.found(format!("the name in {server} does not resolve"))
        }
        (None, None) => Code::ApiUnreachable.found(format!("cannot connect to {server}: {}", error.root_cause())),
    };
    finding.evidence(cause)
}
