//! Which stored builds must stay, and why.

use super::Build;
use crate::apply::rollback::choose_target;
use crate::state::{Generation, Outcome, State};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// The current generation links to it.
    Current,
    /// `rollback` would return to it, or it is the version that worked before the current one.
    Rollback,
    /// A running container names its shim. containerd discards such a container at its next start if the file is gone.
    Shim,
    /// `components fetch` stored it for an upgrade that has yet to come.
    FetchedAhead,
}

impl Reason {
    pub fn words(self) -> &'static str {
        match self {
            Self::Current => "the current generation",
            Self::Rollback => "a rollback",
            Self::Shim => "a running container's shim",
            Self::FetchedAhead => "a coming upgrade",
        }
    }
}

/// Why `build` must stay in the store. With no reason it may go. `shims` are the builds that containers' shims are of.
pub fn reasons(build: &Build, state: &State, shims: &BTreeSet<Build>) -> Vec<Reason> {
    let uses = |generation: &Generation| generation.runtime.components.contains(build);
    let mut reasons = Vec::new();
    if state.current().is_some_and(uses) {
        reasons.push(Reason::Current);
    } else if ways_back(build, state).into_iter().any(uses) {
        reasons.push(Reason::Rollback);
    } else if !state.generations.iter().any(uses) && is_ahead(build, state) {
        reasons.push(Reason::FetchedAhead);
    }
    if shims.contains(build) {
        reasons.push(Reason::Shim);
    }
    reasons
}

/// The generations whose build of this component stays: those that a rollback by hand or after a failure would take,
/// and the last that worked with another build than the current one, however many other changes have come since.
fn ways_back<'a>(build: &Build, state: &'a State) -> Vec<&'a Generation> {
    let Some(current) = state.current() else { return Vec::new() };
    let component = build.component;
    let is_before_upgrade = |old: &&Generation| {
        let has_worked = matches!(old.outcome, Outcome::Good | Outcome::Written | Outcome::Withdrawn);
        has_worked && old.runtime.build_of(component) != current.runtime.build_of(component)
    };
    let candidates = [
        choose_target(state, None, &current.machine).ok(),
        state.last_good(&current.machine),
        state.generations.iter().rfind(is_before_upgrade),
    ];
    candidates.into_iter().flatten().collect()
}

/// Whether the node has no build of this component yet, or an older one.
fn is_ahead(build: &Build, state: &State) -> bool {
    let in_place = state.current().and_then(|current| current.runtime.build_of(build.component));
    in_place.is_none_or(|in_place| in_place.release() < build.release())
}
