//! When a rehearsal may start, and what it reports.

use super::{at, notice, notice_for};
use nodestrap_core::agent::policy::{Deadline, Memory, Observed, Want, decide};
use nodestrap_core::agent::rehearsal::{HookRun, Progress, obstacle};
use nodestrap_core::agent::report::hook_payload;
use nodestrap_core::config::{Action, Agent};
use nodestrap_core::model::notice::{Notice, Source};

fn draining() -> Want {
    Want { cordon: [Source::Spot].into(), drain: Some(Deadline { at: at(120), is_hard: true }), ..Want::default() }
}

fn failed_steps(progress: &Progress) -> Vec<String> {
    progress.steps(&draining()).into_iter().filter(|step| !step.passed).map(|step| step.name).collect()
}

#[test]
fn there_is_no_rehearsal_beside_a_real_drain_or_of_a_source_that_is_ignored_or_unread() {
    let notices = [notice(Source::Spot)];
    let calm = Want { known: Source::ALL.into(), ..Want::default() };
    let ignoring = Agent { spot: Action::Ignore, ..Agent::default() };
    assert_eq!(obstacle(&Agent::default(), &calm, &notices), None);
    assert!(obstacle(&Agent::default(), &draining(), &notices).unwrap().contains("a real notice"));
    assert!(obstacle(&ignoring, &calm, &notices).unwrap().contains("agent.spot"));
    assert!(obstacle(&Agent::default(), &Want::default(), &notices).unwrap().contains("cannot read spot"));
}

#[test]
fn a_drain_is_a_rehearsal_until_a_real_notice_is_due() {
    let is_rehearsal = |real: Notice| {
        let observed = Observed::from([(Source::Maintenance, vec![real, notice(Source::Maintenance).rehearsed(1)])]);
        decide(&Agent::default(), &observed, &mut Memory::default(), at(0)).want.is_rehearsal
    };
    assert!(is_rehearsal(notice_for(Source::Maintenance, 100_000)));
    assert!(!is_rehearsal(notice_for(Source::Maintenance, 100)));
}

#[test]
fn hooks_and_people_can_tell_a_rehearsal() {
    let payload = hook_payload(&notice(Source::Spot).rehearsed(7), "n1", None);
    assert_eq!(payload["rehearsal"], true);
    assert_eq!(payload["text"], "n1: spot notice: terminate (rehearsal)");
}

#[test]
fn nothing_passes_before_it_is_done() {
    let started = Progress { hooks: vec![HookRun { index: 0, outcome: None }], ..Progress::default() };
    assert!(!started.is_main_work_over(&draining()));
    assert_eq!(failed_steps(&started), ["agent.hook[0]", "cordon", "drain", "labels", "condition", "events"]);
}

#[test]
fn a_failed_hook_ends_its_part_and_a_pod_that_remains_is_named() {
    let mut progress = Progress {
        hooks: vec![HookRun { index: 1, outcome: Some(Err("it ended with 3".into())) }],
        is_cordoned: true,
        are_labels_set: true,
        remaining_pods: Some(Vec::new()),
        is_condition_set: true,
        are_events_sent: true,
    };
    assert!(progress.is_main_work_over(&draining()));
    assert_eq!(failed_steps(&progress), ["agent.hook[1]"]);

    progress.remaining_pods = Some((0..12).map(|index| format!("n/{index}")).collect());
    assert!(!progress.is_main_work_over(&draining()));
    assert!(progress.steps(&draining())[2].detail.contains("n/8, n/9 and 2 more"));
}
