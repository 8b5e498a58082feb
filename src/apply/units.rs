//! Makes the running machine take up changed files, and judges whether containerd and kubelet are well.

use super::verdict::{Progress, Step};
use crate::host::systemd::{Job, Systemd, UnitState};
use crate::clients::{cri, cri::Cri, files::Root, http, journal, supervisor};
use nodestrap_core::config::Apply;
use crate::diagnose::{host, logs};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{error::describe, paths, streak::Streak};
use nodestrap_core::plan::Runtime;
use anyhow::Result;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const POLL: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A unit did not come up. Unlike other errors, this one speaks against the config.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unwell(#[source] pub Finding);

/// After files were put back with nobody to wait: reloads, and restarts those of these units that run.
pub async fn refresh(units: &BTreeSet<String>) -> Result<()> {
    let systemd = Systemd::connect().await?;
    systemd.reload().await?;
    side_effects(&systemd, units).await?;
    for unit in [paths::CONTAINERD, paths::KUBELET].into_iter().filter(|unit| units.contains(*unit)) {
        let state = systemd.state(unit).await?;
        if state.is_loaded() {
            // One that the undone files made fail is not running, and must come back too.
            systemd.queue(if state.has_crashed() { Job::Restart } else { Job::TryRestart }, unit).await?;
        }
    }
    Ok(())
}

/// Everything but containerd and kubelet.
async fn side_effects(systemd: &Systemd, units: &BTreeSet<String>) -> Result<()> {
    for unit in units
        .iter()
        .map(String::as_str)
        .filter(|unit| ![paths::KUBELET, paths::CONTAINERD, paths::SYSCTL, paths::SERVICE].contains(unit))
    {
        let state = systemd.state(unit).await?;
        match unit {
            paths::MODULES if state.is_loaded() => {
                let is_done = systemd.run(Job::Restart, unit, Duration::from_secs(60)).await?;
                if !is_done {
                    Code::ModuleMissing.found(format!("{unit} failed")).log();
                }
            }
            // A restart would end every session's tracking; this signal only has it read its config again.
            paths::LOGIND if state.is_active() => systemd.hang_up(unit).await?,
            _ if state.is_active() => drop(systemd.queue(Job::TryRestart, unit).await?),
            _ => {}
        }
    }
    // Only our own keys: running systemd-sysctl again would undo what a network plugin has set since boot.
    for (path, value) in host::wrong_sysctls(&Root::default()) {
        if let Err(error) = std::fs::write(&path, &value) {
            Code::SysctlWrong.found(format!("cannot set {path}: {error}")).log();
        }
    }
    Ok(())
}

pub struct Units<'a> {
    systemd: &'a Systemd,
    runtime: &'a Runtime,
    limits: &'a Apply,
    containerd: Job,
    kubelet: Job,
    /// Those that were not running.
    pub idle: Vec<&'static str>,
}

