//! Keeps nodestrap.service from starting the node before the scripts in user data have run, on a machine image whose
//! own bootstrapper promises that.
//!
//! The unit cannot simply be ordered after `cloud-final.service`. That is a cycle on Debian and Ubuntu. And since
//! containerd and kubelet are ordered after the unit, a script that started either would wait for itself for ever. So
//! the unit reports that it is ready, which lets every other job go ahead, and then does the waiting itself.

use super::recovery;
use crate::host::files::Root;
use crate::host::systemd::{Job, Systemd};
use crate::service::supervisor;
use crate::sources::{ConfigLoader, Scope};
use crate::{cloud, report, state};
use anyhow::Result;
use nodestrap_core::config::Apply;
use nodestrap_core::model::{finding::Code, paths};
use nodestrap_core::state::FILE as STATE_FILE;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Returns once the units that the image runs before a node starts are done, or `apply.scripts-timeout` is over.
pub async fn wait_for_scripts(loader: &ConfigLoader) {
    let root = &loader.root;
    let units = cloud::units_before_node(root);
    if units.is_empty() || !root.is_live() {
        return;
    }
    // A config that does not load gives the defaults here. The run that follows reports it.
    let limits = loader.load(Scope::LocalTables(&["apply"])).await.unwrap_or_default().apply;
    if let Err(error) = wait_for_units(root, units, &limits).await {
        let summary = format!("the node starts without waiting for user data: {}", report::describe(&error));
        report::log(&Code::PlanNote.found(summary));
    }
    // Should no config be applied, kubelet still starts on the files in place.
    if let Err(error) = cloud::before_kubelet_starts(root, None) {
        tracing::warn!("{}", report::describe(&error));
    }
}

async fn wait_for_units(root: &Root, units: &[&'static str], limits: &Apply) -> Result<()> {
    let limit = limits.scripts_timeout.duration;
    let systemd = Systemd::connect().await?;
    if limit.is_zero() || first_unfinished(&systemd, units).await?.is_none() {
        return Ok(());
    }
    if root.exists(STATE_FILE) {
        // A script may start kubelet itself, so the holds and the disks must be in place by then. The run that follows
        // meets any failure again, and reports it.
        let _ = recovery::resume(root, limits.lock_timeout.duration).await;
    }
    put_off_node(root, &systemd).await?;
    supervisor::ready();

    let deadline = Instant::now() + limit;
    let mut announced = None;
    while let Some(unit) = first_unfinished(&systemd, units).await? {
        if Instant::now() >= deadline {
            anyhow::bail!("{unit} has not ended within apply.scripts-timeout");
        }
        if announced != Some(unit) {
            let line = format!("waiting for {unit}");
            supervisor::status(&line);
            tracing::info!("{line}");
            announced = Some(unit);
        }
        sleep(POLL_INTERVAL).await;
    }
    // The scripts may have written drop-ins for units that systemd had loaded by then.
    systemd.reload().await
}

/// The first of these units that is running, or still waits for its turn in this boot.
async fn first_unfinished(systemd: &Systemd, units: &[&'static str]) -> Result<Option<&'static str>> {
    for &unit in units {
        if systemd.has_job(unit).await? {
            return Ok(Some(unit));
        }
    }
    Ok(None)
}

/// Cancels the starts of kubelet and containerd that are queued at every boot after the first. `apply` starts both.
async fn put_off_node(root: &Root, systemd: &Systemd) -> Result<()> {
    // Without a generation, nothing is sure to start kubelet later.
    let is_our_node = state::load(root).is_ok_and(|state| state.current().is_some());
    if !is_our_node || !is_queued_only_for(systemd, paths::KUBELET, paths::BOOT_TARGET).await? {
        // If someone else wants kubelet, it starts at once.
        if systemd.has_job(paths::KUBELET).await? {
            cloud::before_kubelet_starts(root, None)?;
        }
        return Ok(());
    }
    systemd.queue(Job::Stop, paths::KUBELET).await?;
    if is_queued_only_for(systemd, paths::CONTAINERD, paths::KUBELET).await? {
        systemd.queue(Job::Stop, paths::CONTAINERD).await?;
    }
    Ok(())
}

/// Whether a unit's start is queued, and no unit that is about to start depends on it but `dependent`.
async fn is_queued_only_for(systemd: &Systemd, unit: &str, dependent: &str) -> Result<bool> {
    if !systemd.has_job(unit).await? || !systemd.state(unit).await?.is_inactive() {
        return Ok(false);
    }
    for other in systemd.dependents(unit).await? {
        if other != dependent && systemd.has_job(&other).await? {
            return Ok(false);
        }
    }
    Ok(true)
}
