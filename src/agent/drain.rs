//! Drains the node for as long as the policy wants that.

use super::Agent;
use crate::kube::drain::{Drain, Owner, Removal};
use jiff::Timestamp;
use nodestrap_core::agent::{policy::Deadline, report::Event, retry};
use std::{convert::Infallible, time::Duration};
use tokio::time::timeout;

const SHORTEST_WAIT_FOR_CORDON: Duration = Duration::from_secs(1);
const LONGEST_WAIT_FOR_CORDON: Duration = Duration::from_secs(5);
/// With more time left than this, an agent that is stopped leaves the drain to the one that starts next.
const LONGEST_DELAY_OF_STOP: Duration = Duration::from_secs(30);

impl Agent<'_> {
    /// Drains while the agent's policy wants a drain, and starts again whenever the deadline changes. It never ends.
    pub(super) async fn drain_when_wanted(&self) {
        let mut wanted = self.want.subscribe();
        loop {
            let deadline = wanted.borrow_and_update().drain;
            self.is_drained.set(false);
            self.has_pods_to_evict.send_replace(true);
            self.remaining_pods.replace(None);
            self.metrics.set_pods_remaining(0);
            let drain = async {
                match deadline {
                    Some(deadline) => self.drain(deadline).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                never = drain => match never {},
                _ = wanted.wait_for(|want| want.drain != deadline) => {}
            }
        }
    }

    /// If the machine is about to go, waits until every pod has been evicted. A cloud may shut the machine down as it
    /// gives notice, and a pod that was not evicted is replaced only minutes later.
    pub(super) async fn finish_urgent_evictions(&self) {
        let Some(deadline) = self.want.borrow().drain.filter(|deadline| deadline.is_hard) else { return };
        let time_left = Duration::try_from(deadline.at.duration_since(Timestamp::now())).unwrap_or_default();
        if time_left > LONGEST_DELAY_OF_STOP || self.want.borrow().is_rehearsal {
            return;
        }
        let mut has_pods = self.has_pods_to_evict.subscribe();
        let _ = timeout(time_left, has_pods.wait_for(|has_pods| !has_pods)).await;
    }

    async fn drain(&self, deadline: Deadline) -> Infallible {
        self.wait_for_cordon(deadline).await;
        let node_name = &self.runtime.name;
        tracing::info!("draining {node_name}, by {:.0}", deadline.at);
        Drain { kube: &self.kube, node_name, deadline, owner: self }.run().await
    }

    /// Gives the cordon a moment to take effect, or the evicted pods' successors may land on this node. If the cordon
    /// alone fails, evicting is still better than not.
    async fn wait_for_cordon(&self, deadline: Deadline) {
        let limit =
            retry::pause(SHORTEST_WAIT_FOR_CORDON, Some(LONGEST_WAIT_FOR_CORDON), Some(deadline), Timestamp::now());
        let mut cordon = self.is_cordoned.subscribe();
        let _ = timeout(limit, cordon.wait_for(|is_cordoned| *is_cordoned)).await;
    }
}

impl Owner for Agent<'_> {
    fn is_cordoned(&self) -> bool {
        *self.is_cordoned.borrow()
    }

    fn may_delete(&self) -> bool {
        // After a rehearsal the machine runs on, so nothing justifies breaking a PodDisruptionBudget.
        self.config.agent.delete_at_deadline && !self.want.borrow().is_rehearsal
    }

    fn waits_for(&self, pods: Vec<String>) {
        self.metrics.set_pods_remaining(pods.len());
        if pods.is_empty() && !self.is_drained.get() {
            self.is_drained.set(true);
            tracing::info!("drained {}", self.runtime.name);
            self.queue_event(Event::drained());
        }
        self.remaining_pods.replace(Some(pods));
    }

    fn is_evicting(&self, is_evicting: bool) {
        self.has_pods_to_evict.send_replace(is_evicting);
    }

    fn has_removed(&self, how: Removal) {
        match how {
            Removal::Evicted => self.metrics.count_eviction(),
            Removal::Deleted => self.metrics.count_deletion(),
        }
    }
}
