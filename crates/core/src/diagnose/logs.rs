//! Finds the cause in kubelet's and containerd's logs. A healthy kubelet logs many errors while it starts, so only
//! what ends a run, or is never followed by success, counts.

mod journal;
mod patterns;

use crate::model::finding::{Code, Finding, rank};
use crate::model::text::excerpt;

/// The most characters of a log message that a finding's summary quotes.
const QUOTE_LIMIT: usize = 700;
/// kubelet logs one of these once it has got through to the API server.
const REGISTERED_PHRASES: [&str; 2] = ["Successfully registered node", "was previously registered"];
/// kubelet logs one of these when a request fails without which it cannot join.
const FAILED_REQUEST_PHRASES: [&str; 3] =
    ["signed certificate from the", "Unable to register node", "Failed to ensure lease"];

/// The findings in a log, root cause first.
pub fn judge(log: &str) -> Vec<Finding> {
    let messages = journal::messages(log);
    let mut findings = fatal_errors(&messages);
    findings.extend(api_server_failure(&messages));
    rank(&mut findings);
    findings
}

/// Only the errors that ended containerd's and kubelet's last runs, in that order.
pub fn fatal_in(log: &str) -> Vec<Finding> {
    fatal_errors(&journal::messages(log))
}

/// What the last run of each program ended with, if it ended in an error.
fn fatal_errors(messages: &[String]) -> Vec<Finding> {
    let mut kubelet_failure: Option<Finding> = None;
    let mut containerd_failure: Option<Finding> = None;
    // The latest line that a program printed itself, unless a failure has been recorded or an exit seen since.
    let mut last_output: Option<&str> = None;
    for message in messages {
        let lower_case = message.to_lowercase();
        let is_containerd = patterns::is_about_containerd(&lower_case);
        let program = if is_containerd { "containerd" } else { "kubelet" };
        let failure = if is_containerd { &mut containerd_failure } else { &mut kubelet_failure };

        let is_logged_as_fatal = has_klog_header(message, 'F');
        if is_logged_as_fatal || patterns::has_fatal_wording(&lower_case) {
            let summary = format!("{program} fails with: {}", quote(message));
            *failure = Some(patterns::fatal_cause(&lower_case).found(summary).evidence(message));
            last_output = None;
        } else if patterns::is_fresh_start(&lower_case) {
            *failure = None;
        } else if patterns::is_failed_exit(&lower_case) {
            // If the program gave no line that is known to be fatal, its last one is the best explanation there is.
            if let Some(output) = last_output
                && failure.is_none()
            {
                let summary = format!("{program} exits after: {}", quote(output));
                *failure = Some(Code::UnitFatal.found(summary).evidence(output).evidence(message));
            }
            last_output = None;
        } else if !patterns::is_from_systemd(&lower_case) {
            last_output = Some(message.as_str());
        }
    }
    containerd_failure.into_iter().chain(kubelet_failure).collect()
}

/// What has kept kubelet from the API server since it last got through.
fn api_server_failure(messages: &[String]) -> Option<Finding> {
    let last_success = messages.iter().rposition(|message| contains_any(message, &REGISTERED_PHRASES));
    let recent = &messages[last_success.unwrap_or(0)..];
    let failed_requests: Vec<&str> =
        recent.iter().map(String::as_str).filter(|message| contains_any(message, &FAILED_REQUEST_PHRASES)).collect();

    for failure in &patterns::REQUEST_FAILURES {
        let matching: Vec<&str> =
            failed_requests.iter().copied().filter(|message| message.to_lowercase().contains(failure.phrase)).collect();
        if matching.len() >= failure.min_count
            && let Some(newest) = matching.last()
        {
            let summary = format!("kubelet cannot use the API server: {}", quote(newest));
            return Some(failure.code.found(summary).evidence(newest));
        }
    }
    None
}

fn contains_any(message: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// Whether a message starts as kubelet's logger starts one of this level: with its letter, then the month and day, as
/// in `F0102`.
fn has_klog_header(message: &str, level: char) -> bool {
    const DATE_DIGITS: usize = 4;
    message.strip_prefix(level).is_some_and(|rest| rest.bytes().take_while(u8::is_ascii_digit).count() == DATE_DIGITS)
}

/// A message as a summary quotes it: shortened, and without the logger's `E0102 03:04:05.6 7 file.go:8] `.
fn quote(message: &str) -> String {
    let has_header = ['I', 'W', 'E', 'F'].into_iter().any(|level| has_klog_header(message, level));
    let text = match message.split_once("] ") {
        Some((_, text)) if has_header => text,
        _ => message,
    };
    excerpt(text, QUOTE_LIMIT)
}
