//! The instance's place in its scaling group: leaving a warm pool, and letting a termination go on after the drain.

use super::Agent;
use crate::cloud::Cloud;
use crate::host::systemd::{Job, Systemd};
use crate::service::FailureLog;
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::agent::policy::Want;
use nodestrap_core::config::Action;
use nodestrap_core::model::notice::{Notice, Source};
use nodestrap_core::model::paths;
use std::time::Duration;
use tokio::time::sleep;

const ACKNOWLEDGE_RETRY_PAUSE: Duration = Duration::from_secs(10);
const WARM_POOL_POLL_PAUSE: Duration = Duration::from_secs(2);

impl Agent<'_> {
    /// Each time the scaling group wants to terminate the instance, has the cloud wait for the drain and then go on.
    pub(super) async fn acknowledge_terminations(&self) {
        let Some(instance) = &self.instance else { return };
        // A simulation has no group to tell, and without a drain there is nothing for the group to wait for.
        if self.clouds.is_simulated() || self.config.agent.auto_scaling != Action::Drain {
            return;
        }
        let cloud = self.clouds.of(instance);
        let is_draining = || self.is_draining();
        let failures = FailureLog::default();
        let mut wanted = self.want.subscribe();
        loop {
            let notice = match wanted.wait_for(|want| termination_notice(want).is_some()).await {
                Ok(want) => termination_notice(&want).cloned(),
                // Waiting fails only if the sender, `self.want`, is gone.
                Err(_) => None,
            };
            let Some(notice) = notice else { return };
            loop {
                let result = cloud.acknowledge(instance, &self.config, &notice, &is_draining).await;
                let has_succeeded = failures.check("complete the lifecycle hook", result).is_some();
                if has_succeeded {
                    break;
                }
                sleep(ACKNOWLEDGE_RETRY_PAUSE).await;
            }
            // The notice may stand for a while yet, and must not be acknowledged twice.
            let _ = wanted.wait_for(|want| termination_notice(want).is_none()).await;
        }
    }

    /// Whether a drain is under way and still has time.
    fn is_draining(&self) -> bool {
        let deadline = self.want.borrow().drain;
        !self.is_drained.get() && deadline.is_some_and(|deadline| Timestamp::now() < deadline.at)
    }

    /// Has the node join once its instance leaves a warm pool. An instance that was kept running or hibernated enters
    /// service without a boot, so nothing else would run `apply` again to release kubelet.
    pub(super) async fn leave_warm_pool(&self) {
        let Some(instance) = &self.instance else { return };
        let may_be_in_warm_pool = self.root.is_live() && instance.is_in_scaling_group() && self.is_kubelet_held();
        if !may_be_in_warm_pool {
            return;
        }
        let failures = FailureLog::default();
        loop {
            sleep(WARM_POOL_POLL_PAUSE).await;
            let result = self.join_if_in_service(self.clouds.of(instance)).await;
            let is_in_service = failures.check("leave the warm pool", result).unwrap_or(false);
            if is_in_service {
                return;
            }
        }
    }

    /// Returns whether the instance is in service. If so, and kubelet is still held, restarts the unit that runs `apply`.
    async fn join_if_in_service(&self, cloud: &dyn Cloud) -> Result<bool> {
        let is_in_service = cloud.is_in_service().await?;
        if is_in_service && self.is_kubelet_held() {
            tracing::info!("the instance enters service, so the node joins");
            let systemd = Systemd::connect().await?;
            systemd.queue(Job::Restart, paths::SERVICE).await?;
        }
        Ok(is_in_service)
    }

    /// Whether `apply` has left the file that keeps kubelet from starting.
    fn is_kubelet_held(&self) -> bool {
        self.root.exists(paths::HOLD)
    }
}

/// The scaling group's notice that it is terminating the instance, if there is one.
fn termination_notice(want: &Want) -> Option<&Notice> {
    want.notices.iter().find(|notice| notice.source == Source::AutoScaling)
}
