//! How a command's failure is told: a line for each cause on standard error, and one object for `--output json`.

use super::{Exit, log, output};
use crate::report;
use nodestrap_core::model::error::is_bad_input;
use nodestrap_core::model::fault::{Fault, Faults, MOST_FAULTS};
use nodestrap_core::model::finding::{Code, Finding, Severity};
use serde_json::{Value, json};
use std::ffi::OsString;

pub struct Failure {
    pub exit: Exit,
    /// At least one. There are several only for a config with several faults.
    causes: Vec<Cause>,
}

struct Cause {
    finding: Finding,
    /// The fault behind the finding, which knows its file, line and key.
    fault: Option<Fault>,
}

impl Failure {
    pub fn of(error: &anyhow::Error) -> Self {
        let exit = if is_bad_input(error) { Exit::BadInput } else { Exit::Failed };
        let Some(faults) = Faults::within(error) else {
            // `ApplyFailed` is the catch-all code of every command, for an error that has none of its own.
            let finding = report::finding_in(error, Code::ApplyFailed).severity(Severity::Error);
            return Self { exit, causes: vec![Cause { finding, fault: None }] };
        };
        let mut causes = Vec::new();
        for fault in faults.in_reading_order() {
            let message = report::known_secrets().redact(&fault.message);
            causes.push(Cause { finding: Code::ConfigInvalid.found(message), fault: Some(fault.clone()) });
        }
        if faults.has_more() {
            let finding = Code::ConfigInvalid.found(format!("there are more errors than these {MOST_FAULTS}"));
            causes.push(Cause { finding, fault: None });
        }
        Self { exit, causes }
    }

    pub fn log(&self) {
        for cause in &self.causes {
            log::failure(&cause.finding);
        }
    }

    /// `finding` is the first cause, as in the verdict of `apply`. `findings` has them all, and then the `warnings`.
    pub fn json(&self, warnings: &[Finding]) -> Value {
        let mut findings: Vec<Value> = self.causes.iter().map(Cause::json).collect();
        findings.extend(warnings.iter().map(|warning| json!(warning)));
        json!({"ok": false, "finding": findings.first(), "findings": findings})
    }
}

impl Cause {
    fn json(&self) -> Value {
        let mut json = json!(self.finding);
        if let Some(Fault { place, key, .. }) = &self.fault {
            json["file"] = json!(place.as_ref().map(|place| &place.source));
            json["line"] = json!(place.as_ref().and_then(|place| place.line));
            json["key"] = json!(key.as_ref().map(|key| report::known_secrets().redact(key)));
        }
        json
    }
}

/// Ends the process for a command line that does not parse, or that asks for `--help` or `--version`.
pub fn exit_for_usage(error: &clap::Error) -> ! {
    let words: Vec<OsString> = std::env::args_os().collect();
    if error.use_stderr() && asks_for_json(&words) {
        // clap's text goes on with the usage after a blank line.
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let is_help = error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
        let summary = if is_help {
            "a command is missing".into()
        } else {
            cause.split_whitespace().collect::<Vec<_>>().join(" ")
        };
        let finding = Code::ConfigInvalid.found(summary).remedy("Correct the command line; `--help` describes it.");
        let failure = Failure { exit: Exit::BadInput, causes: vec![Cause { finding, fault: None }] };
        output::failure(&failure.json(&[]));
    }
    error.exit()
}

/// Whether `--output json` is among the words. clap cannot tell, since it stops at the first word that it refuses.
fn asks_for_json(words: &[OsString]) -> bool {
    let is_joined = words.iter().any(|word| word.eq_ignore_ascii_case("--output=json"));
    is_joined || words.windows(2).any(|pair| pair[0] == "--output" && pair[1].eq_ignore_ascii_case("json"))
}
