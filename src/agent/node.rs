//! Keeps the Node object as it should be: its labels and its cordon.

use super::Agent;
use crate::kube::{self, MANAGER};
use crate::service::FailureLog;
use anyhow::Result;
use nodestrap_core::agent::node::{self, Goal};
use nodestrap_core::agent::policy::Want;
use std::time::Duration;

/// The longest time between checks while no cordon is wanted.
const CHECK_PAUSE: Duration = Duration::from_secs(60);
const CHECK_PAUSE_WHILE_CORDONED: Duration = Duration::from_secs(5);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(15);

/// The API server's answer to a patch of a Node that has changed since it was read.
const CONFLICT: u16 = 409;
/// How many conflicts in a row are retried without a pause.
const MOST_CONFLICTS: u32 = 5;

impl Agent<'_> {
    /// Checks the Node now and then, and at once when the policy's decision changes. It never ends.
    pub(super) async fn keep_node_in_line(&self) {
        let mut wanted = self.want.subscribe();
        let failures = FailureLog::default();
        let mut pause = Duration::ZERO;
        loop {
            let want = wanted.borrow_and_update().clone();
            let result = self.update_node(&want).await;
            pause = match failures.check("update the Node", result) {
                Some(is_cordoned) => {
                    self.metrics.set_cordoned(is_cordoned);
                    self.is_cordoned.send_replace(is_cordoned);
                    pause_after_success(&want)
                }
                None => pause_after_failure(&want, pause),
            };
            // A new decision ends the pause early.
            let _ = tokio::time::timeout(pause, wanted.changed()).await;
        }
    }

    /// Reads the Node and patches it if it needs that. Returns whether it is cordoned afterwards.
    async fn update_node(&self, want: &Want) -> Result<bool> {
        let name = &self.runtime.name;
        let goal = Goal {
            labels: &self.runtime.labels,
            want,
            exclude_from_load_balancers: self.config.agent.exclude_from_load_balancers,
            manager: MANAGER,
        };
        let mut conflicts = 0;
        loop {
            let current = self.kube.node(name).await?;
            let was_cordoned = current.spec.unschedulable;
            let Some(patch) = node::patch(&current, &goal) else { return Ok(was_cordoned) };
            let patched = self.kube.patch_node(name, &patch.to_json()).await;
            if let Err(error) = patched {
                if kube::status_of(&error) == Some(CONFLICT) && conflicts < MOST_CONFLICTS {
                    conflicts += 1;
                    continue;
                }
                return Err(error);
            }
            match patch.unschedulable {
                Some(true) => tracing::info!("cordoned {name}"),
                Some(false) => tracing::info!("uncordoned {name}"),
                None => tracing::info!("updated the labels or annotations of {name}"),
            }
            return Ok(patch.unschedulable.unwrap_or(was_cordoned));
        }
    }
}

fn pause_after_success(want: &Want) -> Duration {
    let is_cordon_wanted = !want.cordon.is_empty();
    if is_cordon_wanted {
        return CHECK_PAUSE_WHILE_CORDONED;
    }
    // Up to a quarter less, at random, so that the nodes of a cluster do not all ask at once.
    CHECK_PAUSE.mul_f64(0.75 + fastrand::f64() / 4.0)
}

/// Doubles the pause with each failure, unless a cordon is wanted, which is too urgent to back off from.
fn pause_after_failure(want: &Want, last_pause: Duration) -> Duration {
    // Only a success is followed by a pause longer than any retry's.
    let is_first_failure = last_pause > LONGEST_RETRY_PAUSE;
    let is_cordon_wanted = !want.cordon.is_empty();
    if is_first_failure || is_cordon_wanted {
        return FIRST_RETRY_PAUSE;
    }
    (last_pause * 2).clamp(FIRST_RETRY_PAUSE, LONGEST_RETRY_PAUSE)
}
