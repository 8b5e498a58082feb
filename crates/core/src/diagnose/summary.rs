//! Puts the findings of all checks together, with the root cause first.

use crate::model::finding::{Code, Finding, Severity, rank};
use std::time::Duration;

/// What a node lacks, without any fault, while it waits to be joined or waits in a warm pool.
const EXPECTED_WHILE_WAITING: [Code; 7] = [
    Code::KubeletHeld,
    Code::KubeletStopped,
    Code::KubeletConfigFile,
    Code::CredentialsFile,
    Code::UnitCrashLoop,
    Code::NodeNotRegistered,
    Code::CniMissing,
];

/// What a check may find merely because no answer came in time.
const MAY_BE_TIMEOUTS: [Code; 6] = [
    Code::MetadataHopLimit,
    Code::MetadataUnreachable,
    Code::ApiDns,
    Code::ApiUnreachable,
    Code::ApiUnwell,
    Code::ExecFailed,
];

/// The warning that `subject` could not be looked at.
pub fn incomplete(subject: &str, cause: &str) -> Finding {
    Code::CheckIncomplete.found(format!("{subject} could not be checked: {cause}"))
}

/// The finding for a check that ran out of time. It is an error, so that a node which could not be looked at is not
/// called healthy.
pub fn timed_out(subject: &str, limit: Duration) -> Finding {
    incomplete(subject, &format!("no answer within {limit:?}"))
        .severity(Severity::Error)
        .remedy("The machine may be overloaded; try again.")
}

/// Whether this finding comes from [`timed_out`].
pub fn is_timeout(finding: &Finding) -> bool {
    finding.code == Code::CheckIncomplete && finding.is_error()
}

/// Drops what is to be expected of a waiting node, and ranks the rest. `local_timeout` is the one among `findings`
/// which says that systemd or containerd gave no answer in time, if there is one.
pub fn conclude(mut findings: Vec<Finding>, local_timeout: Option<&Finding>) -> Vec<Finding> {
    let is_waiting = findings.iter().any(|finding| matches!(finding.code, Code::AwaitingJoin | Code::WarmPool));
    if is_waiting {
        findings.retain(|finding| !EXPECTED_WHILE_WAITING.contains(&finding.code));
    }
    rank(&mut findings);
    if let Some(local_timeout) = local_timeout {
        move_before_remote_timeouts(&mut findings, local_timeout);
    }
    findings
}

/// On a machine too slow to answer about its own units, a remote service that seems not to answer may be a symptom of
/// that slowness, so the network must not be blamed first.
fn move_before_remote_timeouts(findings: &mut [Finding], local_timeout: &Finding) {
    let Some(place) = findings.iter().position(|finding| finding.summary == local_timeout.summary) else { return };
    let first_remote = findings[..place].iter().position(|finding| MAY_BE_TIMEOUTS.contains(&finding.code));
    if let Some(first_remote) = first_remote {
        // This brings the local timeout, the last of the range, to its front, and keeps the order of the rest.
        findings[first_remote..=place].rotate_right(1);
    }
}
