//! Keeps the Node object as it should be: its labels and its cordon. Annotations record which of those are ours.

use super::policy::Want;
use super::{Agent, Quiet};
use crate::kube::{self, MANAGER};
use nodestrap_core::model::{args, json, label};
use anyhow::Result;
use serde_json::{Value, json};
use std::{collections::BTreeMap, time::Duration};

/// The keys of the labels that we keep.
const LABELS: &str = "nodestrap/labels";
/// The sources for which we cordoned the node.
const CORDON: &str = "nodestrap/cordoned-for";
const EXCLUDE: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const CHECK_EVERY: Duration = Duration::from_secs(60);

/// Whether the cordon in force was made by us. If an operator has lifted ours and made their own, the field is theirs.
fn is_our_cordon(node: &Value) -> bool {
    let managers = json::items(&node["metadata"]["managedFields"])
        .iter()
        .filter(|entry| !entry["fieldsV1"]["f:spec"]["f:unschedulable"].is_null());
    node["spec"]["unschedulable"] == true
        && node["metadata"]["annotations"][CORDON].is_string()
        && managers.into_iter().all(|entry| entry["manager"] == MANAGER)
}

/// The patch that brings a Node in line, if it needs one.
fn patch(node: &Value, labels: &BTreeMap<String, String>, want: &Want, excludes: bool) -> Option<Value> {
    let (metadata, mut patch) = (&node["metadata"], json!({}));
    let annotation = |key: &str| metadata["annotations"][key].as_str().unwrap_or_default();
    let mut change = |path: &[&str], value: Value| {
        if *json::get(node, path) != value {
            json::set(&mut patch, path, value);
        }
    };
    let was_ours = |key: &str| args::items(annotation(LABELS)).any(|ours| ours == key);
    let is_unsure =
        args::items(annotation(CORDON)).any(|reason| !want.known.iter().any(|source| source.name() == reason));
    let is_cordoned = node["spec"]["unschedulable"] == true;

    let mut labels: BTreeMap<&str, &str> =
        labels.iter().filter(|(key, _)| !label::is_reserved(key)).map(|(key, value)| (&**key, &**value)).collect();
    let is_free = metadata["labels"][EXCLUDE].is_null() || was_ours(EXCLUDE);
    if is_free && ((excludes && want.drain.is_some()) || (is_unsure && was_ours(EXCLUDE))) {
        labels.entry(EXCLUDE).or_insert(MANAGER);
    }
    args::items(annotation(LABELS))
        .filter(|key| !labels.contains_key(key) && !label::is_reserved(key))
        .for_each(|key| change(&["metadata", "labels", key], Value::Null));
    labels.iter().for_each(|(key, value)| change(&["metadata", "labels", key], (*value).into()));
    let listed = |items: Vec<&str>| Value::from(Some(items.join(",")).filter(|list| !list.is_empty()));
    change(&["metadata", "annotations", LABELS], listed(labels.keys().copied().collect()));

    if is_cordoned && !is_our_cordon(node) {
        change(&["metadata", "annotations", CORDON], Value::Null);
    } else if !want.cordon.is_empty() || !is_unsure {
        let unsure =
            args::items(annotation(CORDON)).filter(|reason| !want.known.iter().any(|source| source.name() == *reason));
        change(
            &["metadata", "annotations", CORDON],
            listed(want.cordon.iter().map(|source| source.name()).chain(unsure).collect()),
        );
        change(&["spec", "unschedulable"], (!want.cordon.is_empty()).then_some(true).into());
    }
    // It fails if someone else has changed the Node since we read it.
    (patch != json!({}))
        .then(|| json::set(&mut patch, &["metadata", "resourceVersion"], metadata["resourceVersion"].clone()))
        .map(|()| patch)
}

impl Agent<'_> {
    pub(super) async fn keep_node(&self) {
        let (mut wanted, quiet, mut pause) = (self.want.subscribe(), Quiet::default(), Duration::ZERO);
        loop {
            let want = wanted.borrow_and_update().clone();
            let is_urgent = !want.cordon.is_empty();
            pause = match quiet.check("update the Node", self.update_node(&want).await) {
                Some(()) if is_urgent => CHECK_EVERY / 12,
                Some(()) => CHECK_EVERY.mul_f64(0.75 + fastrand::f64() / 4.0),
                None if is_urgent || pause > CHECK_EVERY / 4 => Duration::from_millis(500),
                None => (pause * 2).clamp(Duration::from_millis(500), CHECK_EVERY / 4),
            };
            let _ = tokio::time::timeout(pause, wanted.changed()).await;
        }
    }

    async fn update_node(&self, want: &Want) -> Result<()> {
        let name = &self.runtime.name;
        let mut conflicts = 0;
        let is_cordoned = loop {
            let node = self.kube.node(name).await?;
            let was_cordoned = node["spec"]["unschedulable"] == true;
            let Some(patch) = patch(&node, &self.runtime.labels, want, self.config.agent.exclude_from_load_balancers)
            else {
                break was_cordoned;
            };
            match self.kube.patch_node(name, &patch).await {
                Err(error) if kube::status_of(&error) == Some(409) && conflicts < 5 => conflicts += 1,
                result => {
                    result?;
                    let cordon = patch["spec"].get("unschedulable").map(|value| *value == true);
                    match cordon {
                        Some(true) => tracing::info!("cordoned {name}"),
                        Some(false) => tracing::info!("uncordoned {name}"),
                        None => tracing::info!("updated the labels or annotations of {name}"),
                    }
                    break cordon.unwrap_or(was_cordoned);
                }
            }
        };
        self.counts.change("agent_cordoned", None, |_| is_cordoned.into());
        self.cordoned.send_replace(is_cordoned);
        Ok(())
    }
}
