//! Which builds stay in the store.

use super::build;
use crate::apply::state_of;
use nodestrap_core::components::Component::{Containerd, Runc};
use nodestrap_core::components::retention::{Reason, reasons};
use nodestrap_core::state::Outcome::{self, Good, RolledBack};
use nodestrap_core::state::State;
use std::collections::BTreeSet;

/// A history in which each generation has other files, and this version of containerd.
fn history(versions: &[(&str, Outcome)]) -> State {
    let texts: Vec<String> = (0..versions.len()).map(|index| index.to_string()).collect();
    let generations: Vec<_> =
        texts.iter().zip(versions).map(|(text, (_, outcome))| (text.as_str(), *outcome)).collect();
    let mut state = state_of(&generations);
    for (generation, (version, _)) in state.generations.iter_mut().zip(versions) {
        generation.runtime.components = vec![build(Containerd, version)];
    }
    state
}

fn kept_for(state: &State, version: &str) -> Vec<Reason> {
    reasons(&build(Containerd, version), state, &BTreeSet::new())
}

#[test]
fn the_version_before_an_upgrade_stays_through_later_changes() {
    let state = history(&[("2.1.1", Good), ("2.1.2", Good), ("2.1.3", Good), ("2.1.3", Good), ("2.1.3", Good)]);
    assert_eq!(kept_for(&state, "2.1.3"), [Reason::Current]);
    assert_eq!(kept_for(&state, "2.1.2"), [Reason::Rollback]);
    assert_eq!(kept_for(&state, "2.1.1"), []);
}

#[test]
fn a_version_that_broke_the_node_does_not_take_the_place_of_one_that_worked() {
    let state = history(&[("2.1.1", Good), ("2.1.9", RolledBack), ("2.1.3", Good)]);
    assert_eq!(kept_for(&state, "2.1.1"), [Reason::Rollback]);
    assert_eq!(kept_for(&state, "2.1.9"), []);
}

#[test]
fn a_shim_in_use_keeps_any_version() {
    let old = build(Containerd, "1.6.0");
    assert_eq!(reasons(&old, &history(&[("2.1.3", Good)]), &BTreeSet::from([old.clone()])), [Reason::Shim]);
}

#[test]
fn what_was_fetched_ahead_stays_until_the_node_is_past_it() {
    let state = history(&[("2.1.3", Good)]);
    assert_eq!(kept_for(&state, "2.2.0"), [Reason::FetchedAhead]);
    assert_eq!(kept_for(&state, "2.1.2"), []);
    assert_eq!(reasons(&build(Runc, "1.3.0"), &state, &BTreeSet::new()), [Reason::FetchedAhead]);
}
