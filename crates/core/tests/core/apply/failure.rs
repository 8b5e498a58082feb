//! What follows when containerd or kubelet does not come up.

use super::{CLIENT_CERT, elsewhere, entries, file, generation, pending, state_of};
use nodestrap_core::apply::failure::AfterFailure::{KeepAndReport, KeepAndRetry};
use nodestrap_core::apply::failure::RollbackTarget::{LastGood, PreviousFiles};
use nodestrap_core::apply::failure::{
    AfterFailure, Rollback, RollbackTarget, StartFailure, may_be_outage, no_better_after_rollback, on_failure,
    record_rollback, rolled_back, withdraw_blame,
};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::state::Outcome::{Failed, Good, Held, RolledBack, Undone, Written};
use nodestrap_core::state::{Entries, Generation, State};

/// The text of the drop-in with which the start fails.
const BAD: &str = "bad";

/// How the run found the node.
#[derive(Clone, Copy)]
enum Run {
    ChangedHealthyNode,
    ChangedUnwellNode,
    WroteNothing,
}

fn decide_with(state: &State, run: Run, api_findings: &[Finding]) -> AfterFailure {
    let failed = generation(state.next_number(), BAD, Failed);
    let is_new = !matches!(run, Run::WroteNothing);
    let was_healthy = matches!(run, Run::ChangedHealthyNode);
    on_failure(state, &StartFailure { generation: &failed, is_new, was_healthy, api_findings })
}

fn decide(state: &State, run: Run) -> AfterFailure {
    decide_with(state, run, &[])
}

fn back(to: RollbackTarget, blamed: u64) -> AfterFailure {
    AfterFailure::RollBack(Rollback { to, blamed })
}

#[track_caller]
fn assert_decisions(run: Run, cases: &[(State, AfterFailure)]) {
    for (state, expected) in cases {
        assert_eq!(&decide(state, run), expected, "{}", state.summary());
    }
}

#[test]
fn a_change_that_breaks_a_healthy_node_goes_back_to_the_files_before_it_whoever_wrote_them() {
    let cases = [
        (State::empty(), back(PreviousFiles, 1)),
        (state_of(&[("one", Good)]), back(PreviousFiles, 2)),
        (state_of(&[("one", Good), ("two", Written)]), back(PreviousFiles, 3)),
        (state_of(&[("one", Good), ("two", Failed)]), back(PreviousFiles, 3)),
        // Someone had edited the generation's files, and the edits were working.
        (state_of(&[(BAD, Good)]), back(PreviousFiles, 2)),
        (state_of(&[(BAD, Written)]), back(PreviousFiles, 2)),
    ];
    assert_decisions(Run::ChangedHealthyNode, &cases);
}

#[test]
fn a_change_that_fails_on_an_unwell_node_goes_back_to_what_last_worked() {
    let cases = [
        (state_of(&[("one", Good)]), back(PreviousFiles, 2)),
        (state_of(&[("one", Good), ("two", Failed)]), back(LastGood(1), 3)),
        (state_of(&[("one", Good), ("two", Held)]), back(LastGood(1), 3)),
        (state_of(&[("one", Good), ("two", Good), ("three", Written)]), back(LastGood(2), 4)),
        // The files that fail are the current generation's, which never worked.
        (state_of(&[("one", Good), (BAD, Failed)]), back(LastGood(1), 2)),
    ];
    assert_decisions(Run::ChangedUnwellNode, &cases);
}

#[test]
fn a_change_stays_if_no_other_files_are_known_to_work() {
    let cases = [
        (State::empty(), KeepAndRetry),
        (state_of(&[("one", Written)]), KeepAndRetry),
        (state_of(&[("one", Failed)]), KeepAndRetry),
        (state_of(&[("one", Good), (BAD, Good)]), KeepAndRetry),
        (state_of(&[(BAD, Good), ("two", Failed)]), KeepAndRetry),
    ];
    assert_decisions(Run::ChangedUnwellNode, &cases);
}

#[test]
fn a_run_that_changed_nothing_rolls_back_only_a_generation_that_nobody_waited_for() {
    let cases = [
        (state_of(&[("one", Good), (BAD, Written)]), back(LastGood(1), 2)),
        (state_of(&[("one", Good), (BAD, Good)]), KeepAndRetry),
        (state_of(&[("one", Good), (BAD, Failed)]), KeepAndRetry),
        (state_of(&[("one", Good), (BAD, Held)]), KeepAndRetry),
        (state_of(&[(BAD, Written)]), KeepAndRetry),
        (state_of(&[(BAD, Good), (BAD, Written)]), KeepAndRetry),
    ];
    assert_decisions(Run::WroteNothing, &cases);
}

#[test]
fn a_clone_never_goes_back_to_the_files_of_another_machine() {
    let mut state = state_of(&[("one", Good)]);
    state.generations[0].machine = elsewhere();
    assert_eq!(decide(&state, Run::ChangedHealthyNode), KeepAndRetry);
    assert_eq!(decide(&state, Run::ChangedUnwellNode), KeepAndRetry);
}

#[test]
fn a_disk_that_comes_home_goes_back_to_this_machines_last_good_generation() {
    let mut state = state_of(&[("one", Good), (BAD, Good)]);
    state.generations[1].machine = elsewhere();
    assert_eq!(decide(&state, Run::ChangedUnwellNode), back(LastGood(1), 3));
}

