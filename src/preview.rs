//! What `apply` would do, with no secret in it.

use super::changes::{Change, Proposal};
use super::{state, tree::Entry};
use nodestrap_core::config::Config;
use crate::inputs::Inputs;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{paths, secret::redact_file};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Preview {
    pub changes: Vec<Shown>,
    pub restarts: BTreeSet<String>,
    pub not_compared: BTreeSet<String>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Shown {
    pub path: String,
    pub action: &'static str,
    pub mode: Option<String>,
    pub drifted: bool,
    pub diff: String,
}

impl Preview {
    pub async fn make(inputs: &Inputs, config: &Config) -> Result<Self> {
        if config.origins.sources.is_empty() {
            return Ok(Self { findings: nodestrap_core::plan::check_without_facts(config, false)?, ..Self::default() });
        }
        let readable = state::peek(&inputs.root)?;
        let mut not_compared: BTreeSet<String> =
            readable.is_none().then(|| paths::STATE_DIR.into()).into_iter().collect();
        let state = readable.unwrap_or_default();
        let (facts, plan) = inputs.plan(config, &state.originals()).await?;
        let Proposal { changes, mut notes, .. } = Proposal::new(&inputs.root, &state, config, &facts, &plan)?;
        not_compared.extend(changes.not_compared.into_iter().chain(facts.unreadable).chain(plan.uncertain));
        notes.extend(
            state.pending.map(|_| {
                Code::PlanNote.found("a change is under way or was cut short; apply first undoes one that was")
            }),
        );
        let identity = plan.runtime.identity();
        let is_identity = |change: &Change| change.after == Entry::Absent && identity.contains(&change.path);
        let shown = changes
            .list
            .iter()
            .filter(|change| !not_compared.contains(&change.path))
            .map(|change| show(change, is_identity(change)));
        Ok(Self { changes: shown.collect(), restarts: changes.restarts, not_compared, findings: notes })
    }
}

fn show(change: &Change, is_identity: bool) -> Shown {
    let Change { before, after, .. } = change;
    // Masked before they are compared, so that no hunk can start in the middle of a key.
    let [old, new] =
        [before, after].map(|entry| redact_file(&String::from_utf8_lossy(entry.contents().unwrap_or_default())));
    let diff = match () {
        () if is_identity || before.contents() == after.contents() => String::new(),
        () if old == new => "(only a secret differs)\n".into(),
        () => similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(&old, &new)
            .unified_diff()
            .to_string(),
    };
    let action = match (before, after) {
        _ if is_identity => "set-aside",
        (Entry::Absent, _) => "create",
        (_, Entry::Absent) => "remove",
        _ => "update",
    };
    let mode = match (before.mode(), after.mode()) {
        (Some(old), Some(new)) if old != new => Some(format!("{old:04o} to {new:04o}")),
        (_, new) => new.map(|mode| format!("{mode:04o}")),
    };
    Shown { path: change.path.clone(), action, mode, drifted: change.drifted, diff }
}
