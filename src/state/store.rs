//! Changes files all or nothing: what they hold is saved durably before the first write, and put back unless the
//! change is committed.

use super::{holds, lock::Lock, tree};
use crate::host::files::{Root, remove_if_present, staging_path};
use crate::report;
use crate::service::supervisor;
use anyhow::Result;
use nodestrap_core::apply::changes::{Change, Changes};
use nodestrap_core::model::{finding::Code, paths, sha256};
use nodestrap_core::state::{Entries, Entry, FILE as STATE_FILE, Generation, State, hold::Hold};
use std::{path::Path, time::Duration};

/// The state, under its lock.
pub struct Store {
    pub root: Root,
    pub state: State,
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
        Ok(Self { root: root.clone(), state, _lock: lock })
    }

    pub fn save(&self) -> Result<()> {
        super::save(&self.root, &self.state)
    }

    /// Records how to undo the changes, and then writes them. They stay pending until `commit` or `end_pending`.
    ///
    /// After an error the files are as they were, or else the next run puts them back.
    pub fn begin(&mut self, changes: &Changes) -> Result<()> {
        if let Some(path) = changes.not_compared.first() {
            return Err(Code::WriteFailed.found(format!("cannot read {path}: permission denied")).into());
        }
        if changes.list.is_empty() {
            return Ok(());
        }
        for change in changes.list.iter().filter(|change| change.drifted) {
            self.keep_edited_file(change)?;
        }

        let writes = changes.writes();
        let new_directories = tree::missing_directories(&self.root, writes.keys().map(String::as_str));
        self.state.directories.extend(new_directories);
        // Whether kubelet is kept from starting now goes on record, so that undoing can restore that too.
        let is_held = self.root.exists(paths::HOLD);
        self.state.pending = Some(changes.undo_record(is_held));
        self.save()?;

        let written = tree::write(&self.root, &writes);
        if written.is_err() {
            let undone = self.restore_files().and_then(|()| self.end_pending());
            if let Err(error) = undone {
                tracing::warn!("the next run will finish undoing this: {}", report::describe(&error));
            }
        }
        written
    }

    /// Reports a file that someone else has changed, and copies their version away before it is overwritten.
    fn keep_edited_file(&self, change: &Change) -> Result<()> {
        let path = &change.path;
        let Entry::File { contents, .. } = &change.before else {
            // A removed file leaves no edit to move into the config, so the finding has no remedy.
            report::log(&Code::Drift.found(format!("{path} was removed")).remedy(""));
            return Ok(());
        };
        // The hash in the name keeps different edits of one file apart.
        let copy_path = format!("{}/edited/{}{path}", paths::STATE_DIR, &sha256(&contents.0)[..12]);
        let copy = Entry::File { contents: contents.clone(), mode: 0o600, owner: None };
        tree::write(&self.root, &Entries::from([(copy_path.clone(), copy)]))?;
        let finding = Code::Drift.found(format!("{path} was edited; a copy is kept at {copy_path}"));
        report::log(&finding.remedy("Move the change into the config."));
        Ok(())
    }

    /// Puts back the files from before the pending change. It stays pending, as its units have yet to restart.
    pub fn restore_files(&self) -> Result<()> {
        let Some(pending) = &self.state.pending else { return Ok(()) };
        // kubelet must not start while only some of the files are back.
        holds::place(&self.root, [Hold::Undoing])?;
        let mut differing = Entries::new();
        for (path, entry) in &pending.before {
            // A run that was killed may have left its new contents beside the path.
            remove_if_present(&staging_path(&self.root.place(path)))?;
            let is_unchanged = tree::read(&self.root, path).is_ok_and(|actual| actual == *entry);
            if !is_unchanged {
                differing.insert(path.clone(), entry.clone());
            }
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

    /// Ends the pending change by making its generation the current one.
    pub fn commit(&mut self, generation: Generation, changes: &Changes) -> Result<()> {
        let next = self.state.committed(generation, &changes.found);
        super::save(&self.root, &next)?;
        self.state = next;
        self.remove_unused_directories();
        Ok(())
    }

    /// Saves what a run that changed no file has seen of the current generation, unless that is nothing new.
    pub fn update_current(&mut self, seen: Generation) -> Result<()> {
        let has_changed = self.state.update_current(seen);
        if has_changed {
            self.save()?;
        }
        Ok(())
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
