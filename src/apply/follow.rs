//! Follows a healthy kubelet into its cluster, by asking the API server with kubelet's own credentials.

use super::progress::Progress;
use crate::doctor::{api, recent_log};
use crate::facts::host;
use crate::host::{files::Root, systemd::Systemd};
use crate::kube::{self, Kube, Source};
use crate::net::within;
use crate::report;
use crate::service::supervisor;
use anyhow::Result;
use nodestrap_core::apply::baseline::{self, Freshness};
use nodestrap_core::apply::{Wait, verdict::Step};
use nodestrap_core::diagnose::registration;
use nodestrap_core::kube::Node;
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::plan::Runtime;
use serde_json::Value;
use std::cell::RefCell;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long kubelet's credential plugin may take.
pub const PLUGIN_LIMIT: Duration = Duration::from_secs(25);
/// How long a single look at the Node waits for the API server.
const GLANCE_LIMIT: Duration = Duration::from_secs(3);
/// How long each request waits when a goal depends on it, which must be enough for a busy machine.
const REQUEST_LIMIT: Duration = Duration::from_secs(10);
/// After this long without a new step, the cause is looked for.
const DIAGNOSE_AFTER: Duration = Duration::from_secs(10);
const NOT_FOUND: u16 = 404;
const LEASES_PATH: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// Waits up to `limit` for the Node to be registered or Ready, as `goal` says.
///
/// For a lesser goal it takes one look, and returns what is in the way without failing.
pub async fn follow(
    root: &Root,
    runtime: &Runtime,
    goal: Wait,
    limit: Duration,
    progress: &Progress,
) -> Result<Option<Finding>> {
    // Only the goals that lie in the cluster leave a step to wait for.
    let target = match goal {
        Wait::None | Wait::Healthy => None,
        Wait::Registered => Some(Step::Registered),
        Wait::Ready => Some(Step::Ready),
    };
    let Some(follower) = Follower::new(root, runtime, progress) else {
        if target.is_none() {
            return Ok(None);
        }
        let finding = Code::CredentialsFile.found("kubelet has no --kubeconfig, so it joins no cluster");
        return Err(finding.remedy("Add a [cluster] table, or use --wait healthy.").into());
    };

    match target {
        Some(target) => follower.wait_for(target, limit).await?,
        None if progress.has_reached(Step::Ready) => {}
        None => follower.glance().await,
    }
    if target.is_some() || progress.has_reached(Step::Ready) {
        return Ok(None);
    }
    let obstacle = follower.obstacle().await;
    let has_started_kubelet = progress.kubelet_started_at.get().is_some();
    Ok(if has_started_kubelet { obstacle.map(registration::just_after_start) } else { obstacle })
}

/// Watches one Node, and notes in `progress` how far it has come.
pub struct Follower<'a> {
    root: &'a Root,
    runtime: &'a Runtime,
    progress: &'a Progress,
    client: Kube,
    boot_id: String,
    /// None if this run has left kubelet running, so that its last report stands.
    freshness: Option<RefCell<Freshness>>,
    /// Tells that the Node last showed another version than a component's, if it did.
    other_version: RefCell<Option<String>>,
}

impl<'a> Follower<'a> {
    /// None if kubelet joins no cluster.
    pub fn new(root: &'a Root, runtime: &'a Runtime, progress: &'a Progress) -> Option<Self> {
        let client = Kube::as_kubelet(Source::File(runtime.kubeconfig.clone()?), root, &runtime.proxies);
        let freshness = progress.kubelet_started_at.get().map(|time| RefCell::new(Freshness::since(time)));
        Some(Self {
            root,
            runtime,
            progress,
            client,
            boot_id: host::boot_id(root),
            freshness,
            other_version: RefCell::default(),
        })
    }

    /// Takes one short look at the Node.
    pub async fn glance(&self) {
        self.observe(GLANCE_LIMIT).await;
    }

    /// Waits up to `limit` for the Node to be Ready. It returns at once unless a kubelet has reported on the Node before.
    pub async fn linger_until_ready(&self, limit: Duration) {
        let _ = within(PLUGIN_LIMIT, self.client.sign_in()).await;
        let node = within(GLANCE_LIMIT, self.client.node(&self.runtime.name)).await;
        if !node.is_ok_and(|node| !node.status.node_info.boot_id.is_empty()) {
            return;
        }
        let started = Instant::now();
        while started.elapsed() < limit {
            self.observe(GLANCE_LIMIT).await;
            if self.progress.has_reached(Step::Ready) {
                return;
            }
            sleep(poll_pause(started.elapsed())).await;
        }
    }

