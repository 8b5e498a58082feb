//! Keeps the Node's labels true, watches for interruptions, and drains before the instance goes.
//! It has no rights but the node's own.

mod drain;
mod hooks;
mod lifecycle;
mod node;
mod policy;
mod watch;

use crate::apply::state;
use crate::kube::{Kube, Source as Login};
use crate::net::serve::{self, metric};
use crate::clients::{http, memory, supervisor};
use nodestrap_core::config::{Config, check::listen_address};
use crate::inputs::{Inputs, Reach};
use nodestrap_core::model::{error::describe, error::is_bad_input, notice::Notice, paths};
use nodestrap_core::plan::Runtime;
use anyhow::Result;
use policy::Want;
use std::cell::{Cell, RefCell};
use std::{collections::BTreeMap, rc::Rc, time::Duration};
use tokio::sync::watch::Sender;

struct Agent<'a> {
    inputs: &'a Inputs,
    config: Config,
    runtime: Runtime,
    /// None off AWS, where there are only labels to keep.
    instance: Option<crate::facts::Instance>,
    kube: Kube,
    /// What the policy last decided. Each job follows it by itself, so that none can hold up another.
    want: Sender<Want>,
    /// Whether the node is cordoned, as far as we know.
    cordoned: Sender<bool>,
    /// Whether the wanted drain has left no pod.
    drained: Cell<bool>,
    /// Notices that have yet to become Events.
    fresh: RefCell<Vec<Notice>>,
    counts: Rc<Counts>,
}

/// Metrics by name and labels.
#[derive(Default)]
struct Counts(RefCell<BTreeMap<(&'static str, String), u64>>);

const METRICS: [(&str, &str); 8] = [
    ("agent_polls_total", "Requests for notices."),
    ("agent_poll_errors_total", "Those that gave no usable answer."),
    ("agent_blind", "Whether a source has been failing for longer than agent.blind-after."),
    ("agent_notices_total", "Notices seen."),
    ("agent_cordoned", "Whether the node is cordoned."),
    ("agent_pods_remaining", "Pods that the drain still waits for."),
    ("agent_evictions_total", "Pods evicted."),
    ("agent_deletions_total", "Pods deleted in spite of a disruption budget."),
];

impl Counts {
    fn change(&self, name: &'static str, source: Option<&str>, change: impl FnOnce(u64) -> u64) {
        let mut counts = self.0.borrow_mut();
        let count =
            counts.entry((name, source.map(|source| format!("source=\"{source}\"")).unwrap_or_default())).or_default();
        *count = change(*count);
    }

    fn render(&self) -> String {
        let counts = self.0.borrow();
        let samples = |name: &'static str| {
            counts
                .iter()
                .filter(move |((known, _), _)| *known == name)
                .map(|((_, labels), count)| (labels.clone(), *count))
        };
        METRICS.iter().map(|(name, help)| metric(name, help, samples(name))).collect()
    }
}

/// Logs a failure that repeats only when its cause changes.
#[derive(Default)]
struct Quiet(RefCell<Option<String>>);

impl Quiet {
    fn check<T>(&self, what: &str, result: Result<T>) -> Option<T> {
        let cause = result.as_ref().err().map(describe);
        if let Some(cause) = cause.clone().filter(|_| self.0.replace(cause.clone()) != cause) {
            tracing::warn!("cannot {what}, and will try again: {cause}");
        }
        result.inspect(|_| drop(self.0.take())).ok()
    }
}

pub async fn run(inputs: &Inputs) -> Result<()> {
    let stop = supervisor::stop_signal()?;
    supervisor::ready();
    supervisor::feed_watchdog();
    let work = async {
        let quiet = Quiet::default();
        let agent = loop {
            match Box::pin(Agent::new(inputs)).await {
                Err(error) if is_bad_input(&error) => return Err(error),
                result => match quiet.check("start", result) {
                    Some(Some(agent)) => break agent,
                    Some(None) => {
                        tracing::info!("there is no config, so there is nothing to do");
                        return Ok(());
                    }
                    None => tokio::time::sleep(Duration::from_secs(2)).await,
                },
            }
        };
        let counts = agent.counts.clone();
        serve::metrics(agent.config.agent.metrics_listen.as_deref().and_then(listen_address), move || counts.render())
            .unwrap_or_else(|error| tracing::warn!("going on without metrics: {}", describe(&error)));
        tracing::info!("looking after the Node {}", agent.runtime.name);
        memory::shed_start_up_pages();
        // Each job is polled only when it is woken itself.
        let jobs: [futures_util::future::LocalBoxFuture<()>; 6] = [
            Box::pin(agent.watch_notices()),
            Box::pin(agent.keep_node()),
            Box::pin(agent.drain_when_wanted()),
            Box::pin(agent.report()),
            Box::pin(agent.complete_lifecycle()),
            Box::pin(agent.leave_warm_pool()),
        ];
        futures_util::StreamExt::count(futures_util::stream::FuturesUnordered::from_iter(jobs)).await;
        Ok(())
    };
    tokio::select! { result = work => result, () = stop => Ok(()) }
}

impl<'a> Agent<'a> {
    async fn new(inputs: &'a Inputs) -> Result<Option<Self>> {
        // A config that `apply` refuses leaves the node running on its last one, and it must still be drained.
        let state = state::State::load(&inputs.root)
            .inspect_err(|error| tracing::warn!("{}", describe(error)))
            .unwrap_or_default();
        let config = match inputs.config(Reach::UserDataAndFacts).await {
            Err(error) if is_bad_input(&error) && state.current.is_some() && inputs.sources().is_empty() => {
                tracing::warn!("going on with default settings: {}", describe(&error));
                Config::default()
            }
            config => config?,
        };
        if config.origins.sources.is_empty() && state.current.is_none() {
            return Ok(None);
        }
        let instance = inputs.instance(&config).await?;
        let here = state::Machine {
            instance_id: instance.as_ref().map(|instance| instance.instance_id.clone()),
            dmi_uuid: None,
        };
        // What was applied is the truth about this node, whatever the config has become since.
        let (runtime, instance) = match state.current() {
            Some(current) if !inputs.is_simulated && current.machine.differs_from(&here) => {
                anyhow::bail!("this disk comes from another machine, and has not been applied here yet")
            }
            Some(current) => (current.runtime.clone(), instance),
            None => {
                let aws = inputs.cloud_facts(&config, instance).await?;
                let facts = crate::facts::Facts { aws, ..inputs.local_facts(&config, &state.originals()).await? };
                (nodestrap_core::plan::runtime::without_plan(&config, &facts)?, facts.aws)
            }
        };
        let path =
            config.agent.kubeconfig.as_ref().or(runtime.kubeconfig.as_ref()).map_or(paths::KUBECONFIG, String::as_str);
        Ok(Some(Self {
            kube: Kube::new(Login::File(path.into()), &inputs.root, &http::own_environment(Some(&runtime.proxies))),
            inputs,
            config,
            runtime,
            instance,
            want: Sender::default(),
            cordoned: Sender::default(),
            drained: false.into(),
            fresh: RefCell::default(),
            counts: Rc::default(),
        }))
    }
}