impl<'a> Units<'a> {
    /// Reloads, and tells systemd that the files are ready. Waiting for a job any earlier would deadlock our own unit.
    pub async fn prepare(
        systemd: &'a Systemd,
        runtime: &'a Runtime,
        limits: &'a Apply,
        restarts: &BTreeSet<String>,
        reload: bool,
    ) -> Result<Self> {
        if reload {
            systemd.reload().await?;
        }
        side_effects(systemd, restarts).await?;
        let mut idle = Vec::new();
        let mut job = async |unit: &'static str| {
            let is_idle = systemd.state(unit).await?.active == "inactive";
            idle.extend(is_idle.then_some(unit));
            // One that systemd is about to start reads the new files anyway.
            anyhow::Ok(if restarts.contains(unit) && !is_idle { Job::Restart } else { Job::Start })
        };
        let (containerd, kubelet) = (job(paths::CONTAINERD).await?, job(paths::KUBELET).await?);
        supervisor::ready();
        Ok(Self { systemd, runtime, limits, containerd, kubelet, idle })
    }

    async fn run(&self, job: Job, unit: &'static str) -> Result<Watch<'a>> {
        let before = self.systemd.state(unit).await?;
        match before.load.as_str() {
            "loaded" => {}
            "masked" => return Err(Code::UnitMasked.found(format!("{unit} is masked")).into()),
            load => return Err(Unwell(Code::UnitMissing.found(format!("{unit} does not load: {load}"))).into()),
        }
        let since = u64::try_from(jiff::Timestamp::now().as_microsecond()).ok();
        let untouched = job == Job::Start && before.is_active();
        let mut watch = Watch {
            systemd: self.systemd,
            unit,
            since,
            restarts: before.restarts,
            untouched,
            deadline: Instant::now() + self.limits.health_timeout.0,
        };
        if !untouched {
            // A unit that waits to be started again would take a plain start as already under way.
            let job = if before.has_crashed() { Job::Restart } else { job };
            watch.restarts = 0;
            if !self.systemd.run(job, unit, self.limits.health_timeout.0).await? {
                return Err(watch.blame(Code::UnitCrashLoop.found(format!("{unit} did not start"))).await);
            }
        }
        Ok(watch)
    }

    /// Starts containerd where the node uses it, and waits for the runtime itself to answer.
    pub async fn containerd(&self, progress: &Progress, waits: bool) -> Result<()> {
        let Some(socket) = &self.runtime.socket else {
            return if self.containerd == Job::Restart {
                self.run(Job::Restart, paths::CONTAINERD).await.map(drop)
            } else {
                Ok(())
            };
        };
        progress.waiting("for containerd");
        let watch = self.run(self.containerd, paths::CONTAINERD).await?;
        while let Some(Err(error)) = if waits { Some(Cri(socket.into()).ping().await) } else { None } {
            watch.look().await?;
            if cri::code_of(&error) == Some(cri::UNIMPLEMENTED) {
                return Err(watch.blame(Code::CriDisabled.found("containerd runs without its CRI plugin")).await);
            }
            if Instant::now() >= watch.deadline {
                let summary =
                    format!("containerd did not answer within {}: {}", self.limits.health_timeout, describe(&error));
                return Err(watch.blame(Code::ContainerdDown.found(summary)).await);
            }
            sleep(POLL / 4).await;
        }
        progress.reached(Step::Containerd);
        Ok(())
    }

    /// Starts kubelet, and waits for it to become healthy and stay so.
    pub async fn kubelet(&self, progress: &Progress, waits: bool) -> Result<()> {
        progress.waiting("for kubelet to be healthy");
        let watch = self.run(self.kubelet, paths::KUBELET).await?;
        let client = http::direct()?;
        let (mut streak, mut pid) = (Streak::new(if waits { self.limits.count } else { 0 }), None);
        while !streak.is_met() {
            let state = watch.look().await?;
            let health = match &self.runtime.healthz {
                _ if !state.is_active() || pid.replace(state.pid).is_some_and(|pid| pid != state.pid) => {
                    Err(anyhow::anyhow!("it is {} ({})", state.active, state.sub))
                }
                Some(url) => http::probe(&client, url, Duration::from_secs(3)).await,
                None => Ok(()),
            };
            streak.record(health.is_ok());
            match health {
                // One that has been up all along has nothing more to prove.
                Ok(()) if watch.untouched && state.is_settled() => break,
                Err(error) if Instant::now() >= watch.deadline => {
                    let summary =
                        format!("kubelet was not healthy within {}: {}", self.limits.health_timeout, describe(&error));
                    return Err(watch.blame(Code::KubeletUnhealthy.found(summary)).await);
                }
                _ if streak.is_met() => {}
                _ if streak.has_begun() => sleep(self.limits.interval.0).await,
                _ => await_answer(&client, self.runtime.healthz.as_deref()).await,
            }
        }
        if waits && self.limits.count > 0 {
            progress.reached(Step::Kubelet);
        }
        Ok(())
    }
}

/// Pauses until kubelet answers, or it is time to look at its unit again. Only the probe is repeated meanwhile: a
/// unit's state costs systemd so much that asking for it as often slows a starting kubelet down.
async fn await_answer(client: &reqwest::Client, healthz: Option<&str>) {
    let probes = async {
        sleep(POLL).await;
        while let Some(url) = healthz
            && http::probe(client, url, LOOK_EVERY).await.is_err()
        {
            sleep(POLL * 2).await;
        }
    };
    let _ = tokio::time::timeout(LOOK_EVERY, probes).await;
}

/// Whether kubelet works right now.
pub async fn is_healthy(systemd: &Systemd, healthz: Option<&str>) -> Result<bool> {
    let is_active = systemd.state(paths::KUBELET).await?.is_active();
    Ok(match healthz.filter(|_| is_active) {
        Some(url) => http::probe(&http::direct()?, url, Duration::from_secs(3)).await.is_ok(),
        None => is_active,
    })
}

/// One unit, from the moment that we started it.
struct Watch<'a> {
    systemd: &'a Systemd,
    unit: &'static str,
    since: Option<u64>,
    restarts: u32,
    untouched: bool,
    deadline: Instant,
}

impl Watch<'_> {
    /// The unit's state, or an error once it has given up or exited twice. Once may be a race that a restart settles.
    async fn look(&self) -> Result<UnitState> {
        let state = self.systemd.state(self.unit).await?;
        let exits = state.restarts.saturating_sub(self.restarts) + u32::from(state.has_crashed());
        if exits >= 2 || matches!(state.active.as_str(), "failed" | "inactive") {
            return Err(self
                .blame(Code::UnitCrashLoop.found(format!("{} exits and does not stay up", self.unit)))
                .await);
        }
        Ok(state)
    }

    /// The unit's own fatal line if it logged one, else `fallback`.
    async fn blame(&self, fallback: Finding) -> anyhow::Error {
        Unwell(fatal_in_journal(self.unit, self.since).await.unwrap_or(fallback)).into()
    }
}

/// Why a unit of this machine last exited.
async fn fatal_in_journal(unit: &str, since: Option<u64>) -> Option<Finding> {
    // systemd can tell of the exit before the journal has the last line.
    for pause in [0, 200, 500] {
        sleep(Duration::from_millis(pause)).await;
        if let Some(finding) = logs::fatal_in(&journal::read(&[unit], since, "cat").await.ok()?).into_iter().next() {
            return Some(finding);
        }
    }
    None
}
