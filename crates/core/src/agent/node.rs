//! How to bring the Node's labels and cordon in line. Annotations record which of them the agent set, so that it never
//! takes away what an operator did.

use super::{policy::Want, upgrade_cordon};
use crate::kube::Node;
use crate::model::args::{self, Args};
use crate::model::{json, label, notice::Impact};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Lists the keys of the labels that the agent keeps.
const LABELS_ANNOTATION: &str = "nodestrap/labels";
/// Lists why nodestrap cordoned the node: the sources of the agent's notices, and an upgrade.
pub const CORDON_ANNOTATION: &str = "nodestrap/cordoned-for";
const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// What the Node should look like.
#[derive(Clone, Copy, Debug)]
pub struct Goal<'a> {
    /// The labels of the config that was applied.
    pub labels: &'a BTreeMap<String, String>,
    pub want: &'a Want,
    /// Whether a draining node gets the label that takes it out of external load balancers.
    pub exclude_from_load_balancers: bool,
    /// The field manager under which the API server records the agent's changes.
    pub manager: &'a str,
    /// Whether no change is under way, so that a cordon which is recorded for one was left by a run that was killed.
    pub is_change_over: bool,
}

/// A part of the goal that can be reached by itself, for when the API server refuses the whole.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Cordon,
    /// A cordon without the annotation that lets the agent lift it again, which is better than no cordon.
    UnrecordedCordon,
    /// The label with this key.
    Label(String),
}

/// The changes that a Node needs. In the two maps, `None` removes the key.
#[derive(Debug, Default, PartialEq)]
pub struct NodePatch {
    labels: BTreeMap<String, Option<String>>,
    annotations: BTreeMap<String, Option<String>>,
    /// Whether the patch cordons the node or uncordons it. `None` if it does neither.
    pub unschedulable: Option<bool>,
    resource_version: String,
}

impl NodePatch {
    /// The body of the PATCH request.
    pub fn to_json(&self) -> Value {
        // With the version in it, the patch fails if someone else has changed the Node since the agent read it.
        let mut body = json!({"metadata": {"resourceVersion": self.resource_version}});
        for (key, value) in &self.labels {
            json::set(&mut body, &["metadata", "labels", key.as_str()], value.clone());
        }
        for (key, value) in &self.annotations {
            json::set(&mut body, &["metadata", "annotations", key.as_str()], value.clone());
        }
        if let Some(is_cordoned) = self.unschedulable {
            // A null removes the field, which uncordons the node.
            let value = if is_cordoned { Value::Bool(true) } else { Value::Null };
            json::set(&mut body, &["spec", "unschedulable"], value);
        }
        body
    }

    /// The patch for this version of the Node, unless it changes nothing.
    pub(super) fn unless_empty(mut self, node: &Node) -> Option<Self> {
        if self == Self::default() {
            return None;
        }
        self.resource_version.clone_from(&node.metadata.resource_version);
        Some(self)
    }

    /// Makes an annotation hold these items, with commas between. With no items, the annotation goes.
    pub(super) fn set_list_annotation(&mut self, node: &Node, key: &str, items: &[&str]) {
        let value = if items.is_empty() { None } else { Some(items.join(",")) };
        if node.metadata.annotations.get(key) != value.as_ref() {
            self.annotations.insert(key.to_owned(), value);
        }
    }
}

/// The patch that brings a Node in line with the goal, if it needs one.
pub fn patch(node: &Node, goal: &Goal<'_>) -> Option<NodePatch> {
    let mut patch = NodePatch::default();
    patch_labels(&mut patch, node, goal);
    patch_cordon(&mut patch, node, goal);
    patch.unless_empty(node)
}

/// The labels that `patch` would change, each as a part of its own.
pub fn label_parts(node: &Node, goal: &Goal<'_>) -> Vec<Part> {
    let mut patch = NodePatch::default();
    patch_labels(&mut patch, node, goal);
    patch.labels.into_keys().map(Part::Label).collect()
}

/// The patch for one part of the goal, if the Node needs one.
pub fn patch_part(node: &Node, goal: &Goal<'_>, part: &Part) -> Option<NodePatch> {
    let mut patch = NodePatch::default();
    match part {
        Part::Cordon => patch_cordon(&mut patch, node, goal),
        Part::UnrecordedCordon if goal.want.cordon.is_empty() || node.spec.unschedulable => {}
        Part::UnrecordedCordon => patch.unschedulable = Some(true),
        Part::Label(key) => patch_one_label(&mut patch, node, goal, key),
    }
    patch.unless_empty(node)
}

/// As `patch_labels`, but only this label and its place in the annotation change.
fn patch_one_label(patch: &mut NodePatch, node: &Node, goal: &Goal<'_>, key: &str) {
    let mut whole = NodePatch::default();
    patch_labels(&mut whole, node, goal);
    let Some(value) = whole.labels.remove(key) else { return };
    let mut keys = list_annotation(node, LABELS_ANNOTATION);
    keys.retain(|recorded| *recorded != key);
    if value.is_some() {
        keys.push(key);
        keys.sort_unstable();
    }
    patch.set_list_annotation(node, LABELS_ANNOTATION, &keys);
    patch.labels.insert(key.to_owned(), value);
}

/// The labels that the agent has kept on this Node so far, for when it cannot tell which it should keep.
pub fn labels_kept_so_far(node: &Node) -> BTreeMap<String, String> {
    let recorded = list_annotation(node, LABELS_ANNOTATION);
    let mut labels = node.metadata.labels.clone();
    labels.retain(|key, _| key != EXCLUDE_LABEL && recorded.contains(&key.as_str()));
    labels
}

