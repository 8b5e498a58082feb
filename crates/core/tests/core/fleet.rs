use nodestrap_core::fleet::{FleetNode, group, tally};
use serde_json::{Value, json};

fn node(name: &str, annotations: &Value, conditions: &Value) -> FleetNode {
    let object = json!({"metadata": {"name": name, "annotations": annotations}, "status": {"conditions": conditions}});
    FleetNode::of(&serde_json::from_value(object).unwrap())
}

fn applied(generation: &str, drift: &str) -> Value {
    json!({"nodestrap/version": "1.0.0", "nodestrap/generation": generation, "nodestrap/drift": drift})
}

fn ready_and(kind: &str, status: &str, reason: &str) -> Value {
    json!([{"type": "Ready", "status": "True"}, {"type": kind, "status": status, "reason": reason}])
}

#[test]
fn nodes_that_are_alike_are_grouped_and_the_urgent_come_first() {
    let well = ready_and("NodestrapProblem", "False", "NoProblem");
    let nodes = vec![
        node("bare", &json!({}), &json!([{"type": "Ready", "status": "True"}])),
        node("well-b", &applied("7", "0"), &well),
        node("well-a", &applied("1", "0"), &well),
        node("edited", &applied("1", "2"), &well),
        node("going", &applied("1", "0"), &ready_and("InterruptionNotice", "True", "SpotInterruption")),
        node("broken", &applied("1", "0"), &ready_and("NodestrapProblem", "True", "disk-full")),
    ];
    let names: Vec<Vec<String>> =
        group(nodes).into_iter().map(|group| group.into_iter().map(|node| node.name).collect()).collect();
    assert_eq!(json!(names), json!([["broken"], ["going"], ["edited"], ["well-a", "well-b"], ["bare"]]));
}

#[test]
fn a_node_that_is_not_ready_has_a_problem_whatever_its_agent_said_last() {
    let problem_with = |status: &str| {
        let conditions = json!([{"type": "Ready", "status": status}, {"type": "NodestrapProblem", "status": "False"}]);
        node("n", &applied("1", "0"), &conditions).traits.problem
    };
    assert_eq!(problem_with("True"), None);
    assert_eq!(problem_with("False").unwrap(), "node-not-ready");
    assert_eq!(problem_with("Unknown").unwrap(), "node-silent");
}

#[test]
fn a_node_cannot_send_control_characters_to_the_terminal() {
    let conditions = json!([{"type": "NodestrapProblem", "status": "True", "reason": "a\u{1b}b", "message": "c\nd"}]);
    let shown = node("n", &json!({"nodestrap/version": "e\rf"}), &conditions);
    assert_eq!(json!([shown.traits.problem, shown.message, shown.traits.nodestrap]), json!(["a b", "c d", "e f"]));
}

#[test]
fn a_silent_node_shows_only_a_problem_that_was_found_after_its_last_report() {
    let problem_found_at = |time: &str| {
        let conditions = json!([
            {"type": "Ready", "status": "Unknown", "lastHeartbeatTime": "2030-01-02T12:00:00Z"},
            {"type": "NodestrapProblem", "status": "True", "reason": "swap-on", "lastHeartbeatTime": time},
        ]);
        node("n", &json!({}), &conditions).traits.problem.unwrap()
    };
    assert_eq!(problem_found_at("2030-01-02T11:00:00Z"), "node-silent");
    assert_eq!(problem_found_at("2030-01-02T12:01:00Z"), "swap-on");
}

#[test]
fn versions_are_counted_newest_first_while_they_differ() {
    let count = |versions: &[&str]| {
        let on = |version| json!({"status": {"nodeInfo": {"containerRuntimeVersion": version}}});
        let nodes = versions.iter().map(|version| FleetNode::of(&serde_json::from_value(on(version)).unwrap()));
        json!(tally(&group(nodes.collect()), |traits| traits.runtime.as_ref()))
    };
    let (old, new) = ("containerd://2.1.9", "containerd://2.1.10");
    assert_eq!(count(&[old, new, old]), json!([[new, 1], [old, 2]]));
    assert_eq!(count(&[new, new]), json!([]));
}
