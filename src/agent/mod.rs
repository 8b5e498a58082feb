//! Keeps the Node's labels and diagnosis true, watches for interruptions, and drains before the instance goes.
//! It has no rights but the node's own.
//!
//! `watch` polls the cloud and publishes what the node should be. Each of the other jobs acts on that by itself, so
//! that none can hold up another. The decisions are in `nodestrap_core::agent`.

pub mod diagnosis;
mod drain;
mod hooks;
mod identity;
mod lifecycle;
mod metrics;
mod node;
pub mod rehearsal;
mod reporting;
mod start;
mod watch;

use crate::cloud::Clouds;
use crate::facts::FactGatherer;
use crate::host::files::Root;
use crate::kube::{self, Kube};
use crate::net::http;
use crate::report::describe;
use crate::service::{self, supervisor};
use crate::sources::ConfigLoader;
use anyhow::Result;
use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use identity::Identity;
use jiff::Timestamp;
use metrics::Metrics;
use nodestrap_core::agent::{policy::Want, rehearsal::HookRun, report::Event, retry};
use nodestrap_core::cloud::Instance;
use nodestrap_core::config::Config;
use nodestrap_core::model::{notice::Notice, paths};
use nodestrap_core::plan::Runtime;
use std::cell::{Cell, RefCell};
use std::{collections::BTreeMap, pin::pin, rc::Rc, time::Duration};
use tokio::sync::{Notify, watch::Sender};

/// The pause between tries to read the facts that were missing at the start.
const MISSING_FACTS_PAUSE: Duration = Duration::from_secs(10);

/// What the agent's jobs share. They all run on one thread.
struct Agent<'a> {
    root: &'a Root,
    gatherer: &'a FactGatherer,
    clouds: &'a Clouds,
    config: Config,
    /// The Node's name and kubelet's credentials.
    runtime: Runtime,
    /// The labels to keep. `None` while they depend on a fact that cannot be read.
    labels: RefCell<Option<BTreeMap<String, String>>>,
    /// `None` outside a cloud, where there are no notices and only labels to keep.
    instance: Option<Instance>,
    /// Whether some optional facts of the instance could not be read at the start.
    is_instance_partial: bool,
    kube: Kube,
    /// What the policy last decided.
    want: Sender<Want>,
    /// Whether the node was cordoned when the agent last read or changed it.
    is_cordoned: Sender<bool>,
    /// Whether the Node was Ready when the agent last read it. `None` while it cannot be read.
    readiness: Sender<Option<bool>>,
    /// Whether the drain that is wanted now has left no pod.
    is_drained: Cell<bool>,
    /// Whether the API server has yet to agree to the removal of a pod that this drain waits for.
    has_pods_to_evict: Sender<bool>,
    /// The pods that this drain waits for. `None` until it has listed them.
    remaining_pods: RefCell<Option<Vec<String>>>,
    /// The last decisions with which the Node's labels, and its condition, were brought in line.
    labels_set_for: RefCell<Option<Want>>,
    condition_set_for: RefCell<Option<Want>>,
    unsent_events: RefCell<Vec<Event>>,
    new_event: Notify,
    /// The made-up notices of the rehearsal that is under way, and the hooks that were started for them.
    rehearsed_notices: Sender<Vec<Notice>>,
    rehearsed_hooks: RefCell<Vec<Rc<RefCell<HookRun>>>>,
    metrics: Metrics,
}

/// Runs the agent until it is told to stop. On a machine with no config it ends at once.
pub async fn run(loader: &ConfigLoader, gatherer: &FactGatherer) -> Result<()> {
    let mut stop = pin!(supervisor::stop_signal()?);
    supervisor::ready();
    supervisor::feed_watchdog();
    let started = tokio::select! {
        started = Agent::start(loader, gatherer) => started?,
        () = &mut stop => return Ok(()),
    };
    let Some(agent) = started else {
        tracing::info!("there is no config, so there is nothing to do");
        return Ok(());
    };
    agent.serve_metrics();
    tracing::info!("looking after the Node {}", agent.runtime.name);
    let stop_after_evictions = async {
        stop.await;
        agent.finish_urgent_evictions().await;
    };
    tokio::select! {
        () = agent.run_jobs() => {}
        () = stop_after_evictions => {}
    }
    Ok(())
}

