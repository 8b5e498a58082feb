//! What the agent tells others about notices: the Node's condition, Events, and the payload of the user's hooks.

use super::policy::Want;
use crate::kube::Node;
use crate::model::notice::{Notice, Source};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The type of the Node condition that shows whether a notice stands.
pub const CONDITION: &str = "InterruptionNotice";

/// Whether enough is known to set the condition. "No notice" is said only once every source has answered.
pub fn is_condition_known(want: &Want) -> bool {
    !want.notices.is_empty() || want.known.len() == Source::ALL.len()
}

/// The patch to the Node's status that makes its condition show these notices, unless it does so already.
pub fn condition_patch(node: &Node, notices: &[Notice], now: Timestamp) -> Option<Value> {
    let status = if notices.is_empty() { "False" } else { "True" };
    let reason = notices.first().map_or("NoNotice", |notice| notice.source.reason());
    let descriptions: Vec<String> = notices.iter().map(Notice::to_string).collect();
    let message = descriptions.join("; ");
    if node.condition(CONDITION).is_some_and(|old| old.reason == reason && old.message == message) {
        return None;
    }
    let now = format!("{now:.0}");
    let condition = json!({
        "type": CONDITION,
        "status": status,
        "reason": reason,
        "message": message,
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    });
    Some(json!({"status": {"conditions": [condition]}}))
}

/// A Kubernetes Event about the Node.
#[derive(Clone, Debug)]
pub struct Event {
    /// The Event's `type`: `Normal` or `Warning`.
    kind: &'static str,
    reason: &'static str,
    message: String,
}

impl Event {
    pub fn for_notice(notice: &Notice) -> Self {
        Self { kind: "Warning", reason: notice.source.reason(), message: notice.to_string() }
    }

    pub fn drained() -> Self {
        Self { kind: "Normal", reason: "Drained", message: "nodestrap has drained the node".to_owned() }
    }

    /// The Event as an object of the core API group, since a node may not create those of events.k8s.io.
    pub fn to_json(&self, node_name: &str, now: Timestamp) -> Value {
        let now = format!("{now:.0}");
        json!({
            "metadata": {"generateName": format!("{node_name}-")},
            "involvedObject": {"kind": "Node", "name": node_name, "uid": node_name},
            "source": {"component": "nodestrap", "host": node_name},
            "type": self.kind,
            "reason": self.reason,
            "message": self.message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        })
    }
}

/// What a hook is given: the notice, and which node it concerns.
pub fn hook_payload(notice: &Notice, node_name: &str, instance_id: Option<&str>) -> Value {
    let mut payload = json!(notice);
    payload["node"] = node_name.into();
    payload["instance-id"] = instance_id.into();
    if notice.is_rehearsal() {
        payload["rehearsal"] = true.into();
    }
    // Chat services show the field `text`.
    payload["text"] = format!("{node_name}: {notice}").into();
    payload
}
