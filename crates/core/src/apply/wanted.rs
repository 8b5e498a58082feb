//! The files of a plan as a generation will hold them on this machine.

use super::changes::{Locate, ReadEntry};
use crate::model::error::bad;
use crate::plan::{PlannedFile, PlannedLink};
use crate::state::{Contents, Entry, ManagedFile, State};
use anyhow::Result;
use std::collections::BTreeMap;

/// The files to manage for the `planned` ones. One that replaces a file of the machine's own keeps that file's mode,
/// unless this would let everyone read a secret.
pub fn files(
    state: &State,
    planned: &BTreeMap<String, PlannedFile>,
    read: ReadEntry,
    locate: Locate,
) -> Result<BTreeMap<String, ManagedFile>> {
    let mut files = BTreeMap::new();
    for (path, file) in with_known_spelling(state, planned, locate)? {
        let machines_mode = match state.originals.get(&path) {
            Some(original) => original.mode(),
            None => read(&path)?.and_then(|found| found.mode()),
        };
        let mode = machines_mode.map_or(file.mode, |machines_mode| file.mode_over(machines_mode));
        let entry = Entry::File { contents: Contents::new(file.contents.as_str()), mode, owner: None };
        files.insert(path, ManagedFile { entry, restarts: file.restarts.clone() });
    }
    Ok(files)
}

/// The entries to manage for the `planned` links.
pub fn links(planned: &BTreeMap<String, PlannedLink>) -> impl Iterator<Item = (String, ManagedFile)> {
    planned.iter().map(|(path, link)| {
        let entry = Entry::Link { target: link.target.clone() };
        (path.clone(), ManagedFile { entry, restarts: link.restarts.clone() })
    })
}

/// The `wanted` files, each under the path by which the current generation knows it, if it does.
///
/// A doubled slash or a link gives one file several paths. Taken for two files, it would be written under the new path
/// and then removed under the old one. Two wanted paths that lead to one file are refused.
pub fn with_known_spelling<'a, File>(
    state: &State,
    wanted: &'a BTreeMap<String, File>,
    locate: Locate,
) -> Result<BTreeMap<String, &'a File>> {
    let managed_paths = state.current().into_iter().flat_map(|current| current.files.keys());
    let known: BTreeMap<_, _> = managed_paths.map(|path| (locate(path), path)).collect();

    let mut taken = BTreeMap::new();
    let mut respelt = BTreeMap::new();
    for (path, file) in wanted {
        let place = locate(path);
        let spelling = known.get(&place).copied().unwrap_or(path);
        if let Some(other) = taken.insert(place, path) {
            return Err(bad!(
                "two parts of the config both write one file, as {other} and as {path}; rename one of them"
            ));
        }
        respelt.insert(spelling.clone(), file);
    }
    Ok(respelt)
}
