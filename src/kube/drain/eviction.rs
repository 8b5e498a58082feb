//! Removes one pod.

use super::{Drain, Removal};
use crate::kube::{self, Refusal};
use crate::service::FailureLog;
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::agent::{pods::Pod, retry};
use reqwest::Method;
use serde::de::IgnoredAny;
use std::time::Duration;
use tokio::time::sleep;

const RETRY_PAUSE: Duration = Duration::from_secs(2);
const NOT_FOUND: u16 = 404;

impl Drain<'_> {
    /// Asks for a pod's removal until the API server agrees.
    pub(super) async fn remove(&self, pod: Pod) {
        if pod.is_stopping_in_time(self.deadline) {
            return;
        }
        let task = format!("evict {}", pod.full_name());
        let failures = FailureLog::default();
        let mut was_missing = false;
        loop {
            let result = self.request_removal(&pod).await;
            if let Some(refusal) = result.as_ref().err().and_then(|error| error.downcast_ref::<Refusal>()) {
                self.owner.is_refused(pod.full_name(), refusal.cause.as_ref().unwrap_or(&refusal.message));
            }
            let mut pause = self.pause_after(&result, RETRY_PAUSE);
            if let Some(time_left) = pod.time_to_last_chance(self.deadline, Timestamp::now()) {
                pause = pause.min(time_left);
            }
            // A 404 does not prove that the pod has gone: NodeRestriction answers from a cache that can lag. If it has
            // gone, the next list shows that and aborts this eviction, so the first 404 is not worth a warning.
            let is_missing = refusal_status(&result) == Some(NOT_FOUND);
            let is_newly_missing = is_missing && !was_missing;
            was_missing = is_missing;
            let removal = if is_newly_missing { None } else { failures.check(&task, result) };
            if let Some(removal) = removal {
                self.owner.has_removed(removal);
                return;
            }
            sleep(pause).await;
        }
    }

    /// Tries once to evict a pod. If that is forbidden and time has run out, deletes the pod instead, where allowed.
    async fn request_removal(&self, pod: &Pod) -> Result<Removal> {
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod.metadata.namespace, pod.metadata.name);
        let grace = pod.grace(self.deadline, Timestamp::now());

        let eviction = self.kube.post(&format!("{path}/eviction"), &pod.eviction(grace)).await;
        let is_forbidden = refusal_status(&eviction).is_some_and(retry::is_eviction_forbidden);
        if is_forbidden && grace.is_last_chance && self.owner.may_delete() {
            self.kube.send::<IgnoredAny>(Method::DELETE, &path, Some(&pod.delete_options(grace))).await?;
            tracing::warn!("deleted {}, whose eviction was refused until the deadline", pod.full_name());
            return Ok(Removal::Deleted);
        }
        eviction.map(|_| Removal::Evicted)
    }
}

/// The HTTP status with which the API server refused a request, if it did.
fn refusal_status<T>(result: &Result<T>) -> Option<u16> {
    result.as_ref().err().and_then(kube::status_of)
}
