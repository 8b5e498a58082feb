//! What the cloud has said about the Nodes' instances, and when to ask about the rest.

use super::nodes::{Basis, Node};
use crate::cloud::Inventory;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

/// The pauses before an instance that the cloud did not know is asked about again. Each is twice the last.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The cloud's answers so far, and the questions that are put off. Both maps have instance IDs as their keys.
#[derive(Default)]
pub struct Lifecycles {
    /// An instance's lifecycle never changes, so one answer is enough.
    known: BTreeMap<String, String>,
    /// The instances that the cloud did not know, or whose region is unknown.
    postponed: BTreeMap<String, Postponed>,
}

struct Postponed {
    until: Instant,
    /// The length of the pause that ends at `until`.
    pause: Duration,
}

impl Lifecycles {
    /// The lifecycle of a Node's instance, such as "spot", once the cloud has told it.
    pub fn of(&self, node: &Node) -> Option<&str> {
        match &node.basis {
            Basis::Instance(location) => self.known.get(&location.instance_id).map(String::as_str),
            Basis::Label { is_spot } => Some(if *is_spot { "spot" } else { "on-demand" }),
        }
    }

    /// Forgets the instances that have no Node any more, and asks the cloud about those that are due. A region that
    /// fails does not keep the others from being asked; the last failure is returned.
    pub async fn update(&mut self, inventory: &dyn Inventory, nodes: &[Node]) -> Result<()> {
        let current: BTreeSet<&String> =
            nodes.iter().filter_map(Node::location).map(|location| &location.instance_id).collect();
        self.known.retain(|id, _| current.contains(id));
        self.postponed.retain(|id, _| current.contains(id));

        let mut outcome = Ok(());
        for (region, ids) in self.due_by_region(nodes) {
            let asked = self.ask_region(inventory, region, &ids).await;
            if asked.is_err() {
                outcome = asked;
            }
        }
        outcome
    }

    /// The IDs of the instances to ask about now. One without a region cannot be asked about, and is postponed.
    fn due_by_region<'a>(&mut self, nodes: &'a [Node]) -> BTreeMap<&'a str, Vec<String>> {
        let mut by_region = BTreeMap::<&str, Vec<String>>::new();
        for location in nodes.iter().filter_map(Node::location) {
            let id = &location.instance_id;
            if !self.is_due(id) {
                continue;
            }
            if let Some(region) = &location.region {
                by_region.entry(region.as_str()).or_default().push(id.clone());
                continue;
            }
            let was_warned_of = self.postponed.contains_key(id);
            if !was_warned_of {
                tracing::warn!("the provider ID of {id} names no zone; set labeler.region");
            }
            self.postpone(id, LONGEST_PAUSE);
        }
        by_region
    }

    fn is_due(&self, id: &str) -> bool {
        let is_postponed = self.postponed.get(id).is_some_and(|postponed| postponed.until > Instant::now());
        !self.known.contains_key(id) && !is_postponed
    }

    /// Asks about one region's instances in batches, records the answers, and postpones each instance that the cloud
    /// does not know. It stops at the first batch that fails.
    async fn ask_region(&mut self, inventory: &dyn Inventory, region: &str, ids: &[String]) -> Result<()> {
        for batch in ids.chunks(inventory.batch_size()) {
            let found = inventory.lifecycles(region, batch).await?;
            self.known.extend(found);
            for id in batch {
                if self.known.contains_key(id) {
                    continue;
                }
                let pause = match self.postponed.get(id) {
                    Some(last) => (last.pause * 2).min(LONGEST_PAUSE),
                    None => {
                        tracing::info!("{} does not know {id} yet", inventory.name());
                        FIRST_PAUSE
                    }
                };
                self.postpone(id, pause);
            }
        }
        Ok(())
    }

    fn postpone(&mut self, id: &str, pause: Duration) {
        self.postponed.insert(id.to_owned(), Postponed { until: Instant::now() + pause, pause });
    }
}
