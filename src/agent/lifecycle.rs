//! Tells the cloud that an event may go on once the node is drained, and has the node join when its instance leaves a
//! warm pool.

use super::Agent;
use crate::cloud::Cloud;
use crate::host::systemd::{Job, Systemd};
use crate::service::{Backoff, FailureLog};
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::agent::policy::Want;
use nodestrap_core::cloud::Instance;
use nodestrap_core::config::Action;
use nodestrap_core::model::notice::{Notice, Source};
use nodestrap_core::model::paths;
use std::time::Duration;
use tokio::time::sleep;

const FIRST_ACKNOWLEDGE_PAUSE: Duration = Duration::from_secs(10);
/// An instance may run in a warm pool for days, where a restarted agent finds the hook already completed.
const LONGEST_ACKNOWLEDGE_PAUSE: Duration = Duration::from_secs(120);
const DRAIN_CHECK_PAUSE: Duration = Duration::from_millis(200);
const APPROVAL_PAUSE: Duration = Duration::from_secs(2);
const WARM_POOL_POLL_PAUSE: Duration = Duration::from_secs(2);

impl Agent<'_> {
    /// Each time the scaling group wants to terminate the instance or to return it to its warm pool, has the cloud wait for the drain and then go on.
    pub(super) async fn acknowledge_terminations(&self) {
        let Some(instance) = &self.instance else { return };
        // A simulation has no group to tell, and without a drain there is nothing for the group to wait for.
        if self.clouds.is_simulated() || self.config.agent.auto_scaling != Action::Drain {
            return;
        }
        let mut wanted = self.want.subscribe();
        loop {
            let notice = termination_notice(&wanted.borrow_and_update()).cloned();
            let acknowledge_once = async {
                if let Some(notice) = &notice {
                    self.acknowledge(instance, notice).await;
                }
                // The notice may stand for a while yet, and must not be acknowledged twice.
                std::future::pending::<()>().await;
            };
            tokio::select! {
                // A notice that is withdrawn ends its drain, which must not pass for the drain's success.
                biased;
                _ = wanted.wait_for(|want| termination_notice(want) != notice.as_ref()) => {}
                () = acknowledge_once => {}
            }
        }
    }

    /// Holds the group back while the drain runs, and then lets it go on. It tries until that succeeds.
    async fn acknowledge(&self, instance: &Instance, notice: &Notice) {
        let cloud = self.clouds.of(instance);
        let is_draining = || self.is_draining();
        let failures = FailureLog::default();
        let mut backoff = Backoff::new(FIRST_ACKNOWLEDGE_PAUSE, LONGEST_ACKNOWLEDGE_PAUSE);
        loop {
            let result = cloud.acknowledge(instance, &self.config, notice, &is_draining).await;
            if failures.check("complete the lifecycle hook", result).is_some() {
                return;
            }
            sleep(backoff.next_pause()).await;
        }
    }

    /// After each drain, tells the cloud that the events which called for it may start.
    pub(super) async fn approve_when_drained(&self) {
        let Some(instance) = self.instance.as_ref().filter(|_| !self.clouds.is_simulated()) else { return };
        let mut wanted = self.want.subscribe();
        loop {
            let notices = wanted.borrow_and_update().drain_for.clone();
            let approve_once = async {
                for notice in notices.iter().filter(|notice| !notice.is_rehearsal()) {
                    self.approve(self.clouds.of(instance), notice).await;
                }
                std::future::pending::<()>().await;
            };
            tokio::select! {
                biased;
                _ = wanted.wait_for(|want| want.drain_for != notices) => {}
                () = approve_once => {}
            }
        }
    }

    /// Waits for the drain to leave no pod, and approves. It tries until that succeeds.
    async fn approve(&self, cloud: &dyn Cloud, notice: &Notice) {
        let failures = FailureLog::default();
        loop {
            while !self.is_empty_and_cordoned() {
                sleep(DRAIN_CHECK_PAUSE).await;
            }
            if failures.check("approve the cloud's event", cloud.approve(notice).await).is_some() {
                return;
            }
            sleep(APPROVAL_PAUSE).await;
        }
    }

    fn is_empty_and_cordoned(&self) -> bool {
        *self.is_cordoned.borrow() && self.remaining_pods.borrow().as_ref().is_some_and(Vec::is_empty)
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
        let may_be_in_scaling_group = instance.is_in_scaling_group() || self.is_instance_partial;
        if !self.root.is_live() || !may_be_in_scaling_group {
            return;
        }
        let mut wanted = self.want.subscribe();
        loop {
            if self.is_kubelet_held() {
                self.join_once_in_service(instance).await;
            }
            // The instance may return to the pool, and `apply` may hold kubelet while it is there.
            let _ = wanted.wait_for(|want| termination_notice(want).is_some()).await;
            let _ = wanted.wait_for(|want| termination_notice(want).is_none()).await;
        }
    }

    async fn join_once_in_service(&self, instance: &Instance) {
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

/// The scaling group's notice that it is taking the instance out of service, if there is a real one.
fn termination_notice(want: &Want) -> Option<&Notice> {
    want.notices.iter().find(|notice| notice.source == Source::AutoScaling && !notice.is_rehearsal())
}
