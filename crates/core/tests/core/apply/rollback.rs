//! Which generation `rollback` returns to, and what it writes into the history.

use super::{
    CLIENT_CERT, DROP_IN, OUTCOMES, changes_on, elsewhere, entries, file, generation, here, machine, now, state_of,
};
use nodestrap_core::apply::changes::Changes;
use nodestrap_core::apply::rollback::{awaits_join, checkpoints_for, choose_target, repeat};
use nodestrap_core::model::error::is_bad_input;
use nodestrap_core::model::{args::Args, paths};
use nodestrap_core::state::Outcome::{Failed, Good, RolledBack, Withdrawn, Written};
use nodestrap_core::state::{Entries, Entry, Generation, Machine, State};
use serde_json::json;

/// The number of the generation that is chosen on the machine `here()`, if any is.
fn chosen(state: &State, number: Option<u64>) -> Option<u64> {
    choose_target(state, number, &here()).ok().map(|target| target.number)
}

#[track_caller]
fn assert_refused(state: &State, number: Option<u64>, on: &Machine, said: &str) {
    let error = choose_target(state, number, on).unwrap_err();
    assert!(is_bad_input(&error), "{error}");
    assert!(error.to_string().contains(said), "{error}");
}

#[test]
fn a_rollback_takes_the_newest_earlier_generation_that_is_good() {
    for outcome in OUTCOMES {
        let state = state_of(&[("one", Good), ("two", outcome), ("three", Good)]);
        let expected = if outcome == Good { 2 } else { 1 };
        assert_eq!(chosen(&state, None), Some(expected), "{outcome:?}");
    }
}

#[test]
fn a_rollback_does_not_return_to_an_unproven_mistake_that_was_corrected() {
    let state = state_of(&[("zero", Good), ("right", Good), ("typo", Written), ("right", Good)]);
    assert_eq!(chosen(&state, None), Some(1));
    let state = state_of(&[("right", Good), ("typo", Written), ("right", Good)]);
    assert_refused(&state, None, &here(), "give the number of one");
}

#[test]
fn an_untried_generation_is_taken_where_nothing_worked_before_it() {
    assert_eq!(chosen(&state_of(&[("one", Written), ("two", Written), ("three", Written)]), None), Some(2));
    assert_eq!(chosen(&state_of(&[("one", Written), ("two", Good)]), None), Some(1));

    let mut cloned = state_of(&[("one", Good), ("two", Written), ("three", Written)]);
    cloned.generations[0].machine = elsewhere();
    assert_eq!(chosen(&cloned, None), Some(2));
}

#[test]
fn a_rollback_passes_over_a_generation_with_the_current_files() {
    let state = state_of(&[("one", Good), ("two", Good), ("two", Good)]);
    assert_eq!(chosen(&state, None), Some(1));
}

#[test]
fn a_second_rollback_goes_further_back() {
    let mut state = state_of(&[("one", Good), ("two", Good), ("three", Good), ("two", Good)]);
    state.generations[3].restores = Some(2);
    assert_eq!(chosen(&state, None), Some(1));
}

#[test]
fn a_repeat_counts_as_old_as_the_generation_that_it_repeats() {
    let mut state = state_of(&[("one", Good), ("two", Good), ("one", Good), ("two", Good)]);
    state.generations[2].restores = Some(1);
    state.generations[3].restores = Some(2);
    assert_eq!(chosen(&state, None), Some(3));
}

#[test]
fn a_generation_is_not_earlier_than_its_own_repeat() {
    let mut state = state_of(&[("one", Good), ("two", Good)]);
    state.generations[1].restores = Some(1);
    assert_eq!(chosen(&state, None), None);
}

#[test]
fn a_number_takes_that_generation_whatever_came_of_it() {
    for outcome in OUTCOMES {
        let state = state_of(&[("one", outcome), ("two", Good), ("three", Good)]);
        assert_eq!(chosen(&state, Some(1)), Some(1), "{outcome:?}");
    }
}

#[test]
fn a_rollback_with_nowhere_to_go_is_bad_input() {
    let state = state_of(&[("one", Failed), ("two", Good)]);
    assert_refused(&State::empty(), None, &here(), "no generation to roll back from");
    assert_refused(&state, None, &here(), "no earlier generation that worked");
    assert_refused(&state, Some(99), &here(), "no generation 99");
}

#[test]
fn a_generation_of_another_machine_is_refused() {
    let said = "generation 1 was made on another machine";
    let mut state = state_of(&[("one", Good), ("two", Good)]);
    assert_refused(&state, None, &elsewhere(), said);

    // The firmware tells nothing here, but the current generation does.
    state.generations[0].machine = elsewhere();
    assert_refused(&state, Some(1), &machine(None, None), said);
}

