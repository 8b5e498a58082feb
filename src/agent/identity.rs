//! Finds out which Node the agent looks after, and on which instance. A fact that the agent can do without never keeps
//! it from watching for notices.

use crate::facts::{FactGatherer, node_files::current_kubelet_service};
use crate::report::describe;
use anyhow::{Context, Result, bail};
use nodestrap_core::agent::node::yield_to_kubelet;
use nodestrap_core::cloud::Instance;
use nodestrap_core::config::Config;
use nodestrap_core::model::error::is_bad_input;
use nodestrap_core::plan::{self, Runtime};
use nodestrap_core::state::{Machine, State};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long the cloud gets to tell everything, before the agent makes do with what it can read.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Identity {
    /// `None` outside a cloud.
    pub instance: Option<Instance>,
    pub runtime: Runtime,
    /// The labels to keep. `None` if they depend on a fact that could not be read.
    pub labels: Option<BTreeMap<String, String>>,
    /// Whether some optional facts of the instance could not be read.
    pub is_partial: bool,
}

/// The whole identity if the cloud tells it soon, and otherwise as much as it takes to drain the node.
pub async fn find(gatherer: &FactGatherer, config: &Config, state: &State) -> Result<Identity> {
    let late_fallback = async {
        sleep(PATIENCE).await;
        partial(gatherer, config, state).await
    };
    let outcome = tokio::select! {
        outcome = whole(gatherer, config, state) => outcome,
        Ok(identity) = late_fallback => {
            tracing::warn!("going on without some of the instance's metadata, which the cloud is slow to give");
            return Ok(identity);
        }
    };
    match outcome {
        Err(error) if !is_bad_input(&error) => {
            let Ok(identity) = partial(gatherer, config, state).await else { return Err(error) };
            tracing::warn!("going on without some of the instance's metadata: {}", describe(&error));
            Ok(identity)
        }
        outcome => outcome,
    }
}

/// The identity from every fact that the config needs.
pub async fn whole(gatherer: &FactGatherer, config: &Config, state: &State) -> Result<Identity> {
    let mut instance = gatherer.instance(config).await?;
    if state.current().is_none() {
        instance = gatherer.cloud_facts(config, instance).await?;
    }
    describe_node(gatherer, config, state, instance).await
}

async fn partial(gatherer: &FactGatherer, config: &Config, state: &State) -> Result<Identity> {
    let cloud = gatherer.clouds.chosen(config.cloud.provider).context("this machine is on no cloud")?;
    let instance = cloud.readable_part_of_instance(Instant::now() + config.cloud.timeout.duration).await?;
    let is_described = state.current().is_some() || !instance.lifecycle.is_empty();
    if is_described && let Ok(identity) = describe_node(gatherer, config, state, Some(instance.clone())).await {
        return Ok(Identity { is_partial: true, ..identity });
    }
    // The labels and taints may be all that needs the missing facts.
    let mut for_name_alone = config.clone();
    for_name_alone.node.labels.clear();
    for_name_alone.node.taints.clear();
    for_name_alone.node.spot = Default::default();
    for_name_alone.node.on_demand = Default::default();
    let identity = describe_node(gatherer, &for_name_alone, state, Some(instance)).await?;
    Ok(Identity { labels: None, is_partial: true, ..identity })
}

async fn describe_node(
    gatherer: &FactGatherer,
    config: &Config,
    state: &State,
    instance: Option<Instance>,
) -> Result<Identity> {
    let runtime = if let Some(current) = state.current() {
        let instance_id = instance.as_ref().map(|instance| instance.id.clone());
        let this_machine = Machine { instance_id, dmi_uuid: None };
        // A simulator's instance ID is made up, so it says nothing about where the disk comes from.
        if !gatherer.clouds.is_simulated() && current.machine.differs_from(&this_machine) {
            bail!("this disk comes from another machine, and has not been applied here yet");
        }
        // What was applied is the truth about this node, whatever the config has become since.
        current.runtime.clone()
    } else {
        // Nothing was ever applied, so the node is described by the config and by the kubelet that is installed.
        let mut facts = gatherer.local_facts(config, state).await?;
        facts.instance.clone_from(&instance);
        plan::runtime::without_plan(config, &facts)?
    };
    let mut labels = runtime.labels.clone();
    if let Ok(kubelet) = current_kubelet_service(&gatherer.root) {
        yield_to_kubelet(&mut labels, &kubelet.args());
    }
    Ok(Identity { instance, runtime, labels: Some(labels), is_partial: false })
}
