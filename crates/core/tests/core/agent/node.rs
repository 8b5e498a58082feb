//! The patch that keeps the Node's labels and cordon.

use super::at;
use nodestrap_core::agent::node::{
    Goal, NodePatch, Part, label_parts, labels_kept_so_far, patch, patch_part, yield_to_kubelet,
};
use nodestrap_core::agent::policy::{Deadline, Want};
use nodestrap_core::agent::upgrade_cordon::{claim, release};
use nodestrap_core::kube::Node;
use nodestrap_core::model::json::{drop_nulls, merge};
use nodestrap_core::model::notice::Source;
use nodestrap_core::model::{args::Args, label::LIFECYCLE};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const LABELS: &str = "nodestrap/labels";
const CORDON: &str = "nodestrap/cordoned-for";
const EXCLUDE: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const RESERVED: &str = "node-role.kubernetes.io/worker";
static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();

fn goal(want: &Want) -> Goal<'_> {
    Goal { labels: &NO_LABELS, want, exclude_from_load_balancers: true, manager: "nodestrap", is_change_over: false }
}

/// Every source has answered, and none has a notice.
fn calm() -> Want {
    Want { known: Source::ALL.into(), ..Want::default() }
}

fn cordon_for_spot() -> Want {
    Want { cordon: [Source::Spot].into(), ..calm() }
}

fn drain_for_spot() -> Want {
    Want { drain: Some(Deadline { at: at(120), is_hard: true }), ..cordon_for_spot() }
}

fn patch_body(object: &Value, goal: &Goal<'_>) -> Option<Value> {
    let node: Node = serde_json::from_value(object.clone()).unwrap();
    patch(&node, goal).map(|patch| patch.to_json())
}

/// The Node as the API server would hold it after the patch. It must need no second patch.
fn patched(object: &Value, goal: &Goal<'_>) -> Value {
    let mut object = object.clone();
    let body = patch_body(&object, goal).expect("the Node needs a patch");
    merge(&mut object, &body);
    drop_nulls(&mut object);
    assert_eq!(patch_body(&object, goal), None);
    object
}

