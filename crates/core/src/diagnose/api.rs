//! What the API server's answers say about kubelet's credentials and version.

use crate::cloud;
use crate::model::finding::{Code, Finding};
use crate::model::{cert::Cert, kubeconfig::Kubeconfig, version::Version};
use jiff::Timestamp;

/// kubelet renews its certificate with at least a tenth of its lifetime left, so one with less than a twentieth left
/// is not being renewed.
const OVERDUE_LIFETIME_DIVISOR: i32 = 20;
/// From this minor version on, kubelet may be three minor versions behind the API server. Older ones may be two.
const FIRST_MINOR_WITH_WIDER_SKEW: u32 = 25;

/// What a 401 means, which depends on the kind of credentials in the kubeconfig.
pub fn unauthorized(kubeconfig: &Kubeconfig) -> Finding {
    // A login by the machine's cloud identity, as on EKS, has a finding of its own.
    if let Some(finding) = cloud::login_not_admitted(kubeconfig) {
        return finding;
    }
    let server = &kubeconfig.server;
    if kubeconfig.token.is_some() {
        Code::TokenRejected.found(format!("{server} does not accept kubelet's token (401)"))
    } else {
        Code::ClientCertRejected.found(format!("{server} does not accept kubelet's credentials (401)"))
    }
}

/// Reports a client certificate that is not yet valid, has ended, or should have been renewed by now.
pub fn certificate_validity(cert: &Cert, now: Timestamp) -> Option<Finding> {
    let Cert { not_before, not_after, .. } = *cert;
    if now < not_before {
        let summary =
            format!("this machine's clock says {now:.0}, but kubelet's certificate is valid only from {not_before}");
        return Some(Code::ClockWrong.found(summary));
    }
    if now > not_after {
        let summary = format!("kubelet's client certificate ended at {not_after}, and the clock says {now:.0}");
        return Some(Code::ClientCertExpired.found(summary));
    }
    let lifetime = not_after.duration_since(not_before);
    let time_left = not_after.duration_since(now);
    if time_left < lifetime / OVERDUE_LIFETIME_DIVISOR {
        return Some(Code::CertExpiring.found(format!("kubelet's client certificate ends at {not_after}")));
    }
    None
}

/// Reports a kubelet that Kubernetes' version skew policy does not allow: newer than the API server, or too far behind.
pub fn version_skew(kubelet: Version, server: Version) -> Option<Finding> {
    let allowed_lag = if kubelet.minor < FIRST_MINOR_WITH_WIDER_SKEW { 2 } else { 3 };
    let is_supported = kubelet.minor <= server.minor && server.minor - kubelet.minor <= allowed_lag;
    if is_supported {
        return None;
    }
    Some(Code::VersionSkew.found(format!("kubelet is {kubelet} and the API server is {server}")))
}
