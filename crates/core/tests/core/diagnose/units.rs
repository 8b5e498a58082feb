use super::{code, codes};
use jiff::Timestamp;
use nodestrap_core::apply::units::UnitState;
use nodestrap_core::diagnose::units::{LogRange, judge, load_problem, relevant_log};
use nodestrap_core::model::finding::Code;
use nodestrap_core::model::paths::{CONTAINERD, KUBELET};

const STARTED_MICROS: u64 = 1_000_000_000;
const FATAL_LOG: &str = "Error: unknown flag: --nope\n";

fn seconds_after_start(seconds: i64) -> Timestamp {
    Timestamp::from_second(1000 + seconds).unwrap()
}

fn unit(active: &str, restarts: u32) -> UnitState {
    let active = active.to_owned();
    UnitState { load: "loaded".to_owned(), active, restarts, started: STARTED_MICROS, ..UnitState::default() }
}

#[test]
fn a_unit_must_load() {
    let problem = |load: &str| code(load_problem(KUBELET, &UnitState { load: load.to_owned(), ..unit("inactive", 0) }));
    assert_eq!(problem("loaded"), None);
    assert_eq!(problem("masked"), Some(Code::UnitMasked));
    assert_eq!(problem("not-found"), Some(Code::UnitMissing));
}

#[test]
fn earlier_runs_are_read_only_while_a_unit_may_be_in_a_crash_loop() {
    let soon = seconds_after_start(30);
    let later = seconds_after_start(31);
    assert_eq!(relevant_log(&unit("active", 0), soon), LogRange::Since(STARTED_MICROS));
    assert_eq!(relevant_log(&unit("active", 1), soon), LogRange::WholeBoot);
    assert_eq!(relevant_log(&unit("active", 1), later), LogRange::Since(STARTED_MICROS));
    assert_eq!(relevant_log(&unit("failed", 0), later), LogRange::WholeBoot);
    assert_eq!(relevant_log(&unit("inactive", 0), later), LogRange::Nothing);
}

#[test]
fn a_running_unit_is_in_a_crash_loop_only_with_a_restart_and_a_fatal_line() {
    let found = |state: UnitState, log: &str| codes(&judge(KUBELET, &state, log, seconds_after_start(1)));
    assert_eq!(found(unit("active", 1), FATAL_LOG), [Code::KubeletFlag, Code::UnitCrashLoop]);
    assert_eq!(found(unit("active", 0), FATAL_LOG), [Code::KubeletFlag]);
    assert!(found(unit("active", 1), "").is_empty());
    assert_eq!(found(unit("failed", 0), ""), [Code::UnitCrashLoop]);
}

#[test]
fn only_kubelet_is_reported_as_stopped() {
    let now = seconds_after_start(60);
    assert_eq!(codes(&judge(KUBELET, &unit("inactive", 0), "", now)), [Code::KubeletStopped]);
    assert!(judge(CONTAINERD, &unit("inactive", 0), "", now).is_empty());
}
