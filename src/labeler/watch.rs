//! Keeps the labeler's copy of the Nodes current, by a list and then a watch.

use super::nodes::{Basis, Node, Nodes, RoleLabels};
use super::pause_after;
use crate::cloud::Inventory;
use crate::kube::Kube;
use crate::net::jittered;
use crate::service::FailureLog;
use anyhow::{Result, bail};
use nodestrap_core::cloud::is_without_inventory;
use nodestrap_core::model::{label, limits};
use serde::Deserialize;
use std::{collections::BTreeMap, time::Duration};
use tokio::time::sleep;

/// The API server is asked to end each watch after this long.
const WATCH_SECONDS: u64 = 300;
/// A watch that outlasts its end by half a minute has lost its connection.
const WATCH_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS + 30);
/// Keeps a server that ends every watch at once from causing a busy loop.
const PAUSE_BETWEEN_WATCHES: Duration = Duration::from_millis(100);
const PAUSE_BEFORE_NEW_LIST: Duration = Duration::from_secs(2);

/// A Node or a list of Nodes as the API server sends it, with only the fields that the labeler reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    items: Vec<Object>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    labels: BTreeMap<String, String>,
    resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
}

/// One line of a watch.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    object: Object,
}

enum WatchEnd {
    /// The API server closed the watch. Another can go on from the last resource version.
    Closed,
    /// The API server sent an error, as it does when that version is too old. Only a new list can catch up.
    Expired,
}

/// Reads Nodes from the API server into `nodes`.
pub struct Watcher<'a> {
    pub kube: &'a Kube,
    pub inventory: &'a dyn Inventory,
    pub trusts_lifecycle_label: bool,
    pub nodes: &'a Nodes,
}

impl Watcher<'_> {
    /// Lists and watches, and starts again after any failure. It never returns.
    pub async fn follow(&self) {
        let failures = FailureLog::default();
        loop {
            let listed = self.list().await;
            warn_of_new_cause(&failures, &listed);
            let mut pause = pause_after(&listed, jittered(PAUSE_BEFORE_NEW_LIST));
            if let Ok(version) = listed {
                let watched = self.watch_until_expired(version).await;
                warn_of_new_cause(&failures, &watched);
                pause = pause_after(&watched, pause);
            }
            sleep(pause).await;
        }
    }

    /// Replaces the copy with all the Nodes that there are. Returns the resource version to watch from.
    pub async fn list(&self) -> Result<String> {
        let mut all = BTreeMap::new();
        let keep = |object: Object| {
            if let Some(node) = self.node_of(&object) {
                all.insert(node.name.clone(), node);
            }
        };
        let version = self.kube.list("/api/v1/nodes", &[], keep).await?;
        self.nodes.replace_all(all);
        Ok(version)
    }

    /// Whether the Node has been deleted, or replaced by another of its name. It is asked for as a list, since the
    /// labeler's ClusterRole does not allow `get`.
    pub async fn is_gone(&self, node: &Node) -> Result<bool> {
        let path = format!("/api/v1/nodes?fieldSelector=metadata.name%3D{}", node.name);
        let found: Object = self.kube.get(&path).await?;
        Ok(found.items.iter().all(|item| item.metadata.uid != node.uid))
    }

    async fn watch_until_expired(&self, mut version: String) -> Result<()> {
        loop {
            match self.watch(&mut version).await? {
                WatchEnd::Closed => sleep(PAUSE_BETWEEN_WATCHES).await,
                WatchEnd::Expired => return Ok(()),
            }
        }
    }

    /// Applies the events of one watch request to the copy, and moves `version` on with each.
    async fn watch(&self, version: &mut String) -> Result<WatchEnd> {
        let path = format!(
            "/api/v1/nodes?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}"
        );
        let mut response = self.kube.request(reqwest::Method::GET, &path, None, WATCH_TIMEOUT).await?;
        // A chunk may hold several events, or only a part of one.
        let mut line = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if line.len() > limits::API_REPLY.bytes {
                    bail!("a watch event is {}", limits::API_REPLY.message());
                }
                if !line.ends_with(b"\n") {
                    continue;
                }
                let whole_line = std::mem::take(&mut line);
                let event: Event = serde_json::from_slice(&whole_line)?;
                if event.kind == "ERROR" {
                    return Ok(WatchEnd::Expired);
                }
                self.apply(&event);
                *version = event.object.metadata.resource_version;
            }
        }
        Ok(WatchEnd::Closed)
    }

    fn apply(&self, event: &Event) {
        match (event.kind.as_str(), self.node_of(&event.object)) {
            ("ADDED" | "MODIFIED", Some(node)) => self.nodes.insert(node),
            // The Node was deleted, or is not one to label. A bookmark has no name, and so removes nothing.
            _ => self.nodes.remove(&event.object.metadata.name),
        }
    }

    /// None for a Node whose lifecycle cannot be told, as when it has no provider ID yet.
    fn node_of(&self, object: &Object) -> Option<Node> {
        let provider_id = &object.spec.provider_id;
        let basis = if self.trusts_lifecycle_label && is_without_inventory(provider_id) {
            Basis::Label { is_spot: object.metadata.labels.get(label::LIFECYCLE)? == "spot" }
        } else {
            Basis::Instance(self.inventory.locate(provider_id)?)
        };
        Some(Node {
            name: object.metadata.name.clone(),
            uid: object.metadata.uid.clone(),
            basis,
            resource_version: object.metadata.resource_version.clone(),
            roles: RoleLabels::among(&object.metadata.labels),
        })
    }
}

/// Logs a failure, unless the result before it was the same failure.
fn warn_of_new_cause<T>(failures: &FailureLog, result: &Result<T>) {
    if let Some(cause) = failures.new_cause(result) {
        tracing::warn!("cannot follow the Nodes, and will try again: {cause}");
    }
}
