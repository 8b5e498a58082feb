//! Which pods a drain goes on evicting, and which it leaves.

use nodestrap_core::agent::pods::Pod;
use nodestrap_core::agent::roster::Roster;
use serde_json::{Value, json};

fn pod(name: &str, owner: &str, tolerations: Value) -> Pod {
    let owners = json!([{"kind": "ReplicaSet", "name": owner}]);
    let metadata = json!({"namespace": "n", "name": name, "uid": name, "ownerReferences": owners});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"tolerations": tolerations}})).unwrap()
}

fn plain(name: &str, owner: &str) -> Pod {
    pod(name, owner, json!([]))
}

fn tolerant(name: &str, owner: &str) -> Pod {
    pod(name, owner, json!([{"operator": "Exists"}]))
}

fn evicted(roster: &mut Roster, pods: Vec<Pod>, is_cordoned: bool) -> Vec<String> {
    roster.update(pods, is_cordoned).to_evict.into_iter().map(|pod| pod.metadata.name).collect()
}

#[test]
fn each_pod_is_evicted_once_and_waited_for_until_it_has_gone() {
    let mut roster = Roster::default();
    assert_eq!(evicted(&mut roster, vec![tolerant("a", "web"), tolerant("b", "web")], true), ["a", "b"]);
    let turn = roster.update(vec![tolerant("b", "web")], true);
    assert!(turn.to_evict.is_empty());
    assert_eq!(turn.remaining, ["n/b"]);
    assert!(roster.is_going("b") && !roster.is_going("a"));
}

#[test]
fn a_successor_that_tolerates_the_cordon_is_left_and_other_late_pods_go() {
    let mut roster = Roster::default();
    roster.update(vec![tolerant("a", "web")], true);
    let turn = roster.update(vec![tolerant("b", "web"), tolerant("late", "other")], true);
    assert_eq!(turn.given_up, ["n/b"]);
    assert_eq!(turn.remaining, ["n/late"]);
    let turn = roster.update(vec![tolerant("b", "web")], true);
    assert!(turn.given_up.is_empty() && turn.remaining.is_empty() && turn.to_evict.is_empty());
}

#[test]
fn a_pod_that_is_bound_past_the_scheduler_is_evicted_three_times() {
    let mut roster = Roster::default();
    let counts = ["a", "b", "c", "d", "e"].map(|name| evicted(&mut roster, vec![plain(name, "web")], true).len());
    assert_eq!(counts, [1, 1, 1, 0, 0]);
}

#[test]
fn pods_that_came_back_for_want_of_a_cordon_go_once_it_holds() {
    let mut roster = Roster::default();
    for name in ["a", "b", "c", "d"] {
        roster.update(vec![plain(name, "web")], false);
    }
    assert!(!roster.is_going("d"));
    assert_eq!(evicted(&mut roster, vec![plain("d", "web")], true), ["d"]);
}

#[test]
fn only_a_toleration_that_covers_the_cordon_s_taint_counts() {
    let tolerates = |toleration: Value| pod("a", "web", json!([toleration])).tolerates_cordon();
    assert!(tolerates(json!({"operator": "Exists", "effect": "NoSchedule"})));
    assert!(tolerates(json!({"key": "node.kubernetes.io/unschedulable"})));
    assert!(!tolerates(json!({"operator": "Exists", "effect": "NoExecute"})));
    assert!(!tolerates(json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists"})));
}

#[test]
fn a_pod_without_an_owner_is_known_by_the_stem_of_its_name() {
    let workload = |metadata: Value| serde_json::from_value::<Pod>(json!({"metadata": metadata})).unwrap().workload();
    assert_eq!(
        workload(json!({"name": "a-1", "generateName": "a-"})),
        workload(json!({"name": "a-2", "generateName": "a-"}))
    );
    assert_ne!(workload(json!({"name": "a-1"})), workload(json!({"name": "a-2"})));
}
