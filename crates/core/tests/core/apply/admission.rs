//! Which proposals are refused before anything is written.

use super::{OUTCOMES, changes_on, generation, state_of};
use nodestrap_core::apply::admission::{Invocation, admit, rolled_back_generation};
use nodestrap_core::apply::changes::Changes;
use nodestrap_core::apply::proposal::Proposal;
use nodestrap_core::model::finding::{Code, Severity};
use nodestrap_core::model::version::Version;
use nodestrap_core::state::Outcome::{Good, RolledBack, Undone, Withdrawn, Written};
use nodestrap_core::state::{Entries, State};

const BY_HAND: Invocation = Invocation { is_live: true, is_forced: false, is_unattended: false };
const AT_BOOT: Invocation = Invocation { is_unattended: true, ..BY_HAND };
const FORCED: Invocation = Invocation { is_forced: true, ..BY_HAND };
const BELOW_ROOT: Invocation = Invocation { is_live: false, ..BY_HAND };

/// A proposal to write a drop-in with this text.
fn proposal(text: &str) -> Proposal {
    let generation = generation(9, text, Written);
    let changes = changes_on(&Entries::new(), &State::empty(), &generation.files, &Entries::new());
    Proposal { generation, changes, notes: Vec::new(), upgrade: Default::default() }
}

#[test]
fn the_first_error_among_the_notes_refuses_a_live_run_even_by_force() {
    let missing = Code::UnitMissing.found("no unit");
    let notes = vec![Code::PlanNote.found("a warning"), missing.clone(), Code::NodeadmEnabled.found("a rival")];
    let proposal = Proposal { notes, ..proposal("one") };
    for invocation in [BY_HAND, AT_BOOT, FORCED] {
        assert_eq!(admit(&proposal, &State::empty(), invocation), Err(missing.clone()));
    }
}

#[test]
fn below_a_root_only_an_enabled_nodeadm_refuses() {
    let mut proposal = proposal("one");
    proposal.notes.push(Code::UnitMissing.found("no unit"));
    assert_eq!(admit(&proposal, &State::empty(), BELOW_ROOT), Ok(()));

    let rival = Code::NodeadmEnabled.found("a rival");
    proposal.notes.push(rival.clone());
    assert_eq!(admit(&proposal, &State::empty(), BELOW_ROOT), Err(rival));
}

#[test]
fn a_warning_refuses_nothing() {
    let notes = vec![Code::NodeadmEnabled.found("a rival").severity(Severity::Warning)];
    let proposal = Proposal { notes, ..proposal("one") };
    for invocation in [BY_HAND, BELOW_ROOT] {
        assert_eq!(admit(&proposal, &State::empty(), invocation), Ok(()));
    }
}

#[test]
fn rolled_back_files_need_force_and_withdrawn_ones_an_operator() {
    for outcome in OUTCOMES {
        let state = state_of(&[("two", outcome), ("one", Good)]);
        let is_refused = |invocation| admit(&proposal("two"), &state, invocation).is_err();
        assert_eq!(is_refused(BY_HAND), outcome == RolledBack, "{outcome:?}");
        assert_eq!(is_refused(BELOW_ROOT), outcome == RolledBack, "{outcome:?}");
        assert_eq!(is_refused(AT_BOOT), matches!(outcome, RolledBack | Withdrawn), "{outcome:?}");
        assert!(!is_refused(FORCED), "{outcome:?}");
        assert!(!is_refused(Invocation { is_forced: true, ..AT_BOOT }), "{outcome:?}");
    }
}

#[test]
fn a_refusal_names_the_generation_and_why_it_was_left() {
    let mut state = state_of(&[("one", Good), ("two", RolledBack), ("three", Withdrawn)]);
    state.generations[1].reason = Some("kubelet exits".into());

    let broken = admit(&proposal("two"), &state, AT_BOOT).unwrap_err();
    assert_eq!(broken.code, Code::GenerationRejected);
    assert_eq!(broken.summary, "this config was rolled back as generation 2, and is not tried again: kubelet exits");

    let withdrawn = admit(&proposal("three"), &state, AT_BOOT).unwrap_err();
    assert!(withdrawn.summary.ends_with("generation 3, and is not tried again: `nodestrap rollback` was run"));
}

#[test]
fn other_files_are_admitted_after_a_rollback() {
    let state = state_of(&[("one", RolledBack)]);
    assert_eq!(admit(&proposal("two"), &state, AT_BOOT), Ok(()));
}

#[test]
fn rolled_back_files_are_tried_again_with_another_kubelet() {
    let mut state = state_of(&[("one", RolledBack)]);
    state.generations[0].runtime.kubelet_version = Version::parse("1.34.1");
    for (version, is_admitted) in [("1.34.1", false), ("1.34.2", true)] {
        let mut proposal = proposal("one");
        proposal.generation.runtime.kubelet_version = Version::parse(version);
        assert_eq!(admit(&proposal, &state, BY_HAND).is_ok(), is_admitted, "{version}");
    }
}

#[test]
fn rolled_back_files_that_are_in_place_anyway_are_admitted() {
    let state = state_of(&[("one", RolledBack)]);
    let proposal = Proposal { changes: Changes::default(), ..proposal("one") };
    assert_eq!(admit(&proposal, &state, AT_BOOT), Ok(()));
}

#[test]
fn the_latest_try_of_the_same_files_decides() {
    let mended = state_of(&[("one", RolledBack), ("one", Good), ("two", Good)]);
    assert_eq!(admit(&proposal("one"), &mended, BY_HAND), Ok(()));

    let broken = state_of(&[("one", Good), ("one", RolledBack), ("two", Good)]);
    assert!(admit(&proposal("one"), &broken, BY_HAND).is_err());
}

#[test]
fn the_rolled_back_generation_is_the_latest_with_the_same_files() {
    let proposed = generation(9, "one", Written);
    let number_in = |state: State| rolled_back_generation(&state, &proposed).map(|old| old.number);
    assert_eq!(number_in(state_of(&[("one", RolledBack), ("one", RolledBack), ("two", Good)])), Some(2));
    assert_eq!(number_in(state_of(&[("one", RolledBack), ("one", Undone)])), None);
    assert_eq!(number_in(state_of(&[("two", RolledBack)])), None);
    for outcome in OUTCOMES {
        assert_eq!(number_in(state_of(&[("one", outcome)])).is_some(), outcome == RolledBack, "{outcome:?}");
    }
}
