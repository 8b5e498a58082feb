//! Which of the credentials that kubelet has had go with a rollback. The target is always the first generation.

use super::{CLIENT_CERT, entries, file, generation, link, managed, state_of};
use nodestrap_core::apply::rollback::credentials_for;
use nodestrap_core::model::paths::{BOOTSTRAP_KUBECONFIG, CA, KUBECONFIG, KUBELET};
use nodestrap_core::state::{Entries, Entry, Generation, Outcome, State};
use serde_json::json;

const CLUSTER_CA: &str = include_str!("../../../src/facts/testdata/cluster-ca.pem");
const OTHER_CA: &str = include_str!("../../../src/facts/testdata/other-ca.pem");
/// For the node "worker", signed by `CLUSTER_CA`.
const WORKER: &str = include_str!("../../../src/facts/testdata/worker.pem");

/// `user` only makes one kubeconfig of a cluster differ from another.
fn kubeconfig(cluster: &str, user: &str) -> String {
    let server = format!("https://{cluster}.example.test");
    json!({"clusters": [{"cluster": {"server": server}}], "users": [{"name": user}]}).to_string()
}

/// What kubelet keeps after a join.
fn joined(cluster: &str, user: &str) -> Entries {
    entries([(KUBECONFIG, file(&kubeconfig(cluster, user))), (CLIENT_CERT, file(WORKER))])
}

/// A first generation that joins the cluster "home" by token, then one more for each item, which it set aside.
fn history_with(set_aside: &[Entries]) -> State {
    let mut state = state_of(&[("one", Outcome::Good)]);
    let target = &mut state.generations[0];
    target.files.insert(BOOTSTRAP_KUBECONFIG.into(), managed(&kubeconfig("home", "bootstrap"), KUBELET));
    target.files.insert(CA.into(), managed(CLUSTER_CA, KUBELET));
    target.runtime.name = "worker".into();
    target.runtime.kubeconfig = Some(KUBECONFIG.into());
    target.runtime.bootstrap_kubeconfig = Some(BOOTSTRAP_KUBECONFIG.into());
    for (number, credentials) in (2..).zip(set_aside) {
        let later = Generation { set_aside: credentials.clone(), ..generation(number, "later", Outcome::Good) };
        state.generations.push(later);
        state.current = Some(number);
    }
    state
}

fn restored(state: &State, disk: &Entries) -> Entries {
    let read = |path: &str| -> Option<String> {
        let bytes = disk.get(path)?.contents()?;
        String::from_utf8(bytes.to_vec()).ok()
    };
    credentials_for(state, &state.generations[0], &read)
}

fn all_removed() -> Entries {
    entries([
        (KUBECONFIG, Entry::Absent),
        (CLIENT_CERT, Entry::Absent),
        ("/var/lib/kubelet/pki/kubelet-server-current.pem", Entry::Absent),
        ("/var/lib/kubelet/pki/kubelet.crt", Entry::Absent),
        ("/var/lib/kubelet/pki/kubelet.key", Entry::Absent),
    ])
}

#[test]
fn credentials_on_disk_that_suit_the_target_stay() {
    let state = history_with(&[joined("home", "older")]);
    assert_eq!(restored(&state, &joined("home", "renewed")), Entries::new());
}

#[test]
fn the_newest_credentials_of_the_targets_cluster_come_back() {
    let state = history_with(&[joined("home", "older"), joined("home", "newer"), joined("away", "first")]);
    assert_eq!(restored(&state, &joined("away", "second")), joined("home", "newer"));
}

#[test]
fn credentials_come_back_to_a_node_that_has_no_certificate() {
    let state = history_with(&[joined("home", "older")]);
    let kubeconfig_alone = entries([(KUBECONFIG, file(&kubeconfig("home", "newer")))]);
    assert_eq!(restored(&state, &Entries::new()), joined("home", "older"));
    assert_eq!(restored(&state, &kubeconfig_alone), joined("home", "older"));
}

#[test]
fn a_node_that_never_joined_has_nothing_to_change() {
    assert_eq!(restored(&history_with(&[Entries::new()]), &Entries::new()), Entries::new());
}

#[test]
fn kubelet_joins_afresh_if_all_credentials_are_another_clusters() {
    let state = history_with(&[joined("away", "older")]);
    assert_eq!(restored(&state, &joined("away", "newer")), all_removed());
}

#[test]
fn a_certificate_for_another_name_goes() {
    let mut state = history_with(&[Entries::new()]);
    state.generations[0].runtime.name = "other".into();
    assert_eq!(restored(&state, &joined("home", "kubelet")), all_removed());
}

#[test]
fn a_certificate_is_judged_by_the_targets_ca_and_not_by_the_one_on_disk() {
    let mut state = history_with(&[Entries::new()]);
    state.generations[0].files.insert(CA.into(), managed(OTHER_CA, KUBELET));
    let mut disk = joined("home", "kubelet");
    disk.insert(CA.into(), file(CLUSTER_CA));
    assert_eq!(restored(&state, &disk), all_removed());
}

#[test]
fn a_ca_that_the_target_does_not_write_is_read_as_the_rollback_leaves_it() {
    let mut state = history_with(&[Entries::new()]);
    state.generations[0].files.remove(CA);
    let mut disk = joined("home", "kubelet");
    disk.insert(CA.into(), file(OTHER_CA));
    assert_eq!(restored(&state, &disk), all_removed());

    // The current generation wrote that CA, so the original comes back.
    state.generations[1].files.insert(CA.into(), managed(OTHER_CA, KUBELET));
    state.originals.insert(CA.into(), file(CLUSTER_CA));
    assert_eq!(restored(&state, &disk), Entries::new());
}

#[test]
fn a_link_that_was_set_aside_is_followed_from_its_directory() {
    let mut linked = joined("home", "newer");
    linked.insert(CLIENT_CERT.into(), link("dated.pem"));
    let state = history_with(&[joined("home", "older"), linked.clone()]);
    let disk = entries([("/var/lib/kubelet/pki/dated.pem", file(WORKER))]);
    assert_eq!(restored(&state, &disk), linked);
    assert_eq!(restored(&state, &Entries::new()), joined("home", "older"));
}

#[test]
fn a_target_that_names_no_cluster_gets_the_credentials_that_it_last_ran_with() {
    let mut state = history_with(&[joined("away", "its own"), joined("home", "later")]);
    let mut disk = joined("home", "latest");
    disk.insert(BOOTSTRAP_KUBECONFIG.into(), file(&kubeconfig("home", "not the target's")));

    state.generations[0].files.remove(BOOTSTRAP_KUBECONFIG);
    assert_eq!(restored(&state, &disk), joined("away", "its own"));

    state.generations[0].files.insert(BOOTSTRAP_KUBECONFIG.into(), managed("{}", KUBELET));
    assert_eq!(restored(&state, &disk), joined("away", "its own"));
}

#[test]
fn credentials_that_came_back_once_do_not_later_replace_renewed_ones() {
    let mut state = history_with(&[joined("home", "older"), joined("away", "kubelet"), Entries::new()]);
    state.generations[0].files.remove(BOOTSTRAP_KUBECONFIG);
    state.generations[2].restores = Some(1);
    assert_eq!(restored(&state, &joined("home", "renewed")), Entries::new());
}
