//! The modes and paths that planned files get on a machine.

use super::{DROP_IN, Files, entries, entry_on, file_with, managed, state_of};
use anyhow::Result;
use nodestrap_core::apply::wanted;
use nodestrap_core::model::error::is_bad_input;
use nodestrap_core::model::paths::KUBELET;
use nodestrap_core::plan::PlannedFile;
use nodestrap_core::state::{Entries, Entry, Outcome, State};
use std::path::PathBuf;

const POD: &str = "/etc/kubernetes/manifests/web.yaml";

/// Locates a path on a machine where /pods is a link to /etc/kubernetes/manifests.
fn locate(path: &str) -> PathBuf {
    path.replace("/pods/", "/etc/kubernetes/manifests/").into()
}

fn files_for(state: &State, disk: &Entries, paths: &[&str], mode: u32) -> Result<Files> {
    let file = PlannedFile { contents: "new".into(), mode, restarts: Vec::new() };
    let planned = paths.iter().map(|path| (path.to_string(), file.clone())).collect();
    wanted::files(state, &planned, &|path| Ok(Some(entry_on(disk, path))), &locate)
}

#[test]
fn a_machines_own_file_keeps_its_mode_unless_everyone_could_then_read_a_secret() {
    let mode_over = |machines_mode, planned_mode| {
        let disk = entries([(POD, file_with("theirs", machines_mode, Some((0, 4))))]);
        files_for(&State::empty(), &disk, &[POD], planned_mode).unwrap()[POD].entry.mode().unwrap()
    };
    assert_eq!(mode_over(0o600, 0o644), 0o600);
    assert_eq!(mode_over(0o640, 0o644), 0o640);
    assert_eq!(mode_over(0o640, 0o600), 0o640);
    assert_eq!(mode_over(0o644, 0o600) & 0o007, 0);
}

#[test]
fn once_a_file_is_managed_its_mode_follows_the_original_and_not_the_disk() {
    let mut state = state_of(&[("one", Outcome::Good)]);
    let disk = entries([(DROP_IN, file_with("one", 0o666, None))]);
    for (original, mode) in [(file_with("theirs", 0o640, None), 0o640), (Entry::Absent, 0o644)] {
        state.originals = entries([(DROP_IN, original)]);
        assert_eq!(files_for(&state, &disk, &[DROP_IN], 0o644).unwrap()[DROP_IN].entry.mode(), Some(mode));
    }
}

#[test]
fn a_managed_file_keeps_its_path_however_the_plan_spells_it() {
    let mut state = state_of(&[("one", Outcome::Good)]);
    state.generations[0].files.insert(POD.into(), managed("pod", KUBELET));
    for spelling in ["/etc/kubernetes//manifests/web.yaml", "/etc/kubernetes/./manifests/web.yaml", "/pods/web.yaml"] {
        let files = files_for(&state, &Entries::new(), &[spelling, "/pods/db.yaml"], 0o600).unwrap();
        assert_eq!(Vec::from_iter(files.into_keys()), [POD, "/pods/db.yaml"], "{spelling}");
    }
}

#[test]
fn two_paths_that_lead_to_one_file_are_refused() {
    let error = files_for(&State::empty(), &Entries::new(), &[POD, "/pods/web.yaml"], 0o600).unwrap_err();
    assert!(is_bad_input(&error));
    assert!(error.to_string().contains(&format!("as {POD} and as /pods/web.yaml")), "{error}");
}