#[test]
fn only_an_outage_of_the_api_server_excuses_the_config() {
    let state = state_of(&[("one", Good)]);
    for &code in Code::ALL {
        let findings = [Code::PlanNote.found("beside the point"), code.found("seen")];
        let is_outage = matches!(code, Code::ApiUnreachable | Code::ApiDns | Code::ApiUnwell);
        let expected = if is_outage { KeepAndReport(code.found("seen")) } else { back(PreviousFiles, 2) };
        assert_eq!(decide_with(&state, Run::ChangedHealthyNode, &findings), expected, "{code:?}");
    }
}

#[test]
fn an_outage_is_reported_even_by_a_run_that_changed_nothing() {
    let findings = [Code::ApiDns.found("no such name")];
    let decision = decide_with(&state_of(&[(BAD, Good)]), Run::WroteNothing, &findings);
    assert_eq!(decision, KeepAndReport(findings[0].clone()));
}

#[test]
fn only_a_kubelet_that_runs_may_be_waiting_for_its_api_server() {
    for &code in Code::ALL {
        assert_eq!(may_be_outage(&code.found("seen")), code == Code::KubeletUnhealthy, "{code:?}");
    }
}

fn failed_generation(number: u64) -> Generation {
    let set_aside = entries([(CLIENT_CERT, file("a key"))]);
    Generation { reason: Some("kubelet exits".into()), set_aside, ..generation(number, BAD, Failed) }
}

#[test]
fn an_undone_change_enters_the_history_and_is_blamed_only_if_the_node_recovered() {
    for (has_recovered, outcome) in [(true, RolledBack), (false, Undone)] {
        let mut state = state_of(&[("one", Good)]);
        state.pending = pending(Entries::new(), false);
        record_rollback(&mut state, &failed_generation(2), &Rollback { to: PreviousFiles, blamed: 2 }, has_recovered);

        assert!(state.pending.is_none());
        assert_eq!(state.current, Some(1));
        assert_eq!(state.generations[0].outcome, Good);
        let recorded = state.generation(2).unwrap();
        assert_eq!(recorded.outcome, outcome);
        assert_eq!(recorded.reason.as_deref(), Some("kubelet exits"));
        assert_eq!(recorded.set_aside, Entries::new());
    }
}

#[test]
fn a_blamed_current_generation_is_marked_in_place_and_keeps_what_it_set_aside() {
    for (has_recovered, outcome) in [(true, RolledBack), (false, Undone)] {
        let mut state = state_of(&[("one", Good), (BAD, Written)]);
        let set_aside = entries([(CLIENT_CERT, file("an older key"))]);
        state.generations[1].set_aside = set_aside.clone();
        state.pending = pending(Entries::new(), false);
        record_rollback(&mut state, &failed_generation(3), &Rollback { to: LastGood(1), blamed: 2 }, has_recovered);

        assert!(state.pending.is_none());
        assert_eq!(state.generations.len(), 2);
        let blamed = state.generation(2).unwrap();
        assert_eq!(blamed.outcome, outcome);
        assert_eq!(blamed.reason.as_deref(), Some("kubelet exits"));
        assert_eq!(blamed.set_aside, set_aside);
    }
}

#[test]
fn a_first_apply_that_is_rolled_back_is_remembered_but_not_current() {
    let mut state = State::empty();
    record_rollback(&mut state, &failed_generation(1), &Rollback { to: PreviousFiles, blamed: 1 }, true);
    assert_eq!(state.current, None);
    assert_eq!(state.generations[0].outcome, RolledBack);
}

#[test]
fn a_rollback_is_reported_with_the_evidence_and_remedy_of_its_cause() {
    let cause = Code::UnitCrashLoop.found("kubelet exits").evidence("unknown flag").remedy("Remove the flag.");
    let finding = rolled_back(&Rollback { to: LastGood(1), blamed: 2 }, &cause);
    assert_eq!(finding.code, Code::RolledBack);
    assert_eq!(finding.summary, "generation 2 was rolled back: kubelet exits");
    assert_eq!(finding.evidence, ["unknown flag"]);
    assert_eq!(finding.remedy, "Remove the flag.");
}

#[test]
fn a_rollback_that_did_not_help_is_reported_as_its_cause_with_both_failures() {
    let cause = Code::UnitCrashLoop.found("kubelet exits.").evidence("no cgroups");
    let finding = no_better_after_rollback(&cause, "it exits again");
    assert_eq!(finding.code, Code::UnitCrashLoop);
    assert_eq!(finding.summary, "kubelet exits; the earlier files are back, but the node is not well with them either");
    assert_eq!(finding.evidence, ["no cgroups", "it exits again"]);
}

#[test]
fn a_generation_is_not_blamed_if_the_last_good_one_turns_out_no_better() {
    let mut state = state_of(&[("one", Good), ("two", Failed)]);
    let rollback = Rollback { to: LastGood(1), blamed: 3 };
    record_rollback(&mut state, &failed_generation(3), &rollback, true);
    withdraw_blame(&mut state, &rollback);
    let outcomes: Vec<_> = state.generations.iter().map(|generation| generation.outcome).collect();
    assert_eq!(outcomes, [Good, Failed, Undone]);
}
