//! The drain that a command makes before it changes a node or takes it out of service.

use super::{Drain, Owner, Removal};
use crate::kube::{self, Kube};
use crate::net::{Attempt, retry};
use anyhow::{Context, Result};
use jiff::Timestamp;
use nodestrap_core::agent::{node::CORDON_ANNOTATION, policy::Deadline};
use serde_json::json;
use std::{cell::RefCell, collections::BTreeMap, time::Duration};
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep_until};

/// How long the cordon is tried. The drain's own time would be a long wait to learn that the API server is down.
const CORDON_LIMIT: Duration = Duration::from_secs(15);
/// Even a drain with no time at all gets this long to list the pods, so that it can name them.
const SHORTEST_DRAIN: Duration = Duration::from_secs(2);

/// A pod that a drain has not removed.
pub struct Remaining {
    /// `NAMESPACE/NAME`.
    pub name: String,
    /// Why its eviction was last refused, if it was.
    refusal: Option<String>,
}

impl std::fmt::Display for Remaining {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.name, self.refusal.as_deref().unwrap_or("it has yet to end"))
    }
}

/// Cordons the Node for good, as an operator would, and then does as [`evict_all`]. If it cannot cordon the Node, it
/// evicts nothing.
pub async fn empty_node(kube: &Kube, node_name: &str, limit: Duration) -> Result<Vec<Remaining>> {
    cordon(kube, node_name).await.with_context(|| format!("cannot cordon {node_name}"))?;
    evict_all(kube, node_name, limit).await
}

/// Evicts the pods of a cordoned Node, and waits for at most `limit` until they have gone. Returns those that remain.
/// No pod is deleted in spite of its PodDisruptionBudget, and no grace period is cut. It fails if it cannot list the pods.
pub async fn evict_all(kube: &Kube, node_name: &str, limit: Duration) -> Result<Vec<Remaining>> {
    let owner = Command::default();
    let deadline = Deadline { at: Timestamp::now().checked_add(limit).unwrap_or(Timestamp::MAX), is_hard: false };
    let drain = Drain { kube, node_name, deadline, owner: &owner };
    let mut remaining = owner.remaining_pods.subscribe();
    tokio::select! {
        never = drain.run() => match never {},
        _ = remaining.wait_for(|pods| pods.as_ref().is_some_and(Vec::is_empty)) => {}
        () = sleep_until(Instant::now() + limit.max(SHORTEST_DRAIN)) => {}
    }
    let remaining = owner.remaining_pods.borrow().clone();
    let names = remaining.with_context(|| format!("cannot list the pods of {node_name}"))?;
    let mut refusals = owner.refusals.take();
    Ok(names.into_iter().map(|name| Remaining { refusal: refusals.remove(&name), name }).collect())
}

async fn cordon(kube: &Kube, node_name: &str) -> Result<()> {
    // Without its annotation, the agent takes the cordon for an operator's, and does not lift it.
    let patch = json!({"metadata": {"annotations": {CORDON_ANNOTATION: null}}, "spec": {"unschedulable": true}});
    retry(Instant::now() + CORDON_LIMIT, || async {
        let Err(error) = kube.patch_node(node_name, &patch).await else { return Ok(()) };
        match kube::status_of(&error) {
            // Nothing can be scheduled to a Node that does not exist.
            Some(404) => Ok(()),
            Some(401 | 403) => Err(Attempt::Final(error)),
            _ => Err(Attempt::Again(error)),
        }
    })
    .await
}

#[derive(Default)]
struct Command {
    /// None until the pods have been listed.
    remaining_pods: Sender<Option<Vec<String>>>,
    /// The last reason for which each pod's eviction was refused.
    refusals: RefCell<BTreeMap<String, String>>,
}

impl Owner for Command {
    fn is_cordoned(&self) -> bool {
        true
    }

    fn may_delete(&self) -> bool {
        false
    }

    fn waits_for(&self, pods: Vec<String>) {
        self.remaining_pods.send_replace(Some(pods));
    }

    fn has_removed(&self, _: Removal) {}

    fn is_refused(&self, pod: String, reason: &str) {
        self.refusals.borrow_mut().insert(pod, reason.to_owned());
    }
}
