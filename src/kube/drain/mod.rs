//! Evicts a node's pods, each by itself, so that one held by a PodDisruptionBudget delays no other.

mod eviction;
mod once;

use super::Kube;
use crate::service::FailureLog;
use anyhow::Result;
use futures_util::future::{AbortHandle, abortable};
use futures_util::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use nodestrap_core::agent::pods::{self, Pod};
use nodestrap_core::agent::{policy::Deadline, retry, roster::Roster};
pub use once::{empty_node, evict_all};
use std::{collections::BTreeMap, convert::Infallible, time::Duration};
use tokio::time::sleep;

const LIST_PAUSE: Duration = Duration::from_secs(1);
const LIST_PAUSE_WHEN_DRAINED: Duration = Duration::from_secs(5);

/// How a pod was told to go.
#[derive(Clone, Copy)]
pub enum Removal {
    Evicted,
    /// Deleted, since its eviction was forbidden until the deadline.
    Deleted,
}

/// Whoever runs a drain. It answers the drain's questions, and hears how it goes.
pub trait Owner {
    fn is_cordoned(&self) -> bool;

    /// Whether a pod whose eviction is still forbidden close to a hard deadline may be deleted.
    fn may_delete(&self) -> bool;

    /// A new list shows that the drain waits for these pods, each as `NAMESPACE/NAME`.
    fn waits_for(&self, pods: Vec<String>);

    /// Says after each listing whether the API server has yet to agree to the removal of any pod.
    fn is_evicting(&self, _is_evicting: bool) {}

    fn has_removed(&self, how: Removal);

    /// The API server has refused to evict this pod, for the reason given.
    fn is_refused(&self, _pod: String, _reason: &str) {}
}

pub struct Drain<'a> {
    pub kube: &'a Kube,
    pub node_name: &'a str,
    pub deadline: Deadline,
    pub owner: &'a dyn Owner,
}

impl Drain<'_> {
    /// Lists the node's pods again and again, and keeps one eviction going for each. It runs until it is dropped, since
    /// a pod can still be bound to the node after the last one has gone.
    pub async fn run(&self) -> Infallible {
        let failures = FailureLog::default();
        let mut roster = Roster::default();
        let mut evictions = FuturesUnordered::new();
        let mut handles_by_uid = BTreeMap::<String, AbortHandle>::new();
        let mut pause = Duration::ZERO;
        let mut is_first_list = true;
        loop {
            let next_listing = async {
                sleep(pause).await;
                self.pods_to_remove(is_first_list).await
            };
            let listing = drive_until(&mut evictions, next_listing).await;
            let was_from_cache = std::mem::take(&mut is_first_list);
            pause = self.pause_after(&listing, LIST_PAUSE);
            let Some(pods) = failures.check("list the node's pods", listing) else { continue };
            if pods.is_empty() && was_from_cache {
                // A cache may lag, so it cannot show that the node is empty.
                pause = Duration::ZERO;
                continue;
            }

            let turn = roster.update(pods, self.owner.is_cordoned());
            for (_, eviction) in handles_by_uid.extract_if(.., |uid, _| !roster.is_going(uid)) {
                eviction.abort();
            }
            for pod in turn.to_evict {
                let uid = pod.metadata.uid.clone();
                let (eviction, handle) = abortable(self.remove(pod));
                handles_by_uid.insert(uid, handle);
                evictions.push(eviction);
            }
            for name in &turn.given_up {
                tracing::warn!("leaving {name}, since its like comes back to the node after each eviction");
            }
            if turn.remaining.is_empty() {
                pause = LIST_PAUSE_WHEN_DRAINED;
            }
            self.owner.is_evicting(!evictions.is_empty());
            self.owner.waits_for(turn.remaining);
        }
    }

    /// With `may_be_stale`, the API server answers from its cache, which knows the pods by node. Otherwise an older
    /// server reads every pod of the cluster from etcd, which can take many seconds.
    async fn pods_to_remove(&self, may_be_stale: bool) -> Result<Vec<Pod>> {
        let selector = pods::selector(self.node_name);
        let mut query = vec![("fieldSelector", selector.as_str())];
        if may_be_stale {
            query.push(("resourceVersion", "0"));
        }
        let mut pods = Vec::new();
        let keep = |pod: Pod| {
            if pod.must_go() {
                pods.push(pod);
            }
        };
        self.kube.list("/api/v1/pods", &query, keep).await?;
        Ok(pods)
    }

    /// The `usual` pause, or a longer one if the API server has asked for that and the deadline allows it.
    fn pause_after<T>(&self, result: &Result<T>, usual: Duration) -> Duration {
        retry::pause(usual, super::retry_after(result), Some(self.deadline), Timestamp::now())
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
