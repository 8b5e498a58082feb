//! Sets the role labels that a node may not give itself. It trusts EC2, never the node's own label.

mod nodes;

use crate::clients::ec2::{BATCH, Ec2};
use crate::clients::{aws::Aws, kube, kube::Kube, retry, supervisor};
use nodestrap_core::model::{error::describe, label};
use anyhow::{Context, Result};
use futures_util::StreamExt;
use nodes::{Node, Nodes};
use serde_json::json;
use std::collections::{BTreeMap, btree_map::Entry};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const PATCHES_AT_ONCE: usize = 16;
/// Nodes that join within this of each other share a call.
const GATHER: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Labeler {
    kube: Kube,
    aws: Aws,
    region: Option<String>,
    nodes: Nodes,
}

#[derive(Default)]
struct Knowledge {
    clients: BTreeMap<String, Ec2>,
    /// By instance ID. A lifecycle never changes, so each instance is asked about once.
    lifecycles: BTreeMap<String, String>,
    /// Instances that EC2 did not know: when to ask again, and the pause before that.
    unknown: BTreeMap<String, (Instant, Duration)>,
}

impl Labeler {
    pub fn new(kube: Kube, aws: Aws, region: Option<String>) -> Self {
        Self { kube, aws, region, nodes: Nodes::default() }
    }

    /// With `once`, labels the Nodes that there are and ends.
    pub async fn run(&self, once: bool) -> Result<()> {
        let (stop, mut knowledge) = (supervisor::stop_signal()?, Knowledge::default());
        if once {
            self.nodes.list(&self.kube).await?;
            return self.label(&mut knowledge).await;
        }
        supervisor::ready();
        supervisor::feed_watchdog();
        let label = async {
            let (mut last_cause, mut pause) = (None, GATHER);
            loop {
                sleep(pause).await;
                let cause = self.label(&mut knowledge).await.err().map(|error| describe(&error));
                cause.iter().filter(|_| cause != last_cause).for_each(|cause| tracing::warn!("{cause}; trying again"));
                pause = if cause.is_some() { (pause * 2).min(Duration::from_secs(30)) } else { GATHER };
                last_cause = cause;
            }
        };
        tokio::select! { () = stop => {}, () = self.nodes.follow(&self.kube) => {}, () = label => {} }
        Ok(())
    }

    async fn label(&self, knowledge: &mut Knowledge) -> Result<()> {
        let nodes = self.nodes.snapshot();
        let ids: std::collections::BTreeSet<&String> = nodes.iter().map(|node| &node.instance).collect();
        knowledge.lifecycles.retain(|id, _| ids.contains(id));
        knowledge.unknown.retain(|id, _| ids.contains(id));
        let asked = self.ask(&nodes, knowledge).await;

        let wrong = nodes
            .iter()
            .filter_map(|node| Some((node, label::role_of(knowledge.lifecycles.get(&node.instance)?))))
            .filter(|(node, role)| !node.has_only(*role));
        let results: Vec<_> = futures_util::stream::iter(wrong)
            .map(|(node, role)| self.set_role(node, role))
            .buffer_unordered(PATCHES_AT_ONCE)
            .collect()
            .await;
        let count = results.iter().filter(|result| matches!(result, Ok(true))).count();
        if count > 0 {
            tracing::info!("Nodes labelled: {count}");
        }
        results.into_iter().map(|result| result.map(drop)).chain([asked]).collect()
    }

    async fn ask(&self, nodes: &[Node], knowledge: &mut Knowledge) -> Result<()> {
        let mut by_region = BTreeMap::<&str, Vec<String>>::new();
        let is_due = |id: &String| {
            !knowledge.lifecycles.contains_key(id)
                && knowledge.unknown.get(id).is_none_or(|(at, _)| *at <= Instant::now())
        };
        for node in nodes.iter().filter(|node| is_due(&node.instance)).collect::<Vec<_>>() {
            if let Some(region) = self.region.as_deref().or(node.region.as_deref()) {
                by_region.entry(region).or_default().push(node.instance.clone());
            } else if knowledge
                .unknown
                .insert(node.instance.clone(), (Instant::now() + LONGEST_PAUSE, LONGEST_PAUSE))
                .is_none()
            {
                tracing::warn!("the provider ID of {} names no zone; set labeler.region", node.instance);
            }
        }
        // One region that fails does not keep the others from being asked.
        let mut outcome = Ok(());
        for (region, ids) in by_region {
            let ec2 = match knowledge.clients.entry(region.into()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => slot.insert(Ec2::new(&self.aws, region).await?),
            };
            for batch in ids.chunks(BATCH) {
                match retry(Instant::now() + Duration::from_secs(20), || ec2.instances(batch)).await {
                    Ok(found) => {
                        knowledge.lifecycles.extend(found.into_iter().map(|instance| (instance.id, instance.lifecycle)))
                    }
                    Err(error) => {
                        outcome = Err(error);
                        break;
                    }
                }
                for id in batch.iter().filter(|id| !knowledge.lifecycles.contains_key(*id)) {
                    let pause =
                        knowledge.unknown.get(id).map_or(GATHER * 2, |(_, pause)| (*pause * 2).min(LONGEST_PAUSE));
                    if knowledge.unknown.insert(id.clone(), (Instant::now() + pause, pause)).is_none() {
                        tracing::info!("EC2 does not know {id} yet");
                    }
                }
            }
        }
        outcome
    }

    /// The same patch from any replica, and for this very Node: one made anew under its name has another UID.
    /// Returns whether the Node was still there.
    async fn set_role(&self, node: &Node, role: Option<&'static str>) -> Result<bool> {
        let labels: BTreeMap<&str, Option<&str>> =
            label::ROLES.iter().map(|(_, key)| (*key, (role == Some(key)).then_some("true"))).collect();
        let result = self.kube.patch_node(&node.name, &json!({"metadata": {"uid": node.uid, "labels": labels}})).await;
        // Admission refuses with these too, so they do not prove that the Node has gone.
        let may_be_gone = result.as_ref().is_err_and(|error| matches!(kube::status_of(error), Some(404 | 409 | 422)));
        let is_gone = may_be_gone && node.is_gone(&self.kube).await.unwrap_or_default();
        if !is_gone {
            result.with_context(|| format!("cannot label {}", node.name))?;
        }
        self.nodes.assume(node, role);
        Ok(!is_gone)
    }
}