/// Lets a lifecycle label in kubelet's own `--node-labels` stand. Pods select nodes by that value, and many clusters
/// have their own words for it, such as `normal`.
pub fn yield_to_kubelet(labels: &mut BTreeMap<String, String>, kubelet_args: &Args) {
    let Some(lifecycle) = labels.get_mut(label::LIFECYCLE) else { return };
    for item in kubelet_args.all("node-labels").flat_map(args::items) {
        if let Some((key, value)) = item.split_once('=')
            && key.trim() == label::LIFECYCLE
        {
            *lifecycle = value.trim().to_owned();
        }
    }
}

/// Sets the wanted labels, removes those that the agent set earlier and no longer wants, and records the new list.
/// Reserved labels are left alone, since a node may not change them and the API server would refuse the whole patch.
fn patch_labels(patch: &mut NodePatch, node: &Node, goal: &Goal<'_>) {
    let mut wanted: BTreeMap<&str, &str> = BTreeMap::new();
    for (key, value) in goal.labels {
        if !label::is_reserved(key) {
            wanted.insert(key.as_str(), value.as_str());
        }
    }
    if needs_exclude_label(node, goal) {
        wanted.entry(EXCLUDE_LABEL).or_insert(goal.manager);
    }

    let present = &node.metadata.labels;
    for key in list_annotation(node, LABELS_ANNOTATION) {
        let is_obsolete = present.contains_key(key) && !wanted.contains_key(key);
        if is_obsolete && !label::is_reserved(key) {
            patch.labels.insert(key.to_owned(), None);
        }
    }
    for (&key, &value) in &wanted {
        if present.get(key).map(String::as_str) != Some(value) {
            patch.labels.insert(key.to_owned(), Some(value.to_owned()));
        }
    }
    let keys: Vec<&str> = wanted.into_keys().collect();
    patch.set_list_annotation(node, LABELS_ANNOTATION, &keys);
}

/// Whether the agent should keep the label that takes the node out of external load balancers.
fn needs_exclude_label(node: &Node, goal: &Goal<'_>) -> bool {
    let was_set_by_agent = list_annotation(node, LABELS_ANNOTATION).contains(&EXCLUDE_LABEL);
    if node.metadata.labels.contains_key(EXCLUDE_LABEL) && !was_set_by_agent {
        // The label is someone else's, and must outlast the drain.
        return false;
    }
    if goal.exclude_from_load_balancers && goal.want.drain.is_some() {
        return true;
    }
    // The drain for a restart ends as that begins, which is no time to take traffic again.
    if was_set_by_agent && goal.want.notices.iter().any(|notice| notice.impact == Impact::MayBeOver) {
        return true;
    }
    // After a restart of the agent, the drain for which it set the label may still be called for.
    was_set_by_agent && unconfirmed_cordon_reasons(node, goal).iter().any(|reason| *reason != upgrade_cordon::REASON)
}

/// Cordons or uncordons the node, and records the reasons.
fn patch_cordon(patch: &mut NodePatch, node: &Node, goal: &Goal<'_>) {
    if node.spec.unschedulable && !is_cordoned_by_nodestrap(node, goal.manager) {
        // The cordon is someone else's, so the agent gives up any claim to lift it.
        patch.set_list_annotation(node, CORDON_ANNOTATION, &[]);
        return;
    }
    let wants_cordon = !goal.want.cordon.is_empty();
    let unconfirmed = unconfirmed_cordon_reasons(node, goal);
    if !wants_cordon && !unconfirmed.is_empty() {
        // A notice that caused the cordon may still stand, so nothing changes until its source has answered. Those that
        // are known to have ended are struck off, or an upgrade would leave the cordon in place for them.
        if unconfirmed.contains(&upgrade_cordon::REASON) {
            patch.set_list_annotation(node, CORDON_ANNOTATION, &unconfirmed);
        }
        return;
    }
    let mut reasons: Vec<&str> = goal.want.cordon.iter().map(|source| source.name()).collect();
    reasons.extend(unconfirmed);
    patch.set_list_annotation(node, CORDON_ANNOTATION, &reasons);
    if node.spec.unschedulable != wants_cordon {
        patch.unschedulable = Some(wants_cordon);
    }
}

/// Whether the cordon in force is nodestrap's. The annotation alone does not tell: an operator may have lifted that
/// cordon and made another, and then the API server names the operator as the field's manager.
pub(super) fn is_cordoned_by_nodestrap(node: &Node, manager: &str) -> bool {
    let has_other_manager = node.metadata.managed_fields.iter().any(|entry| {
        let manages_cordon = !entry.fields_v1["f:spec"]["f:unschedulable"].is_null();
        manages_cordon && entry.manager != manager
    });
    node.metadata.annotations.contains_key(CORDON_ANNOTATION) && !has_other_manager
}

/// The recorded reasons for the cordon that are not known to have ended: sources that have not answered since the agent
/// started, and an upgrade that is under way.
fn unconfirmed_cordon_reasons<'a>(node: &'a Node, goal: &Goal<'_>) -> Vec<&'a str> {
    let mut reasons = list_annotation(node, CORDON_ANNOTATION);
    reasons.retain(|reason| !goal.want.known.iter().any(|source| source.name() == *reason));
    reasons.retain(|reason| *reason != upgrade_cordon::REASON || !goal.is_change_over);
    reasons
}

/// The items of an annotation that holds a comma-separated list.
pub(super) fn list_annotation<'a>(node: &'a Node, key: &str) -> Vec<&'a str> {
    match node.metadata.annotations.get(key) {
        Some(list) => args::items(list).collect(),
        None => Vec::new(),
    }
}
