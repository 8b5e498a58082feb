//! Requires of the node, after a change or after taking it back, what worked before.

use super::follow::Follower;
use super::health::UnitFailure;
use super::progress::Progress;
use crate::doctor::{containerd, kubelet_setup};
use crate::host::{cri::Cri, files::Root, systemd::Systemd};
use crate::report;
use anyhow::Result;
use futures_util::future::join_all;
use jiff::Timestamp;
use nodestrap_core::apply::baseline::{self, DEFAULT_HANDLER};
use nodestrap_core::apply::{login, verdict::Step};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::State;
use std::time::{Duration, Instant};

/// With less time than this left, another try could only time out, which would hide the last one's error.
const ANOTHER_TRY_NEEDS: Duration = Duration::from_secs(10);
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_millis(500);

/// What the node must show. The default asks for nothing.
#[derive(Default)]
pub struct Proof {
    /// How far it must come in its cluster.
    pub cluster: Option<Step>,
    pub runtime: Option<RuntimeProof>,
}

pub struct RuntimeProof {
    /// What was wrong with containerd already. None if it was not running, so that nothing can be told from new faults.
    pub old_faults: Option<Vec<Finding>>,
    /// The runtime handlers with which a sandbox must start.
    pub handlers: Vec<String>,
}

impl Proof {
    /// Fails with a `UnitFailure` if containerd has a new fault, or does not start a sandbox within `limit`.
    pub async fn of_runtime(&self, root: &Root, runtime: &Runtime, limit: Duration) -> Result<()> {
        let deadline = Instant::now() + limit;
        let mut is_first_try = true;
        loop {
            let time_left = deadline.saturating_duration_since(Instant::now());
            let Err(error) = self.try_runtime(root, runtime, time_left).await else { return Ok(()) };
            // One lost connection is not enough to blame a change, and a busy containerd is given all its time to answer.
            let is_silent = report::finding_in(&error, Code::ApplyFailed).code == Code::ContainerdDown;
            let has_time = Instant::now() + ANOTHER_TRY_NEEDS < deadline;
            if !has_time || !(is_first_try || is_silent) {
                return Err(error);
            }
            is_first_try = false;
            tokio::time::sleep(PAUSE_BETWEEN_TRIES).await;
        }
    }

    async fn try_runtime(&self, root: &Root, runtime: &Runtime, limit: Duration) -> Result<()> {
        let (Some(proof), Some(socket)) = (&self.runtime, &runtime.socket) else { return Ok(()) };
        if let Some(old_faults) = &proof.old_faults {
            let faults = runtime_faults(root, runtime, socket).await?;
            if let Some(fault) = baseline::new_fault(old_faults, &faults) {
                return Err(UnitFailure(report::masked(fault.clone())).into());
            }
        }

        let cri = Cri(socket.into());
        let trials = join_all(proof.handlers.iter().map(|handler| cri.try_sandbox(handler, limit))).await;
        for (handler, trial) in proof.handlers.iter().zip(trials) {
            let Err(error) = trial else { continue };
            let which = match handler.as_str() {
                DEFAULT_HANDLER => "the default runtime handler".to_owned(),
                name => format!("the runtime handler {name}"),
            };
            let summary = format!("no sandbox starts with {which}: {}", report::describe(&error));
            return Err(UnitFailure(Code::SandboxFailed.found(summary)).into());
        }
        Ok(())
    }

    /// Waits up to `limit` for the running kubelet to take the Node as far as it was.
    pub async fn of_cluster(
        &self,
        root: &Root,
        runtime: &Runtime,
        progress: &Progress,
        limit: Duration,
    ) -> Result<(), Finding> {
        let Some(step) = self.cluster else { return Ok(()) };
        let follower = Follower::new(root, runtime, progress).ok_or_else(login::missing)?;
        follower.wait_for(step, limit).await
    }
}

/// Waits up to `limit` for the kubelet that runs now to take its Node as far as `step`.
pub async fn await_step(root: &Root, systemd: &Systemd, runtime: &Runtime, step: Step, limit: Duration) -> Result<()> {
    let started = systemd.state(paths::KUBELET).await?.started;
    let progress = Progress::logged();
    progress.kubelet_started_at.set(Some(Timestamp::from_microsecond(started.try_into()?)?));
    let proof = Proof { cluster: Some(step), runtime: None };
    Ok(proof.of_cluster(root, runtime, &progress, limit).await?)
}

/// What `doctor` would say of the containerd at `socket`, under the kubelet of `runtime`.
pub async fn runtime_faults(root: &Root, runtime: &Runtime, socket: &str) -> Result<Vec<Finding>> {
    let mut kubelet = kubelet_setup::read(root, &State::default())?;
    kubelet.runtime.kubelet_version = runtime.kubelet_version;
    Ok(containerd::check(root, &kubelet, socket, crate::doctor::patience_for(root).runtime()).await)
}
