//! Evicts the node's pods, each by itself, so that one held by a PodDisruptionBudget delays no other.

use super::Agent;
use crate::kube;
use crate::service::FailureLog;
use anyhow::Result;
use futures_util::future::{AbortHandle, abortable};
use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use nodestrap_core::agent::pods::{Pod, PodList};
use nodestrap_core::agent::{policy::Deadline, report::Event};
use reqwest::Method;
use serde::de::IgnoredAny;
use std::collections::{BTreeMap, btree_map::Entry};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const LONGEST_WAIT_FOR_CORDON: Duration = Duration::from_secs(5);
const EVICTION_RETRY_PAUSE: Duration = Duration::from_secs(2);
const LIST_PAUSE: Duration = Duration::from_secs(1);
const LIST_PAUSE_WHEN_DRAINED: Duration = Duration::from_secs(5);

const NOT_FOUND: u16 = 404;
/// The API server's answer to an eviction that a PodDisruptionBudget forbids.
const HELD_BY_ONE_BUDGET: u16 = 429;
/// The API server's answer to the eviction of a pod that several PodDisruptionBudgets select.
const HELD_BY_SEVERAL_BUDGETS: u16 = 500;

/// How a pod was told to go.
enum Removal {
    Evicted,
    /// Deleted in spite of its PodDisruptionBudget.
    Deleted,
}

impl Agent<'_> {
    /// Drains while the agent's policy wants a drain, and starts again whenever the deadline changes. It never ends.
    pub(super) async fn drain_when_wanted(&self) {
        let mut wanted = self.want.subscribe();
        loop {
            let deadline = wanted.borrow_and_update().drain;
            self.is_drained.set(false);
            self.metrics.set_pods_remaining(0);
            let drain = async {
                match deadline {
                    Some(deadline) => self.drain(deadline).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = drain => {}
                _ = wanted.wait_for(|want| want.drain != deadline) => {}
            }
        }
    }

    /// Lists the node's pods again and again, and keeps one eviction going for each. It runs until it is dropped, since
    /// a pod can still be bound to the node after the last one has gone.
    async fn drain(&self, deadline: Deadline) {
        self.wait_for_cordon().await;
        tracing::info!("draining {}, by {:.0}", self.runtime.name, deadline.at);
        let failures = FailureLog::default();
        let mut evictions = FuturesUnordered::new();
        // A pod stays here until it has left the list, even after its eviction has ended, so it is evicted only once.
        let mut handles_by_uid = BTreeMap::<String, AbortHandle>::new();
        let mut pause = Duration::ZERO;
        loop {
            let next_listing = async {
                sleep(pause).await;
                self.pods_to_remove().await
            };
            let listing = drive_until(&mut evictions, next_listing).await;
            pause = LIST_PAUSE;
            let Some(pods) = failures.check("list the node's pods", listing) else { continue };
            self.metrics.set_pods_remaining(pods.len());
            if pods.is_empty() {
                // The evictions are dropped first. They are not polled while the Event is sent, so one that holds the
                // API client's lock would block it.
                evictions.clear();
                pause = LIST_PAUSE_WHEN_DRAINED;
                self.announce_drained().await;
            }
            abort_evictions_of_gone_pods(&mut handles_by_uid, &pods);
            for pod in pods {
                if let Entry::Vacant(entry) = handles_by_uid.entry(pod.metadata.uid.clone()) {
                    let (eviction, handle) = abortable(self.evict(pod, deadline));
                    entry.insert(handle);
                    evictions.push(eviction);
                }
            }
        }
    }

    /// Gives the cordon a moment to take effect, or the evicted pods' successors may land on this node. If the cordon
    /// alone fails, evicting is still better than not.
    async fn wait_for_cordon(&self) {
        let mut cordon = self.is_cordoned.subscribe();
        let _ = timeout(LONGEST_WAIT_FOR_CORDON, cordon.wait_for(|is_cordoned| *is_cordoned)).await;
    }

    async fn pods_to_remove(&self) -> Result<Vec<Pod>> {
        let path = format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}", self.runtime.name);
        let list: PodList = self.kube.get(&path).await?;
        Ok(list.items.into_iter().filter(Pod::must_go).collect())
    }

    /// Marks the node as drained and says so, once for each drain.
    async fn announce_drained(&self) {
        if self.is_drained.get() {
            return;
        }
        self.is_drained.set(true);
        tracing::info!("drained {}", self.runtime.name);
        // The Event only informs, so a failure to send it changes nothing.
        let _ = self.send_event(&Event::drained()).await;
    }

    /// Asks for a pod's removal until the API server agrees.
    async fn evict(&self, pod: Pod, deadline: Deadline) {
        if pod.is_stopping_in_time(deadline) {
            return;
        }
        let task = format!("evict {}/{}", pod.metadata.namespace, pod.metadata.name);
        let failures = FailureLog::default();
        let mut was_missing = false;
        loop {
            let result = self.request_removal(&pod, deadline).await;
            // A 404 does not prove that the pod has gone: NodeRestriction answers from a cache that can lag. If it has
            // gone, the next list shows that and aborts this eviction, so the first 404 is not worth a warning.
            let is_missing = refusal_status(&result) == Some(NOT_FOUND);
            let is_newly_missing = is_missing && !was_missing;
            was_missing = is_missing;
            let removal = if is_newly_missing { None } else { failures.check(&task, result) };
            if let Some(removal) = removal {
                match removal {
                    Removal::Evicted => self.metrics.count_eviction(),
                    Removal::Deleted => self.metrics.count_deletion(),
                }
                return;
            }
            sleep(EVICTION_RETRY_PAUSE).await;
        }
    }

    /// Tries once to evict a pod. If a PodDisruptionBudget forbids that and time has run out, deletes the pod instead.
    async fn request_removal(&self, pod: &Pod, deadline: Deadline) -> Result<Removal> {
        let namespace = &pod.metadata.namespace;
        let name = &pod.metadata.name;
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let grace = pod.grace(deadline, Timestamp::now());

        let eviction = self.kube.post(&format!("{path}/eviction"), &pod.eviction(grace)).await;
        let is_held = matches!(refusal_status(&eviction), Some(HELD_BY_ONE_BUDGET | HELD_BY_SEVERAL_BUDGETS));
        if is_held && grace.is_last_chance && self.config.agent.delete_at_deadline {
            self.kube.send::<IgnoredAny>(Method::DELETE, &path, Some(&pod.delete_options(grace))).await?;
            tracing::warn!("deleted {namespace}/{name}, which a disruption budget held until the deadline");
            return Ok(Removal::Deleted);
        }
        eviction.map(|_| Removal::Evicted)
    }
}

/// Keeps the `background` futures running until `work` ends, and returns the result of `work`.
async fn drive_until<F: Future, T>(background: &mut FuturesUnordered<F>, work: impl Future<Output = T>) -> T {
    let run_background = async {
        while background.next().await.is_some() {}
        std::future::pending::<T>().await
    };
    tokio::select! {
        result = work => result,
        never = run_background => never,
    }
}

/// Stops and forgets the eviction of each pod that is no longer among `pods`.
fn abort_evictions_of_gone_pods(handles_by_uid: &mut BTreeMap<String, AbortHandle>, pods: &[Pod]) {
    let gone = handles_by_uid.extract_if(.., |uid, _| pods.iter().all(|pod| pod.metadata.uid != *uid));
    for (_, eviction) in gone {
        eviction.abort();
    }
}

/// The HTTP status with which the API server refused a request, if it did.
fn refusal_status<T>(result: &Result<T>) -> Option<u16> {
    result.as_ref().err().and_then(kube::status_of)
}
