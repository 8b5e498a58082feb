//! Which pods a drain must remove, and how long each may take to stop.

use super::policy::Deadline;
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Kubernetes' own default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE_SECONDS: i64 = 30;
/// A grace period of 0 would remove the pod's record without waiting for the pod to stop.
const SHORTEST_GRACE_SECONDS: i64 = 1;
/// Grace periods end this long before a deadline, which leaves kubelet time to act on the last request.
const MARGIN_SECONDS: i64 = 5;
/// The most time that is saved for a pod to stop in while its PodDisruptionBudget forbids the eviction. Without this
/// bound, a pod with a long grace period would leave the PodDisruptionBudget no time to allow it.
const LAST_RESORT_SECONDS: i64 = 30;
/// Marks the API server's copy of a static pod.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// The API server's reply to a request for pods.
#[derive(Debug, Deserialize)]
pub struct PodList {
    pub items: Vec<Pod>,
}

/// The parts of a Pod that a drain needs.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: PodMetadata,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodMetadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    annotations: BTreeMap<String, IgnoredAny>,
    owner_references: Vec<OwnerReference>,
    /// When a pod that is already stopping will be killed.
    deletion_timestamp: Option<Timestamp>,
}

#[derive(Debug, Deserialize)]
struct OwnerReference {
    kind: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: String,
}

/// The terms on which to remove a pod at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grace {
    /// How long the pod gets to stop.
    pub seconds: i64,
    /// The deadline is too close to go on waiting for a PodDisruptionBudget.
    pub is_last_chance: bool,
}

impl Pod {
    /// Whether a drain removes this pod. DaemonSet and mirror pods would only come back, and finished pods have nothing
    /// to stop.
    pub fn must_go(&self) -> bool {
        let is_mirror = self.metadata.annotations.contains_key(MIRROR_ANNOTATION);
        let is_of_daemon_set = self.metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet");
        let is_finished = matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        !is_mirror && !is_of_daemon_set && !is_finished
    }

    /// Whether the pod is already stopping, and soon enough. Such a pod must not be evicted again: a grace period counts
    /// from the first request, so a second one would cut it short.
    pub fn is_stopping_in_time(&self, deadline: Deadline) -> bool {
        self.metadata.deletion_timestamp.is_some_and(|killed_at| !deadline.is_hard || killed_at <= deadline.at)
    }

    /// The pod's own grace period, shortened if it would not end before a hard deadline.
    pub fn grace(&self, deadline: Deadline, now: Timestamp) -> Grace {
        let own_seconds = self.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        if !deadline.is_hard {
            return Grace { seconds: own_seconds, is_last_chance: false };
        }
        let seconds_left = deadline.at.duration_since(now).as_secs() - MARGIN_SECONDS;
        let longest_that_fits = seconds_left.max(SHORTEST_GRACE_SECONDS);
        let seconds_to_save = own_seconds.min(LAST_RESORT_SECONDS);
        Grace { seconds: own_seconds.min(longest_that_fits), is_last_chance: seconds_left <= seconds_to_save }
    }

    /// The DeleteOptions for this pod. They name its UID, so that a successor of the same name is left alone.
    pub fn delete_options(&self, grace: Grace) -> Value {
        json!({"gracePeriodSeconds": grace.seconds, "preconditions": {"uid": self.metadata.uid}})
    }

    /// The Eviction object that asks for this pod's removal.
    pub fn eviction(&self, grace: Grace) -> Value {
        json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": self.metadata.name, "namespace": self.metadata.namespace},
            "deleteOptions": self.delete_options(grace),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grace_periods_fit_a_hard_deadline() {
        let grace = |own_seconds, seconds_left, is_hard| {
            let pod = Pod { spec: PodSpec { termination_grace_period_seconds: Some(own_seconds) }, ..Pod::default() };
            let deadline = Deadline { at: Timestamp::from_second(seconds_left).unwrap(), is_hard };
            pod.grace(deadline, Timestamp::UNIX_EPOCH)
        };
        assert_eq!(grace(30, 120, true), Grace { seconds: 30, is_last_chance: false });
        assert_eq!(grace(600, 120, true), Grace { seconds: 115, is_last_chance: false });
        assert_eq!(grace(600, 35, true), Grace { seconds: 30, is_last_chance: true });
        assert_eq!(grace(30, -9, true), Grace { seconds: 1, is_last_chance: true });
        assert_eq!(grace(600, 0, false), Grace { seconds: 600, is_last_chance: false });
    }
}
