//! Starts containerd or kubelet and watches it until it is healthy, or has shown that it will not be.

use crate::host::cri::{self, Cri};
use crate::host::journal;
use crate::host::systemd::{Job, Systemd, UnitState};
use crate::net::http;
use crate::report;
use anyhow::{Result, anyhow};
use jiff::Timestamp;
use nodestrap_core::config::Apply;
use nodestrap_core::diagnose::{logs, patience::Patience};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{paths, streak::Streak};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const CONTAINERD_PROBE_PAUSE: Duration = Duration::from_millis(25);
/// The pause after a failed health check of kubelet. Without a health URL to probe, it is the whole wait.
const PAUSE_AFTER_FAILED_CHECK: Duration = Duration::from_millis(100);
/// The pause between the probes that follow, which ask only the health URL and not systemd.
const KUBELET_PROBE_PAUSE: Duration = Duration::from_millis(200);
/// How often systemd is asked for the state of a kubelet that is not healthy yet. Each answer costs systemd so much
/// that asking more often slows a starting kubelet down.
const UNIT_CHECK_EVERY: Duration = Duration::from_secs(1);
/// The pauses before each read of the journal: systemd can tell of an exit before the journal has the last line.
const JOURNAL_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(200), Duration::from_millis(500)];
/// journalctl's name for the output format that has only each line's message.
const MESSAGES_ONLY: &str = "cat";

/// A unit did not come up, or does not do its work. Unlike other errors, this one suggests that the new config is at
/// fault, and so may lead to a rollback.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnitFailure(#[source] pub Finding);

/// One unit, from the moment at which nodestrap started it.
pub struct UnitWatch<'a> {
    systemd: &'a Systemd,
    unit: &'static str,
    /// The config's `[apply]` table: how long to wait, and how many health checks must pass at what interval.
    limits: &'a Apply,
    /// When the watch began, in microseconds since 1970. The unit's earlier lines in the journal may come from a run
    /// with the old config.
    since: Option<u64>,
    /// systemd's count of the unit's automatic restarts when the watch began.
    restarts_before: u32,
    /// The unit was running, and none of its files changed, so it was left alone.
    was_left_running: bool,
    deadline: Instant,
}

impl<'a> UnitWatch<'a> {
    /// Runs `job` for the unit, unless that only asks to start a unit that is already running.
    pub async fn start(systemd: &'a Systemd, unit: &'static str, job: Job, limits: &'a Apply) -> Result<Self> {
        let before = systemd.state(unit).await?;
        match before.load.as_str() {
            "loaded" => {}
            // `systemctl mask` is the operator's doing, so it is no `UnitFailure` for a rollback to mend.
            "masked" => return Err(Code::UnitMasked.found(format!("{unit} is masked")).into()),
            load => return Err(UnitFailure(Code::UnitMissing.found(format!("{unit} does not load: {load}"))).into()),
        }
        let was_left_running = job == Job::Start && before.is_active();
        let watch = Self {
            systemd,
            unit,
            limits,
            since: u64::try_from(Timestamp::now().as_microsecond()).ok(),
            // The start or restart below sets systemd's count of automatic restarts back to zero.
            restarts_before: if was_left_running { before.restarts } else { 0 },
            was_left_running,
            deadline: Instant::now() + limits.health_timeout.duration,
        };
        if was_left_running {
            return Ok(watch);
        }
        // For a unit that waits to be restarted after a crash, systemd takes a plain start as already under way.
        let job = if before.has_crashed() { Job::Restart } else { job };
        let has_started = systemd.run(job, unit, limits.health_timeout.duration).await?;
        if !has_started {
            return Err(watch.failure(Code::UnitCrashLoop.found(format!("{unit} did not start"))).await);
        }
        Ok(watch)
    }

    /// Watches a unit from now on, and runs no job for it.
    pub async fn of_running(systemd: &'a Systemd, unit: &'static str, limits: &'a Apply) -> Result<Self> {
        let state = systemd.state(unit).await?;
        Ok(Self {
            systemd,
            unit,
            limits,
            since: Some(state.started),
            restarts_before: state.restarts,
            was_left_running: true,
            deadline: Instant::now() + limits.health_timeout.duration,
        })
    }

    /// The unit's state, or a `UnitFailure` once it is clear that it does not stay up.
    async fn check(&self) -> Result<UnitState> {
        let state = self.systemd.state(self.unit).await?;
        if state.does_not_stay_up(self.restarts_before) {
            let finding = Code::UnitCrashLoop.found(format!("{} exits and does not stay up", self.unit));
            return Err(self.failure(finding).await);
        }
        Ok(state)
    }

    /// Returns only once the unit does not stay up, with the cause.
    pub async fn until_exit(&self) -> Finding {
        loop {
            sleep(UNIT_CHECK_EVERY).await;
            let Err(error) = self.check().await else { continue };
            // An error that is not the unit's own, such as a lost answer of systemd, says nothing about the unit.
            if let Ok(UnitFailure(cause)) = error.downcast() {
                return cause;
            }
        }
    }

    fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// A `UnitFailure` with the unit's own fatal line if it logged one, and else with `fallback`.
    async fn failure(&self, fallback: Finding) -> anyhow::Error {
        let finding = self.fatal_in_journal().await.unwrap_or(fallback);
        let without_secrets = report::masked(finding);
        UnitFailure(without_secrets).into()
    }

    /// The error with which the unit's last run ended, if the journal can be read and shows one.
    async fn fatal_in_journal(&self) -> Option<Finding> {
        for pause in JOURNAL_PAUSES {
            sleep(pause).await;
            let log =
                journal::read(&[self.unit], self.since, MESSAGES_ONLY, Patience::default().journal()).await.ok()?;
            let fatal_errors = logs::fatal_in(self.unit, &log);
            if let Some(finding) = fatal_errors.into_iter().next() {
                return Some(finding);
            }
        }
        None
    }
}

/// Waits for containerd's CRI plugin to answer on its socket, which is later than its unit being active.
pub async fn await_containerd(watch: &UnitWatch<'_>, socket: &str) -> Result<()> {
    let cri = Cri(socket.into());
    while let Err(error) = cri.ping().await {
        watch.check().await?;
        if cri::code_of(&error) == Some(cri::UNIMPLEMENTED) {
            return Err(watch.failure(Code::CriDisabled.found("containerd runs without its CRI plugin")).await);
        }
        if watch.is_out_of_time() {
            let limit = watch.limits.health_timeout;
            let summary = format!("containerd did not answer within {limit}: {}", report::describe(&error));
            return Err(watch.failure(Code::ContainerdDown.found(summary)).await);
        }
        sleep(CONTAINERD_PROBE_PAUSE).await;
    }
    Ok(())
}

/// Waits for one kubelet process to pass `apply.count` health checks in a row.
///
/// `healthz` is its health URL. Where that is switched off, staying up is all that can be checked.
pub async fn await_kubelet(watch: &UnitWatch<'_>, healthz: Option<&str>) -> Result<()> {
    let client = http::direct()?;
    let mut streak = Streak::new(watch.limits.count);
    let mut last_pid = None;
    loop {
        let state = watch.check().await?;
        // A new process must pass all the checks itself, so a restart between two checks counts as a failed one.
        let has_restarted = last_pid.is_some_and(|pid| pid != state.pid);
        if state.is_active() {
            last_pid = Some(state.pid);
        }
        let health = if state.is_active() && !has_restarted {
            probe_kubelet(&client, healthz).await
        } else {
            Err(anyhow!("it is {} ({})", state.active, state.sub))
        };
        streak.record(health.is_ok());

        // One passed check is enough for a kubelet that was not restarted, and has been up for long enough to be past a
        // failing start.
        let has_long_run = watch.was_left_running && state.is_settled(Timestamp::now());
        match health {
            Ok(()) if streak.is_met() || has_long_run => return Ok(()),
            Ok(()) => sleep(watch.limits.interval.duration).await,
            // The deadline counts only after a failed check: a kubelet that passes may finish its streak late.
            Err(error) if watch.is_out_of_time() => {
                let limit = watch.limits.health_timeout;
                let summary = format!("kubelet was not healthy within {limit}: {}", report::describe(&error));
                return Err(watch.failure(Code::KubeletUnhealthy.found(summary)).await);
            }
            Err(_) => pause_until_healthy(&client, healthz).await,
        }
    }
}

/// Asks kubelet's health URL once. Where that URL is switched off, there is nothing to fail.
async fn probe_kubelet(client: &reqwest::Client, healthz: Option<&str>) -> Result<()> {
    match healthz {
        Some(url) => http::probe(client, url, PROBE_TIMEOUT).await,
        None => Ok(()),
    }
}

/// Pauses until kubelet passes a probe, or until it is time to check its unit again.
async fn pause_until_healthy(client: &reqwest::Client, healthz: Option<&str>) {
    let probes = async {
        sleep(PAUSE_AFTER_FAILED_CHECK).await;
        let Some(url) = healthz else { return };
        // The timeout below ends the whole pause, so a probe needs no shorter limit of its own.
        while http::probe(client, url, UNIT_CHECK_EVERY).await.is_err() {
            sleep(KUBELET_PROBE_PAUSE).await;
        }
    };
    let _ = tokio::time::timeout(UNIT_CHECK_EVERY, probes).await;
}

/// Whether kubelet works right now. On a busy machine one check may time out, so any one of a few may pass.
pub async fn is_kubelet_healthy(systemd: &Systemd, healthz: Option<&str>) -> Result<bool> {
    const CHECKS: u32 = 3;
    let state = systemd.state(paths::KUBELET).await?;
    if !state.is_active() {
        return Ok(false);
    }
    let client = http::direct()?;
    for _ in 0..CHECKS {
        if probe_kubelet(&client, healthz).await.is_ok() {
            return Ok(true);
        }
    }
    Ok(false)
}
