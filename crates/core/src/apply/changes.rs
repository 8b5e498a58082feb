//! The difference between the files in place and those that are wanted.

use super::upgrade::Upgrade;
use crate::components::{Build, Component, is_foreign_plugin};
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use crate::plan::Runtime;
use crate::state::{Entries, Entry, ManagedFile, Pending, RunningBefore, State};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// Tells what a path holds now, or none if this user may not read it.
pub type ReadEntry<'a> = &'a dyn Fn(&str) -> Result<Option<Entry>>;

/// Tells where a path leads, following the links among its directories. Two paths of one file give the same answer.
pub type Locate<'a> = &'a dyn Fn(&str) -> PathBuf;

#[derive(Debug)]
pub struct Change {
    pub path: String,
    pub before: Entry,
    pub after: Entry,
    /// Someone else has edited or removed this file since nodestrap wrote it.
    pub drifted: bool,
}

impl Change {
    /// Whether the file keeps its contents, so that no unit has anything new to read.
    fn is_of_mode_or_owner(&self) -> bool {
        self.before.contents().is_some() && self.before.contents() == self.after.contents()
    }
}

#[derive(Debug, Default)]
pub struct Changes {
    pub list: Vec<Change>,
    /// The units that must restart or reload for these changes.
    pub restarts: BTreeSet<String>,
    /// What every path that was compared holds now, whether it changes or not.
    pub found: Entries,
    /// kubelet's credentials among `found`. kubelet may make new ones during the change, which must go if it is undone.
    pub credentials: Entries,
    /// What kubelet's checkpoint files hold now, if they must come back when the change is undone.
    pub checkpoints: Entries,
    /// The pods that there are now, if those that start later must go when the change is undone.
    pub running_before: Option<RunningBefore>,
    /// Paths that this user may not read.
    pub not_compared: BTreeSet<String>,
}

/// What one path is to hold, and the units that read it.
struct Target<'a> {
    entry: &'a Entry,
    restarts: &'a [String],
}

impl Changes {
    /// The changes that lead from the disk to the `wanted` files.
    ///
    /// `credentials` are one-time changes to files that kubelet owns, which set them aside or bring them back.
    pub fn between(
        state: &State,
        wanted: &BTreeMap<String, ManagedFile>,
        credentials: &Entries,
        read: ReadEntry,
    ) -> Result<Self> {
        let nothing = BTreeMap::new();
        let managed = state.current().map_or(&nothing, |current| &current.files);
        let only_kubelet = [paths::KUBELET.to_owned()];

        // Each loop overrides the one before, so only a path that is no longer wanted goes back to its original.
        let mut targets = BTreeMap::new();
        for (path, file) in managed {
            targets.insert(path, Target { entry: state.original(path), restarts: &file.restarts });
        }
        for (path, entry) in credentials {
            targets.insert(path, Target { entry, restarts: &only_kubelet });
        }
        for (path, file) in wanted {
            targets.insert(path, Target { entry: &file.entry, restarts: &file.restarts });
        }

        let mut changes = Self::default();
        for (path, target) in targets {
            let Some(before) = read(path)? else {
                changes.not_compared.insert(path.clone());
                continue;
            };
            if is_foreign_plugin(path, &before) {
                continue;
            }
            let is_as_written = managed.get(path).map(|file| file.entry.is_met_by(&before));
            if let Entry::Link { target: link_target } = &before
                && wanted.get(path).is_some_and(|file| file.entry.contents().is_some())
                && is_as_written != Some(true)
            {
                return Err(link_in_the_way(path, link_target).into());
            }
            if !target.entry.is_met_by(&before) {
                let after = with_kept_owner(target.entry, &before, state.original(path));
                let drifted = is_as_written == Some(false);
                let change = Change { path: path.clone(), before: before.clone(), after, drifted };
                if !change.is_of_mode_or_owner() {
                    changes.restarts.extend(target.restarts.iter().cloned());
                }
                changes.list.push(change);
            }
            if credentials.contains_key(path) {
                changes.credentials.insert(path.clone(), before.clone());
            }
            changes.found.insert(path.clone(), before);
        }
        Ok(changes)
    }

    /// Reads the checkpoint files that the `upgrade` puts at risk, and adds the changes that it makes to them. A later call
    /// replaces what an earlier one has found, since a running kubelet goes on writing them.
    pub fn guard_checkpoints(&mut self, upgrade: &Upgrade, read: ReadEntry) -> Result<()> {
        self.list.retain(|change| !self.checkpoints.contains_key(&change.path));
        self.checkpoints.clear();
        for path in &upgrade.checkpoints {
            let Some(before) = read(path)? else { continue };
            if let Some(after) = upgrade.checkpoint_writes.get(path).filter(|after| !after.is_met_by(&before)) {
                self.list.push(Change {
                    path: path.clone(),
                    before: before.clone(),
                    after: after.clone(),
                    drifted: false,
                });
            }
            self.checkpoints.insert(path.clone(), before);
        }
        // A kubelet that has never written one has not run, and is not to be started by undoing the change.
        let is_written = self.list.iter().any(|change| self.checkpoints.contains_key(&change.path));
        if !is_written && self.checkpoints.values().all(|entry| *entry == Entry::Absent) {
            self.checkpoints.clear();
        }
        if upgrade.stops_every_pod() {
            self.restarts.insert(paths::KUBELET.into());
        }
        Ok(())
    }

