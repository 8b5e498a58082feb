//! How the state keeps generations and originals, and how it tells machines apart.

use super::{
    CLIENT_CERT, DROP_IN, Files, OUTCOMES, elsewhere, entries, file, generation, here, link, machine, pending, state_of,
};
use nodestrap_core::apply::history::{differences, predecessor};
use nodestrap_core::facts::Originals;
use nodestrap_core::model::paths::{CONTAINERD_CONFIG, KUBECONFIG};
use nodestrap_core::model::version::Version;
use nodestrap_core::state::Outcome::{Failed, Good, Held, RolledBack, Written};
use nodestrap_core::state::{Entries, Entry, Generation, State};
use serde_json::json;

fn numbers(state: &State) -> Vec<u64> {
    state.generations.iter().map(|generation| generation.number).collect()
}

#[test]
fn the_instance_id_tells_machines_apart_and_else_the_dmi_uuid() {
    let cases = [
        (machine(Some("i-1"), Some("a")), machine(Some("i-1"), Some("b")), false),
        (machine(Some("i-1"), Some("a")), machine(Some("i-2"), Some("a")), true),
        (machine(Some("i-1"), Some("a")), machine(None, Some("b")), true),
        (machine(Some("i-1"), Some("a")), machine(None, Some("a")), false),
        (machine(None, Some("a")), machine(None, Some("b")), true),
        (machine(Some("i-1"), None), machine(None, Some("a")), false),
        (machine(None, None), machine(None, None), false),
    ];
    for (one, other, differ) in cases {
        assert_eq!(one.differs_from(&other), differ, "{one:?} from {other:?}");
        assert_eq!(other.differs_from(&one), differ, "{other:?} from {one:?}");
    }
}

#[test]
fn a_clone_has_no_current_generation_of_its_own() {
    let state = state_of(&[("one", Good)]);
    assert!(state.current_on(&here()).is_some());
    assert!(!state.is_cloned_onto(&here()));
    assert!(state.current_on(&elsewhere()).is_none());
    assert!(state.is_cloned_onto(&elsewhere()));
    assert!(!State::empty().is_cloned_onto(&elsewhere()));
}

#[test]
fn the_current_generation_need_not_be_the_newest() {
    let mut state = state_of(&[("one", Good), ("two", Good), ("three", RolledBack)]);
    state.current = Some(2);
    assert_eq!(state.current().unwrap().number, 2);
    assert_eq!(state.current_mut().unwrap().number, 2);
    assert_eq!(state.next_number(), 4);
}

#[test]
fn numbers_count_from_one_and_go_on_after_pruning() {
    assert_eq!(State::empty().next_number(), 1);
    let state = State { generations: vec![generation(14, "one", Good)], ..State::empty() };
    assert_eq!(state.next_number(), 15);
}

#[test]
fn only_the_current_generations_paths_are_managed() {
    let mut state = state_of(&[("one", Good)]);
    assert!(state.manages(DROP_IN));
    assert!(!state.manages(KUBECONFIG));
    state.current = None;
    assert!(!state.manages(DROP_IN));
}

#[test]
fn the_last_good_generation_is_the_newest_of_this_machine() {
    let mut state = state_of(&[("one", Good), ("two", Good), ("three", Good), ("four", Written)]);
    state.generations[2].machine = elsewhere();
    assert_eq!(state.last_good(&here()).unwrap().number, 2);
    assert_eq!(state.last_good(&elsewhere()).unwrap().number, 3);
}

