//! What the state and the log of kubelet's or containerd's systemd unit mean.

use super::logs;
use crate::apply::units::UnitState;
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use jiff::Timestamp;

/// Reports a unit that is masked or that systemd cannot load. Nothing else about such a unit is worth checking.
pub fn load_problem(name: &str, state: &UnitState) -> Option<Finding> {
    match state.load.as_str() {
        "loaded" => None,
        "masked" => Some(Code::UnitMasked.found(format!("{name} is masked"))),
        load => Some(Code::UnitMissing.found(format!("{name} does not load: {load}"))),
    }
}

/// The part of a unit's log that can explain its present state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogRange {
    /// It was stopped on purpose or never started, so whatever it logged is over.
    Nothing,
    /// It runs steadily, so only this run counts. The start is in microseconds since 1970.
    Since(u64),
    /// It may be in a crash loop, and then the cause is at the end of an earlier run.
    WholeBoot,
}

pub fn relevant_log(state: &UnitState, now: Timestamp) -> LogRange {
    if may_be_crash_looping(state, now) {
        LogRange::WholeBoot
    } else if state.is_active() {
        LogRange::Since(state.started)
    } else {
        LogRange::Nothing
    }
}

/// A unit that restarts every few seconds is often caught while it runs, so a recent automatic restart counts too.
fn may_be_crash_looping(state: &UnitState, now: Timestamp) -> bool {
    state.has_crashed() || (state.restarts > 0 && !state.is_settled(now))
}

/// The findings for a loaded unit. `log` is the part that [`relevant_log`] asks for.
pub fn judge(name: &str, state: &UnitState, log: &str, now: Timestamp) -> Vec<Finding> {
    let mut findings = logs::fatal_in(name, log);
    let has_fatal_line = !findings.is_empty();
    // A unit that is running again after a restart counts only if its log shows a fatal error too.
    let is_between_crashes = has_fatal_line && may_be_crash_looping(state, now);
    if state.has_crashed() || is_between_crashes {
        let summary = match state.restarts {
            0 => format!("{name} has exited by itself"),
            restarts => format!("{name} keeps exiting; systemd's count of its restarts is {restarts}"),
        };
        findings.push(Code::UnitCrashLoop.found(summary));
    } else if name == paths::KUBELET && state.active == "inactive" {
        findings.push(Code::KubeletStopped.found("kubelet is not running"));
    }
    findings
}
