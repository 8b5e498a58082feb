//! What systemd says of a unit, and which job makes the unit take up changed files.

use crate::model::paths;
use jiff::Timestamp;
use serde::Serialize;

/// A process that has run for this many microseconds is past a failing start.
const SETTLED_AFTER_MICROS: i64 = 30_000_000;

/// A unit's properties, in systemd's words.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct UnitState {
    /// `LoadState`, such as "loaded", "masked" or "not-found".
    pub load: String,
    /// `ActiveState`, such as "active", "inactive" or "failed".
    pub active: String,
    /// `SubState`, such as "running" or "auto-restart".
    pub sub: String,
    pub enabled: bool,
    pub pid: u32,
    /// Automatic restarts since it was last started on purpose.
    pub restarts: u32,
    /// When its main process last started, in microseconds since 1970.
    #[serde(skip)]
    pub started: u64,
    /// A job for it is running or waits for its turn, as its start does at boot.
    #[serde(skip)]
    pub has_job: bool,
    /// Its files have changed since systemd read them.
    #[serde(skip)]
    pub is_outdated: bool,
}

impl UnitState {
    pub fn is_active(&self) -> bool {
        self.active == "active"
    }

    /// It is neither running, nor starting, nor failed.
    pub fn is_inactive(&self) -> bool {
        self.active == "inactive"
    }

    pub fn is_loaded(&self) -> bool {
        self.load == "loaded"
    }

    /// Nothing starts it until someone asks for that.
    pub fn is_at_rest(&self) -> bool {
        self.is_inactive() && !self.has_job
    }

    /// Its process has been up for long enough to be past a failing start.
    pub fn is_settled(&self, now: Timestamp) -> bool {
        now.as_microsecond().saturating_sub_unsigned(self.started) > SETTLED_AFTER_MICROS
    }

    /// It exited by itself, and systemd has given up or waits to start it again.
    pub fn has_crashed(&self) -> bool {
        self.active == "failed" || self.sub.starts_with("auto-restart")
    }

    /// Whether it has stopped for good, or exited twice, since its count of restarts was `restarts_before`.
    /// One exit is forgiven, as it may be a race at start-up that a restart settles.
    pub fn does_not_stay_up(&self, restarts_before: u32) -> bool {
        let exits = self.restarts.saturating_sub(restarts_before) + u32::from(self.has_crashed());
        exits >= 2 || self.active == "failed" || self.is_inactive()
    }
}

/// A job for systemd. The names are those of its D-Bus methods, without `Unit`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Start,
    Stop,
    Restart,
    /// Restarts the unit only if it is running.
    TryRestart,
}

/// The job that gets containerd or kubelet running on the files in place.
pub fn start_job(state: &UnitState, have_files_changed: bool) -> Job {
    // An inactive unit may have a start job queued at boot, which reads the new files anyway.
    if have_files_changed && !state.is_inactive() { Job::Restart } else { Job::Start }
}

/// The job that gets containerd or kubelet off files that were undone, without starting a unit that was not running.
pub fn refresh_job(state: &UnitState) -> Option<Job> {
    if !state.is_loaded() {
        return None;
    }
    // A unit that the undone files made crash is not running, but must come back too.
    Some(if state.has_crashed() { Job::Restart } else { Job::TryRestart })
}

/// How a unit other than containerd and kubelet learns that its files have changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notification {
    /// Restart it and wait, since kubelet needs the kernel modules that it loads.
    RestartAndWait,
    /// Send it SIGHUP, on which logind reads its config again. A restart would lose track of every login session.
    HangUp,
    /// Queue a restart, and do not wait.
    QueueRestart,
}

/// Whether changed files for this unit are announced through `notification`.
///
/// containerd and kubelet are started and watched by themselves. nodestrap.service is the running program.
/// systemd-sysctl is never run again, as it would undo what a network plugin has set since boot.
pub fn is_notified(unit: &str) -> bool {
    ![paths::KUBELET, paths::CONTAINERD, paths::SERVICE, paths::SYSCTL].contains(&unit)
}

/// None for a unit that is not running: it reads the new files whenever it starts.
pub fn notification(unit: &str, state: &UnitState) -> Option<Notification> {
    match unit {
        paths::MODULES if state.is_loaded() => Some(Notification::RestartAndWait),
        _ if !state.is_active() => None,
        paths::LOGIND => Some(Notification::HangUp),
        _ => Some(Notification::QueueRestart),
    }
}

/// The job for the agent after an apply. It starts with the machine, maybe before there was a config, and it must
/// learn of a new generation's labels. An agent that the operator has switched off stays off.
pub fn agent_job(agent: &UnitState, is_new_generation: bool) -> Option<Job> {
    if agent.is_active() && is_new_generation {
        return Some(Job::Restart);
    }
    (agent.is_active() || agent.enabled).then_some(Job::Start)
}
