//! The difference between a made-up disk and the files that are wanted.

use super::{
    CLIENT_CERT, DROP_IN, Files, changes_on, drop_in, entries, file, file_with, finding_in, link, managed, state_of,
};
use anyhow::anyhow;
use nodestrap_core::apply::changes::{Changes, drift, is_edit_of_pending};
use nodestrap_core::model::finding::Code;
use nodestrap_core::model::paths::{CONTAINERD, CONTAINERD_CONFIG, KUBECONFIG, KUBELET, KUBELET_UNIT};
use nodestrap_core::state::{Entries, Entry, ManagedFile, Outcome, State};
use std::collections::BTreeSet;

/// A state whose current generation wrote "one" to the drop-in.
fn applied() -> State {
    state_of(&[("one", Outcome::Good)])
}

/// The changes from a drop-in that is `actual` to one that holds `wanted`.
fn drop_in_changes(state: &State, actual: Entry, wanted: &str) -> Changes {
    changes_on(&entries([(DROP_IN, actual)]), state, &drop_in(wanted), &Entries::new())
}

fn one_file(path: &str) -> Files {
    Files::from([(path.to_owned(), managed("text", KUBELET))])
}

fn only(name: &str) -> BTreeSet<String> {
    BTreeSet::from([name.to_owned()])
}

#[test]
fn a_file_is_met_by_its_contents_and_mode_and_by_its_owner_if_it_names_one() {
    let owned = |owner| file_with("a", 0o644, Some(owner));
    let cases = [
        (file("a"), owned((1, 2)), true),
        (file("a"), file("b"), false),
        (file("a"), file_with("a", 0o600, None), false),
        (file(""), Entry::Absent, false),
        (file("a"), link("a"), false),
        (owned((1, 2)), owned((1, 2)), true),
        (owned((1, 2)), owned((1, 3)), false),
        (Entry::Absent, Entry::Absent, true),
        (Entry::Absent, link("a"), false),
        (link("a"), link("a"), true),
        (link("a"), link("b"), false),
    ];
    for (wanted, actual, is_met) in cases {
        assert_eq!(wanted.is_met_by(&actual), is_met, "{wanted:?} by {actual:?}");
    }
}

#[test]
fn only_a_file_has_contents_and_a_mode() {
    assert_eq!(file("a").contents(), Some("a".as_bytes()));
    assert_eq!(file("a").mode(), Some(0o644));
    for entry in [Entry::Absent, link("a")] {
        assert_eq!(entry.contents(), None);
        assert_eq!(entry.mode(), None);
    }
}

#[test]
fn only_files_that_differ_are_written_and_only_their_units_restart() {
    let mut wanted = drop_in("one");
    wanted.insert(CONTAINERD_CONFIG.into(), managed("new", CONTAINERD));
    let disk = entries([(DROP_IN, file_with("one", 0o644, Some((0, 0)))), (CONTAINERD_CONFIG, file("old"))]);
    let changes = changes_on(&disk, &applied(), &wanted, &Entries::new());

    assert_eq!(changes.paths(), [CONTAINERD_CONFIG]);
    assert_eq!(changes.writes(), entries([(CONTAINERD_CONFIG, file("new"))]));
    assert_eq!(changes.restarts, only(CONTAINERD));
    assert_eq!(changes.found, disk);
    assert_eq!(changes.credentials, Entries::new());
    assert_eq!(changes.set_aside(), Entries::new());
}

#[test]
fn a_file_that_leaves_the_plan_is_removed_or_given_back() {
    let mut state = applied();
    let disk = entries([(DROP_IN, file("one"))]);
    let removal = changes_on(&disk, &state, &Files::new(), &Entries::new());
    assert_eq!(removal.writes(), entries([(DROP_IN, Entry::Absent)]));
    assert_eq!(removal.restarts, only(KUBELET));

    state.originals = entries([(DROP_IN, file("theirs"))]);
    let giving_back = changes_on(&disk, &state, &Files::new(), &Entries::new());
    assert_eq!(giving_back.writes(), state.originals);
}

#[test]
fn a_wanted_file_wins_over_a_credential_and_a_credential_over_an_original() {
    let mut state = applied();
    state.originals = entries([(DROP_IN, file("original"))]);
    let disk = entries([(DROP_IN, file("one"))]);
    let credentials = entries([(DROP_IN, file("credential"))]);
    assert_eq!(changes_on(&disk, &state, &Files::new(), &credentials).writes(), credentials);
    assert_eq!(changes_on(&disk, &state, &drop_in("two"), &credentials).writes(), entries([(DROP_IN, file("two"))]));
}

