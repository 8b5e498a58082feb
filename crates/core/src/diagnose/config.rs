//! What planning the config again says about the node.

use crate::model::finding::{Code, Finding, Severity};
use crate::state::{Outcome, State};

/// What came of planning the node's config without applying it.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlannedConfig<'a> {
    pub notes: &'a [Finding],
    /// Set if these very files were applied before and rolled back: the reason recorded then, which may be empty.
    pub rollback_reason: Option<&'a str>,
    /// What kubelet waits for before it can run, such as `kubeadm join`.
    pub awaited: Option<&'a Finding>,
    pub is_in_warm_pool: bool,
    /// The plan is for the running machine, and not for a directory given with `--root`.
    pub is_live: bool,
}

pub fn judge(planned: PlannedConfig<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for note in planned.notes {
        // A plan's errors, such as a missing program, matter only on the running machine.
        if note.is_error() && !planned.is_live {
            findings.push(note.clone().severity(Severity::Warning));
        } else {
            findings.push(note.clone());
        }
    }
    findings.extend(planned.rollback_reason.map(rejection));
    findings.extend(planned.awaited.cloned());
    if planned.is_in_warm_pool {
        findings.push(Code::WarmPool.found(Code::WarmPool.meaning()));
    }
    findings
}

/// Reports that the config with this hash was the last to be applied, and was rolled back. Unlike [`judge`], this needs
/// no plan.
pub fn rolled_back(state: &State, config_hash: &str) -> Option<Finding> {
    let latest = state.generations.iter().rfind(|generation| generation.config_hash.as_deref() == Some(config_hash))?;
    let reason = latest.reason.as_deref().unwrap_or_default();
    (latest.outcome == Outcome::RolledBack).then(|| rejection(reason))
}

fn rejection(reason: &str) -> Finding {
    Code::GenerationRejected.found(format!("the node does not run its config, which was rolled back: {reason}"))
}
