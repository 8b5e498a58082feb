//! Keeps the Node's labels true, watches for interruptions, and drains before the instance goes.
//! It has no rights but the node's own.
//!
//! `watch` polls the cloud and publishes what the node should be. Each of the other jobs acts on that by itself, so
//! that none can hold up another. The decisions are in `nodestrap_core::agent`.

mod drain;
mod hooks;
mod lifecycle;
mod metrics;
mod node;
mod reporting;
mod start;
mod watch;

use crate::cloud::Clouds;
use crate::facts::FactGatherer;
use crate::host::files::Root;
use crate::kube::Kube;
use crate::report::describe;
use crate::service;
use crate::sources::ConfigLoader;
use anyhow::Result;
use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use metrics::Metrics;
use nodestrap_core::agent::policy::Want;
use nodestrap_core::cloud::Instance;
use nodestrap_core::config::Config;
use nodestrap_core::model::notice::Notice;
use nodestrap_core::plan::Runtime;
use std::cell::{Cell, RefCell};
use tokio::sync::watch::Sender;

/// What the agent's jobs share. They all run on one thread.
struct Agent<'a> {
    root: &'a Root,
    clouds: &'a Clouds,
    config: Config,
    /// The Node's name, its labels and kubelet's credentials.
    runtime: Runtime,
    /// `None` outside a cloud, where there are no notices and only labels to keep.
    instance: Option<Instance>,
    kube: Kube,
    /// What the policy last decided.
    want: Sender<Want>,
    /// Whether the node was cordoned when the agent last read or changed it.
    is_cordoned: Sender<bool>,
    /// Whether the drain that is wanted now has left no pod.
    is_drained: Cell<bool>,
    /// Notices that have yet to become Events.
    unreported_notices: RefCell<Vec<Notice>>,
    metrics: Metrics,
}

/// Runs the agent until it is told to stop. On a machine with no config it ends at once.
pub async fn run(loader: &ConfigLoader, gatherer: &FactGatherer) -> Result<()> {
    service::run_until_stopped(async {
        let Some(agent) = Agent::start(loader, gatherer).await? else {
            tracing::info!("there is no config, so there is nothing to do");
            return Ok(());
        };
        agent.serve_metrics();
        tracing::info!("looking after the Node {}", agent.runtime.name);
        agent.run_jobs().await;
        Ok(())
    })
    .await
}

impl Agent<'_> {
    /// Starts the metrics listener, if one is configured. A busy port must not stand in the way of a drain.
    fn serve_metrics(&self) {
        let Some(address) = self.config.agent.metrics_listen else { return };
        let metrics = self.metrics.clone();
        if let Err(error) = service::metrics::spawn_server(address, move || metrics.registry()) {
            tracing::warn!("going on without metrics: {}", describe(&error));
        }
    }

    async fn run_jobs(&self) {
        let jobs: [LocalBoxFuture<'_, ()>; 6] = [
            Box::pin(self.watch_notices()),
            Box::pin(self.keep_node_in_line()),
            Box::pin(self.drain_when_wanted()),
            Box::pin(self.report_notices()),
            Box::pin(self.acknowledge_terminations()),
            Box::pin(self.leave_warm_pool()),
        ];
        // Unlike `join!`, `FuturesUnordered` polls a job only when that job was woken, which keeps each poll cheap.
        let mut running = FuturesUnordered::from_iter(jobs);
        while running.next().await.is_some() {}
    }
}
