//! What may be shown: the secrets that this process has read, and text, errors and findings without them.
//!
//! Code that reads a secret calls one of the `remember` functions. Code that prints, logs or stores text passes it
//! through one of the others. The list is global because any message may quote any secret, whoever read it.

use nodestrap_core::model::error;
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::model::secret::Secrets;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};

static SECRETS: Mutex<Secrets> = Mutex::new(Secrets::new());

/// Locks the list. It is used even after a panic, since output must be masked then too.
fn lock_secrets() -> MutexGuard<'static, Secrets> {
    SECRETS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Masks this exact text in all later output.
pub fn remember(text: &str) {
    lock_secrets().add(text);
}

/// Remembers an environment variable's value if its name says that it is a secret, or else the password in its URL.
pub fn remember_variable(name: &str, value: &str) {
    lock_secrets().add_variable(name, value);
}

/// Remembers the secrets of a config or a plan.
pub fn remember_all(secrets: &Secrets) {
    lock_secrets().extend(secrets);
}

/// Every secret remembered so far. It is a copy, so the caller may log, which masks in turn, while it holds it.
pub fn known_secrets() -> Secrets {
    lock_secrets().clone()
}

/// Masks the remembered secrets in a whole file, and whatever else has the shape of one. Nothing is kept of a file
/// that holds a Kubernetes Secret.
pub fn redact_file(text: &str) -> String {
    known_secrets().redact_file(text)
}

/// Masks the secrets in data. It also masks values for the key or flag that they follow, and remembers those.
pub fn redact_json(value: &mut Value) {
    let mut secrets = known_secrets();
    secrets.redact_json(value);
    remember_all(&secrets);
}

/// The whole chain of an error's causes on one line, without repeats or secrets.
pub fn describe(failure: &anyhow::Error) -> String {
    error::describe_masked(failure, &known_secrets())
}

/// The finding among an error's causes, masked. If there is none, it is one of `config-invalid` for bad input, and of
/// `fallback` for any other error.
pub fn finding_in(failure: &anyhow::Error, fallback: Code) -> Finding {
    Finding::from_error(failure, fallback, &known_secrets())
}

/// The finding without the remembered secrets, fit to print or store.
pub fn masked(finding: Finding) -> Finding {
    finding.masked(&known_secrets())
}

/// Logs a finding, masked. In the journal it carries the `MESSAGE_ID` by which the catalog explains it.
pub fn log(finding: &Finding) {
    let message_id = finding.code.message_id();
    let code = finding.code.name();
    let line = masked(finding.clone()).line();
    match finding.severity {
        Severity::Error => tracing::error!(message_id, nodestrap_code = code, "{line}"),
        Severity::Warning => tracing::warn!(message_id, nodestrap_code = code, "{line}"),
        Severity::Info => tracing::info!(message_id, nodestrap_code = code, "{line}"),
    }
}