#[test]
fn a_change_has_drifted_only_if_a_managed_file_is_not_as_it_was_written() {
    let cases = [
        (applied(), file("one"), false),
        (applied(), file("edited"), true),
        (applied(), file_with("one", 0o666, None), true),
        (applied(), Entry::Absent, true),
        (State::empty(), file("theirs"), false),
    ];
    for (state, actual, has_drifted) in cases {
        let changes = drop_in_changes(&state, actual.clone(), "two");
        assert_eq!(changes.list[0].drifted, has_drifted, "{actual:?}");
    }
}

#[test]
fn blank_disks_excuse_a_missing_file_but_not_an_edited_one() {
    for (actual, has_drifted) in [(Entry::Absent, false), (file("edited"), true)] {
        let mut changes = drop_in_changes(&applied(), actual, "one");
        changes.excuse_missing_files();
        assert_eq!(changes.list[0].drifted, has_drifted);
    }
}

#[test]
fn credentials_that_exist_are_set_aside_and_restart_kubelet() {
    let disk = entries([(CLIENT_CERT, link("old.pem"))]);
    let removals = entries([(CLIENT_CERT, Entry::Absent), (KUBECONFIG, Entry::Absent)]);
    let changes = changes_on(&disk, &State::empty(), &Files::new(), &removals);
    assert_eq!(changes.paths(), [CLIENT_CERT]);
    assert_eq!(changes.set_aside(), disk);
    assert_eq!(changes.restarts, only(KUBELET));
}

#[test]
fn the_undo_record_has_what_changes_and_the_credentials_that_kubelet_may_yet_make() {
    let mut wanted = drop_in("two");
    wanted.insert(CONTAINERD_CONFIG.into(), managed("same", CONTAINERD));
    let disk = entries([(DROP_IN, file("one")), (CONTAINERD_CONFIG, file("same"))]);
    let changes = changes_on(&disk, &applied(), &wanted, &entries([(CLIENT_CERT, Entry::Absent)]));
    for held in [true, false] {
        let record = changes.undo_record(held);
        assert_eq!(record.before, entries([(DROP_IN, file("one")), (CLIENT_CERT, Entry::Absent)]));
        assert_eq!(record.restarts, only(KUBELET));
        assert_eq!(record.held, held);
    }
}

#[test]
fn a_path_that_may_not_be_read_is_listed_and_the_rest_are_still_compared() {
    let mut wanted = drop_in("one");
    wanted.extend(one_file(CONTAINERD_CONFIG));
    let read = |path: &str| anyhow::Ok((path == DROP_IN).then_some(Entry::Absent));
    let changes = Changes::between(&State::empty(), &wanted, &Entries::new(), &read).unwrap();
    assert_eq!(changes.not_compared, only(CONTAINERD_CONFIG));
    assert_eq!(changes.paths(), [DROP_IN]);
    assert_eq!(changes.found, entries([(DROP_IN, Entry::Absent)]));
}

#[test]
fn a_failure_to_read_ends_the_comparison() {
    let result = Changes::between(&applied(), &drop_in("one"), &Entries::new(), &|_| Err(anyhow!("bad sector")));
    assert_eq!(result.unwrap_err().to_string(), "bad sector");
}

#[test]
fn a_link_where_a_file_is_wanted_is_refused_and_a_masked_kubelet_is_named() {
    let cases = [
        (KUBELET_UNIT, "/dev/null", Code::UnitMasked, "kubelet.service is masked"),
        (KUBELET_UNIT, "/opt/unit", Code::WriteFailed, "kubelet.service is a symbolic link (to /opt/unit)"),
        (DROP_IN, "/dev/null", Code::WriteFailed, "20-nodestrap.conf is a symbolic link (to /dev/null)"),
    ];
    for (path, target, code, said) in cases {
        let result = Changes::between(&State::empty(), &one_file(path), &Entries::new(), &|_| Ok(Some(link(target))));
        let finding = finding_in(result.unwrap_err());
        assert_eq!(finding.code, code, "{path}");
        assert!(finding.summary.contains(said), "{finding}");
    }
}

#[test]
fn drift_tells_a_removed_file_from_an_edited_one() {
    let cases = [
        (Entry::Absent, "removed"),
        (file("other"), "edited"),
        (file_with("one", 0o666, None), "edited"),
        (link("one"), "edited"),
    ];
    for (actual, what) in cases {
        let findings = drift(&applied(), &|_| Ok(Some(actual.clone())));
        assert_eq!(findings, [Code::Drift.found(format!("{DROP_IN} was {what}"))], "{actual:?}");
    }
}

