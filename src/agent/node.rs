//! Keeps the Node object as it should be: its labels and its cordon. One patch does it all, unless the API server
//! refuses that. Then the cordon and each label get a patch of their own, so that each fails alone.

use super::Agent;
use crate::kube::{self, MANAGER};
use crate::net::{NoAnswer, within};
use crate::service::{Backoff, FailureLog};
use crate::state;
use anyhow::{Context, Result};
use nodestrap_core::agent::node::{self, Goal, NodePatch, Part};
use nodestrap_core::agent::{policy::Want, upgrade_cordon};
use nodestrap_core::kube::Node;
use std::time::Duration;

/// The longest time between checks while no cordon is wanted.
const CHECK_PAUSE: Duration = Duration::from_secs(60);
const CHECK_PAUSE_WHILE_CORDONED: Duration = Duration::from_secs(5);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(15);
/// How long a patch that cordons may take while it also changes labels, which an admission webhook may be slow to judge.
const JOINT_PATCH_LIMIT: Duration = Duration::from_secs(2);

/// The API server's answer to a patch of a Node that has changed since it was read.
const CONFLICT: u16 = 409;
/// How many conflicts in a row are retried without a pause.
const MOST_CONFLICTS: u32 = 5;

impl Agent<'_> {
    /// Checks the Node now and then, and at once when the policy's decision changes. It never ends.
    pub(super) async fn keep_node_in_line(&self) {
        let mut wanted = self.want.subscribe();
        let failures = FailureLog::default();
        let mut backoff = Backoff::new(FIRST_RETRY_PAUSE, LONGEST_RETRY_PAUSE);
        loop {
            let want = wanted.borrow_and_update().clone();
            let result = tokio::select! {
                result = self.update_node(&want) => result,
                // A cordon does not wait for a slow request about something else.
                _ = wanted.wait_for(|new| want.cordon.is_empty() && !new.cordon.is_empty()) => continue,
            };
            let pause = if result.is_ok() {
                backoff.reset();
                self.labels_set_for.replace(Some(want.clone()));
                pause_after_success(&want)
            } else {
                self.pause_after(&result, self.usual_retry_pause(&want, &mut backoff))
            };
            failures.check("update the Node", result);
            // A new decision ends the pause early. The wait above may already have marked it as seen.
            let _ = tokio::time::timeout(pause, wanted.wait_for(|new| *new != want)).await;
        }
    }

    /// Doubles with each failure, unless a cordon is still to be made, which is too urgent to back off from.
    fn usual_retry_pause(&self, want: &Want, backoff: &mut Backoff) -> Duration {
        if want.cordon.is_empty() {
            backoff.next_pause()
        } else if *self.is_cordoned.borrow() {
            backoff.next_pause().min(CHECK_PAUSE_WHILE_CORDONED)
        } else {
            FIRST_RETRY_PAUSE
        }
    }

    async fn update_node(&self, want: &Want) -> Result<()> {
        let mut conflicts = 0;
        loop {
            match self.read_and_patch(want).await {
                Err(error) if kube::status_of(&error) == Some(CONFLICT) && conflicts < MOST_CONFLICTS => conflicts += 1,
                result => return result,
            }
        }
    }

    async fn read_and_patch(&self, want: &Want) -> Result<()> {
        let read = self.kube.node(&self.runtime.name).await;
        let readiness = read.as_ref().ok().map(Node::is_ready);
        self.readiness.send_if_modified(|known| std::mem::replace(known, readiness) != readiness);
        let mut current = read?;
        self.note_cordon(&current);
        let known_labels = self.labels.borrow().clone();
        let labels = known_labels.unwrap_or_else(|| node::labels_kept_so_far(&current));
        let goal = Goal {
            labels: &labels,
            want,
            exclude_from_load_balancers: self.config.agent.exclude_from_load_balancers,
            manager: MANAGER,
            // This is looked at after the Node, since a change holds the lock for longer than its cordon.
            is_change_over: upgrade_cordon::is_recorded(&current) && state::is_at_rest(self.root),
        };
        let Some(patch) = node::patch(&current, &goal) else { return Ok(()) };
        let label_parts = node::label_parts(&current, &goal);
        let result = if patch.unschedulable == Some(true) && !label_parts.is_empty() {
            within(JOINT_PATCH_LIMIT, self.send_patch(&mut current, &patch)).await
        } else {
            self.send_patch(&mut current, &patch).await
        };
        match result {
            Err(error) if may_concern_one_part(&error) => self.patch_each_part(current, &goal, label_parts).await,
            result => result,
        }
    }

    /// Sends a patch for each part that the Node still needs, the cordon first. Returns the first refusal.
    async fn patch_each_part(&self, mut current: Node, goal: &Goal<'_>, label_parts: Vec<Part>) -> Result<()> {
        let mut outcome = Ok(());
        for part in [Part::Cordon, Part::UnrecordedCordon].into_iter().chain(label_parts) {
            let Some(patch) = node::patch_part(&current, goal, &part) else { continue };
            let result = self.send_patch(&mut current, &patch).await.with_context(|| match &part {
                Part::Label(key) => format!("the label {key}"),
                Part::Cordon | Part::UnrecordedCordon => "the cordon".to_owned(),
            });
            match result {
                Err(error) if !may_concern_one_part(&error) => return Err(error),
                Ok(()) if part == Part::UnrecordedCordon => {
                    tracing::warn!("the cordon could not be recorded, so only `kubectl uncordon` will lift it");
                }
                result => outcome = outcome.and(result),
            }
        }
        outcome
    }

    /// Patches the Node, and brings `current` up to date.
    async fn send_patch(&self, current: &mut Node, patch: &NodePatch) -> Result<()> {
        let name = &self.runtime.name;
        *current = self.kube.patched_node(name, &patch.to_json()).await?;
        match patch.unschedulable {
            Some(true) => tracing::info!("cordoned {name}"),
            Some(false) => tracing::info!("uncordoned {name}"),
            None => tracing::info!("updated the labels or annotations of {name}"),
        }
        self.note_cordon(current);
        Ok(())
    }

    fn note_cordon(&self, current: &Node) {
        self.metrics.set_cordoned(current.spec.unschedulable);
        self.is_cordoned.send_replace(current.spec.unschedulable);
    }
}

/// Whether a patch with less in it might succeed: an admission rule has refused this one (400, 403 or 422), or its
/// webhook has failed (500) or is slow.
fn may_concern_one_part(error: &anyhow::Error) -> bool {
    matches!(kube::status_of(error), Some(400 | 403 | 422 | 500)) || error.is::<NoAnswer>()
}

fn pause_after_success(want: &Want) -> Duration {
    let is_cordon_wanted = !want.cordon.is_empty();
    if is_cordon_wanted {
        return CHECK_PAUSE_WHILE_CORDONED;
    }
    // Up to a quarter less, at random, so that the nodes of a cluster do not all ask at once.
    CHECK_PAUSE.mul_f64(0.75 + fastrand::f64() / 4.0)
}
