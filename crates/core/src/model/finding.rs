//! One thing that nodestrap found out, with its evidence and remedy.

mod codes;

use super::secret::{Secrets, redact};
use super::{error, sha256, text::excerpt};
pub use codes::Code;
use serde::{Deserialize, Serialize};

/// The most characters in a summary, a remedy or a line of evidence.
const LONGEST_LINE: usize = 1500;

/// A journal `MESSAGE_ID` is 128 bits, in hex.
const MESSAGE_ID_DIGITS: usize = 32;

/// How grave a finding is. The gravest sorts first, so it is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

/// A finding is an error too, so it can travel up through `?` and be recovered by [`Finding::from_error`].
///
/// Its texts are masked by shape as it is built. Pass it through [`Finding::masked`] before showing or storing it.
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
        let hash = sha256(format!("nodestrap:{}", self.name()).as_bytes());
        hash[..MESSAGE_ID_DIGITS].to_owned()
    }

    /// A finding of this code, with the code's usual severity and remedy.
    pub fn found(self, summary: impl AsRef<str>) -> Finding {
        Finding {
            code: self,
            severity: self.severity(),
            summary: printable_line(summary.as_ref()),
            evidence: Vec::new(),
            remedy: self.remedy().to_owned(),
        }
    }
}

/// One line of bounded length, without anything that has the shape of a secret.
fn printable_line(text: &str) -> String {
    excerpt(&redact(text), LONGEST_LINE)
}

impl Finding {
    /// The finding among an error's causes, with the whole error as its summary. If there is none, the code is
    /// `config-invalid` for bad input and `fallback` for any other error.
    pub fn from_error(failure: &anyhow::Error, fallback: Code, secrets: &Secrets) -> Self {
        let inner = failure.chain().find_map(|cause| cause.downcast_ref::<Finding>());
        let mut finding = match inner {
            Some(inner) => inner.clone(),
            None if error::is_bad_input(failure) => Code::ConfigInvalid.found(""),
            None => fallback.found(""),
        };
        finding.summary = printable_line(&error::describe_masked(failure, secrets));
        finding.masked(secrets)
    }

    /// This finding without the given secrets.
    pub fn masked(mut self, secrets: &Secrets) -> Self {
        self.summary = secrets.redact_excerpt(&self.summary);
        for line in &mut self.evidence {
            *line = secrets.redact_excerpt(line);
        }
        // A code's own remedy is fixed text. Masking a word of it would reveal that the word is a password.
        if self.remedy != self.code.remedy() {
            self.remedy = secrets.redact_excerpt(&self.remedy);
        }
        self
    }

    /// Adds a line of evidence.
    pub fn evidence(mut self, line: impl AsRef<str>) -> Self {
        self.evidence.push(printable_line(line.as_ref()));
        self
    }

    /// Replaces the code's usual remedy.
    pub fn remedy(self, remedy: impl AsRef<str>) -> Self {
        Self { remedy: printable_line(remedy.as_ref()), ..self }
    }

    /// Replaces the code's usual severity.
    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The cause and the remedy on one line.
    pub fn line(&self) -> String {
        let summary = self.summary.trim_end_matches('.');
        let line = format!("{summary}. {} [{}]", self.remedy, self.code.name());
        // An empty remedy leaves two spaces before the code.
        line.replace("  [", " [")
    }
}

/// Puts the root cause first and drops repeats.
pub fn rank(findings: &mut Vec<Finding>) {
    // Codes are declared with causes before their symptoms, and sort in that order.
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings.dedup_by(|next, previous| next.code == previous.code && next.summary == previous.summary);
}
