//! Picks up from earlier runs and earlier boots, with no need of a config.

use super::activate::{Activation, activate};
use super::storage;
use crate::host::files::Root;
use crate::host::systemd::{Job, Systemd};
use crate::report;
use crate::state::{self, holds, store::Store};
use anyhow::Result;
use nodestrap_core::apply::boot::{self, Fallback};
use nodestrap_core::config::Storage;
use nodestrap_core::model::{finding::Code, limits, paths};
use nodestrap_core::state::{FILE as STATE_FILE, Machine, hold::Hold, names_only_other_machines};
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
    store.restore_files()?;
    if store.root.is_live() {
        let systemd = Systemd::connect().await?;
        activate(&systemd, &Activation::refresh(&pending.restarts)).await?;
    }
    store.end_pending()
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
        // The store is opened only for its lock, so that no other run lays out the disks meanwhile.
        let _lock = Store::open(root, FALLBACK_LOCK_TIMEOUT).await?;
        let has_mounted = storage::prepare(storage, &systemd).await?;
        if has_mounted {
            // nodestrap's first release held kubelet for blank disks with an empty hold file, which reads as
            // `Unexplained`.
            holds::lift(root, [Hold::Storage, Hold::Unexplained])?;
        }
    }
    systemd.queue(Job::Start, paths::KUBELET).await?;
    Ok(())
}
