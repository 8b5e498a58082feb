//! Refuses, before anything is written, a proposal that cannot work on this node or has broken it before.

use super::proposal::Proposal;
use crate::model::finding::{Code, Finding};
use crate::state::{Generation, Outcome, State};

/// How `apply` was asked to run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Invocation {
    /// False under `--root`, where the files are for another machine than the running one.
    pub is_live: bool,
    /// `--force`.
    pub is_forced: bool,
    /// `--boot`: nodestrap.service runs it, and no operator is watching.
    pub is_unattended: bool,
}

/// Lets a proposal through, or says why not.
pub fn admit(proposal: &Proposal, state: &State, invocation: Invocation) -> Result<(), Finding> {
    // Below `--root` a missing program or unit may yet be installed. But a rival that is enabled there will run, and the
    // cluster and the containers are those that the node will meet.
    let holds_anywhere = |code| matches!(code, Code::NodeadmEnabled | Code::VersionSkew | Code::DrainNeeded);
    let blocks = |note: &&Finding| note.is_error() && (invocation.is_live || holds_anywhere(note.code));
    if let Some(note) = proposal.notes.iter().find(blocks) {
        return Err(note.clone());
    }
    if invocation.is_forced || proposal.changes.list.is_empty() {
        return Ok(());
    }

    // Files that broke one version of kubelet may work with another, so both must match.
    let new = &proposal.generation;
    let is_same =
        |old: &&Generation| old.files == new.files && old.runtime.kubelet_version == new.runtime.kubelet_version;
    let Some(earlier) = state.generations.iter().rfind(is_same) else { return Ok(()) };
    let is_rejected = match earlier.outcome {
        Outcome::RolledBack => true,
        Outcome::Withdrawn => invocation.is_unattended,
        _ => false,
    };
    if !is_rejected {
        return Ok(());
    }
    let number = earlier.number;
    let reason = earlier.reason.as_deref().unwrap_or("`nodestrap rollback` was run");
    let summary = format!("this config was rolled back as generation {number}, and is not tried again: {reason}");
    Err(Code::GenerationRejected.found(summary))
}

/// The latest generation with the files of `proposed`, if it broke the node and was rolled back.
pub fn rolled_back_generation<'a>(state: &'a State, proposed: &Generation) -> Option<&'a Generation> {
    let latest = state.generations.iter().rfind(|old| old.files == proposed.files)?;
    (latest.outcome == Outcome::RolledBack).then_some(latest)
}
