//! What `reset` removes, restores, stops and leaves on a made-up node.

use super::{CLIENT_CERT, DROP_IN, entries, entry_on, file, link, managed, state_of};
use nodestrap_core::apply::reset::{self, Credentials, LeftoverKind, Report};
use nodestrap_core::model::paths::{AGENT, CONTAINERD, CONTAINERD_CONFIG, KUBECONFIG, KUBELET, SERVICE};
use nodestrap_core::state::{Entries, Entry, Outcome, State};

const KEY_FILE: &str = "/var/lib/kubelet/pki/kubelet-client-2030-01-01.pem";
const SOMEONE_ELSES: &str = "/var/lib/kubelet/pki/etcd-client.pem";

/// nodestrap has written the drop-in and replaced containerd's config.
fn applied() -> State {
    let mut state = state_of(&[("one", Outcome::Good)]);
    state.generations[0].files.insert(CONTAINERD_CONFIG.into(), managed("ours", CONTAINERD));
    state.generations[0].runtime.kubeconfig = Some(KUBECONFIG.into());
    state.originals = entries([(DROP_IN, Entry::Absent), (CONTAINERD_CONFIG, file("theirs"))]);
    state
}

fn joined() -> Entries {
    entries([
        (DROP_IN, file("one")),
        (CONTAINERD_CONFIG, file("ours")),
        (KUBECONFIG, file("client-key: /var/lib/kubelet/pki/kubelet-client-current.pem")),
        (CLIENT_CERT, link(KEY_FILE)),
        (KEY_FILE, file("-----BEGIN EC PRIVATE KEY-----")),
        (SOMEONE_ELSES, file("-----BEGIN EC PRIVATE KEY-----")),
    ])
}

fn report(state: &State, disk: &Entries, credentials: Credentials) -> Report {
    let in_cert_dir: Vec<String> = disk.keys().filter(|path| path.contains("/pki/")).cloned().collect();
    let paths = reset::credential_paths(&state.generations[0].runtime, &in_cert_dir);
    let read = |path: &str| anyhow::Ok(Some(entry_on(disk, path)));
    let changes = reset::changes(state, &paths, credentials, &read).unwrap();
    Report::new(&changes, reset::credentials_left(&paths, &changes, &read).unwrap())
}

fn left(report: &Report) -> Vec<(&str, LeftoverKind)> {
    report.left.iter().map(|leftover| (leftover.path.as_str(), leftover.kind)).collect()
}

#[test]
fn a_reset_tells_removed_files_from_restored_ones_and_names_the_keys_first_among_what_it_leaves() {
    let report = report(&applied(), &joined(), Credentials::Keep);
    assert_eq!(report.removed, [DROP_IN]);
    assert_eq!(report.restored, [CONTAINERD_CONFIG]);
    let expected =
        [(KEY_FILE, LeftoverKind::Key), (CLIENT_CERT, LeftoverKind::Key), (KUBECONFIG, LeftoverKind::Credentials)];
    assert_eq!(left(&report), expected);
}

#[test]
fn a_kubeconfig_that_comes_back_with_a_key_in_it_is_named_as_one() {
    let mut state = applied();
    state.originals.insert(KUBECONFIG.into(), file("client-key-data: a2V5"));
    let report = report(&state, &joined(), Credentials::Keep);
    assert_eq!(report.restored, [CONTAINERD_CONFIG, KUBECONFIG]);
    assert!(left(&report).contains(&(KUBECONFIG, LeftoverKind::Key)));
}

#[test]
fn retiring_removes_all_of_kubelets_credentials_brings_back_no_older_ones_and_spares_other_files() {
    let mut state = applied();
    state.originals.insert(CLIENT_CERT.into(), link("from-before.pem"));
    let report = report(&state, &joined(), Credentials::Remove);
    assert_eq!(report.removed, [DROP_IN, KUBECONFIG, KEY_FILE, CLIENT_CERT]);
    assert_eq!(report.restored, [CONTAINERD_CONFIG]);
    assert_eq!(left(&report), []);
}

#[test]
fn only_units_that_nodestrap_started_are_stopped_and_kubelet_if_it_loses_its_credentials() {
    let mut state = applied();
    assert_eq!(reset::units_to_stop(&state, Credentials::Keep), [SERVICE, AGENT]);
    assert_eq!(reset::units_to_stop(&state, Credentials::Remove), [SERVICE, AGENT, KUBELET]);
    state.started = [CONTAINERD, KUBELET].map(String::from).into();
    assert_eq!(reset::units_to_stop(&state, Credentials::Keep), [SERVICE, AGENT, KUBELET, CONTAINERD]);
}

#[test]
fn units_that_are_not_stopped_take_up_the_originals() {
    assert_eq!(Vec::from_iter(reset::units_to_refresh(&applied(), &[KUBELET])), [CONTAINERD]);
}
