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

/// What both the Node and the machine or the log may show, in other words.
const ONE_FAULT_FOUND_TWICE: [Code; 3] = [Code::CniMissing, Code::PidsFull, Code::NodeIpMissing];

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
        .remedy("The machine may be overloaded; `nodestrap doctor --timeout 1m` waits longer.")
}

/// Whether this finding comes from [`timed_out`].
pub fn is_timeout(finding: &Finding) -> bool {
    finding.code == Code::CheckIncomplete && finding.is_error()
}

/// Whether a check may have found this merely because no answer came in time.
pub fn may_be_timeout(finding: &Finding) -> bool {
    MAY_BE_TIMEOUTS.contains(&finding.code)
}

/// Drops the findings about a sandbox image other than `planned`, since `apply` is about to replace that one.
pub fn drop_replaced_sandbox(findings: &mut Vec<Finding>, planned: &str) {
    let is_about_sandbox = |finding: &Finding| matches!(finding.code, Code::SandboxMissing | Code::SandboxUnpinned);
    findings.retain(|finding| !is_about_sandbox(finding) || finding.summary.split(' ').any(|word| word == planned));
}

/// Drops what is to be expected of a waiting node, and ranks the rest. `local_timeout` is the one among `findings`
/// which says that systemd or containerd gave no answer in time, if there is one.
pub fn conclude(mut findings: Vec<Finding>, local_timeout: Option<&Finding>) -> Vec<Finding> {
    let is_waiting = findings.iter().any(|finding| matches!(finding.code, Code::AwaitingJoin | Code::WarmPool));
    if is_waiting {
        findings.retain(|finding| !EXPECTED_WHILE_WAITING.contains(&finding.code));
    }
    rank(&mut findings);
    findings.dedup_by(|next, previous| next.code == previous.code && ONE_FAULT_FOUND_TWICE.contains(&next.code));
    if let Some(local_timeout) = local_timeout {
        move_before_remote_timeouts(&mut findings, local_timeout);
    }
    findings
}

/// On a machine too slow to answer about its own units, a remote service that seems not to answer may be a symptom of
/// that slowness, so the network must not be blamed first.
fn move_before_remote_timeouts(findings: &mut [Finding], local_timeout: &Finding) {
    let Some(place) = findings.iter().position(|finding| finding.summary == local_timeout.summary) else { return };
    let first_remote = findings[..place].iter().position(may_be_timeout);
    if let Some(first_remote) = first_remote {
        // This brings the local timeout, the last of the range, to its front, and keeps the order of the rest.
        findings[first_remote..=place].rotate_right(1);
    }
}
