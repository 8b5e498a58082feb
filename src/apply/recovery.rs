//! Picks up from earlier runs and earlier boots, with no need of a config.

use super::activate::{Activation, activate};
use super::{drain, pods, storage};
use crate::host::files::Root;
use crate::host::systemd::{Job, Systemd};
use crate::report;
use crate::service::supervisor;
use crate::state::{self, holds, store::Store, tree};
use anyhow::{Context, Result};
use nodestrap_core::apply::boot::{self, Fallback};
use nodestrap_core::apply::changes::Changes;
use nodestrap_core::config::Storage;
use nodestrap_core::model::{finding::Code, limits, paths};
use nodestrap_core::state::{Entries, FILE as STATE_FILE, Generation, Machine, hold::Hold, names_only_other_machines};
use std::time::Duration;

/// How long to wait for the lock when there is no config to say so.
const FALLBACK_LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// Opens the state of a machine that has been applied before. Holds kubelet until the files in place are known to be
/// whole and this machine's own, mounts its disks again, and undoes a change that was cut short.
pub async fn resume(root: &Root, lock_timeout: Duration) -> Result<Store> {
    let here = state::this_machine(root);
    let mut store = open_or_hold_clone(root, &here, lock_timeout).await?;
    let boot = boot::on_boot(&store.state, &here, root.is_live());
    holds::place(root, boot.holds)?;
    if let Some(storage) = &boot.storage {
        mount_again(root, storage).await?;
    }
    undo_unfinished_change(&mut store).await?;
    Ok(store)
}

/// Opens the state. If it does not parse but shows that the disk is another machine's, kubelet is held all the same.
async fn open_or_hold_clone(root: &Root, here: &Machine, lock_timeout: Duration) -> Result<Store> {
    let error = match Store::open(root, lock_timeout).await {
        Ok(store) => return Ok(store),
        Err(error) => error,
    };
    let refusal = report::finding_in(&error, Code::ApplyFailed);
    if !matches!(refusal.code, Code::StateDamaged | Code::StateNewer) {
        return Err(error);
    }
    let bytes = root.bytes(STATE_FILE, &limits::STATE).ok().flatten().unwrap_or_default();
    if !names_only_other_machines(&bytes, here) {
        return Err(error);
    }
    holds::place(root, [Hold::ClonedDisk])?;
    let remedy = "This disk comes from another machine, so kubelet is held. Remove kubelet's kubeconfig and \
        its certificates, which are that machine's. Then move the state away and apply again.";
    Err(refusal.remedy(remedy).into())
}

/// Mounts instance-store disks that still hold their data, and then lifts the hold for them.
async fn mount_again(root: &Root, storage: &Storage) -> Result<()> {
    // Blank disks wait for the config, which may have changed while the instance was stopped.
    if storage::are_disks_blank().await {
        return Ok(());
    }
    let systemd = Systemd::connect().await?;
    match storage::prepare(storage, &systemd).await {
        Ok(_) => holds::lift(root, [Hold::Storage])?,
        // The run goes on with kubelet held, since a changed config may mend the failure.
        Err(error) => tracing::warn!("{}", report::describe(&error)),
    }
    Ok(())
}

/// Takes the lock, and undoes any change that an earlier run left unfinished.
pub async fn open_and_recover(root: &Root, lock_timeout: Duration) -> Result<Store> {
    let mut store = Store::open(root, lock_timeout).await?;
    undo_unfinished_change(&mut store).await?;
    Ok(store)
}

/// Undoes, and reports, a change that an earlier run left pending.
pub async fn undo_unfinished_change(store: &mut Store) -> Result<()> {
    if store.state.pending.is_some() {
        undo_pending_change(store).await?;
        report::log(&Code::RunUndone.found(Code::RunUndone.meaning()));
    }
    Ok(())
}

/// Puts the old files back, and restarts the units that may have read the new ones.
pub async fn undo_pending_change(store: &mut Store) -> Result<()> {
    let Some(pending) = &store.state.pending else { return Ok(()) };
    if !store.root.is_live() {
        store.restore_files()?;
        return store.end_pending();
    }
    // Unless kubelet must stop first, the files go back even if systemd does not answer.
    if pending.stops_kubelet() {
        pods::restore_files(store, &Systemd::connect().await?).await?;
    } else {
        store.restore_files()?;
    }
    let systemd = Systemd::connect().await?;
    activate(&systemd, &Activation::refresh(&pending.restarts)).await?;
    if pending.stops_kubelet() {
        systemd.queue(Job::Start, paths::KUBELET).await?;
    }
    store.end_pending()
}

/// Undoes the pending change because of `error`, and hands that back.
pub async fn undo_after(store: &mut Store, error: anyhow::Error) -> anyhow::Error {
    if let Err(undo_error) = undo_pending_change(store).await {
        tracing::warn!("the next run will finish undoing this: {}", report::describe(&undo_error));
    }
    error
}

