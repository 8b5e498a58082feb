//! The instance's place in its Auto Scaling group: whether it is in service, and the hook that delays its termination.

use super::ec2::{Ec2, LifecycleHook};
use super::{imds::Imds, pacer::Pacer, sdk::Sdk};
use crate::report;
use anyhow::{Result, bail};
use nodestrap_core::cloud::{Instance, aws::notices::is_from_warm_pool};
use nodestrap_core::config::Config;
use nodestrap_core::model::notice::Notice;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};

/// The metadata item that holds the state which Auto Scaling is moving the instance to.
pub const LIFECYCLE_STATE_ITEM: &str = "autoscaling/target-lifecycle-state";

/// How long a request is retried before its failure goes to the caller, unless `cloud.api-timeout` is longer.
const RETRY_TIME: Duration = Duration::from_secs(60);
/// Several heartbeats fit in a hook's timeout, so that losing one does not end the instance.
const HEARTBEATS_PER_TIMEOUT: u64 = 3;
const SHORTEST_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(60);
const DRAIN_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub async fn is_in_service(imds: &Imds) -> Result<bool> {
    let state = imds.item(LIFECYCLE_STATE_ITEM, Instant::now() + RETRY_TIME).await?;
    Ok(state.as_deref() == Some("InService"))
}

/// Keeps the group's termination hook waiting while `is_draining()`, and then completes it, which ends the instance.
/// Without `agent.lifecycle-hook`, the group must have only one termination hook.
pub async fn hold_then_complete(
    sdk: &Sdk,
    instance: &Instance,
    config: &Config,
    notice: &Notice,
    is_draining: &dyn Fn() -> bool,
) -> Result<()> {
    let ec2 = Ec2::new(sdk, &instance.region).await?;
    let limit = RETRY_TIME.max(config.cloud.api_timeout.duration);
    // AWS throttles each action by itself, so each has a pacer of its own.
    let hooks = Pacer::default().retry(limit, || ec2.termination_hooks(&instance.id)).await?;
    let Some(hook) = choose_hook(hooks, config.agent.lifecycle_hook.as_deref())? else {
        tracing::warn!("the group has no such termination hook, so the instance may go before it is drained");
        return Ok(());
    };
    // An instance that goes from the warm pool never had a Node, so there is no drain to wait for.
    if !is_from_warm_pool(notice) {
        tokio::select! {
            biased;
            () = end_of_drain(is_draining) => {}
            () = send_heartbeats(&ec2, &hook, &instance.id, limit) => {}
        }
    }
    Pacer::default().retry(limit, || ec2.complete(&hook, &instance.id)).await?;
    tracing::info!("completed the lifecycle hook {}", hook.name);
    Ok(())
}

/// The hook of that name, or without a name the only hook.
fn choose_hook(mut hooks: Vec<LifecycleHook>, name: Option<&str>) -> Result<Option<LifecycleHook>> {
    if let Some(name) = name {
        hooks.retain(|hook| hook.name == name);
    }
    // Guessing could complete the hook of another job that still needs the instance.
    if hooks.len() > 1 {
        bail!("the group has several termination hooks; name ours in agent.lifecycle-hook");
    }
    Ok(hooks.pop())
}

async fn end_of_drain(is_draining: &dyn Fn() -> bool) {
    while is_draining() {
        sleep(DRAIN_CHECK_INTERVAL).await;
    }
}

/// Restarts the hook's timeout again and again, and never returns. A heartbeat that fails for as long as `limit` is
/// only logged, since the next may come in time.
async fn send_heartbeats(ec2: &Ec2, hook: &LifecycleHook, instance_id: &str, limit: Duration) {
    let pacer = Pacer::default();
    loop {
        let next_heartbeat = Instant::now() + heartbeat_interval(hook);
        if let Err(error) = pacer.retry(limit, || ec2.heartbeat(hook, instance_id)).await {
            tracing::warn!("{}", report::describe(&error));
        }
        sleep_until(next_heartbeat).await;
    }
}

fn heartbeat_interval(hook: &LifecycleHook) -> Duration {
    let share_of_timeout = Duration::from_secs(hook.heartbeat_timeout_seconds / HEARTBEATS_PER_TIMEOUT);
    share_of_timeout.clamp(SHORTEST_HEARTBEAT_INTERVAL, LONGEST_HEARTBEAT_INTERVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hook(name: &str, heartbeat_timeout_seconds: u64) -> LifecycleHook {
        LifecycleHook { group: "workers".into(), name: name.into(), heartbeat_timeout_seconds }
    }

    #[test]
    fn one_of_several_hooks_is_chosen_only_by_name() {
        let both = || vec![hook("backup", 30), hook("drain", 30)];
        assert!(choose_hook(both(), None).is_err());
        assert_eq!(choose_hook(both(), Some("backup")).unwrap().unwrap().name, "backup");
        assert!(choose_hook(both(), Some("other")).unwrap().is_none());
        assert_eq!(choose_hook(vec![hook("drain", 30)], None).unwrap().unwrap().name, "drain");
    }

    #[test]
    fn heartbeats_come_at_a_third_of_the_timeout_within_bounds() {
        let intervals = [2, 30, 3600].map(|timeout| heartbeat_interval(&hook("drain", timeout)).as_secs());
        assert_eq!(intervals, [1, 10, 60]);
    }
}
