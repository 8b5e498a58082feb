//! Shows notices in the cluster: an Event for each, and a condition on the Node. Neither waits for the other.

use super::Agent;
use crate::kube;
use crate::service::{Backoff, FailureLog};
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::agent::policy::Want;
use nodestrap_core::agent::report::{Event, condition_patch, is_condition_known};
use std::time::Duration;
use tokio::time::timeout;

/// How often the condition is checked while nothing changes.
const RECHECK_PAUSE: Duration = Duration::from_secs(3600);
const RETRY_PAUSE: Duration = Duration::from_secs(3);
/// A cluster may refuse Events for good, so they are tried ever less often.
const LONGEST_EVENT_RETRY_PAUSE: Duration = Duration::from_secs(30);
const MOST_UNSENT_EVENTS: usize = 32;

impl Agent<'_> {
    /// Updates the condition each time the policy's decision changes. It never ends.
    pub(super) async fn keep_condition(&self) {
        let mut wanted = self.want.subscribe();
        let failures = FailureLog::default();
        loop {
            let want = wanted.borrow_and_update().clone();
            let result = self.update_condition(&want).await;
            let retry_pause = self.pause_after(&result, RETRY_PAUSE);
            let has_succeeded = failures.check("report the Node's condition", result).is_some();
            if has_succeeded {
                self.condition_set_for.replace(Some(want));
            }
            let pause = if has_succeeded { RECHECK_PAUSE } else { retry_pause };
            // A new decision ends the pause early.
            let _ = timeout(pause, wanted.changed()).await;
        }
    }

    async fn update_condition(&self, want: &Want) -> Result<()> {
        // The condition may say that there is no notice only once every source has answered.
        if !is_condition_known(want) {
            return Ok(());
        }
        let name = &self.runtime.name;
        let node = self.kube.node(name).await?;
        if let Some(patch) = condition_patch(&node, &want.notices, Timestamp::now()) {
            self.kube.patch_node(&format!("{name}/status"), &patch).await?;
        }
        Ok(())
    }

    /// Has an Event sent in the background. It is dropped if too many others are waiting.
    pub(super) fn queue_event(&self, event: Event) {
        let mut unsent = self.unsent_events.borrow_mut();
        if unsent.len() < MOST_UNSENT_EVENTS {
            unsent.push(event);
            self.new_event.notify_one();
        }
    }

    /// Sends Events as they are queued, and tries again those that fail. It never ends.
    pub(super) async fn send_events(&self) {
        let failures = FailureLog::default();
        let mut backoff = Backoff::new(RETRY_PAUSE, LONGEST_EVENT_RETRY_PAUSE);
        self.new_event.notified().await;
        loop {
            let result = self.send_unsent_events().await;
            let retry_pause = self.pause_after(&result, backoff.next_pause());
            if failures.check("report an Event", result).is_some() {
                backoff.reset();
                self.new_event.notified().await;
            } else {
                let _ = timeout(retry_pause, self.new_event.notified()).await;
            }
        }
    }

    /// Tries each Event in the queue once, so that one which is refused holds back no other. Returns the last failure.
    async fn send_unsent_events(&self) -> Result<()> {
        let mut outcome = Ok(());
        let mut position = 0;
        loop {
            let next = self.unsent_events.borrow().get(position).cloned();
            let Some(event) = next else { return outcome };
            let body = event.to_json(&self.runtime.name, Timestamp::now());
            let result = self.kube.post("/api/v1/namespaces/default/events", &body).await.map(|_| ());
            if kube::retry_after(&result).is_some() {
                return result;
            }
            if result.is_ok() {
                self.unsent_events.borrow_mut().remove(position);
            } else {
                position += 1;
                outcome = result;
            }
        }
    }
}
