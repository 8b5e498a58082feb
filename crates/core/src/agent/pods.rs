//! Which pods a drain must remove, and how long each may take to stop.

use super::policy::Deadline;
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use std::{collections::BTreeMap, time::Duration};

/// Kubernetes' own default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE_SECONDS: i64 = 30;
/// A grace period of 0 would remove the pod's record without waiting for the pod to stop.
const SHORTEST_GRACE_SECONDS: i64 = 1;
/// Grace periods end this long before a deadline, which leaves kubelet time to act on the last request.
const MARGIN_SECONDS: i64 = 5;
/// Of a short notice the margin takes only this part, or it would leave the pods next to nothing.
const MARGIN_DIVISOR: i64 = 5;
const SHORTEST_MARGIN_SECONDS: i64 = 2;
/// The most time that is saved for a pod to stop in while its PodDisruptionBudget forbids the eviction. Without this
/// bound, a pod with a long grace period would leave the PodDisruptionBudget no time to allow it.
const LAST_RESORT_SECONDS: i64 = 30;
/// Marks the API server's copy of a static pod.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// The key of the `NoSchedule` taint that a cordoned node gets.
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// The field selector for a node's pods, without the finished ones, of which there may be thousands.
pub fn selector(node_name: &str) -> String {
    format!("spec.nodeName={node_name},status.phase!=Succeeded,status.phase!=Failed")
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
    generate_name: Option<String>,
    annotations: BTreeMap<String, IgnoredAny>,
    owner_references: Vec<OwnerReference>,
    /// When a pod that is already stopping will be killed.
    deletion_timestamp: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct OwnerReference {
    kind: String,
    name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    termination_grace_period_seconds: Option<i64>,
    tolerations: Vec<Toleration>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Toleration {
    /// Empty for every key, as `effect` is for every effect.
    key: String,
    effect: String,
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
    /// `NAMESPACE/NAME`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    /// The same for a pod and for any that is made in its place: its owner, or without one the stem of its name.
    pub fn workload(&self) -> String {
        let metadata = &self.metadata;
        match metadata.owner_references.first() {
            Some(owner) => format!("{}/{}/{}", metadata.namespace, owner.kind, owner.name),
            None => format!("{}/{}", metadata.namespace, metadata.generate_name.as_ref().unwrap_or(&metadata.name)),
        }
    }

    /// Whether the scheduler may put this pod on a cordoned node.
    pub fn tolerates_cordon(&self) -> bool {
        self.spec.tolerations.iter().any(|toleration| {
            matches!(toleration.key.as_str(), "" | CORDON_TAINT)
                && matches!(toleration.effect.as_str(), "" | "NoSchedule")
        })
    }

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
        let own_seconds = self.own_grace_seconds();
        if !deadline.is_hard {
            return Grace { seconds: own_seconds, is_last_chance: false };
        }
        let seconds_left = deadline.at.duration_since(now).as_secs();
        let margin = (seconds_left / MARGIN_DIVISOR).clamp(SHORTEST_MARGIN_SECONDS, MARGIN_SECONDS);
        let longest_that_fits = (seconds_left - margin).max(SHORTEST_GRACE_SECONDS);
        let is_last_chance = seconds_left - MARGIN_SECONDS <= own_seconds.min(LAST_RESORT_SECONDS);
        Grace { seconds: own_seconds.min(longest_that_fits), is_last_chance }
    }

    /// How long it is until `grace` calls it the last chance. None if that never comes, or has come.
    pub fn time_to_last_chance(&self, deadline: Deadline, now: Timestamp) -> Option<Duration> {
        if !deadline.is_hard || self.grace(deadline, now).is_last_chance {
            return None;
        }
        let seconds_to_save = self.own_grace_seconds().min(LAST_RESORT_SECONDS);
        let seconds = deadline.at.duration_since(now).as_secs() - MARGIN_SECONDS - seconds_to_save;
        u64::try_from(seconds).ok().map(Duration::from_secs)
    }

    fn own_grace_seconds(&self) -> i64 {
        self.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
    }

    /// The DeleteOptions for this pod. They name its UID, so that a successor of the same name is left alone.
    pub fn delete_options(&self, grace: Grace) -> Value {
        json!({"gracePeriodSeconds": grace.seconds, "preconditions": {"uid": self.metadata.uid}})
    }

    /// The Eviction object that asks for this pod's removal. It names no `apiVersion`, so that the API server reads it in
    /// its own: `policy/v1beta1` is the only one before Kubernetes 1.22, and `policy/v1` the only one that will stay.
    pub fn eviction(&self, grace: Grace) -> Value {
        json!({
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
            let spec = PodSpec { termination_grace_period_seconds: Some(own_seconds), ..PodSpec::default() };
            let pod = Pod { spec, ..Pod::default() };
            let deadline = Deadline { at: Timestamp::from_second(seconds_left).unwrap(), is_hard };
            pod.grace(deadline, Timestamp::UNIX_EPOCH)
        };
        assert_eq!(grace(30, 120, true), Grace { seconds: 30, is_last_chance: false });
        assert_eq!(grace(600, 120, true), Grace { seconds: 115, is_last_chance: false });
        assert_eq!(grace(600, 35, true), Grace { seconds: 30, is_last_chance: true });
        assert_eq!(grace(30, 10, true), Grace { seconds: 8, is_last_chance: true });
        assert_eq!(grace(30, -9, true), Grace { seconds: 1, is_last_chance: true });
        assert_eq!(grace(600, 0, false), Grace { seconds: 600, is_last_chance: false });
    }
}