    /// Asks for the Node once, and notes the steps that an answer within `limit` proves.
    async fn observe(&self, limit: Duration) {
        // Signing in has a deadline of its own, since the request's short one would cut a slow plugin off every time.
        // If it fails, so does the request.
        let _ = within(PLUGIN_LIMIT, self.client.sign_in()).await;
        let node = match within(limit, self.client.node(&self.runtime.name)).await {
            Ok(node) => node,
            Err(error) => {
                // The API server says "not found" only to a caller whose credentials it accepts.
                if kube::status_of(&error) == Some(NOT_FOUND) {
                    self.progress.reach(Step::Credentials);
                }
                return;
            }
        };
        self.progress.reach(Step::Credentials);
        // After a reboot or a restart the Node still shows what the last kubelet reported, which proves nothing.
        if node.status.node_info.boot_id != self.boot_id || !self.is_from_running_kubelet(&node).await {
            return;
        }
        self.other_version.replace(baseline::other_version_on(&node, self.runtime));
        if self.other_version.borrow().is_some() {
            return;
        }
        self.progress.reach(Step::Registered);
        if node.is_ready() {
            self.progress.reach(Step::Ready);
        }
    }

    async fn is_from_running_kubelet(&self, node: &Node) -> bool {
        let Some(freshness) = &self.freshness else { return true };
        if freshness.borrow().is_fresh(node) {
            return true;
        }
        let path = format!("{LEASES_PATH}/{}", self.runtime.name);
        if let Ok(lease) = within(GLANCE_LIMIT, self.client.get::<Value>(&path)).await
            && let Some(renew_time) = lease["spec"]["renewTime"].as_str()
        {
            freshness.borrow_mut().see_lease(renew_time);
        }
        // Even if the Lease has just settled it, only the next look at the Node is later than that.
        false
    }

    /// The first error on kubelet's way to a Ready Node, if one can be found.
    async fn obstacle(&self) -> Option<Finding> {
        let findings = api::check(self.root, self.runtime, PLUGIN_LIMIT).await;
        let mut first_error = findings.into_iter().find(Finding::is_error)?;
        // These two name no cause, and kubelet's log often does.
        if matches!(first_error.code, Code::NodeNotRegistered | Code::NodeNotReady)
            && let Ok(Some(cause)) = obstacle_in_log().await
        {
            first_error = cause;
        }
        let without_secrets = report::masked(first_error);
        Some(without_secrets)
    }

    /// Polls until the node reaches `target`. While it is stuck, the first try at `apply` logs each new cause
    /// once; a retry logs nothing.
    pub async fn wait_for(&self, target: Step, limit: Duration) -> Result<(), Finding> {
        if !self.progress.has_reached(target) {
            self.observe(REQUEST_LIMIT).await;
        }
        if self.progress.has_reached(target) {
            return Ok(());
        }
        self.progress.waiting_for(&format!("the Node {} to be {}", self.runtime.name, state_at(target)));
        let started = Instant::now();
        let mut diagnose_at = started + DIAGNOSE_AFTER;
        let mut last_logged = None;
        while !self.progress.has_reached(target) {
            if started.elapsed() >= limit {
                return Err(self.why_timed_out(target, limit).await);
            }
            if self.progress.logs_waits() && Instant::now() >= diagnose_at {
                diagnose_at = Instant::now() + DIAGNOSE_AFTER;
                let obstacle = self.obstacle().await;
                if let Some(finding) = obstacle
                    && last_logged != Some(finding.code)
                {
                    last_logged = Some(finding.code);
                    supervisor::status(&format!("Waiting: {}", finding.line()));
                    report::log(&finding.severity(Severity::Warning));
                }
            }
            sleep(poll_pause(started.elapsed())).await;
            let before = self.progress.furthest();
            self.observe(REQUEST_LIMIT).await;
            if self.progress.furthest() > before {
                diagnose_at = Instant::now() + DIAGNOSE_AFTER;
            }
        }
        Ok(())
    }

    async fn why_timed_out(&self, target: Step, limit: Duration) -> Finding {
        if let Some(obstacle) = self.obstacle().await {
            return obstacle;
        }
        if let Some(summary) = self.other_version.take() {
            return Code::NodeNotRegistered
                .found(summary)
                .remedy("Look for another copy of it with `ps` and `systemctl cat`.");
        }
        let is_registered = self.progress.has_reached(Step::Registered);
        let code = if is_registered { Code::NodeNotReady } else { Code::NodeNotRegistered };
        let name = &self.runtime.name;
        code.found(format!("the running kubelet did not get the Node {name} {} within {limit:?}", state_at(target)))
    }
}

/// What, by kubelet's log, keeps its Node from being registered or Ready.
async fn obstacle_in_log() -> Result<Option<Finding>> {
    let findings = recent_log::check(&Systemd::connect().await?, REQUEST_LIMIT).await?;
    Ok(findings.into_iter().find(registration::keeps_node_back))
}

/// What a Node is once it has reached a step.
fn state_at(step: Step) -> &'static str {
    match step {
        Step::Ready => "Ready",
        Step::Registered => "registered",
        _ => "admitted",
    }
}

/// Polls are quick at first, and slow down so that a fleet that waits long does not weigh on the API server.
fn poll_pause(waited: Duration) -> Duration {
    (waited / 30).clamp(Duration::from_millis(100), Duration::from_secs(3))
}
