//! What `apply` would do, in the form that `plan` prints and `bundle` stores, with no secret in it.

use crate::facts::FactGatherer;
use crate::{report, state};
use anyhow::Result;
use nodestrap_core::apply::{changes::Change, proposal::Proposal};
use nodestrap_core::config::Config;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::{VersionChecks, check_without_facts};
use nodestrap_core::state::Entry;
use serde::Serialize;
use std::{collections::BTreeSet, time::Duration};

/// After this the diff of a huge file stops looking for the shortest form. It is still correct.
const DIFF_TIME: Duration = Duration::from_secs(1);

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Preview {
    pub changes: Vec<Shown>,
    pub restarts: BTreeSet<String>,
    /// Paths that this user may not read, or whose planned contents rest on such a path.
    pub not_compared: BTreeSet<String>,
    pub findings: Vec<Finding>,
}

/// One file's change, ready to print.
#[derive(Serialize)]
pub struct Shown {
    pub path: String,
    pub action: &'static str,
    pub mode: Option<String>,
    pub drifted: bool,
    pub diff: String,
}

impl Preview {
    pub async fn make(gatherer: &FactGatherer, config: &Config) -> Result<Self> {
        if config.origins.sources.is_empty() {
            // With no config there is nothing to plan, but looking for one may have given warnings.
            let warnings = check_without_facts(config, VersionChecks::LeftToPlan)?;
            let findings = without_secrets(warnings);
            return Ok(Self { findings, ..Self::default() });
        }
        let mut not_compared = BTreeSet::new();
        let readable_state = state::peek(&gatherer.root)?;
        if readable_state.is_none() {
            not_compared.insert(paths::STATE_DIR.to_owned());
        }
        let state = readable_state.unwrap_or_default();

        let (facts, plan) = gatherer.plan(config, &state.originals()).await?;
        let Proposal { changes, mut notes, .. } =
            state::changes::propose(&gatherer.root, &state, config, &facts, &plan)?;
        not_compared.extend(changes.not_compared);
        not_compared.extend(facts.unreadable);
        not_compared.extend(plan.uncertain);
        if state.pending.is_some() {
            notes.push(Code::PlanNote.found("a change is under way or was cut short; apply first undoes one that was"));
        }

        let credentials = plan.runtime.identity();
        let compared = changes.list.iter().filter(|change| !not_compared.contains(&change.path));
        let shown = compared.map(|change| show(change, &credentials)).collect();
        let findings = without_secrets(notes);
        Ok(Self { changes: shown, restarts: changes.restarts, not_compared, findings })
    }
}

fn without_secrets(findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().map(report::masked).collect()
}

/// `credentials` are the paths of kubelet's own keys. They are set aside rather than removed, and never shown.
fn show(change: &Change, credentials: &[String]) -> Shown {
    let Change { path, before, after, drifted } = change;
    let is_set_aside = *after == Entry::Absent && credentials.contains(path);
    let action = match (before, after) {
        _ if is_set_aside => "set-aside",
        (Entry::Absent, _) => "create",
        (_, Entry::Absent) => "remove",
        _ => "update",
    };
    let mode = match (before.mode(), after.mode()) {
        (Some(old), Some(new)) if old != new => Some(format!("{old:04o} to {new:04o}")),
        (_, new) => new.map(|mode| format!("{mode:04o}")),
    };
    let diff = if is_set_aside { String::new() } else { masked_diff(before, after) };
    Shown { path: path.clone(), action, mode, drifted: *drifted, diff }
}

fn masked_diff(before: &Entry, after: &Entry) -> String {
    if before.contents() == after.contents() {
        return String::new();
    }
    // Secrets are removed before the sides are compared: in a hunk that starts in the middle of a private key, the key
    // could no longer be recognised.
    let masked_text =
        |entry: &Entry| report::redact_file(&String::from_utf8_lossy(entry.contents().unwrap_or_default()));
    let old = masked_text(before);
    let new = masked_text(after);
    if old == new {
        return "(only a secret differs)\n".into();
    }
    similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new).unified_diff().to_string()
}
