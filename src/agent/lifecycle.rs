//! The instance's place in its Auto Scaling group: leaving a warm pool, and completing the termination hook.

use super::policy::Want;
use super::{Agent, Quiet};
use crate::clients::ec2::Ec2;
use crate::host::systemd::{Job, Systemd};
use crate::clients::{notices, retry};
use nodestrap_core::config::Action;
use nodestrap_core::model::{error::describe, notice::Source, paths};
use anyhow::{Result, bail};
use std::time::Duration;
use tokio::time::{Instant, sleep};

fn soon() -> Instant {
    Instant::now() + Duration::from_secs(60)
}

impl Agent<'_> {
    pub(super) async fn complete_lifecycle(&self) {
        let is_terminating = |want: &Want| want.notices.iter().any(|notice| notice.source == Source::AutoScaling);
        let (mut wanted, quiet) = (self.want.subscribe(), Quiet::default());
        while self.config.agent.auto_scaling == Action::Drain && wanted.wait_for(is_terminating).await.is_ok() {
            while quiet.check("complete the lifecycle hook", self.hold_then_complete().await).is_none() {
                sleep(Duration::from_secs(10)).await;
            }
            let _ = wanted.wait_for(|want| !is_terminating(want)).await;
        }
    }

    async fn hold_then_complete(&self) -> Result<()> {
        // A rehearsal has no group to tell.
        let Some(instance) = self.instance.as_ref().filter(|_| !self.inputs.is_simulated) else { return Ok(()) };
        let (ec2, id) = (Ec2::new(&self.inputs.aws(&self.config), &instance.region).await?, &instance.instance_id);
        let mut hooks = retry(soon(), || ec2.termination_hooks(id)).await?;
        let named = self.config.agent.lifecycle_hook.as_ref();
        hooks.retain(|hook| named.is_none_or(|name| *name == hook.name));
        let hook = match hooks.as_slice() {
            [hook] => hook,
            [] => {
                tracing::warn!("the group has no such termination hook, so the instance may go before it is drained");
                return Ok(());
            }
            // Another may belong to a job that still needs the instance.
            _ => bail!("the group has several termination hooks; name ours in agent.lifecycle-hook"),
        };
        let (every, mut last) = (
            Duration::from_secs(hook.heartbeat_seconds / 3).clamp(Duration::from_secs(1), Duration::from_secs(60)),
            None::<Instant>,
        );
        // An instance that goes from the warm pool never had a Node.
        let has_node = !self.want.borrow().notices.iter().any(|notice| notice.id.starts_with("Warmed:"));
        while has_node
            && !self.drained.get()
            && self.want.borrow().drain.is_some_and(|deadline| jiff::Timestamp::now() < deadline.at)
        {
            if last.is_none_or(|last| last.elapsed() >= every) {
                last = Some(Instant::now());
                let sent = retry(Instant::now() + every, || ec2.heartbeat(hook, id)).await;
                sent.unwrap_or_else(|error| tracing::warn!("{}", describe(&error)));
            }
            sleep(Duration::from_millis(250)).await;
        }
        retry(soon(), || ec2.complete(hook, id)).await?;
        tracing::info!("completed the lifecycle hook {}", hook.name);
        Ok(())
    }

    /// An instance that was kept running or hibernated enters service without a boot, so nothing else would apply again.
    pub(super) async fn leave_warm_pool(&self) {
        let (root, quiet) = (&self.inputs.root, Quiet::default());
        let mut is_warm = root.is_live()
            && self.instance.as_ref().is_some_and(|instance| instance.target_lifecycle_state.is_some())
            && root.exists(paths::HOLD);
        while is_warm {
            sleep(Duration::from_secs(2)).await;
            let join = async {
                let is_in_service =
                    self.inputs.imds.item(notices::LIFECYCLE_STATE, soon()).await?.as_deref() == Some("InService");
                if is_in_service && root.exists(paths::HOLD) {
                    tracing::info!("the instance enters service, so the node joins");
                    Systemd::connect().await?.queue(Job::Restart, paths::SERVICE).await?;
                }
                Ok(is_in_service)
            };
            is_warm = quiet.check("leave the warm pool", join.await) != Some(true);
        }
    }
}
