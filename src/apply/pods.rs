//! Stops kubelet and pods around a change, where the programs after it could not go on with what they would find.

use crate::facts::containerd_files;
use crate::host::cri::{Cri, Pod};
use crate::host::systemd::{Job, Systemd};
use crate::host::{files::Root, tasks};
use crate::report;
use crate::state::store::Store;
use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use nodestrap_core::apply::{changes::Changes, upgrade::Upgrade};
use nodestrap_core::model::paths;
use nodestrap_core::state::{Pending, RunningBefore};
use std::time::Duration;

/// systemd's default for a stop is 90 s, after which it kills the process.
const STOP_LIMIT: Duration = Duration::from_secs(120);

/// Notes in the `changes` which pods there are now, if undoing them must tell those from later ones.
/// `socket` is that of the containerd that runs now.
pub async fn note_running(
    changes: &mut Changes,
    upgrade: &Upgrade,
    socket: Option<&str>,
    systemd: &Systemd,
) -> Result<()> {
    let (true, Some(socket)) = (upgrade.undoing_stops_pods(), socket) else { return Ok(()) };
    let pods = list(systemd, socket).await?;
    let ids = pods.iter().flat_map(Pod::ids).cloned().collect();
    changes.running_before = Some(RunningBefore { socket: socket.to_owned(), ids });
    Ok(())
}

/// Stops kubelet and then every pod, if the upgrade needs that. The change must be pending, so that undoing it starts
/// kubelet again.
pub async fn stop_all_if_needed(systemd: &Systemd, upgrade: &Upgrade, changes: &Changes) -> Result<()> {
    let (true, Some(running)) = (upgrade.stops_every_pod(), &changes.running_before) else { return Ok(()) };
    stop_kubelet(systemd).await?;
    let pods = list(systemd, &running.socket).await?;
    remove(&running.socket, &pods).await.context("the pods could not be stopped for the change")
}

/// Puts back the files from before the pending change, once the programs that came with it have left nothing in the way
/// of the old ones. kubelet is stopped afterwards if [`Pending::stops_kubelet`] says so.
pub async fn restore_files(store: &Store, systemd: &Systemd) -> Result<()> {
    if let Some(pending) = store.state.pending.as_ref().filter(|pending| pending.stops_kubelet()) {
        // It would write its checkpoints over the restored ones, and start the pods anew.
        stop_kubelet(systemd).await?;
        // The node needs its files back even if the new containerd does not answer.
        if let Err(error) = remove_new_pods(&store.root, systemd, pending).await {
            tracing::warn!("pods that have started since the change may be left behind: {}", report::describe(&error));
        }
    }
    store.restore_files()
}

async fn remove_new_pods(root: &Root, systemd: &Systemd, pending: &Pending) -> Result<()> {
    let Some(RunningBefore { socket, ids }) = &pending.running_before else { return Ok(()) };
    if !systemd.state(paths::CONTAINERD).await?.is_active() {
        for directory in containerd_files::state_directories(root) {
            let has_new_task = tasks::list(root, &directory)?.iter().any(|task| !ids.iter().any(|id| id == task.id()));
            ensure!(!has_new_task, "containerd is down and cannot stop them; reboot the node to be rid of them");
        }
    }
    let mut pods = list(systemd, socket).await?;
    pods.retain(|pod| pod.ids().any(|id| !ids.contains(id)));
    remove(socket, &pods).await
}

/// containerd's pods. There are none to be had while it does not run, as at boot.
async fn list(systemd: &Systemd, socket: &str) -> Result<Vec<Pod>> {
    if !systemd.state(paths::CONTAINERD).await?.is_active() {
        return Ok(Vec::new());
    }
    Cri(socket.into()).pods().await.context("cannot list containerd's pods")
}

async fn remove(socket: &str, pods: &[Pod]) -> Result<()> {
    if !pods.is_empty() {
        tracing::info!("stopping pods for kubelet to make anew: {}", pods.len());
    }
    let cri = Cri(socket.into());
    join_all(pods.iter().map(|pod| cri.remove_pod(pod))).await.into_iter().collect()
}

pub async fn stop_kubelet(systemd: &Systemd) -> Result<()> {
    // Stopping an inactive unit would cancel the start job that it may have queued at boot.
    if systemd.state(paths::KUBELET).await?.is_inactive() {
        return Ok(());
    }
    ensure!(systemd.run(Job::Stop, paths::KUBELET, STOP_LIMIT).await?, "kubelet does not stop");
    Ok(())
}