    /// The credentials that these changes remove or replace, as they are now.
    pub fn set_aside(&self) -> Entries {
        let of_credentials = self.list.iter().filter(|change| self.credentials.contains_key(&change.path));
        of_credentials.map(|change| (change.path.clone(), change.before.clone())).collect()
    }

    pub fn paths(&self) -> Vec<String> {
        self.list.iter().map(|change| change.path.clone()).collect()
    }

    /// What each changed path is to hold.
    pub fn writes(&self) -> Entries {
        self.list.iter().map(|change| (change.path.clone(), change.after.clone())).collect()
    }

    /// The record from which these changes can be undone. `held` says whether kubelet is held back now.
    pub fn undo_record(&self, held: bool) -> Pending {
        let mut before: Entries = self.list.iter().map(|change| (change.path.clone(), change.before.clone())).collect();
        before.extend(self.credentials.clone());
        before.extend(self.checkpoints.clone());
        let mut written = self.writes();
        written.retain(|path, _| !self.credentials.contains_key(path) && !self.checkpoints.contains_key(path));
        let running_before = self.running_before.clone();
        Pending { before, written: Some(written), restarts: self.restarts.clone(), held, running_before }
    }

    /// Whether a link to this component's programs is made, changed or removed.
    pub fn switches(&self, component: Component) -> bool {
        let leads_to_it = |entry: &Entry| match entry {
            Entry::Link { target } => Build::holding(target).is_some_and(|build| build.component == component),
            _ => false,
        };
        self.list.iter().any(|change| leads_to_it(&change.before) || leads_to_it(&change.after))
    }

    /// Whether runc or the CNI plugins change, which takes effect without any restart.
    pub fn switches_runtime_program(&self) -> bool {
        self.switches(Component::Runc) || self.switches(Component::CniPlugins)
    }

    /// Stops blaming anyone for missing files, for when they went with instance-store disks that came back blank.
    pub fn excuse_missing_files(&mut self) {
        for change in &mut self.list {
            if change.before == Entry::Absent {
                change.drifted = false;
            }
        }
    }
}

/// The entry to write for `wanted`. A file that names no owner gets that of the file that it replaces. If that
/// file is gone or has another mode, it gets that of the machine's `original`, whose mode counts on its group.
fn with_kept_owner(wanted: &Entry, replaced: &Entry, original: &Entry) -> Entry {
    let mut entry = wanted.clone();
    let keeps_mode = replaced.mode() == wanted.mode();
    let kept = if keeps_mode { replaced.owner() } else { original.owner().or(replaced.owner()) };
    // Root owns what it writes anyway, and another user who fills a `--root` could not give a file to root.
    if let Entry::File { owner: owner @ None, .. } = &mut entry
        && kept != Some((0, 0))
    {
        *owner = kept;
    }
    entry
}

/// The refusal to write a file where a symbolic link stands: someone put it there on purpose.
fn link_in_the_way(path: &str, link_target: &str) -> Finding {
    if path == paths::KUBELET_UNIT && link_target == "/dev/null" {
        return Code::UnitMasked.found(format!("{} is masked", paths::KUBELET));
    }
    let summary =
        format!("{path} is a symbolic link (to {link_target}), and nodestrap neither replaces nor follows one");
    Code::WriteFailed.found(summary).remedy("Put a regular file in its place, or remove it, and apply again.")
}

/// Whether `actual`, read from a path of the pending change, is someone's edit, which undoing the change would lose.
///
/// Credentials that kubelet has made meanwhile are no edit. A pending change of format 1 does not tell what it wrote,
/// so there every other difference counts as one.
pub fn is_edit_of_pending(state: &State, path: &str, actual: &Entry) -> bool {
    let Some(pending) = &state.pending else { return false };
    if pending.before.get(path).is_none_or(|before| before == actual) {
        return false;
    }
    match &pending.written {
        Some(written) => written.get(path).is_some_and(|entry| !entry.is_met_by(actual)),
        None => {
            let runtime = state.current().map_or_else(Runtime::default, |current| current.runtime.clone());
            let is_credential = path == paths::KUBECONFIG || runtime.identity().iter().any(|own| own == path);
            !is_credential
        }
    }
}

/// A finding for each file of the current generation that is no longer as nodestrap wrote it, be that in this
/// generation or in a change that is pending.
pub fn drift(state: &State, read: ReadEntry) -> Vec<Finding> {
    let Some(current) = state.current() else { return Vec::new() };
    let mut findings = Vec::new();
    for (path, file) in &current.files {
        let pending_entry = state.pending.as_ref().and_then(|pending| pending.written.as_ref()?.get(path));
        match read(path) {
            Ok(Some(actual)) if pending_entry.is_some_and(|entry| entry.is_met_by(&actual)) => {}
            Ok(Some(actual)) if is_foreign_plugin(path, &actual) => {}
            Ok(Some(Entry::Absent)) => findings.push(Code::Drift.found(format!("{path} was removed"))),
            Ok(Some(actual)) if file.entry.is_met_by(&actual) => {}
            Ok(_) => findings.push(Code::Drift.found(format!("{path} was edited"))),
            Err(error) => findings.push(Code::Drift.found(format!("{path} was edited: {}", error.root_cause()))),
        }
    }
    findings
}
