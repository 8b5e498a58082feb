//! The cluster's Nodes on AWS, kept current by a watch. Of each, only a few short fields are held.

use crate::kube::Kube;
use nodestrap_core::model::{error::describe, label::ROLES, limits};
use anyhow::{Result, bail};
use serde::Deserialize;
use std::{cell::RefCell, collections::BTreeMap, time::Duration};

const PAGE: usize = 250;
const WATCH_SECONDS: u64 = 300;

#[derive(Clone, PartialEq)]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub instance: String,
    pub region: Option<String>,
    version: String,
    /// For each of `ROLES`: none if the label is absent, else whether it says "true".
    roles: [Option<bool>; 2],
}

fn roles_for(role: Option<&str>) -> [Option<bool>; 2] {
    ROLES.map(|(_, key)| (role == Some(key)).then_some(true))
}

impl Node {
    pub fn has_only(&self, role: Option<&str>) -> bool {
        self.roles == roles_for(role)
    }

    /// Asked as a list, since the labeler's role has no `get`.
    pub async fn is_gone(&self, kube: &Kube) -> Result<bool> {
        let found: Object = kube.get(&format!("/api/v1/nodes?fieldSelector=metadata.name%3D{}", self.name)).await?;
        Ok(found.items.iter().all(|node| node.metadata.uid != self.uid))
    }

    /// None for a Node that is not on AWS, or has no provider ID yet.
    fn from(object: &Object) -> Option<Self> {
        let mut parts = object.spec.provider_id.strip_prefix("aws://")?.rsplit('/');
        let instance = parts.next().filter(|id| {
            id.strip_prefix("i-")
                .is_some_and(|hex| (1..=32).contains(&hex.len()) && hex.chars().all(|c| c.is_ascii_alphanumeric()))
        })?;
        Some(Self {
            name: object.metadata.name.clone(),
            uid: object.metadata.uid.clone(),
            instance: instance.into(),
            region: parts.next().and_then(region_of),
            version: object.metadata.resource_version.clone(),
            roles: ROLES.map(|(_, key)| object.metadata.labels.get(key).map(|value| value == "true")),
        })
    }
}

/// A zone's name up to the end of its first number, which also holds for Local Zones such as us-west-2-lax-1a.
fn region_of(zone: &str) -> Option<String> {
    let start = zone.find(|c: char| c.is_ascii_digit())?;
    let end = zone[start..].find(|c: char| !c.is_ascii_digit()).map_or(zone.len(), |length| start + length);
    Some(zone[..end].to_owned()).filter(|region| region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
}

/// A Node or a list of them.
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
    r#continue: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Object,
}

#[derive(Default)]
pub struct Nodes(RefCell<BTreeMap<String, Node>>);

impl Nodes {
    pub fn snapshot(&self) -> Vec<Node> {
        self.0.borrow().values().cloned().collect()
    }

    /// Notes our own change ahead of the watch, unless the watch has told something newer.
    pub fn assume(&self, node: &Node, role: Option<&str>) {
        self.0
            .borrow_mut()
            .get_mut(&node.name)
            .into_iter()
            .filter(|known| *known == node)
            .for_each(|known| known.roles = roles_for(role));
    }

    /// Returns the version to watch from.
    pub async fn list(&self, kube: &Kube) -> Result<String> {
        let (mut all, mut next) = (BTreeMap::new(), String::new());
        loop {
            let query =
                url::form_urlencoded::Serializer::new(format!("limit={PAGE}")).append_pair("continue", &next).finish();
            let page: Object = kube.get(&format!("/api/v1/nodes?{query}")).await?;
            all.extend(page.items.iter().filter_map(Node::from).map(|node| (node.name.clone(), node)));
            next = page.metadata.r#continue;
            if next.is_empty() {
                self.0.replace(all);
                return Ok(page.metadata.resource_version);
            }
        }
    }

    pub async fn follow(&self, kube: &Kube) {
        let mut last_cause = None;
        loop {
            let round = async {
                let mut version = self.list(kube).await?;
                last_cause = None;
                while self.watch(kube, &mut version).await? {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                anyhow::Ok(())
            };
            if let Some(cause) =
                round.await.err().map(|error| describe(&error)).filter(|cause| last_cause.as_ref() != Some(cause))
            {
                tracing::warn!("cannot follow the Nodes, and will try again: {cause}");
                last_cause = Some(cause);
            }
            tokio::time::sleep(Duration::from_secs(2).mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    /// Returns whether a watch can go on from `version`, which it cannot once that is too old.
    async fn watch(&self, kube: &Kube, version: &mut String) -> Result<bool> {
        let path = format!(
            "/api/v1/nodes?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}"
        );
        let mut response =
            kube.request(reqwest::Method::GET, &path, None, Duration::from_secs(WATCH_SECONDS + 30)).await?;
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
                let Event { r#type, object } = serde_json::from_slice(&std::mem::take(&mut line))?;
                match (r#type.as_str(), Node::from(&object)) {
                    ("ERROR", _) => return Ok(false),
                    ("ADDED" | "MODIFIED", Some(node)) => self.0.borrow_mut().insert(node.name.clone(), node),
                    _ => self.0.borrow_mut().remove(&object.metadata.name),
                };
                *version = object.metadata.resource_version;
            }
        }
        Ok(true)
    }
}

#[test]
fn a_zone_tells_its_region() {
    let regions = ["us-east-1a", "us-west-2-lax-1a", "cn-northwest-1b", "", "a/b.1"]
        .map(|zone| region_of(zone).unwrap_or_default());
    assert_eq!(regions, ["us-east-1", "us-west-2", "cn-northwest-1", "", ""]);
}
