//! Finds out, at the agent's start, which Node it looks after and with which settings.

use super::{Agent, identity};
use crate::facts::FactGatherer;
use crate::report::describe;
use crate::service::FailureLog;
use crate::service_config;
use crate::sources::{ConfigLoader, Scope};
use anyhow::Result;
use nodestrap_core::config::{Config, applied::Service, layer::Layer};
use nodestrap_core::model::error::is_bad_input;
use nodestrap_core::state::{Generation, State};
use std::time::Duration;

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

        let identity = identity::find(gatherer, &config, &state).await?;
        Ok(Some(Self::new(gatherer, config, identity)))
    }
}

/// Loads the config, with `[agent]` as the current generation has it. A config named on the command line must be valid.
async fn load_config(loader: &ConfigLoader, state: &State) -> Result<Config> {
    // The instance's facts are not fetched with it, or one that fails would hold the start up for `cloud.timeout`.
    const SCOPE: Scope = Scope::WholeConfig;
    if !loader.sources().is_empty() {
        return loader.load(SCOPE).await;
    }
    let Some(current) = state.current() else { return service_config::load(loader, Service::Agent, SCOPE, &[]).await };
    match load_as_applied(loader, state, current, SCOPE).await {
        // The generation has the agent's own settings, so user data that cannot be fetched need not stop a drain.
        Err(error) if current.runtime.records_services => {
            tracing::warn!("going on without user data: {}", describe(&error));
            load_as_applied(loader, state, current, Scope::LocalTables(&["agent", "cloud", "environment"])).await
        }
        result => result,
    }
}

/// The config for a node that runs the generation `current`. A config that `apply` refuses leaves the node on that
/// generation, and the node must still be drained.
async fn load_as_applied(loader: &ConfigLoader, state: &State, current: &Generation, scope: Scope) -> Result<Config> {
    if Service::Agent.is_back_on_defaults(state) {
        return service_config::load_over(loader, Service::Agent, Layer::default(), scope, &[]).await;
    }
    match service_config::load(loader, Service::Agent, scope, &[]).await {
        Err(error) if is_bad_input(&error) => {
            let mut config = loader.load_only(Layer::default(), &[])?;
            let sets_nothing = current.runtime.records_services && !current.files.contains_key(&Service::Agent.path());
            if sets_nothing {
                tracing::warn!("going on with the default settings, as they were applied last: {}", describe(&error));
            } else {
                // The lost settings may have forbidden this, and a deleted pod cannot be brought back.
                config.agent.delete_at_deadline = false;
                let cause = describe(&error);
                tracing::error!("no settings are on record, so the agent drains but deletes no pod: {cause}");
            }
            Ok(config)
        }
        result => result,
    }
}
