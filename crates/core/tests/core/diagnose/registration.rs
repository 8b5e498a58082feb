use super::code;
use nodestrap_core::diagnose::registration::{NodeIdentity, missing_certificate, node_problem, taint_difference};
use nodestrap_core::kube::{Csr, CsrList, Node};
use nodestrap_core::model::{finding::Code, label::Taint, text::base64};
use serde_json::{Value, json};

/// Requests for the users `system:node:n1` and `system:node:n2`.
const FOR_N1: &str = include_str!("n1.csr");
const FOR_N2: &str = include_str!("n2.csr");

const MACHINE: NodeIdentity<'static> =
    NodeIdentity { name: "n1", provider_id: Some("cloud:///one"), system_uuid: Some("abc-1") };

/// A request named `csr-HOUR`, made at that hour.
fn request(pem: &str, hour: u8, conditions: &[&str]) -> Csr {
    let conditions: Vec<Value> = conditions.iter().map(|kind| json!({"type": kind, "status": "True"})).collect();
    let object = json!({
        "metadata": {"name": format!("csr-{hour}"), "creationTimestamp": format!("2030-01-02T{hour:02}:00:00Z")},
        "spec": {"request": base64(pem.as_bytes())},
        "status": {"conditions": conditions},
    });
    serde_json::from_value(object).unwrap()
}

fn node(object: Value) -> Node {
    serde_json::from_value(object).unwrap()
}

#[test]
fn the_state_of_the_request_tells_why_there_is_no_certificate() {
    let mut signed = request(FOR_N1, 1, &["Approved"]);
    signed.status.certificate = Some("AAAA".to_owned());
    let cases = [
        (request(FOR_N1, 1, &[]), Code::CsrPending, "csr-1 has not been approved"),
        (request(FOR_N1, 1, &["Denied"]), Code::CsrDenied, "csr-1 was denied"),
        (request(FOR_N1, 1, &["Approved", "Failed"]), Code::CsrDenied, "could not be signed"),
        (request(FOR_N1, 1, &["Approved"]), Code::CsrPending, "approved but not signed"),
        (signed, Code::NodeNotRegistered, "kubelet has not fetched it"),
        (request(FOR_N2, 1, &[]), Code::NodeNotRegistered, "has not asked for a certificate for system:node:n1"),
        (request("garbage", 1, &[]), Code::NodeNotRegistered, "has not asked"),
    ];
    for (request, expected, words) in cases {
        let finding = missing_certificate(&[request], "n1");
        assert_eq!(finding.code, expected, "{words}");
        assert!(finding.summary.contains(words), "{}", finding.summary);
    }
}

#[test]
fn only_this_node_s_newest_request_counts() {
    let requests = [
        request(FOR_N1, 1, &["Denied"]),
        request(FOR_N1, 3, &[]),
        request(FOR_N1, 2, &["Denied"]),
        request(FOR_N2, 4, &["Denied"]),
    ];
    assert_eq!(missing_certificate(&requests, "n1").summary, "the certificate request csr-3 has not been approved");
}

#[test]
fn a_node_with_another_machine_s_id_is_a_name_clash() {
    let ready_node = |provider_id: &str, uuid: &str| {
        node(json!({
            "spec": {"providerID": provider_id},
            "status": {"nodeInfo": {"systemUUID": uuid}, "conditions": [{"type": "Ready", "status": "True"}]},
        }))
    };
    assert_eq!(node_problem(Some(&ready_node("cloud:///one", "ABC-1")), MACHINE), None);
    assert_eq!(node_problem(Some(&ready_node("", "")), MACHINE), None);

    let foreign = ready_node("cloud:///two", "abc-2");
    let clash = node_problem(Some(&foreign), MACHINE).unwrap();
    assert_eq!(clash.code, Code::NameTaken);
    assert_eq!(clash.summary, "the Node n1 belongs to another machine, cloud:///two");
    assert_eq!(code(node_problem(Some(&ready_node("cloud:///one", "abc-2")), MACHINE)), Some(Code::NameTaken));

    let without_ids = NodeIdentity { name: "n1", ..NodeIdentity::default() };
    assert_eq!(node_problem(Some(&foreign), without_ids), None);
}

