//! All or nothing: the old contents are saved durably before the first write, and put back unless the change ends well.

use super::changes::Changes;
use super::state::{Entries, Generation, Lock, Outcome, Pending, State};
use super::tree::{self, Entry};
use super::units;
use crate::clients::{files::Root, supervisor};
use nodestrap_core::model::{error::describe, finding::Code, paths};
use anyhow::Result;
use std::time::Duration;

/// The state, under its lock.
pub struct Store {
    pub root: Root,
    pub state: State,
    _lock: Lock,
}

impl Store {
    pub async fn open(root: &Root, limit: Duration) -> Result<Self> {
        let made = tree::missing_directories(root, [super::state::FILE, paths::STATUS]);
        let lock = Lock::take(root, limit, || {
            tracing::info!("waiting for another nodestrap to finish");
            // The other may be waiting for a kubelet job, which waits for our unit.
            supervisor::ready();
        });
        let (_lock, mut state) = (lock.await?, State::load(root)?);
        state.directories.extend(made);
        Ok(Self { root: root.clone(), state, _lock })
    }

    pub fn save(&self) -> Result<()> {
        self.state.save(&self.root)
    }

    /// Undoes a change that an earlier run left unfinished.
    pub async fn recover(&mut self) -> Result<()> {
        if self.state.pending.is_some() {
            self.abandon().await?;
            Code::RunUndone.found(Code::RunUndone.meaning()).log();
        }
        Ok(())
    }

    /// Puts the old files back and has the units that may have read the new ones start again.
    pub async fn abandon(&mut self) -> Result<()> {
        let Some(restarts) = self.restore()? else { return Ok(()) };
        if self.root.is_live() {
            units::refresh(&restarts).await?;
        }
        self.state.pending = None;
        self.save()
    }

    /// Puts the old files back, and returns the units that the change concerned. The change stays pending.
    pub fn restore(&mut self) -> Result<Option<std::collections::BTreeSet<String>>> {
        let Some(pending) = &self.state.pending else { return Ok(None) };
        // No kubelet may start on files that are half put back.
        super::hold_kubelet(&self.root, true)?;
        let mut differing = Entries::new();
        for (path, entry) in &pending.before {
            crate::host::files::remove_if_present(&crate::host::files::staging_path(&self.root.place(path)))?;
            if !Entry::read(&self.root, path).is_ok_and(|actual| actual == *entry) {
                differing.insert(path.clone(), entry.clone());
            }
        }
        tree::write(&self.root, &differing)?;
        super::hold_kubelet(&self.root, pending.held)?;
        let restarts = pending.restarts.clone();
        self.tidy();
        Ok(Some(restarts))
    }

    /// Records the intent, then writes. On an error nothing has changed, or the next run sees to that.
    pub fn begin(&mut self, changes: &Changes) -> Result<()> {
        if let Some(path) = changes.not_compared.first() {
            return Err(Code::WriteFailed.found(format!("cannot read {path}: permission denied")).into());
        }
        if changes.list.is_empty() {
            return Ok(());
        }
        self.keep_edits(changes)?;
        let side = |pick: fn(&super::changes::Change) -> &Entry| {
            changes.list.iter().map(|change| (change.path.clone(), pick(change).clone())).collect::<Entries>()
        };
        let after = side(|change| &change.after);
        self.state.directories.extend(tree::missing_directories(&self.root, after.keys().map(String::as_str)));
        self.state.pending = Some(Pending {
            before: side(|change| &change.before).into_iter().chain(changes.credentials.clone()).collect(),
            restarts: changes.restarts.clone(),
            held: self.root.exists(paths::HOLD),
        });
        self.save()?;
        tree::write(&self.root, &after).inspect_err(|_| {
            let undone = self.restore().and_then(|_| {
                self.state.pending = None;
                self.save()
            });
            undone
                .unwrap_or_else(|error| tracing::warn!("the next run will finish undoing this: {}", describe(&error)));
        })
    }

    fn keep_edits(&self, changes: &Changes) -> Result<()> {
        for change in changes.list.iter().filter(|change| change.drifted) {
            let Entry::File { contents, .. } = &change.before else {
                Code::Drift.found(format!("{} was removed", change.path)).remedy("").log();
                continue;
            };
            let copy =
                format!("{}/edited/{}{}", paths::STATE_DIR, &nodestrap_core::model::sha256(&contents.0)[..12], change.path);
            tree::write(
                &self.root,
                &[(copy.clone(), Entry::File { contents: contents.clone(), mode: 0o600, owner: None })].into(),
            )?;
            Code::Drift
                .found(format!("{} was edited; a copy is kept at {copy}", change.path))
                .remedy("Move the change into the config.")
                .log();
        }
        Ok(())
    }

    /// Makes the written generation the current one.
    pub fn commit(&mut self, generation: Generation, changes: &Changes) -> Result<()> {
        let mut next = self.state.clone();
        let previous = self.state.current();
        // The earliest credentials that were set aside are originals too: they may be from before our time.
        for (path, found) in generation
            .files
            .keys()
            .chain(generation.set_aside.keys())
            .filter_map(|path| changes.found.get_key_value(path))
        {
            next.originals.entry(path.clone()).or_insert_with(|| found.clone());
        }
        let has_left = |path: &String| {
            previous.is_some_and(|previous| previous.files.contains_key(path))
                && !generation.files.contains_key(path)
                && !generation.set_aside.contains_key(path)
        };
        next.originals.retain(|path, _| !has_left(path));
        (next.current, next.pending) = (Some(generation.number), None);
        next.record(generation);
        next.save(&self.root)?;
        self.state = next;
        self.tidy();
        Ok(())
    }

    /// Notes what a run without changes has learnt. A generation that was once good stays a place to go back to.
    pub fn update_current(&mut self, seen: Generation) -> Result<()> {
        let before = serde_json::json!(self.state.current());
        if let Some(current) = self.state.current_mut() {
            if current.outcome != Outcome::Good || seen.outcome == Outcome::Held {
                (current.outcome, current.reason) = (seen.outcome, seen.reason);
            }
            (current.machine, current.runtime) = (seen.machine, seen.runtime);
        }
        if before == serde_json::json!(self.state.current()) { Ok(()) } else { self.save() }
    }

    /// Removes the directories that we made and that are empty again, but for those of the state and the status.
    pub fn tidy(&self) {
        let is_ours = |directory: &&String| {
            [paths::STATE_DIR, paths::STATUS].iter().any(|path| std::path::Path::new(path).starts_with(directory))
        };
        tree::remove_empty(
            &self.root,
            &self.state.directories.iter().filter(|directory| !is_ours(directory)).cloned().collect(),
        );
    }
}