#[test]
fn ten_generations_are_kept() {
    let mut state = state_of(&[("same", Good); 9]);
    state.record(generation(10, "same", Good));
    assert_eq!(numbers(&state), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    state.record(generation(11, "same", Good));
    assert_eq!(numbers(&state), [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
}

#[test]
fn pruning_spares_the_current_generation_and_the_last_good_one() {
    let mut state = state_of(&[("same", Failed); 10]);
    state.generations[0].outcome = Good;
    state.current = Some(2);
    state.record(generation(11, "same", Failed));
    assert_eq!(numbers(&state), [1, 2, 4, 5, 6, 7, 8, 9, 10, 11]);
}

#[test]
fn pruning_does_not_spare_another_machines_good_generation() {
    let mut state = state_of(&[("same", Failed); 10]);
    state.generations[0].outcome = Good;
    state.record(Generation { machine: elsewhere(), ..generation(11, "same", Failed) });
    assert_eq!(numbers(&state), [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
}

#[test]
fn a_commit_makes_the_generation_current_and_ends_the_pending_change() {
    let state = State { pending: pending(Entries::new(), false), ..state_of(&[("one", Good)]) };
    let next = state.committed(generation(2, "two", Good), &Entries::new());
    assert_eq!(next.current, Some(2));
    assert_eq!(numbers(&next), [1, 2]);
    assert!(next.pending.is_none());
}

#[test]
fn the_generation_that_a_commit_replaces_may_be_pruned_by_it() {
    let state = State { current: Some(1), ..state_of(&[("same", Failed); 10]) };
    let next = state.committed(generation(11, "new", Good), &Entries::new());
    assert_eq!(numbers(&next), [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
}

#[test]
fn what_a_commit_first_writes_or_sets_aside_becomes_an_original() {
    let set_aside = entries([(CLIENT_CERT, link("old.pem"))]);
    let found = entries([(DROP_IN, file("theirs")), (CLIENT_CERT, link("old.pem")), (KUBECONFIG, Entry::Absent)]);
    let next = State::empty().committed(Generation { set_aside, ..generation(1, "one", Good) }, &found);
    assert_eq!(next.originals, entries([(DROP_IN, file("theirs")), (CLIENT_CERT, link("old.pem"))]));
}

#[test]
fn a_later_commit_keeps_the_first_originals() {
    let originals = entries([(DROP_IN, file("theirs")), (CLIENT_CERT, link("old.pem"))]);
    let state = State { originals, ..state_of(&[("one", Good)]) };
    let next = state.committed(generation(2, "two", Good), &entries([(DROP_IN, file("one"))]));
    assert_eq!(next.originals, state.originals);
}

#[test]
fn a_path_that_leaves_the_plan_loses_its_original_unless_it_is_set_aside() {
    let state = State { originals: entries([(DROP_IN, file("theirs"))]), ..state_of(&[("one", Good)]) };
    let found = entries([(DROP_IN, file("one"))]);
    let given_back = Generation { files: Files::new(), ..generation(2, "two", Good) };
    let set_aside = Generation { set_aside: found.clone(), ..given_back.clone() };
    assert_eq!(state.committed(given_back, &found).originals, Entries::new());
    assert_eq!(state.committed(set_aside, &found).originals, state.originals);
}

#[test]
fn the_planner_sees_the_originals_and_else_what_a_pending_change_found() {
    let originals = entries([(DROP_IN, file("theirs")), (KUBECONFIG, Entry::Absent)]);
    let before = entries([(DROP_IN, file("one")), (CONTAINERD_CONFIG, file("untouched"))]);
    let state = State { originals, pending: pending(before, false), ..State::empty() };
    let expected = Originals::from([
        (DROP_IN.to_owned(), Some(b"theirs".to_vec())),
        (KUBECONFIG.to_owned(), None),
        (CONTAINERD_CONFIG.to_owned(), Some(b"untouched".to_vec())),
    ]);
    assert_eq!(state.originals(), expected);
}

#[test]
fn a_run_without_changes_updates_the_outcome_of_a_generation_that_was_never_good() {
    for outcome in OUTCOMES.into_iter().filter(|outcome| *outcome != Good) {
        let mut state = state_of(&[("one", outcome)]);
        let seen = Generation { reason: Some("kubelet exits".into()), ..generation(2, "one", Failed) };
        let is_news = state.update_current(seen);
        assert!(is_news, "{outcome:?}");
        assert_eq!(numbers(&state), [1]);
        assert_eq!(state.generations[0].outcome, Failed);
        assert_eq!(state.generations[0].reason.as_deref(), Some("kubelet exits"));
    }
}

#[test]
fn a_good_generation_stays_good_unless_it_returns_to_a_warm_pool() {
    for outcome in OUTCOMES {
        let mut state = state_of(&[("one", Good)]);
        let seen = Generation { reason: Some("seen".into()), ..generation(2, "one", outcome) };
        let is_news = state.update_current(seen);
        assert_eq!(is_news, outcome == Held, "{outcome:?}");
        assert_eq!(state.generations[0].outcome, if outcome == Held { Held } else { Good });
    }
}

#[test]
fn a_run_without_changes_notes_the_machine_and_the_runtime_as_they_are_now() {
    let mut state = state_of(&[("one", Good)]);
    let mut seen = generation(2, "one", Good);
    seen.machine.dmi_uuid = Some("new-uuid".into());
    seen.runtime.name = "worker".into();
    let is_news = state.update_current(seen.clone());
    assert!(is_news);
    assert_eq!(state.generations[0].machine, seen.machine);
    assert_eq!(state.generations[0].runtime.name, "worker");
}

#[test]
fn there_is_nothing_to_update_before_the_first_apply() {
    let mut state = State::empty();
    let is_news = state.update_current(generation(1, "one", Good));
    assert!(!is_news);
    assert!(state.generations.is_empty());
}

#[test]
fn the_summary_marks_the_current_generation_and_shows_no_file() {
    let mut state = state_of(&[("one", Good), ("two", RolledBack)]);
    state.current = Some(1);
    state.generations[1].changed = vec![DROP_IN.into()];
    state.generations[1].reason = Some("kubelet exits".into());
    state.generations[1].restores = Some(1);
    state.generations[1].nodestrap_version = Some("0.1.0".into());
    state.generations[1].runtime.kubelet_version = Some(Version::new(1, 34, 3));
    let second = json!({
        "number": 2,
        "current": false,
        "time": "1970-01-01T00:00:00Z",
        "boot-id": "earlier-boot",
        "sources": ["two.toml"],
        "changed": [DROP_IN],
        "verdict": "rolled-back",
        "reason": "kubelet exits",
        "restores": 1,
        "versions": {"nodestrap": "0.1.0", "kubelet": "1.34.3", "containerd": null},
    });
    let summary = state.summary();
    assert_eq!(summary["generations"][0]["current"], true);
    assert_eq!(summary["generations"][1], second);
}

#[test]
fn credentials_that_were_set_aside_outlive_their_generation_and_are_listed_newest_first() {
    let named = |text: &str| entries([(CLIENT_CERT, file(text))]);
    let mut state = state_of(&[("one", Written), ("two", Written), ("three", Written)]);
    state.generations[0].set_aside = named("oldest");
    state.generations[1].set_aside = named("another machine's");
    state.generations[1].machine = elsewhere();
    for number in 4..30 {
        state = state.committed(generation(number, "later", Written), &Entries::new());
    }
    state =
        state.committed(Generation { set_aside: named("newest"), ..generation(30, "moved", Written) }, &Entries::new());

    assert_eq!(numbers(&state)[0], 21);
    let listed: Vec<Entries> = state.set_aside_credentials(&here()).cloned().collect();
    assert_eq!(listed, [named("newest"), named("oldest")]);
}

#[test]
fn no_more_than_ten_sets_of_credentials_outlive_their_generation() {
    let mut state = State::empty();
    for number in 1..=25 {
        let set_aside = entries([(CLIENT_CERT, file(&number.to_string()))]);
        state = state.committed(Generation { set_aside, ..generation(number, "any", Written) }, &Entries::new());
    }
    assert_eq!(state.older_credentials.len(), 10);
    assert_eq!(state.older_credentials[0].files[CLIENT_CERT], file("6"));
}

#[test]
fn a_generation_is_compared_with_the_last_one_that_stayed() {
    let state = state_of(&[("one", Good), ("two", RolledBack), ("three", Failed), ("four", Good)]);
    let compared_with = |generation| predecessor(&state, generation).map(|earlier| earlier.number);
    let numbers: Vec<Option<u64>> = state.generations.iter().map(compared_with).collect();
    assert_eq!(numbers, [None, Some(1), Some(1), Some(3)]);
}

#[test]
fn a_diff_runs_from_the_earlier_file_or_the_machines_own_to_the_later_one() {
    let mut state = state_of(&[("one", Good), ("two", Good), ("two", Good), ("unused", Good)]);
    state.originals = entries([(DROP_IN, file("theirs"))]);
    state.generations[3].files = Files::new();
    state.generations[3].set_aside = entries([(CLIENT_CERT, file("key"))]);
    let diff = |number: u64| -> Vec<(Entry, Entry)> {
        let changes = differences(&state, state.generation(number - 1), state.generation(number).unwrap());
        changes.into_iter().map(|change| (change.before, change.after)).collect()
    };
    assert_eq!(diff(1), [(file("theirs"), file("one"))]);
    assert_eq!(diff(2), [(file("one"), file("two"))]);
    assert_eq!(diff(3), []);
    assert_eq!(diff(4), [(file("two"), file("theirs"))]);
}