#[test]
fn a_node_that_is_not_ready_is_reported_in_kubelet_s_words() {
    let problem = |status: &str, message: &str| {
        let other = json!({"type": "DiskPressure", "status": "True", "message": "another condition"});
        let ready = json!({"type": "Ready", "status": status, "message": message});
        node_problem(Some(&node(json!({"status": {"conditions": [other, ready]}}))), MACHINE).unwrap()
    };
    assert_eq!(problem("False", "reason:NetworkPluginNotReady").code, Code::CniMissing);
    assert_eq!(problem("Unknown", "Kubelet stopped").code, Code::NodeNotReady);
    assert_eq!(problem("False", "PLEG is not healthy").summary, "the Node n1 is not Ready: PLEG is not healthy");

    let unreported = "the Node n1 is not Ready: kubelet has not reported its state";
    assert_eq!(problem("False", "").summary, unreported);
    assert_eq!(node_problem(Some(&Node::default()), MACHINE).unwrap().summary, unreported);
    assert_eq!(code(node_problem(None, MACHINE)), Some(Code::NodeNotRegistered));
}

#[test]
fn objects_are_read_by_the_api_s_field_names() {
    let parsed = node(json!({
        "metadata": {"resourceVersion": "7", "labels": null, "managedFields": [{"fieldsV1": {"f:spec": {}}}]},
        "spec": {"unschedulable": true},
        "status": {"nodeInfo": {"bootID": "boot-1"}, "conditions": null},
    }));
    assert_eq!(parsed.metadata.resource_version, "7");
    assert_eq!(parsed.metadata.managed_fields[0].fields_v1, json!({"f:spec": {}}));
    assert_eq!(parsed.status.node_info.boot_id, "boot-1");
    assert!(parsed.spec.unschedulable);
    assert!(serde_json::from_value::<CsrList>(json!({"items": null})).unwrap().items.is_empty());
}

/// The remedy for the Node `n1` with the taints `present`, if it needs one.
fn taint_remedy(present: &[&str], wanted: &[&str], earlier: &[&str]) -> Option<String> {
    let parse = |texts: &[&str]| -> Vec<Taint> { texts.iter().map(|text| text.parse().unwrap()).collect() };
    let node = node(json!({"metadata": {"name": "n1"}, "spec": {"taints": parse(present)}}));
    taint_difference(&node, &parse(wanted), &parse(earlier)).map(|finding| finding.remedy)
}

#[test]
fn a_taint_that_the_config_has_added_or_dropped_comes_with_its_command() {
    let added = taint_remedy(&["gpu=old:NoSchedule"], &["gpu=new:NoSchedule"], &[]).unwrap();
    assert!(added.contains("`kubectl taint node n1 gpu=new:NoSchedule --overwrite`"), "{added}");
    let dropped = taint_remedy(&["gpu=old:NoSchedule"], &[], &["gpu=old:NoSchedule"]).unwrap();
    assert!(dropped.contains("`kubectl taint node n1 gpu:NoSchedule-`"), "{dropped}");
}

#[test]
fn other_peoples_taints_and_those_that_are_meant_to_be_lifted_are_no_difference() {
    let wanted = ["gpu:NoSchedule", "node.cilium.io/agent-not-ready=true:NoExecute"];
    assert_eq!(taint_remedy(&["gpu:NoSchedule", "maintenance:NoSchedule"], &wanted, &wanted), None);
}

#[test]
fn each_pressure_that_kubelet_reports_is_a_finding() {
    let conditions = serde_json::json!([
        {"type": "DiskPressure", "status": "True"},
        {"type": "MemoryPressure", "status": "False"},
        {"type": "PIDPressure", "status": "True"},
    ]);
    let node = serde_json::from_value(serde_json::json!({"status": {"conditions": conditions}})).unwrap();
    let findings = nodestrap_core::diagnose::registration::pressure(&node);
    assert_eq!(super::codes(&findings), [Code::DiskPressure, Code::PidsFull]);
}

#[test]
fn only_what_every_kubelet_says_at_first_is_told_calmly() {
    let told = |code: Code, words: &str| nodestrap_core::diagnose::registration::just_after_start(code.found(words));
    let calm = told(Code::NodeNotReady, "PLEG is not healthy: pleg has yet to be successful");
    assert_eq!(calm.code, Code::NodeStarting);
    assert!(!calm.line().contains("PLEG"));
    assert_eq!(told(Code::NodeNotRegistered, "there is no Node").code, Code::NodeStarting);
    assert_eq!(told(Code::NodeNotReady, "PLEG is not healthy: pleg was last seen active").code, Code::NodeNotReady);
    assert_eq!(told(Code::TokenRejected, "pleg has yet to be successful").code, Code::TokenRejected);
}