/// A Node whose annotation gives `reasons` for a cordon that `manager` made.
fn cordoned(manager: &str, reasons: &str) -> Value {
    let managed_fields = json!([
        {"manager": "kubelet", "fieldsV1": {"f:spec": {"f:providerID": {}}}},
        {"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}},
    ]);
    json!({
        "metadata": {"resourceVersion": "7", "annotations": {CORDON: reasons}, "managedFields": managed_fields},
        "spec": {"unschedulable": true},
    })
}

#[test]
fn a_node_that_is_in_line_needs_no_patch() {
    assert_eq!(patch_body(&json!({"metadata": {"resourceVersion": "7"}}), &goal(&calm())), None);
    assert_eq!(patch_body(&cordoned("nodestrap", "spot"), &goal(&cordon_for_spot())), None);
}

#[test]
fn labels_are_added_mended_and_removed_but_not_foreign_or_reserved_ones() {
    let node = json!({"metadata": {
        "resourceVersion": "7",
        "labels": {"right": "1", "wrong": "0", "old": "1", "foreign": "1", RESERVED: "old"},
        "annotations": {LABELS: format!("gone,old,right,wrong,{RESERVED}")},
    }});
    let labels: BTreeMap<String, String> =
        ["new", "right", "wrong", RESERVED].into_iter().map(|key| (key.to_owned(), "1".to_owned())).collect();
    let want = calm();
    let expected = json!({"metadata": {
        "resourceVersion": "7",
        "labels": {"new": "1", "wrong": "1", "old": null},
        "annotations": {LABELS: "new,right,wrong"},
    }});
    assert_eq!(patch_body(&node, &Goal { labels: &labels, ..goal(&want) }), Some(expected));
}

#[test]
fn a_cordon_is_recorded_with_its_reason() {
    let expected = json!({
        "metadata": {"resourceVersion": "7", "annotations": {CORDON: "spot"}},
        "spec": {"unschedulable": true},
    });
    let node = json!({"metadata": {"resourceVersion": "7"}});
    assert_eq!(patch_body(&node, &goal(&cordon_for_spot())), Some(expected));
}

#[test]
fn the_agent_lifts_its_own_cordon() {
    let expected = json!({
        "metadata": {"resourceVersion": "7", "annotations": {CORDON: null}},
        "spec": {"unschedulable": null},
    });
    assert_eq!(patch_body(&cordoned("nodestrap", "spot"), &goal(&calm())), Some(expected));
}

#[test]
fn an_operator_s_cordon_is_neither_lifted_nor_claimed() {
    let never_annotated = json!({"spec": {"unschedulable": true}});
    let gives_up_the_claim = json!({"metadata": {"resourceVersion": "7", "annotations": {CORDON: null}}});
    for want in [calm(), cordon_for_spot()] {
        assert_eq!(patch_body(&never_annotated, &goal(&want)), None);
        assert_eq!(patch_body(&cordoned("kubectl", "spot"), &goal(&want)).as_ref(), Some(&gives_up_the_claim));
    }
}

#[test]
fn a_cordon_stays_until_the_source_of_each_reason_has_answered() {
    let node = cordoned("nodestrap", "rebalance,maintenance");
    let partly_known = Want { known: [Source::Spot, Source::Rebalance].into(), ..Want::default() };
    assert_eq!(patch_body(&node, &goal(&partly_known)), None);

    let with_new_reason = Want { cordon: [Source::Spot].into(), ..partly_known };
    let after = patched(&node, &goal(&with_new_reason));
    assert_eq!(after["metadata"]["annotations"][CORDON], "spot,maintenance");
    assert_eq!(after["spec"]["unschedulable"], true);
}

#[test]
fn the_exclude_label_lasts_as_long_as_the_drain_may() {
    let draining = patched(&json!({}), &goal(&drain_for_spot()));
    assert_eq!(draining["metadata"]["labels"], json!({EXCLUDE: "nodestrap"}));

    let just_restarted = Want::default();
    assert_eq!(patch_body(&draining, &goal(&just_restarted)), None);

    let afterwards = patched(&draining, &goal(&calm()));
    assert_eq!(afterwards["metadata"]["labels"], json!({}));
    assert_eq!(afterwards["metadata"]["annotations"], json!({}));
}

#[test]
fn the_exclude_label_can_be_switched_off() {
    let want = drain_for_spot();
    let without_label = Goal { exclude_from_load_balancers: false, ..goal(&want) };
    assert_eq!(patch_body(&cordoned("nodestrap", "spot"), &without_label), None);
}

#[test]
fn an_operator_s_exclude_label_outlasts_a_drain() {
    let node = json!({"metadata": {"labels": {EXCLUDE: "operator"}}});
    let draining = patched(&node, &goal(&drain_for_spot()));
    let afterwards = patched(&draining, &goal(&calm()));
    assert_eq!(afterwards["metadata"]["labels"], json!({EXCLUDE: "operator"}));
}

#[test]
fn an_exclude_label_from_the_config_keeps_its_value_in_a_drain() {
    let labels = BTreeMap::from([(EXCLUDE.to_owned(), "always".to_owned())]);
    let want = drain_for_spot();
    let draining = patched(&json!({}), &Goal { labels: &labels, ..goal(&want) });
    assert_eq!(draining["metadata"]["labels"], json!({EXCLUDE: "always"}));
}

#[test]
fn the_cordon_and_each_label_can_be_patched_alone() {
    let metadata = json!({"resourceVersion": "7", "labels": {"old": "1"}, "annotations": {LABELS: "old"}});
    let node: Node = serde_json::from_value(json!({"metadata": metadata})).unwrap();
    let want = drain_for_spot();
    let body = |part: &Part| patch_part(&node, &goal(&want), part).unwrap().to_json();

    let cordon = json!({"resourceVersion": "7", "annotations": {CORDON: "spot"}});
    assert_eq!(body(&Part::Cordon), json!({"metadata": cordon, "spec": {"unschedulable": true}}));
    let unrecorded = json!({"metadata": {"resourceVersion": "7"}, "spec": {"unschedulable": true}});
    assert_eq!(body(&Part::UnrecordedCordon), unrecorded);

    let labels: Vec<Value> =
        label_parts(&node, &goal(&want)).iter().map(|part| body(part)["metadata"].take()).collect();
    let expected = [
        json!({"resourceVersion": "7", "labels": {EXCLUDE: "nodestrap"}, "annotations": {LABELS: format!("{EXCLUDE},old")}}),
        json!({"resourceVersion": "7", "labels": {"old": null}, "annotations": {LABELS: null}}),
    ];
    assert_eq!(labels, expected);
}

#[test]
fn an_unrecorded_cordon_is_made_only_where_one_is_wanted_and_missing() {
    let already: Node = serde_json::from_value(cordoned("nodestrap", "spot")).unwrap();
    assert_eq!(patch_part(&already, &goal(&cordon_for_spot()), &Part::UnrecordedCordon), None);
    assert_eq!(patch_part(&Node::default(), &goal(&calm()), &Part::UnrecordedCordon), None);
}

#[test]
fn the_labels_kept_so_far_are_those_on_record_but_for_the_drain_s() {
    let labels = json!({"ours": "1", "foreign": "1", EXCLUDE: "nodestrap"});
    let metadata = json!({"labels": labels, "annotations": {LABELS: format!("{EXCLUDE},ours")}});
    let node: Node = serde_json::from_value(json!({"metadata": metadata})).unwrap();
    assert_eq!(json!(labels_kept_so_far(&node)), json!({"ours": "1"}));
}

#[test]
fn the_last_lifecycle_label_on_kubelet_s_command_line_stands() {
    let kept = |words: &[String]| {
        let mut labels = BTreeMap::from([(LIFECYCLE.to_owned(), "spot".to_owned())]);
        yield_to_kubelet(&mut labels, &Args::parse(words.to_vec()));
        json!(labels)
    };
    assert_eq!(kept(&["--node-labels=a=b".into()]), json!({LIFECYCLE: "spot"}));
    let words = [format!("--node-labels={LIFECYCLE}=spot"), "--node-labels".into(), format!("a=b,{LIFECYCLE}=normal")];
    assert_eq!(kept(&words), json!({LIFECYCLE: "normal"}));
}

/// What an upgrade's patch does to the cordon, and to the annotation that gives its reasons.
fn upgrade_patch(decide: fn(&Node, &str) -> Option<NodePatch>, object: &Value) -> Option<Value> {
    let body = decide(&serde_json::from_value(object.clone()).unwrap(), "nodestrap")?.to_json();
    Some(json!([body["spec"]["unschedulable"], body["metadata"]["annotations"][CORDON]]))
}

#[test]
fn an_upgrade_lifts_only_a_cordon_that_is_its_own_alone() {
    assert_eq!(upgrade_patch(claim, &json!({"metadata": {}})), Some(json!([true, "upgrade"])));
    assert_eq!(upgrade_patch(claim, &cordoned("nodestrap", "upgrade")), None);
    assert_eq!(upgrade_patch(claim, &cordoned("nodestrap", "spot")), Some(json!([null, "spot,upgrade"])));
    assert_eq!(upgrade_patch(claim, &json!({"spec": {"unschedulable": true}})), None);

    let released = |manager, reasons| {
        let node: Node = serde_json::from_value(cordoned(manager, reasons)).unwrap();
        release(&node, "nodestrap").map(|patch| patch.unschedulable)
    };
    assert_eq!(released("nodestrap", "upgrade"), Some(Some(false)));
    assert_eq!(released("kubectl", "upgrade"), Some(None));
    assert_eq!(released("nodestrap", "spot"), None);
    assert_eq!(upgrade_patch(release, &cordoned("nodestrap", "spot,upgrade")), Some(json!([null, "spot"])));
}

#[test]
fn the_agent_keeps_an_upgrades_cordon_until_that_is_over() {
    let calm = calm();
    assert_eq!(patch_body(&cordoned("nodestrap", "upgrade"), &goal(&calm)), None);
    let after_notice = patched(&cordoned("nodestrap", "spot,upgrade"), &goal(&calm));
    assert_eq!(after_notice["metadata"]["annotations"][CORDON], "upgrade");
    assert_eq!(after_notice["spec"]["unschedulable"], true);

    let after_kill = patched(&cordoned("nodestrap", "upgrade"), &Goal { is_change_over: true, ..goal(&calm) });
    assert_ne!(after_kill["spec"]["unschedulable"], true);
    let spot = cordon_for_spot();
    let with_notice = patched(&cordoned("nodestrap", "upgrade"), &Goal { is_change_over: true, ..goal(&spot) });
    assert_eq!(with_notice["metadata"]["annotations"][CORDON], "spot");
}
