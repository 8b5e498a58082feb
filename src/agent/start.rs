//! Finds out, at the agent's start, which Node it looks after and with which settings.

use super::{Agent, metrics::Metrics};
use crate::facts::FactGatherer;
use crate::kube::{self, Kube};
use crate::net::http;
use crate::report::describe;
use crate::service::FailureLog;
use crate::sources::{ConfigLoader, Scope};
use anyhow::{Result, bail};
use nodestrap_core::config::Config;
use nodestrap_core::model::{error::is_bad_input, paths};
use nodestrap_core::plan::{self, Runtime};
use nodestrap_core::state::{Machine, State};
use std::cell::{Cell, RefCell};
use std::time::Duration;
use tokio::sync::watch::Sender;

const RETRY_PAUSE: Duration = Duration::from_secs(2);

impl<'a> Agent<'a> {
    /// Tries to set the agent up until that works, or the input turns out to be bad. `None` if there is no config.
    pub(super) async fn start(loader: &'a ConfigLoader, gatherer: &'a FactGatherer) -> Result<Option<Self>> {
        let failures = FailureLog::default();
        loop {
            // Boxed, so that the large state of the set-up is freed once it is over.
            let attempt = Box::pin(Self::set_up(loader, gatherer)).await;
            if attempt.as_ref().is_err_and(is_bad_input) {
                return attempt;
            }
            if let Some(agent) = failures.check("start", attempt) {
                return Ok(agent);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn set_up(loader: &'a ConfigLoader, gatherer: &'a FactGatherer) -> Result<Option<Self>> {
        let root = &loader.root;
        let state = crate::state::load(root).unwrap_or_else(|error| {
            tracing::warn!("{}", describe(&error));
            State::default()
        });
        let config = load_config(loader, &state).await?;
        if config.origins.sources.is_empty() && state.current.is_none() {
            return Ok(None);
        }

        let mut instance = gatherer.instance(&config).await?;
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
            let completed_instance = gatherer.cloud_facts(&config, instance).await?;
            let mut facts = gatherer.local_facts(&config, &state.originals()).await?;
            facts.instance = completed_instance;
            let runtime = plan::runtime::without_plan(&config, &facts)?;
            instance = facts.instance;
            runtime
        };

        let credentials = kube::Source::File(kubeconfig_path(&config, &runtime).into());
        let proxy_variables = http::own_environment(Some(&runtime.proxies));
        let kube = Kube::new(credentials, root, &proxy_variables);
        Ok(Some(Self {
            root,
            clouds: &gatherer.clouds,
            config,
            runtime,
            instance,
            kube,
            want: Sender::default(),
            is_cordoned: Sender::default(),
            is_drained: Cell::new(false),
            unreported_notices: RefCell::default(),
            metrics: Metrics::default(),
        }))
    }
}

/// Loads the config. A config that `apply` refuses leaves the node running on its last generation, and that node must
/// still be drained, so the default settings stand in for it. A config named on the command line must be valid.
async fn load_config(loader: &ConfigLoader, state: &State) -> Result<Config> {
    let may_use_defaults = state.current.is_some() && loader.sources().is_empty();
    match loader.load(Scope::WholeConfigWithFacts).await {
        Err(error) if may_use_defaults && is_bad_input(&error) => {
            tracing::warn!("going on with default settings: {}", describe(&error));
            Ok(Config::default())
        }
        result => result,
    }
}

/// The kubeconfig that the config gives the agent, or else kubelet's own.
fn kubeconfig_path<'a>(config: &'a Config, runtime: &'a Runtime) -> &'a str {
    config.agent.kubeconfig.as_deref().or(runtime.kubeconfig.as_deref()).unwrap_or(paths::KUBECONFIG)
}