/// Makes `generation` the current one. If that cannot be saved, the change is undone, so an error means the old files.
pub async fn commit_or_undo(store: &mut Store, generation: Generation, changes: &Changes) -> Result<()> {
    notice_signals().await;
    match store.commit(generation, changes) {
        Ok(()) => Ok(()),
        Err(error) => Err(undo_after(store, error).await),
    }
}

/// Lets `until_interrupted` see a signal that came while files were being written, which never waits.
pub async fn notice_signals() {
    // The runtime looks for signals only when its task has nothing to do.
    tokio::task::yield_now().await;
}

/// Ctrl-C or SIGTERM has ended a run.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; {}", if self.has_undone { "the change that had begun was undone" } else { "no change was under way" })]
pub struct Interrupted {
    /// Whether a change had begun, whose old files are back.
    pub has_undone: bool,
}

/// Does `work` until it ends or Ctrl-C or SIGTERM comes. Then its pending change is undone at once, and the error is
/// an [`Interrupted`] unless that fails too.
pub async fn until_interrupted<T>(root: &Root, work: impl Future<Output = T>) -> Result<T> {
    let stop = supervisor::stop_signal()?;
    tokio::select! {
        biased;
        () = stop => {}
        result = work => return Ok(result),
    }
    // The work has been dropped, and its lock with it.
    let undone = undo_interrupted_change(root).await;
    drain::uncordon_after_failure(root).await;
    let has_undone = undone.context("interrupted; the next run will finish undoing the change that had begun")?;
    Err(Interrupted { has_undone }.into())
}

/// Returns whether there was a change to undo.
async fn undo_interrupted_change(root: &Root) -> Result<bool> {
    if !root.exists(STATE_FILE) {
        return Ok(false);
    }
    // Another run may have the lock. It undoes what was left pending before it begins a change of its own.
    let Ok(mut store) = Store::open(root, Duration::ZERO).await else { return Ok(false) };
    let is_pending = store.state.pending.is_some();
    undo_pending_change(&mut store).await?;
    Ok(is_pending)
}

/// Mounts the instance-store disks as `storage` says, if kubelet is held for them, and lifts that hold. With no
/// `storage` there are none to wait for. Returns whether anything was mounted.
pub async fn settle_storage_hold(root: &Root, storage: Option<&Storage>, systemd: &Systemd) -> Result<bool> {
    // nodestrap's first release held kubelet for blank disks with an empty hold file, which reads as `Unexplained`.
    let reasons = [Hold::Storage, Hold::Unexplained];
    let in_force = holds::in_force(root)?;
    if !reasons.iter().any(|reason| in_force.contains(reason)) {
        return Ok(false);
    }
    let has_mounted = match storage {
        Some(storage) => storage::prepare(storage, systemd).await?,
        None => false,
    };
    if has_mounted {
        holds::lift(root, reasons)?;
    } else {
        holds::lift(root, [Hold::Storage])?;
    }
    Ok(has_mounted)
}

/// Writes the current generation's files that are gone, as those on disks that came back blank are.
fn write_missing_files(store: &Store) -> Result<()> {
    let files = store.state.current().into_iter().flat_map(|current| &current.files);
    let missing = files.filter(|(path, _)| !store.root.exists(path));
    let entries: Entries = missing.map(|(path, file)| (path.clone(), file.entry.clone())).collect();
    tree::write(&store.root, &entries)
}

/// Starts kubelet on the current generation's files, for when nodestrap.service has applied nothing.
///
/// `may_get_config` says whether a later try could still bring a config.
pub async fn start_files_in_place(root: &Root, may_get_config: bool) -> Result<()> {
    let state = state::load(root)?;
    if !root.is_live() {
        return Ok(());
    }
    let storage = match boot::without_config(&state, &state::this_machine(root), may_get_config) {
        Fallback::LeaveStopped => return Ok(()),
        Fallback::StartKubelet => None,
        Fallback::MountAndStartKubelet(storage) => Some(storage),
    };
    let systemd = Systemd::connect().await?;
    if let Some(storage) = &storage {
        // The lock keeps any other run from laying out the disks meanwhile.
        let store = Store::open(root, FALLBACK_LOCK_TIMEOUT).await?;
        let has_mounted = settle_storage_hold(root, Some(storage), &systemd).await?;
        if has_mounted {
            write_missing_files(&store)?;
            // Moving its directory onto the disks has stopped containerd.
            if store.state.current().is_some_and(|current| current.runtime.socket.is_some()) {
                systemd.queue(Job::Start, paths::CONTAINERD).await?;
            }
        }
    }
    systemd.queue(Job::Start, paths::KUBELET).await?;
    Ok(())
}
