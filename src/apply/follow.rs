//! Follows a healthy kubelet into its cluster.

use super::Wait;
use super::verdict::{Progress, Step};
use crate::kube::{self, Kube, Source};
use crate::clients::{files::Root, supervisor, within};
use crate::diagnose::api;
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::plan::Runtime;
use anyhow::Result;
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub const PLUGIN_LIMIT: Duration = Duration::from_secs(25);
const DIAGNOSE_EVERY: Duration = Duration::from_secs(10);

/// Waits for the goal. A lesser goal than `registered` takes one look, and returns what is in the way without failing.
pub async fn follow(
    root: &Root,
    runtime: &Runtime,
    goal: Wait,
    limit: Duration,
    progress: &Progress,
) -> Result<Option<Finding>> {
    let target = if goal == Wait::Registered { Step::Registered } else { Step::Ready };
    let Some(path) = &runtime.kubeconfig else {
        let finding = Code::CredentialsFile
            .found("kubelet has no --kubeconfig, so it joins no cluster")
            .remedy("Add a [cluster] table, or use --wait healthy.");
        return if goal < Wait::Registered { Ok(None) } else { Err(finding.into()) };
    };
    let (client, boot) =
        (Kube::new(Source::File(path.clone()), root, &runtime.proxies), crate::facts::host::boot_id(root));
    let look = async || {
        // Apart from the request, whose short deadline would cut a slow plugin off every time.
        let _ = within(PLUGIN_LIMIT, client.sign_in()).await;
        let node = within(Duration::from_secs(3), client.node(&runtime.name)).await;
        let mut moved = (node.is_ok() || node.as_ref().is_err_and(|error| kube::status_of(error) == Some(404)))
            && progress.reached(Step::Credentials);
        // After a reboot the Node still says what the last boot's kubelet did.
        if let Some(node) = node.ok().filter(|node| node["status"]["nodeInfo"]["bootID"] == boot) {
            moved |= progress.reached(Step::Registered);
            moved |= kube::condition(&node, "Ready")["status"] == "True" && progress.reached(Step::Ready);
        }
        moved
    };
    let obstacle = async || api::check(root, runtime, PLUGIN_LIMIT).await.into_iter().find(Finding::is_error);
    look().await;
    if goal < Wait::Registered {
        return Ok(if progress.furthest() < Some(Step::Ready) { obstacle().await } else { None });
    }
    let started = Instant::now();
    let (mut diagnose_at, mut told) = (started + DIAGNOSE_EVERY, None);
    progress.waiting(&format!(
        "for the Node {} to be {}",
        runtime.name,
        if target == Step::Ready { "Ready" } else { "registered" }
    ));
    while progress.furthest() < Some(target) {
        if started.elapsed() >= limit {
            let code =
                if progress.furthest() < Some(Step::Registered) { Code::NodeNotRegistered } else { Code::NodeNotReady };
            return Err(obstacle()
                .await
                .unwrap_or_else(|| code.found(format!("the Node {} was not {target:?} within {limit:?}", runtime.name)))
                .into());
        }
        if Instant::now() >= diagnose_at {
            diagnose_at = Instant::now() + DIAGNOSE_EVERY;
            if let Some(finding) = obstacle()
                .await
                .filter(|finding| progress.is_loud() && told.replace(finding.code) != Some(finding.code))
            {
                supervisor::status(&format!("Waiting: {}", finding.line()));
                finding.severity(Severity::Warning).log();
            }
        }
        // Quick at first; a fleet that waits long should not weigh on the API server.
        sleep((started.elapsed() / 30).clamp(Duration::from_millis(100), Duration::from_secs(3))).await;
        if look().await {
            diagnose_at = Instant::now() + DIAGNOSE_EVERY;
        }
    }
    Ok(None)
}
