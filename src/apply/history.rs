//! Going back: by itself after a failure, to a generation that the operator chose, or to before nodestrap.
//!
//! `limits` is the config's `[apply]` table throughout, for its timeouts and its health checks.

use super::activate::{Activation, Startup, activate, systemd_of};
use super::{progress::Progress, recovery};
use crate::host::files::{Root, remove_if_present};
use crate::host::systemd::{Job, Systemd};
use crate::report;
use crate::state::{self, changes, holds, store::Store, tree};
use anyhow::{Context, Result};
use nodestrap_core::apply::failure::{self, Rollback, RollbackTarget};
use nodestrap_core::apply::{changes::Changes, rollback};
use nodestrap_core::config::Apply;
use nodestrap_core::model::{error::bad, finding::Finding, paths};
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::{Entries, Entry, FILE as STATE_FILE, Generation, Outcome, hold::Holds};
use std::collections::{BTreeMap, BTreeSet};

/// A pending change with which containerd or kubelet did not come up.
pub struct FailedChange<'a> {
    pub generation: &'a Generation,
    pub changes: &'a Changes,
    pub cause: &'a Finding,
}

/// Undoes a failed change as `rollback` says, and returns the finding that tells how that went.
pub async fn roll_back_failure(
    store: &mut Store,
    systemd: &Systemd,
    limits: &Apply,
    failed: &FailedChange<'_>,
    rollback: &Rollback,
) -> Result<Finding> {
    tracing::warn!("generation {} does not work, so it is rolled back", rollback.blamed);
    store.restore_files()?;
    let restarts = &failed.changes.restarts;
    let restarted = match rollback.to {
        RollbackTarget::PreviousFiles => {
            // Files from before the first apply have no generation, so the failed one says where to check on kubelet.
            let previous = store.state.current_on(&failed.generation.machine).unwrap_or(failed.generation);
            let restarted = restart(systemd, &previous.runtime, limits, restarts).await;
            let has_recovered = restarted.is_ok();
            failure::record_rollback(&mut store.state, failed.generation, rollback, has_recovered);
            store.save()?;
            restarted
        }
        RollbackTarget::LastGood(number) => {
            let target = store.state.generation(number).cloned().context("the last good generation is missing")?;
            // The failure is recorded first, since going to the target is a change of its own.
            let has_recovered = true;
            failure::record_rollback(&mut store.state, failed.generation, rollback, has_recovered);
            store.save()?;
            return_to(store, &target, Some(systemd), limits, restarts).await.map(drop)
        }
    };
    Ok(match restarted {
        Ok(()) => failure::rolled_back(rollback, failed.cause),
        Err(error) => failure::no_better_after_rollback(failed.cause, &report::describe(&error)),
    })
}

/// Restarts the units whose files were put back, and waits until containerd and kubelet are healthy.
async fn restart(systemd: &Systemd, runtime: &Runtime, limits: &Apply, restarts: &BTreeSet<String>) -> Result<()> {
    let progress = Progress::logged();
    let startup = Startup { runtime, limits, progress: &progress, starts_kubelet: true, waits: true, images: None };
    activate(systemd, &Activation { restarts, reload: true, startup: Some(startup) }).await?;
    Ok(())
}

/// Makes a new generation with the files of `target`. It stays even if it does not come up, as nothing is better known.
///
/// `also_restart` are units that have read files of a failed change, and must restart even if no file changes now.
async fn return_to(
    store: &mut Store,
    target: &Generation,
    systemd: Option<&Systemd>,
    limits: &Apply,
    also_restart: &BTreeSet<String>,
) -> Result<Generation> {
    let root = store.root.clone();
    let credentials = rollback::credentials_for(&store.state, target, &|path| root.value(path));
    let mut changes = changes::towards(&root, &store.state, &target.files, &credentials)?;
    changes.restarts.extend(also_restart.iter().cloned());
    let mut generation = rollback::repeat(&store.state, target, &changes, state::now(&root));

    store.begin(&changes)?;
    let mut restarted = Ok(());
    if let Some(systemd) = systemd {
        restarted = restart(systemd, &target.runtime, limits, &changes.restarts).await;
        generation.outcome = if restarted.is_ok() { Outcome::Good } else { Outcome::Failed };
        generation.reason = restarted.as_ref().err().map(report::describe);
    }
    // Marks the generation that is left, so that nodestrap.service does not apply its config again.
    rollback::withdraw_current(&mut store.state, target);
    store.commit(generation.clone(), &changes)?;
    restarted?;
    Ok(generation)
}

/// Takes the lock, and undoes any change that an earlier run left unfinished.
async fn open_and_recover(root: &Root, limits: &Apply) -> Result<Store> {
    let mut store = Store::open(root, limits.lock_timeout.duration).await?;
    recovery::undo_unfinished_change(&mut store).await?;
    Ok(store)
}

/// The `rollback` command. Returns the new generation.
pub async fn rollback(root: &Root, number: Option<u64>, limits: &Apply) -> Result<Generation> {
    if !root.exists(STATE_FILE) {
        return Err(bad!("there is no generation to roll back from"));
    }
    let systemd = systemd_of(root).await?;
    let mut store = open_and_recover(root, limits).await?;
    let here = state::this_machine(root);
    let target = rollback::choose_target(&store.state, number, &here)?.clone();
    return_to(&mut store, &target, systemd.as_ref(), limits, &BTreeSet::new()).await
}

/// The `reset` command. Returns the paths that were put back or removed.
pub async fn reset(root: &Root, limits: &Apply) -> Result<Vec<String>> {
    if !root.exists(STATE_FILE) {
        return Ok(Vec::new());
    }
    let systemd = systemd_of(root).await?;
    let mut store = open_and_recover(root, limits).await?;
    // With no file wanted, every path that nodestrap manages goes back to its original.
    let changes = changes::towards(root, &store.state, &BTreeMap::new(), &store.state.originals)?;
    // The files come first, so that the node is left running if they cannot be written.
    store.begin(&changes)?;
    if let Some(systemd) = &systemd {
        stop_or_restart_units(systemd, &store, limits).await?;
    }

    // Removing the state is what ends the pending change.
    tree::write(root, &Entries::from([(STATE_FILE.to_owned(), Entry::Absent)]))?;
    holds::update(root, |_| Holds::new())?;
    for path in [paths::STATUS, paths::NOTICES, paths::AGENT_MEMORY] {
        remove_if_present(&root.place(path))?;
    }
    store.state.directories.insert(paths::STATE_DIR.into());
    store.state.directories.insert(paths::parent(paths::STATUS).into());
    tree::remove_empty(root, &store.state.directories);
    Ok(changes.paths())
}

/// Stops nodestrap's own units and those that it started. Other units whose files it managed go on with the originals.
async fn stop_or_restart_units(systemd: &Systemd, store: &Store, limits: &Apply) -> Result<()> {
    let managed_files = store.state.current().into_iter().flat_map(|current| current.files.values());
    let mut restarts: BTreeSet<String> = managed_files.flat_map(|file| file.restarts.clone()).collect();
    let started = [paths::KUBELET, paths::CONTAINERD].into_iter().filter(|unit| store.state.started.contains(*unit));

    systemd.reload().await?;
    for unit in [paths::SERVICE, paths::AGENT].into_iter().chain(started) {
        let unit_state = systemd.state(unit).await?;
        if !unit_state.is_inactive() {
            systemd.run(Job::Stop, unit, limits.health_timeout.duration).await?;
        }
        restarts.remove(unit);
    }
    activate(systemd, &Activation::refresh(&restarts)).await?;
    Ok(())
}
