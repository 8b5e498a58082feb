//! Evicts the node's pods, each by itself, so that one held by a disruption budget delays no other.

use super::policy::Deadline;
use super::{Agent, Quiet};
use crate::kube;
use anyhow::Result;
use futures_util::future::{AbortHandle, abortable};
use futures_util::{StreamExt, stream::FuturesUnordered};
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use std::{collections::BTreeMap, time::Duration};
use tokio::time::sleep;

const RETRY: Duration = Duration::from_secs(2);
const LIST_EVERY: Duration = Duration::from_secs(1);
/// Seconds kept in hand before a deadline, for kubelet to act on the last request.
const MARGIN: i64 = 5;
/// The most seconds that a pod's own grace period takes away from the time its budget has to give way.
const LAST_RESORT: i64 = 30;

#[derive(Deserialize)]
struct Pods {
    items: Vec<Pod>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    annotations: BTreeMap<String, IgnoredAny>,
    owner_references: Vec<Owner>,
    /// When a pod that is already stopping will be killed.
    deletion_timestamp: Option<jiff::Timestamp>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
}

impl Pod {
    /// DaemonSet and mirror pods would only come back, and finished ones have nothing to stop.
    fn must_go(&self) -> bool {
        !self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
            && !self.metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet")
            && !matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }
}

/// The grace period that fits, and whether a budget can no longer be waited for.
fn fit(own: i64, deadline: Deadline, now: jiff::Timestamp) -> (i64, bool) {
    let left = deadline.at.duration_since(now).as_secs() - MARGIN;
    // Never down to 0, which would remove the pod's record without waiting for it to stop.
    if deadline.is_hard { (own.min(left.max(1)), left <= own.min(LAST_RESORT)) } else { (own, false) }
}

impl Agent<'_> {
    pub(super) async fn drain_when_wanted(&self) {
        let mut wanted = self.want.subscribe();
        loop {
            let deadline = wanted.borrow_and_update().drain;
            self.drained.set(false);
            self.counts.change("agent_pods_remaining", None, |_| 0);
            let drain = async {
                match deadline {
                    Some(deadline) => self.drain(deadline).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! { () = drain => {}, _ = wanted.wait_for(|want| want.drain != deadline) => {} }
        }
    }

    async fn pods(&self) -> Result<Vec<Pod>> {
        let pods: Pods =
            self.kube.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}", self.runtime.name)).await?;
        Ok(pods.items.into_iter().filter(Pod::must_go).collect())
    }

    /// Runs until it is dropped, since a pod can still be bound to the node after the last has gone.
    async fn drain(&self, deadline: Deadline) {
        // Cordon first, or the pods' successors may land here. If that alone fails, evicting is still better than not.
        let _ = tokio::time::timeout(
            Duration::from_secs(5),
            self.cordoned.subscribe().wait_for(|is_cordoned| *is_cordoned),
        )
        .await;
        tracing::info!("draining {}, by {:.0}", self.runtime.name, deadline.at);
        let (quiet, mut evictions, mut by_uid) =
            (Quiet::default(), FuturesUnordered::new(), BTreeMap::<String, AbortHandle>::new());
        let mut pause = Duration::ZERO;
        loop {
            let list = async {
                sleep(pause).await;
                self.pods().await
            };
            let run_evictions = async {
                while evictions.next().await.is_some() {}
                std::future::pending().await
            };
            let pods = tokio::select! { pods = list => pods, never = run_evictions => never };
            pause = LIST_EVERY;
            let Some(pods) = quiet.check("list the node's pods", pods) else { continue };
            self.counts.change("agent_pods_remaining", None, |_| pods.len() as u64);
            if pods.is_empty() {
                // They are not polled while the Event is sent, and one may hold the client's lock.
                evictions.clear();
                pause *= 5;
                if !self.drained.replace(true) {
                    tracing::info!("drained {}", self.runtime.name);
                    self.event("Normal", "Drained", "nodestrap has drained the node").await.unwrap_or_default();
                }
            }
            let gone = by_uid.extract_if(.., |uid, _| pods.iter().all(|pod| pod.metadata.uid != *uid));
            gone.for_each(|(_, eviction)| eviction.abort());
            for pod in pods {
                if let std::collections::btree_map::Entry::Vacant(slot) = by_uid.entry(pod.metadata.uid.clone()) {
                    let (eviction, handle) = abortable(self.evict(pod, deadline));
                    slot.insert(handle);
                    evictions.push(eviction);
                }
            }
        }
    }

    async fn evict(&self, pod: Pod, deadline: Deadline) {
        let Metadata { name, namespace, uid, deletion_timestamp, .. } = &pod.metadata;
        // A second request would cut it short, as its period counts from the first.
        if deletion_timestamp.is_some_and(|end| !deadline.is_hard || end <= deadline.at) {
            return;
        }
        let (path, quiet) = (format!("/api/v1/namespaces/{namespace}/pods/{name}"), Quiet::default());
        let mut was_missing = false;
        loop {
            let (grace, is_late) =
                fit(pod.spec.termination_grace_period_seconds.unwrap_or(30), deadline, jiff::Timestamp::now());
            // Tied to the UID, so that a successor of the same name is left alone.
            let options = json!({"gracePeriodSeconds": grace, "preconditions": {"uid": uid}});
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}, "deleteOptions": options});
            let mut result =
                self.kube.post(&format!("{path}/eviction"), &eviction).await.map(|_| "agent_evictions_total");
            // 429 is one budget, and 500 several.
            let is_held = result.as_ref().is_err_and(|error| matches!(kube::status_of(error), Some(429 | 500)));
            if is_held && is_late && self.config.agent.delete_at_deadline {
                result = self
                    .kube
                    .send::<IgnoredAny>(Method::DELETE, &path, Some(&options))
                    .await
                    .map(|_| "agent_deletions_total");
                result.iter().for_each(|_| {
                    tracing::warn!("deleted {namespace}/{name}, which a disruption budget held until the deadline")
                });
            }
            // No refusal proves that the pod has gone: NodeRestriction answers 404 from a cache that can lag. The next
            // list tells, and ends this, so a first 404 is not worth a warning.
            let is_missing = result.as_ref().is_err_and(|error| kube::status_of(error) == Some(404));
            let is_newly_missing = !std::mem::replace(&mut was_missing, is_missing) && is_missing;
            if !is_newly_missing && let Some(metric) = quiet.check(&format!("evict {namespace}/{name}"), result) {
                return self.counts.change(metric, None, |count| count + 1);
            }
            sleep(RETRY).await;
        }
    }
}

#[test]
fn grace_periods_fit_a_hard_deadline() {
    let now = jiff::Timestamp::UNIX_EPOCH;
    let with =
        |own, left: i64, is_hard| fit(own, Deadline { at: jiff::Timestamp::from_second(left).unwrap(), is_hard }, now);
    assert_eq!(
        [with(30, 120, true), with(600, 120, true), with(600, 35, true), with(30, -9, true)],
        [(30, false), (115, false), (30, true), (1, true)]
    );
    assert_eq!(with(600, 0, false), (600, false));
}