impl<'a> Agent<'a> {
    fn new(gatherer: &'a FactGatherer, config: Config, identity: Identity) -> Self {
        let Identity { instance, runtime, labels, is_partial } = identity;
        let root = &gatherer.root;
        let kubelets_kubeconfig = runtime.kubeconfig.as_deref().unwrap_or(paths::KUBECONFIG);
        let kubeconfig = config.agent.kubeconfig.as_deref().unwrap_or(kubelets_kubeconfig);
        let proxies = http::own_environment(Some(&runtime.proxies));
        let source = kube::Source::File(kubeconfig.to_owned());
        // kubelet's variables could make the plugin of another kubeconfig log in as kubelet.
        let kube = if kubeconfig == kubelets_kubeconfig {
            Kube::as_kubelet(source, root, &proxies)
        } else {
            Kube::new(source, root, &proxies)
        };
        Self {
            root,
            gatherer,
            clouds: &gatherer.clouds,
            config,
            runtime,
            labels: RefCell::new(labels),
            instance,
            is_instance_partial: is_partial,
            kube,
            want: Sender::default(),
            is_cordoned: Sender::default(),
            readiness: Sender::default(),
            is_drained: Cell::new(false),
            has_pods_to_evict: Sender::default(),
            remaining_pods: RefCell::default(),
            labels_set_for: RefCell::default(),
            condition_set_for: RefCell::default(),
            unsent_events: RefCell::default(),
            new_event: Notify::new(),
            rehearsed_notices: Sender::default(),
            rehearsed_hooks: RefCell::default(),
            metrics: Metrics::default(),
        }
    }

    /// Starts the metrics listener, if one is configured. A busy port must not stand in the way of a drain.
    fn serve_metrics(&self) {
        let Some(address) = self.config.agent.metrics_listen else { return };
        let metrics = self.metrics.clone();
        if let Err(error) = service::metrics::spawn_server(address, move || metrics.registry()) {
            tracing::warn!("going on without metrics: {}", describe(&error));
        }
    }

    async fn run_jobs(&self) {
        let jobs: [LocalBoxFuture<'_, ()>; 11] = [
            Box::pin(self.watch_notices()),
            Box::pin(self.keep_node_in_line()),
            Box::pin(self.drain_when_wanted()),
            Box::pin(self.keep_condition()),
            Box::pin(self.keep_diagnosis()),
            Box::pin(self.send_events()),
            Box::pin(self.acknowledge_terminations()),
            Box::pin(self.approve_when_drained()),
            Box::pin(self.leave_warm_pool()),
            Box::pin(self.serve_rehearsals()),
            Box::pin(self.learn_missing_labels()),
        ];
        // Unlike `join!`, `FuturesUnordered` polls a job only when that job was woken, which keeps each poll cheap.
        let mut running = FuturesUnordered::from_iter(jobs);
        while running.next().await.is_some() {}
    }

    /// Works the labels out once the facts that were missing at the start can be read.
    async fn learn_missing_labels(&self) {
        while self.labels.borrow().is_none() {
            tokio::time::sleep(MISSING_FACTS_PAUSE).await;
            let state = crate::state::load(self.root).unwrap_or_default();
            // Boxed, so that its large state takes no memory where no fact is missing.
            if let Ok(identity) = Box::pin(identity::whole(self.gatherer, &self.config, &state)).await {
                self.labels.replace(identity.labels);
            }
        }
    }

    /// The pause before a job tries again: the `usual` one, or a longer one if the API server has asked for that and
    /// the drain's deadline allows it.
    fn pause_after<T>(&self, result: &Result<T>, usual: Duration) -> Duration {
        retry::pause(usual, kube::retry_after(result), self.want.borrow().drain, Timestamp::now())
    }
}
