//! Changes files all or nothing: what they hold is saved durably before the first write, and put back unless the
//! change is committed.

use super::{edited, holds, lock::Lock, reserve::Reserve, tree};
use crate::host::files::{Root, remove_if_present, staging_path};
use crate::report;
use crate::service::supervisor;
use anyhow::Result;
use nodestrap_core::apply::changes::{Changes, is_edit_of_pending};
use nodestrap_core::components::is_foreign_plugin;
use nodestrap_core::model::{finding::Code, paths};
use nodestrap_core::state::known_versions::KnownVersions;
use nodestrap_core::state::{Entries, FILE as STATE_FILE, Generation, State, hold::Hold};
use std::{path::Path, time::Duration};

/// The state, under its lock.
pub struct Store {
    pub root: Root,
    pub state: State,
    /// Disk space for ending the pending change.
    reserve: Reserve,
    _lock: Lock,
}

impl Store {
    /// Takes the lock, waiting up to `limit` for it, and loads the state.
    pub async fn open(root: &Root, limit: Duration) -> Result<Self> {
        // Taking the lock makes directories, which `reset` must know to remove.
        let new_directories = tree::missing_directories(root, [STATE_FILE, paths::STATUS]);
        let on_wait = || {
            tracing::info!("waiting for another nodestrap to finish");
            // The other nodestrap may be waiting for a job of kubelet's, which systemd runs only once our unit is ready.
            supervisor::ready();
        };
        let lock = Lock::take(root, limit, on_wait).await?;
        let mut state = super::load(root)?;
        state.directories.extend(new_directories);
        Ok(Self { root: root.clone(), state, reserve: Reserve::default(), _lock: lock })
    }

    /// Stores the state so that a power cut leaves the old one or the new one, whole.
    pub fn save(&self) -> Result<()> {
        self.reserve.release();
        super::replace(&self.root, &self.state)?;
        super::sync(&self.root)
    }

    /// Records how to undo the changes, and then writes them. They stay pending until `commit` or `end_pending`.
    ///
    /// After an error the files are as they were, or else the next run puts them back.
    pub fn begin(&mut self, changes: &Changes) -> Result<()> {
        if let Some(path) = changes.not_compared.first() {
            return Err(Code::WriteFailed.found(format!("cannot read {path}: permission denied")).into());
        }
        // A program that a package has replaced changes no file, but kubelet may be stopped for it and must start again.
        let may_stop_kubelet = changes.running_before.is_some() || !changes.checkpoints.is_empty();
        if changes.list.is_empty() && !may_stop_kubelet {
            return Ok(());
        }
        for change in changes.list.iter().filter(|change| change.drifted) {
            edited::keep(&self.root, &change.path, &change.before)?;
        }

        let writes = changes.writes();
        let new_directories = tree::missing_directories(&self.root, writes.keys().map(String::as_str));
        self.state.directories.extend(new_directories);
        // Whether kubelet is kept from starting now goes on record, so that undoing can restore that too.
        let is_held = self.root.exists(paths::HOLD);
        self.state.pending = Some(changes.undo_record(is_held));
        let state_size = super::replace(&self.root, &self.state)?;
        super::sync(&self.root)?;

        if let Err(error) = tree::write(&self.root, &writes) {
            let undone = self.restore_files().and_then(|()| self.end_pending());
            if let Err(undo_error) = undone {
                tracing::warn!("the next run will finish undoing this: {}", report::describe(&undo_error));
            }
            return Err(error);
        }
        self.reserve = Reserve::take(&self.root, state_size);
        Ok(())
    }

    /// Puts back the files from before the pending change, and keeps a copy of any that someone has edited since. The
    /// change stays pending, as its units have yet to restart.
    pub fn restore_files(&self) -> Result<()> {
        let Some(pending) = &self.state.pending else { return Ok(()) };
        self.reserve.release();
        // kubelet must not start while only some of the files are back.
        holds::place(&self.root, [Hold::Undoing])?;
        let mut differing = Entries::new();
        for (path, entry) in &pending.before {
            // A run that was killed may have left its new contents beside the path.
            remove_if_present(&staging_path(&self.root.place(path)))?;
            match tree::read(&self.root, path) {
                Ok(actual) if actual == *entry || is_foreign_plugin(path, &actual) => continue,
                Ok(actual) if is_edit_of_pending(&self.state, path, &actual) => {
                    edited::keep(&self.root, path, &actual)?
                }
                // What cannot be read is replaced too, since the node needs its files back.
                _ => {}
            }
            differing.insert(path.clone(), entry.clone());
        }
        tree::write(&self.root, &differing)?;
        holds::update(&self.root, |holds| self.state.holds_after_undoing(holds))?;
        self.remove_unused_directories();
        Ok(())
    }

    /// Forgets the pending change, once it has been undone.
    pub fn end_pending(&mut self) -> Result<()> {
        self.state.pending = None;
        self.save()
    }

    /// Ends the pending change by making its generation the current one. After an error it is still pending.
    pub fn commit(&mut self, generation: Generation, changes: &Changes) -> Result<()> {
        let next = self.state.committed(generation, &changes.found);
        self.reserve.release();
        super::replace(&self.root, &next)?;
        self.state = next;
        self.sync_ended_change();
        self.remove_unused_directories();
        Ok(())
    }

    /// Ends the pending change by removing the state. After an error it is still pending.
    pub fn remove(&self) -> Result<()> {
        let place = self.root.place(STATE_FILE);
        let removed = remove_if_present(&staging_path(&place)).and_then(|()| remove_if_present(&place));
        removed.map_err(|error| tree::write_failure(STATE_FILE, error))?;
        self.sync_ended_change();
        Ok(())
    }

    /// Makes the end of a change durable. A failure only warns: every later run sees the change as ended already, and
    /// if a power cut makes it pending again, it is undone as a whole.
    fn sync_ended_change(&self) {
        if let Err(error) = super::sync(&self.root) {
            tracing::warn!("a power cut may undo this change: {}", report::describe(&error));
        }
    }

    /// Saves what a run that changed no file has seen of the current generation, unless that is nothing new.
    pub fn update_current(&mut self, seen: Generation) -> Result<()> {
        let has_changed = self.state.update_current(seen);
        if has_changed {
            self.save()?;
        }
        Ok(())
    }

    /// Saves the programs' versions for later runs, if they are news. It only saves time, so a failure is a warning.
    pub fn remember_versions(&mut self, versions: &KnownVersions) {
        if self.state.known_versions == *versions {
            return;
        }
        self.state.known_versions = versions.clone();
        if let Err(error) = self.save() {
            tracing::warn!("the next run will ask kubelet for its version again: {}", report::describe(&error));
        }
    }

    /// Removes the directories that nodestrap made and that are empty again, but for those of the state and the status.
    fn remove_unused_directories(&self) {
        let is_in_use = |directory: &String| {
            [paths::STATE_DIR, paths::STATUS].iter().any(|path| Path::new(path).starts_with(directory))
        };
        let mut unused = self.state.directories.clone();
        unused.retain(|directory| !is_in_use(directory));
        tree::remove_empty(&self.root, &unused);
    }
}
