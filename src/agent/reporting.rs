//! Shows notices in the cluster: an Event for each, and a condition on the Node.

use super::Agent;
use crate::service::FailureLog;
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::agent::policy::Want;
use nodestrap_core::agent::report::{Event, condition_patch, is_condition_known};
use nodestrap_core::model::notice::Notice;
use std::time::Duration;

/// How often the condition is checked while nothing changes.
const RECHECK_PAUSE: Duration = Duration::from_secs(3600);
const RETRY_PAUSE: Duration = Duration::from_secs(3);

impl Agent<'_> {
    /// Reports to the API server each time the policy's decision changes. It never ends.
    pub(super) async fn report_notices(&self) {
        let mut wanted = self.want.subscribe();
        let failures = FailureLog::default();
        let mut unsent = Vec::new();
        loop {
            let want = wanted.borrow_and_update().clone();
            unsent.extend(self.unreported_notices.take());
            let result = self.report_once(&mut unsent, &want).await;
            let pause = match failures.check("report to the API server", result) {
                Some(()) => RECHECK_PAUSE,
                None => RETRY_PAUSE,
            };
            // A new decision ends the pause early.
            let _ = tokio::time::timeout(pause, wanted.changed()).await;
        }
    }

    /// Sends an Event for each `unsent` notice, then updates the condition. A notice whose Event fails stays in `unsent`.
    async fn report_once(&self, unsent: &mut Vec<Notice>, want: &Want) -> Result<()> {
        while let Some(notice) = unsent.last() {
            self.send_event(&Event::for_notice(notice)).await?;
            unsent.pop();
        }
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

    pub(super) async fn send_event(&self, event: &Event) -> Result<()> {
        let body = event.to_json(&self.runtime.name, Timestamp::now());
        self.kube.post("/api/v1/namespaces/default/events", &body).await?;
        Ok(())
    }
}
