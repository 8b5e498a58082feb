//! The nodes of a cluster as `nodes` shows them, from what each one's kubelet and agent have put on its Node.

use crate::agent::{diagnosis, report, upgrade_cordon};
use crate::kube::{Condition, Node};
use crate::model::{label, paths, text::excerpt, version::Version};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The most characters that are taken of a value or a message. A node writes them itself, so they may hold anything.
const LONGEST_VALUE: usize = 64;
const LONGEST_MESSAGE: usize = 1500;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct FleetNode {
    pub name: String,
    #[serde(flatten)]
    pub traits: Traits,
    /// Nodes that are alike have had different numbers of changes, so this does not part them.
    pub generation: Option<u64>,
    /// The problem's cause and remedy.
    pub message: Option<String>,
}

/// All that nodes must share to be shown together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Traits {
    /// A finding's code.
    pub problem: Option<String>,
    pub ready: bool,
    pub cordoned: bool,
    /// It is cordoned for an upgrade or another change that needs a drain.
    pub upgrading: bool,
    /// The reason of the notice that stands.
    pub notice: Option<String>,
    pub lifecycle: Option<String>,
    pub kubelet: Option<String>,
    pub runtime: Option<String>,
    /// None on a node whose agent has never reported, as one without nodestrap.
    pub nodestrap: Option<String>,
    pub config_hash: Option<String>,
    /// How many of nodestrap's files were edited or removed.
    pub drift: Option<usize>,
}

impl FleetNode {
    pub fn of(node: &Node) -> Self {
        let printable = |value: &String| (!value.is_empty()).then(|| excerpt(value, LONGEST_VALUE));
        let annotation = |key: &str| node.metadata.annotations.get(key).and_then(printable);
        let standing = |kind: &str| node.condition(kind).filter(|condition| condition.status == "True");

        let unreadiness = node.condition("Ready").filter(|ready| ready.status != "True");
        // What the agent found before its kubelet fell silent is not the reason for that, and the agent may be gone too.
        let is_outdated = |found: &Condition| {
            unreadiness
                .is_some_and(|ready| ready.status == "Unknown" && found.last_heartbeat_time < ready.last_heartbeat_time)
        };
        let found = standing(diagnosis::CONDITION).filter(|found| !is_outdated(found));
        let (problem, message) = match (found, unreadiness) {
            (Some(found), _) => (printable(&found.reason), Some(&found.message)),
            // The control plane calls a Node's readiness unknown once its kubelet has stopped reporting.
            (None, Some(ready)) if ready.status == "Unknown" => (Some("node-silent".to_owned()), Some(&ready.message)),
            (None, Some(ready)) => (Some("node-not-ready".to_owned()), Some(&ready.message)),
            (None, None) => (None, None),
        };
        let traits = Traits {
            problem,
            ready: node.is_ready(),
            cordoned: node.spec.unschedulable,
            upgrading: node.spec.unschedulable && upgrade_cordon::is_recorded(node),
            notice: standing(report::CONDITION).and_then(|notice| printable(&notice.reason)),
            lifecycle: node.metadata.labels.get(label::LIFECYCLE).and_then(printable),
            kubelet: printable(&node.status.node_info.kubelet_version),
            runtime: printable(&node.status.node_info.runtime_version),
            nodestrap: annotation(diagnosis::VERSION_ANNOTATION),
            config_hash: annotation(diagnosis::CONFIG_HASH_ANNOTATION),
            drift: annotation(diagnosis::DRIFT_ANNOTATION).and_then(|count| count.parse().ok()),
        };
        Self {
            name: node.metadata.name.clone(),
            traits,
            generation: annotation(diagnosis::GENERATION_ANNOTATION).and_then(|number| number.parse().ok()),
            message: message.map(|message| excerpt(message, LONGEST_MESSAGE)),
        }
    }
}

impl Traits {
    /// Less is more urgent.
    fn urgency(&self) -> impl Ord + use<> {
        let has_drift = self.drift.is_some_and(|files| files > 0);
        Reverse((self.problem.is_some(), self.notice.is_some(), has_drift, self.nodestrap.is_some()))
    }
}

/// Nodes that are alike, by name. A group is never empty.
pub type Group = Vec<FleetNode>;

/// Groups the nodes that are alike. Problems come first, then notices, then drift, and nodes without nodestrap last.
/// Among equals, the larger group comes first.
pub fn group(nodes: Vec<FleetNode>) -> Vec<Group> {
    let mut by_traits: BTreeMap<Traits, Group> = BTreeMap::new();
    for node in nodes {
        by_traits.entry(node.traits.clone()).or_default().push(node);
    }
    let mut groups: Vec<Group> = by_traits.into_values().collect();
    for group in &mut groups {
        group.sort_by(|first, second| first.name.cmp(&second.name));
    }
    groups.sort_by_key(|group| (group[0].traits.urgency(), Reverse(group.len())));
    groups
}

/// How many nodes have each version that `version_of` tells, the newest first. Empty unless the nodes differ.
pub fn tally(groups: &[Group], version_of: impl Fn(&Traits) -> Option<&String>) -> Vec<(&String, usize)> {
    let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
    for version in groups.iter().flatten().filter_map(|node| version_of(&node.traits)) {
        *counts.entry(version).or_default() += 1;
    }
    let mut tally: Vec<_> = counts.into_iter().collect();
    // A runtime's version follows its name, as in `containerd://2.1.4`.
    tally.sort_by_key(|(version, _)| Reverse(Version::parse(paths::file_name(version))));
    if tally.len() > 1 { tally } else { Vec::new() }
}
