//! What a unit's state means, and which job it gets.

use jiff::Timestamp;
use nodestrap_core::apply::units::{
    Job, Notification, UnitState, agent_job, is_notified, notification, refresh_job, start_job,
};
use nodestrap_core::model::paths::{AGENT, CONTAINERD, KUBELET, LOGIND, MODULES, RESOLVED, SERVICE, SYSCTL};

fn unit(active: &str, sub: &str) -> UnitState {
    UnitState { load: "loaded".into(), active: active.into(), sub: sub.into(), ..UnitState::default() }
}

fn running() -> UnitState {
    unit("active", "running")
}

fn starting() -> UnitState {
    unit("activating", "start")
}

fn stopped() -> UnitState {
    unit("inactive", "dead")
}

fn failed() -> UnitState {
    unit("failed", "failed")
}

fn between_restarts() -> UnitState {
    unit("activating", "auto-restart")
}

#[test]
fn a_unit_has_crashed_if_it_failed_or_waits_for_a_restart() {
    for state in [failed(), between_restarts(), unit("activating", "auto-restart-queued")] {
        assert!(state.has_crashed(), "{state:?}");
    }
    for state in [running(), starting(), stopped()] {
        assert!(!state.has_crashed(), "{state:?}");
    }
}

#[test]
fn a_process_is_settled_after_more_than_thirty_seconds() {
    let state = UnitState { started: 100_000_000, ..running() };
    for (microsecond, is_settled) in [(0, false), (130_000_000, false), (130_000_001, true)] {
        let now = Timestamp::from_microsecond(microsecond).unwrap();
        assert_eq!(state.is_settled(now), is_settled, "{microsecond}");
    }
}

#[test]
fn one_exit_is_forgiven_but_not_two_nor_a_stop_for_good() {
    let restarts_before = 5;
    let cases = [
        (running(), 0, false),
        (running(), 5, false),
        (running(), 6, false),
        (running(), 7, true),
        (running(), 8, true),
        (starting(), 6, false),
        (between_restarts(), 5, false),
        (between_restarts(), 6, true),
        (failed(), 5, true),
        (stopped(), 5, true),
    ];
    for (state, restarts, is_down) in cases {
        let state = UnitState { restarts, ..state };
        assert_eq!(state.does_not_stay_up(restarts_before), is_down, "{state:?}");
    }
}

#[test]
fn changed_files_restart_a_unit_unless_it_is_inactive() {
    for state in [running(), starting(), failed()] {
        assert_eq!(start_job(&state, true), Job::Restart, "{state:?}");
        assert_eq!(start_job(&state, false), Job::Start, "{state:?}");
    }
    assert_eq!(start_job(&stopped(), true), Job::Start);
    assert_eq!(start_job(&stopped(), false), Job::Start);
}

#[test]
fn undone_files_bring_back_a_crashed_unit_but_start_no_stopped_one() {
    assert_eq!(refresh_job(&failed()), Some(Job::Restart));
    assert_eq!(refresh_job(&between_restarts()), Some(Job::Restart));
    assert_eq!(refresh_job(&running()), Some(Job::TryRestart));
    assert_eq!(refresh_job(&stopped()), Some(Job::TryRestart));
    for load in ["masked", "not-found"] {
        assert_eq!(refresh_job(&UnitState { load: load.into(), ..failed() }), None, "{load}");
    }
}

#[test]
fn the_watched_units_nodestrap_itself_and_sysctl_are_not_notified() {
    for name in [KUBELET, CONTAINERD, SERVICE, SYSCTL] {
        assert!(!is_notified(name), "{name}");
    }
    for name in [MODULES, LOGIND, RESOLVED, AGENT] {
        assert!(is_notified(name), "{name}");
    }
}

#[test]
fn modules_are_loaded_whenever_their_unit_exists() {
    for state in [running(), stopped(), failed()] {
        assert_eq!(notification(MODULES, &state), Some(Notification::RestartAndWait), "{state:?}");
    }
    assert_eq!(notification(MODULES, &UnitState { load: "masked".into(), ..stopped() }), None);
}

#[test]
fn other_units_are_told_only_while_they_run_and_logind_is_not_restarted() {
    assert_eq!(notification(LOGIND, &running()), Some(Notification::HangUp));
    assert_eq!(notification(RESOLVED, &running()), Some(Notification::QueueRestart));
    for state in [stopped(), starting(), failed()] {
        assert_eq!(notification(LOGIND, &state), None, "{state:?}");
        assert_eq!(notification(RESOLVED, &state), None, "{state:?}");
    }
}

#[test]
fn a_running_agent_restarts_only_for_a_new_generation() {
    for enabled in [true, false] {
        let agent = UnitState { enabled, ..running() };
        assert_eq!(agent_job(&agent, true), Some(Job::Restart));
        assert_eq!(agent_job(&agent, false), Some(Job::Start));
    }
}

#[test]
fn a_stopped_agent_starts_only_if_it_is_enabled() {
    for is_new_generation in [true, false] {
        assert_eq!(agent_job(&UnitState { enabled: true, ..stopped() }, is_new_generation), Some(Job::Start));
        assert_eq!(agent_job(&stopped(), is_new_generation), None);
    }
}