#[test]
fn a_file_that_cannot_be_read_counts_as_edited() {
    let edited = [Code::Drift.found(format!("{DROP_IN} was edited"))];
    assert_eq!(drift(&applied(), &|_| Ok(None)), edited);
    let with_cause = [Code::Drift.found(format!("{DROP_IN} was edited: it is a directory"))];
    assert_eq!(drift(&applied(), &|_| Err(anyhow!("it is a directory").context("cannot read it"))), with_cause);
}

#[test]
fn there_is_no_drift_in_untouched_files_or_before_the_first_apply() {
    assert!(drift(&applied(), &|_| Ok(Some(file_with("one", 0o644, Some((0, 0)))))).is_empty());
    assert!(drift(&State::empty(), &|_| Ok(Some(Entry::Absent))).is_empty());
}

#[test]
fn a_replaced_file_keeps_its_owner_and_one_whose_mode_is_mended_gets_that_of_the_original() {
    let mut state = applied();
    state.originals = entries([(DROP_IN, file_with("theirs", 0o644, Some((0, 4))))]);
    let cases = [
        (file_with("one", 0o644, Some((12, 34))), Some((12, 34))),
        (file_with("one", 0o644, Some((0, 0))), None),
        (file_with("one", 0o666, Some((0, 0))), Some((0, 4))),
        (Entry::Absent, Some((0, 4))),
    ];
    for (actual, owner) in cases {
        assert_eq!(drop_in_changes(&state, actual, "two").list[0].after, file_with("two", 0o644, owner));
    }
}

#[test]
fn a_change_of_mode_alone_is_written_and_restarts_nothing() {
    let changes = drop_in_changes(&applied(), file_with("one", 0o666, None), "one");
    assert_eq!(changes.writes(), entries([(DROP_IN, file("one"))]));
    assert!(changes.restarts.is_empty());
}

#[test]
fn a_link_can_be_managed_switched_and_replaced_by_a_file() {
    let linked =
        |target| Files::from([(DROP_IN.to_owned(), ManagedFile { entry: link(target), ..managed("", KUBELET) })]);
    let mut state = applied();
    state.generations[0].files = linked("/opt/a");
    let disk = entries([(DROP_IN, link("/opt/a"))]);
    assert!(changes_on(&disk, &state, &linked("/opt/a"), &Entries::new()).list.is_empty());

    let switch = changes_on(&disk, &state, &linked("/opt/b"), &Entries::new());
    assert_eq!(switch.writes(), entries([(DROP_IN, link("/opt/b"))]));
    assert_eq!(switch.restarts, only(KUBELET));
    assert_eq!(changes_on(&disk, &state, &drop_in("two"), &Entries::new()).paths(), [DROP_IN]);
}

/// A state in which a change of the drop-in from "one" to "two" is pending, with the client certificate set aside.
fn cut_short() -> State {
    let disk = entries([(DROP_IN, file("one")), (CLIENT_CERT, link("old.pem"))]);
    let changes = changes_on(&disk, &applied(), &drop_in("two"), &entries([(CLIENT_CERT, Entry::Absent)]));
    State { pending: Some(changes.undo_record(false)), ..applied() }
}

#[test]
fn only_what_is_neither_the_old_nor_the_new_file_is_an_edit_of_a_pending_change() {
    let cases = [
        (DROP_IN, file("one"), false),
        (DROP_IN, file_with("two", 0o644, Some((0, 0))), false),
        (DROP_IN, file("edited"), true),
        (DROP_IN, Entry::Absent, true),
        (CLIENT_CERT, link("made-by-kubelet.pem"), false),
        (CONTAINERD_CONFIG, file("not in the change"), false),
    ];
    for (path, actual, is_edit) in cases {
        assert_eq!(is_edit_of_pending(&cut_short(), path, &actual), is_edit, "{path}: {actual:?}");
    }
}

#[test]
fn a_pending_change_of_format_1_takes_every_difference_but_credentials_for_an_edit() {
    let mut state = cut_short();
    state.pending.as_mut().unwrap().written = None;
    assert!(is_edit_of_pending(&state, DROP_IN, &file("two")));
    assert!(!is_edit_of_pending(&state, DROP_IN, &file("one")));
    assert!(!is_edit_of_pending(&state, CLIENT_CERT, &link("made-by-kubelet.pem")));
}

#[test]
fn the_files_of_a_pending_change_are_no_drift() {
    for (text, count) in [("one", 0), ("two", 0), ("edited", 1)] {
        assert_eq!(drift(&cut_short(), &|_| Ok(Some(file(text)))).len(), count, "{text}");
    }
}