#[test]
fn a_repeat_has_the_targets_files_with_a_number_time_and_changes_of_its_own() {
    let state = state_of(&[("one", RolledBack), ("two", Good)]);
    let mut target = state.generations[0].clone();
    target.reason = Some("kubelet exits".into());
    target.set_aside = entries([(CLIENT_CERT, file("older"))]);
    let disk = entries([(CLIENT_CERT, file("newer"))]);
    let changes = changes_on(&disk, &state, &target.files, &entries([(CLIENT_CERT, Entry::Absent)]));
    let repeated = repeat(&state, &target, &changes, now());

    assert_eq!(repeated.files, target.files);
    assert_eq!(repeated.sources, ["one.toml"]);
    assert_eq!(repeated.number, 3);
    assert_eq!(repeated.time, now().time);
    assert_eq!(repeated.boot_id, now().boot_id);
    assert_eq!(repeated.changed, [DROP_IN, CLIENT_CERT]);
    assert_eq!(repeated.set_aside, disk);
    assert_eq!(repeated.outcome, Written);
    assert_eq!(repeated.reason, None);
    assert_eq!(repeated.restores, Some(1));
    assert_eq!(repeated.nodestrap_version.as_deref(), Some(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_repeat_of_a_repeat_names_the_first_generation() {
    let target = Generation { restores: Some(1), ..generation(3, "one", Good) };
    let repeated = repeat(&State::empty(), &target, &Changes::default(), now());
    assert_eq!(repeated.restores, Some(1));
}

fn rolled_back_to_first(state: &State) -> State {
    let repeated = repeat(state, &state.generations[0], &Changes::default(), now());
    state.committed(repeated, &Entries::new())
}

#[test]
fn the_generation_that_is_left_is_withdrawn_unless_it_broke_the_node() {
    for outcome in OUTCOMES {
        let state = rolled_back_to_first(&state_of(&[("one", Good), ("two", outcome)]));
        let expected = if outcome == RolledBack { RolledBack } else { Withdrawn };
        assert_eq!(state.generations[1].outcome, expected, "{outcome:?}");
        assert_eq!(state.generations[0].outcome, Good);
    }
}

#[test]
fn a_rollback_to_the_same_files_withdraws_nothing() {
    let state = rolled_back_to_first(&state_of(&[("one", Good), ("one", Good)]));
    assert_eq!(state.generations[1].outcome, Good);
}

/// Whether a kubelet with this command line awaits a join, on a disk that has only paths that start with "/here".
fn is_awaited(target: &Generation, command_line: &str) -> bool {
    let args = Args::parse(command_line.split_whitespace().map(String::from).collect::<Vec<_>>());
    awaits_join(target, &args, &json!({}), &|path| path.starts_with("/here"))
}

#[test]
fn a_rollback_leaves_kubelet_alone_until_a_join_has_brought_its_config_and_a_login() {
    let cases = [
        ("--config=/to-come", true),
        ("--config=/here", false),
        ("--config=/etc/%H.yaml", false),
        ("--bootstrap-kubeconfig=/to-come --kubeconfig=/to-come", true),
        ("--bootstrap-kubeconfig=/here --kubeconfig=/to-come", false),
        ("--bootstrap-kubeconfig=/removed --kubeconfig=/here", false),
        ("", false),
    ];
    for (command_line, awaits) in cases {
        assert_eq!(is_awaited(&generation(1, "one", Written), command_line), awaits, "{command_line}");
        assert!(!is_awaited(&generation(1, "one", Good), command_line), "{command_line}");
    }
}

#[test]
fn a_unit_of_our_own_awaits_a_join_while_it_has_neither_a_cluster_nor_static_pods() {
    let mut target = generation(1, "one", Written);
    target.files.insert(paths::KUBELET_UNIT.into(), target.files[DROP_IN].clone());
    assert!(is_awaited(&target, ""));
    assert!(!is_awaited(&target, "--kubeconfig=/here"));
    assert!(!is_awaited(&target, "--pod-manifest-path=/here"));
}

#[test]
fn the_checkpoints_that_come_back_are_those_from_when_the_target_was_left() {
    let saved = |text| entries([("/var/lib/kubelet/cpu_manager_state", file(text))]);
    let mut state = state_of(&[("1.32", Good), ("1.32, other labels", Good), ("1.33", Good), ("1.34", Good)]);
    state.generations[2].checkpoints = saved("of 1.32");
    state.generations[3].checkpoints = saved("of 1.33");
    let of = |index: usize| checkpoints_for(&state, &state.generations[index]);
    assert_eq!([of(0), of(1), of(2), of(3)], [saved("of 1.32"), saved("of 1.32"), saved("of 1.33"), Entries::new()]);

    let reopened = State::parse(&state.to_bytes().unwrap()).unwrap();
    assert_eq!(reopened.generations[3].checkpoints, saved("of 1.33"));
}
