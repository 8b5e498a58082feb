//! Compares the node's disk with a plan or a generation, by lending the core a way to read paths.

use super::tree;
use crate::host::component_store::{self, Condition};
use crate::host::files::{Root, is_denied};
use anyhow::Result;
use nodestrap_core::apply::changes;
use nodestrap_core::apply::proposal::Proposal;
use nodestrap_core::config::Config;
use nodestrap_core::facts::Facts;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::plan::Plan;
use nodestrap_core::state::{Entry, State};

/// The generation that a plan would become on this node, and the changes that lead to it.
pub fn propose(root: &Root, state: &State, config: &Config, facts: &Facts, plan: &Plan) -> Result<Proposal> {
    let mut proposal =
        Proposal::new(state, config, facts, plan, super::now(root), &|path| read_if_allowed(root, path), &|path| {
            root.locate(path)
        })?;
    // This note goes first, because nothing else matters while another program would overwrite the files.
    if let Some(rival) = crate::cloud::rival_bootstrapper(root) {
        proposal.notes.insert(0, rival);
    }
    Ok(proposal)
}

/// A finding for each file or program of the current generation that someone has edited or removed.
pub fn drift(root: &Root, state: &State) -> Vec<Finding> {
    let mut findings = changes::drift(state, &|path| read_if_allowed(root, path));
    for build in state.current().into_iter().flat_map(|current| &current.runtime.components) {
        let summary = match component_store::inspect(root, build) {
            Condition::Whole(_) => continue,
            Condition::Damaged(why) => why,
            Condition::Absent => format!("{} was removed", build.directory()),
        };
        findings
            .push(Code::Drift.found(summary).remedy(format!("Run `nodestrap apply`, which fetches {build} again.")));
    }
    findings
}

/// As `read_if_allowed`, but as the path will be once the pending change, if there is one, has been undone.
pub fn read_as_recovered(root: &Root, state: &State, path: &str) -> Result<Option<Entry>> {
    match state.before_pending(path) {
        Some(before) => Ok(Some(before.clone())),
        None => read_if_allowed(root, path),
    }
}

/// What a path holds, or none if this user may not read it.
pub fn read_if_allowed(root: &Root, path: &str) -> Result<Option<Entry>> {
    match tree::read(root, path) {
        Err(error) if is_denied(&error) => Ok(None),
        entry => entry.map(Some),
    }
}
