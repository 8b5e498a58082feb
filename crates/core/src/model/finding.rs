//! One thing that nodestrap found out, with its evidence and remedy.

mod codes;

use super::{error, secret::redact, sha256, text::excerpt};
pub use codes::Code;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

impl Severity {
    pub fn name(self) -> &'static str {
        ["error", "warning", "info"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{summary}")]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub summary: String,
    pub evidence: Vec<String>,
    pub remedy: String,
}

impl Code {
    /// The journal's `MESSAGE_ID`.
    pub fn message_id(self) -> String {
        sha256(format!("nodestrap:{}", self.name()).as_bytes())[..32].to_owned()
    }

    pub fn found(self, summary: impl AsRef<str>) -> Finding {
        let (severity, remedy) = (self.severity(), self.remedy().into());
        Finding { code: self, severity, summary: clean(summary.as_ref()), evidence: Vec::new(), remedy }
    }

    /// The finding inside an error, or else this code with the error as its summary.
    pub fn or_within(self, failure: &anyhow::Error) -> Finding {
        let fallback = if error::is_bad_input(failure) { Code::ConfigInvalid } else { self };
        let inner = failure.chain().find_map(|cause| cause.downcast_ref::<Finding>());
        let summary = clean(&error::describe(failure));
        Finding { summary, ..inner.cloned().unwrap_or_else(|| fallback.found("")) }
    }
}

fn clean(text: &str) -> String {
    excerpt(&redact(text), 1500)
}

impl Finding {
    pub fn evidence(mut self, line: impl AsRef<str>) -> Self {
        self.evidence.push(clean(line.as_ref()));
        self
    }

    pub fn remedy(self, remedy: impl AsRef<str>) -> Self {
        Self { remedy: clean(remedy.as_ref()), ..self }
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The cause and the remedy on one line.
    pub fn line(&self) -> String {
        format!("{}. {} [{}]", self.summary.trim_end_matches('.'), self.remedy, self.code.name()).replace("  [", " [")
    }

    /// Writes one journal entry, which the catalog explains.
    pub fn log(&self) {
        let (message_id, code, line) = (self.code.message_id(), self.code.name(), self.line());
        match self.severity {
            Severity::Error => tracing::error!(message_id, nodestrap_code = code, "{line}"),
            Severity::Warning => tracing::warn!(message_id, nodestrap_code = code, "{line}"),
            Severity::Info => tracing::info!(message_id, nodestrap_code = code, "{line}"),
        }
    }
}

/// Puts the root cause first and drops repeats.
pub fn rank(findings: &mut Vec<Finding>) {
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings.dedup_by(|a, b| (a.code, &a.summary) == (b.code, &b.summary));
}
