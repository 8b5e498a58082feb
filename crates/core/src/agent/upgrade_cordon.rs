//! The cordon that `apply` and `rollback` make for their drain.
//!
//! It is recorded as one more reason in the agent's annotation. So whichever of an upgrade and a cloud's notice ends
//! first leaves the cordon to the other, and neither lifts an operator's.

use super::node::{CORDON_ANNOTATION, NodePatch, is_cordoned_by_nodestrap, list_annotation};
use crate::kube::Node;

pub const REASON: &str = "upgrade";

/// Whether the Node records a cordon for an upgrade.
pub fn is_recorded(node: &Node) -> bool {
    list_annotation(node, CORDON_ANNOTATION).contains(&REASON)
}

/// The patch that cordons the Node for an upgrade. None if that is done, or someone else has cordoned it.
pub fn claim(node: &Node, manager: &str) -> Option<NodePatch> {
    if node.spec.unschedulable && !is_cordoned_by_nodestrap(node, manager) {
        return None;
    }
    let mut reasons = other_reasons(node);
    reasons.push(REASON);
    let mut patch = NodePatch::default();
    patch.set_list_annotation(node, CORDON_ANNOTATION, &reasons);
    patch.unschedulable = (!node.spec.unschedulable).then_some(true);
    patch.unless_empty(node)
}

/// The patch that ends an upgrade's cordon. The Node stays cordoned for a notice, and for an operator who has lifted the
/// cordon meanwhile and made another.
pub fn release(node: &Node, manager: &str) -> Option<NodePatch> {
    if !is_recorded(node) {
        return None;
    }
    let reasons = other_reasons(node);
    let mut patch = NodePatch::default();
    patch.set_list_annotation(node, CORDON_ANNOTATION, &reasons);
    if reasons.is_empty() && node.spec.unschedulable && is_cordoned_by_nodestrap(node, manager) {
        patch.unschedulable = Some(false);
    }
    patch.unless_empty(node)
}

fn other_reasons(node: &Node) -> Vec<&str> {
    let mut reasons = list_annotation(node, CORDON_ANNOTATION);
    reasons.retain(|reason| *reason != REASON);
    reasons
}
