//! What a generation changed, for `history` to show.

use super::changes::Change;
use crate::state::{Entry, Generation, Outcome, State};
use std::collections::BTreeSet;

/// The generation to compare `generation` with: the newest earlier one that is kept, and was not undone.
pub fn predecessor<'a>(state: &'a State, generation: &Generation) -> Option<&'a Generation> {
    let has_stayed = |earlier: &Generation| !matches!(earlier.outcome, Outcome::RolledBack | Outcome::Undone);
    state.generations.iter().rfind(|earlier| earlier.number < generation.number && has_stayed(earlier))
}

/// How the files of `new` differ from those of `old`, or from the machine's own where there is no `old`.
///
/// kubelet's credentials are no generation's files, and so are never among these.
pub fn differences(state: &State, old: Option<&Generation>, new: &Generation) -> Vec<Change> {
    let entry_in = |generation: Option<&Generation>, path: &str| -> Entry {
        let managed = generation.and_then(|generation| generation.files.get(path));
        managed.map_or(state.original(path), |file| &file.entry).clone()
    };
    let paths: BTreeSet<&String> =
        old.into_iter().chain([new]).flat_map(|generation| generation.files.keys()).collect();

    let mut changes = Vec::new();
    for path in paths {
        let before = entry_in(old, path);
        let after = entry_in(Some(new), path);
        if !after.is_met_by(&before) && !before.is_met_by(&after) {
            changes.push(Change { path: path.clone(), before, after, drifted: false });
        }
    }
    changes
}
