//! Restarts that the changed files alone do not decide: those that a change can do without, and those that a replaced
//! program calls for.

use super::changes::Change;
use super::proposal::Proposal;
use crate::facts::Facts;
use crate::model::finding::{Code, Finding};
use crate::model::{label, paths, version::Version};
use crate::plan::{Runtime, labels};
use crate::state::{Generation, State};
use serde::Serialize;
use serde_json::{Map, Value, json};

/// A kubelet or containerd whose program on disk is not the one that runs.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ReplacedProgram {
    pub unit: &'static str,
    pub path: String,
    pub running: Option<Version>,
    pub on_disk: Option<Version>,
}

impl ReplacedProgram {
    pub fn finding(&self) -> Finding {
        let Self { unit, path, .. } = self;
        let name = unit.trim_end_matches(".service");
        let summary = match (self.running, self.on_disk) {
            (Some(running), Some(on_disk)) if running != on_disk => {
                format!("{name} {running} is running, but {path} is {on_disk}")
            }
            _ => format!("{path} has been replaced since {name} started"),
        };
        Code::ProgramReplaced.found(summary)
    }

    /// What `apply` makes of this program. If the new file failed to tell its version, the plan is for the old one, and
    /// no rollback could bring the old file back. So the program that works is left running.
    pub fn note_for_apply(&self, facts: &Facts) -> Finding {
        let name = self.unit.trim_end_matches(".service");
        match facts.version_failures.get(name) {
            Some(cause) => Code::VersionUnknown.found(format!(
                "{} has been replaced by a program that tells no version, so {name} is not restarted: {cause}",
                self.path
            )),
            None => self.finding().remedy("`apply` restarts it, and checks the node."),
        }
    }
}

/// Whether kubelet would be restarted only for labels, which it reads only to create its Node.
pub fn is_for_labels_alone(proposal: &Proposal, state: &State) -> bool {
    let new = &proposal.generation;
    let Some(old) = state.current_on(&new.machine) else { return false };
    let restarts_kubelet = |generation: &Generation, path: &str| {
        generation.files.get(path).is_some_and(|file| file.restarts.iter().any(|unit| unit == paths::KUBELET))
    };
    let concerns_kubelet = |change: &&Change| {
        let path = &change.path;
        restarts_kubelet(new, path) || restarts_kubelet(old, path) || proposal.changes.credentials.contains_key(path)
    };
    let is_of_labels = |change: &Change| match (change.before.contents(), change.after.contents()) {
        (Some(before), Some(after)) => {
            labels::is_only_difference(&change.path, before, &old.runtime, after, &new.runtime)
        }
        _ => false,
    };
    proposal.changes.restarts.contains(paths::KUBELET)
        && proposal.changes.list.iter().filter(concerns_kubelet).all(is_of_labels)
}

/// The patch that takes a registered Node from the labels of `old` to those of `new`. None if they are the same.
/// Labels that a node may not change are left out, since the API server would refuse the whole patch for them.
pub fn label_patch(old: &Runtime, new: &Runtime) -> Option<Value> {
    let mut changed = Map::new();
    for key in old.labels.keys().chain(new.labels.keys()) {
        let wanted = new.labels.get(key);
        if old.labels.get(key) != wanted && !label::is_reserved(key) {
            // A null removes the label.
            changed.insert(key.clone(), json!(wanted));
        }
    }
    if changed.is_empty() {
        return None;
    }
    Some(json!({"metadata": {"labels": changed}}))
}

/// Whether the agent must restart to learn of the generation `new`, of which it reads the runtime when it starts.
pub fn is_news_to_agent(state: &State, new: &Generation) -> bool {
    state.current_on(&new.machine).is_none_or(|old| json!(old.runtime) != json!(new.runtime))
}
