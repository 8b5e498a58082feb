//! Which pods a drain removes, and on what terms.

use super::at;
use nodestrap_core::agent::pods::{Grace, Pod};
use nodestrap_core::agent::policy::Deadline;
use serde_json::{Value, json};

fn pod(object: Value) -> Pod {
    serde_json::from_value(object).unwrap()
}

fn hard(second: i64) -> Deadline {
    Deadline { at: at(second), is_hard: true }
}

fn soft(second: i64) -> Deadline {
    Deadline { at: at(second), is_hard: false }
}

/// The terms at second 0 for a pod with this grace period.
fn grace(own_seconds: i64, deadline: Deadline) -> Grace {
    pod(json!({"spec": {"terminationGracePeriodSeconds": own_seconds}})).grace(deadline, at(0))
}

#[test]
fn mirror_daemon_set_and_finished_pods_stay() {
    let staying = [
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "a"}}}),
        json!({"metadata": {"ownerReferences": [{"kind": "Other"}, {"kind": "DaemonSet"}]}}),
        json!({"status": {"phase": "Succeeded"}}),
        json!({"status": {"phase": "Failed"}}),
    ];
    for object in staying {
        assert!(!pod(object.clone()).must_go(), "{object}");
    }
}

#[test]
fn every_other_pod_goes() {
    let going = [
        json!({}),
        json!({"metadata": {"annotations": {"a": "b"}, "ownerReferences": [{"kind": "ReplicaSet"}]}}),
        json!({"status": {"phase": "Pending"}}),
        json!({"status": {"phase": "Running"}}),
    ];
    for object in going {
        assert!(pod(object.clone()).must_go(), "{object}");
    }
}

#[test]
fn a_stopping_pod_is_evicted_again_only_if_it_would_outlast_a_hard_deadline() {
    let stopping = pod(json!({"metadata": {"deletionTimestamp": at(100)}}));
    assert!(stopping.is_stopping_in_time(hard(100)));
    assert!(!stopping.is_stopping_in_time(hard(99)));
    assert!(stopping.is_stopping_in_time(soft(99)));
    assert!(!pod(json!({})).is_stopping_in_time(soft(99)));
}

#[test]
fn a_grace_period_ends_two_to_five_seconds_before_a_hard_deadline_but_is_never_cut_to_zero() {
    let seconds = |deadline| grace(60, hard(deadline)).seconds;
    assert_eq!([66, 65, 64, 7, 6, 5, -9].map(seconds), [60, 60, 59, 5, 4, 3, 1]);
    assert_eq!(grace(0, hard(120)).seconds, 0);
}

#[test]
fn a_soft_deadline_cuts_nothing() {
    assert_eq!(grace(600, soft(0)), Grace { seconds: 600, is_last_chance: false });
    assert_eq!(pod(json!({})).grace(soft(0), at(0)).seconds, 30);
}

#[test]
fn the_last_chance_leaves_a_pod_its_grace_period_up_to_thirty_seconds() {
    assert!(!grace(10, hard(16)).is_last_chance);
    assert!(grace(10, hard(15)).is_last_chance);
    assert!(!grace(600, hard(36)).is_last_chance);
    assert!(grace(600, hard(35)).is_last_chance);
}

#[test]
fn an_eviction_is_tied_to_the_uid_and_to_no_api_version() {
    let web = pod(json!({"metadata": {"name": "web", "namespace": "shop", "uid": "u1"}}));
    let expected = json!({
        "kind": "Eviction",
        "metadata": {"name": "web", "namespace": "shop"},
        "deleteOptions": {"gracePeriodSeconds": 7, "preconditions": {"uid": "u1"}},
    });
    assert_eq!(web.eviction(Grace { seconds: 7, is_last_chance: false }), expected);
}

#[test]
fn the_time_to_the_last_chance_ends_when_that_comes() {
    let seconds = |deadline| pod(json!({})).time_to_last_chance(deadline, at(0)).map(|left| left.as_secs());
    assert_eq!([hard(120), hard(36), hard(35), soft(120)].map(seconds), [Some(85), Some(1), None, None]);
}
