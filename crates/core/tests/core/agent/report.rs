//! The Node's condition, Events and the hooks' payload.

use super::{at, notice, notice_for};
use nodestrap_core::agent::policy::Want;
use nodestrap_core::agent::report::{Event, condition_patch, hook_payload, is_condition_known};
use nodestrap_core::kube::Node;
use nodestrap_core::model::notice::Source;
use serde_json::json;

const EPOCH: &str = "1970-01-01T00:00:00Z";

#[test]
fn the_condition_waits_for_a_notice_or_for_every_source() {
    let all_but_one = Want { known: [Source::Spot, Source::Rebalance, Source::Maintenance].into(), ..Want::default() };
    assert!(!is_condition_known(&all_but_one));
    assert!(is_condition_known(&Want { notices: vec![notice(Source::Spot)], ..all_but_one }));
    assert!(is_condition_known(&Want { known: Source::ALL.into(), ..Want::default() }));
}

#[test]
fn the_condition_has_the_first_notice_s_reason_and_lists_them_all() {
    let notices = [notice(Source::Spot), notice(Source::AutoScaling)];
    let expected = json!({"status": {"conditions": [{
        "type": "InterruptionNotice",
        "status": "True",
        "reason": "SpotInterruption",
        "message": "spot notice: terminate; auto-scaling notice: terminate",
        "lastHeartbeatTime": EPOCH,
        "lastTransitionTime": EPOCH,
    }]}});
    assert_eq!(condition_patch(&Node::default(), &notices, at(0)), Some(expected));
}

#[test]
fn without_a_notice_the_condition_is_false() {
    let patch = condition_patch(&Node::default(), &[], at(0)).unwrap();
    let condition = &patch["status"]["conditions"][0];
    assert_eq!(condition["status"], "False");
    assert_eq!(condition["reason"], "NoNotice");
}

#[test]
fn the_condition_is_patched_only_if_its_reason_or_message_differs() {
    let needs_patch = |reason: &str, message: &str| {
        let condition = json!({"type": "InterruptionNotice", "reason": reason, "message": message});
        let node: Node = serde_json::from_value(json!({"status": {"conditions": [condition]}})).unwrap();
        condition_patch(&node, &[notice(Source::Spot)], at(0)).is_some()
    };
    assert!(!needs_patch("SpotInterruption", "spot notice: terminate"));
    assert!(needs_patch("SpotInterruption", "spot notice: stop"));
    assert!(needs_patch("NoNotice", "spot notice: terminate"));
}

#[test]
fn a_notice_is_a_warning_about_the_node() {
    let expected = json!({
        "metadata": {"generateName": "node-1-"},
        "involvedObject": {"kind": "Node", "name": "node-1", "uid": "node-1"},
        "source": {"component": "nodestrap", "host": "node-1"},
        "type": "Warning",
        "reason": "SpotInterruption",
        "message": "spot notice: terminate",
        "count": 1,
        "firstTimestamp": EPOCH,
        "lastTimestamp": EPOCH,
    });
    assert_eq!(Event::for_notice(&notice(Source::Spot)).to_json("node-1", at(0)), expected);
}

#[test]
fn a_finished_drain_is_a_normal_event() {
    let event = Event::drained().to_json("node-1", at(0));
    assert_eq!(event["type"], "Normal");
    assert_eq!(event["reason"], "Drained");
}

#[test]
fn a_hook_is_told_the_notice_and_the_node() {
    let expected = json!({
        "source": "spot",
        "id": "1",
        "event": "terminate",
        "time": "1970-01-01T00:02:00Z",
        "until": null,
        "node": "node-1",
        "instance-id": "i-1",
        "text": "node-1: spot notice: terminate at 1970-01-01T00:02:00Z",
    });
    assert_eq!(hook_payload(&notice_for(Source::Spot, 120), "node-1", Some("i-1")), expected);
}
