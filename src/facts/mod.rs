//! Asks the host and the cloud. The result is all that the planner may know.

mod applied;
mod cluster_ca;
mod components;
pub mod containerd_files;
pub mod host;
mod kubelet_files;
pub mod node_files;
mod programs;

use crate::cloud::Clouds;
use crate::host::files::{Root, read_text};
use crate::report;
use anyhow::Result;
use node_files::Reader;
use nodestrap_core::cloud::Instance;
use nodestrap_core::config::{Config, Provider};
use nodestrap_core::facts::Facts;
use nodestrap_core::model::kubeconfig::Kubeconfig;
use nodestrap_core::model::{error::bad, limits};
use nodestrap_core::plan::{self, Plan};
use nodestrap_core::state::State;
use std::rc::Rc;
use tokio::time::Instant;

/// Gathers the facts from this machine and its cloud, or takes them from the file that `--facts` names.
pub struct FactGatherer {
    pub root: Root,
    pub clouds: Rc<Clouds>,
    recorded: Option<Facts>,
}

impl FactGatherer {
    /// `recorded` is the path that `--facts` gives.
    pub fn new(root: Root, clouds: Rc<Clouds>, recorded: Option<&str>) -> Result<Self> {
        let recorded = recorded.map(read_recorded_facts).transpose()?;
        Ok(Self { root, clouds, recorded })
    }

    pub fn has_recorded_facts(&self) -> bool {
        self.recorded.is_some()
    }

    /// What the cloud's metadata alone says about this machine. None off any cloud.
    pub async fn instance(&self, config: &Config) -> Result<Option<Instance>> {
        let provider = config.cloud.provider;
        match &self.recorded {
            Some(_) if provider == Provider::None => Ok(None),
            Some(recorded) => Ok(recorded.instance.clone()),
            None => self.clouds.instance(provider, Instant::now() + config.cloud.timeout.duration).await,
        }
    }

    /// Adds to the result of `instance` what this config needs beyond it, which may take the cloud's API.
    pub async fn cloud_facts(&self, config: &Config, instance: Option<Instance>) -> Result<Option<Instance>> {
        let Some(mut instance) = instance else { return Ok(None) };
        if !self.has_recorded_facts() {
            let cloud = self.clouds.of(&instance);
            cloud.complete(&mut instance, config).await?;
        }
        Ok(Some(instance))
    }

    /// The facts of this machine alone, or the recorded ones. No network is used. Files are read as they were before
    /// the generations in `state` changed them.
    pub async fn local_facts(&self, config: &Config, state: &State) -> Result<Facts> {
        let mut facts = match &self.recorded {
            Some(recorded) => recorded.clone(),
            None => Facts { host: host::read(&self.root), ..Facts::default() },
        };
        // Facts that were recorded without any file, or written by hand, leave the files to this machine.
        let has_files = !facts.files.is_empty();
        if let Some(current) = state.current() {
            facts.applied = Some(applied::read(&self.root, current));
        }
        let originals = state.originals();
        let mut reader = Reader { root: &self.root, originals: &originals, facts: &mut facts };
        if has_files {
            reader.files_named_in_config(config)?;
        } else {
            let services = reader.all_files(config)?;
            crate::cloud::read_image(&mut reader, config)?;
            programs::find(&self.root, config, &services, &state.known_versions, &mut facts).await;
            components::read_surroundings(&self.root, &config.components, &mut facts.components)?;
            containerd_files::note_applied_driver(&self.root, &originals, &mut facts);
        }
        components::read_store(&self.root, &config.components, &mut facts.components)?;
        remember_tokens(config, &facts);
        Ok(facts)
    }

    /// All the facts but the cluster's CA, which only planning needs.
    pub async fn facts(&self, config: &Config, state: &State) -> Result<Facts> {
        let from_cloud = async {
            let instance = self.instance(config).await?;
            self.cloud_facts(config, instance).await
        };
        let (instance, local) = tokio::try_join!(from_cloud, self.local_facts(config, state))?;
        Ok(Facts { instance, ..local })
    }

    /// Fills in the cluster's CA where the config gives only its hash, and the API server's addresses where a managed
    /// cluster needs them.
    pub async fn discover_ca(&self, facts: &mut Facts, config: &Config) -> Result<()> {
        crate::cloud::look_up_api_server(&self.root, config, facts).await?;
        if let Some(ca) = cluster_ca::discover(&self.root, facts, config).await? {
            facts.discovered_ca = Some(ca);
        }
        Ok(())
    }

    /// Gathers every fact, and plans with them.
    pub async fn plan(&self, config: &Config, state: &State) -> Result<(Facts, Plan)> {
        // Mistakes in the config are refused before any wait on the network.
        plan::check_without_facts(config, plan::VersionChecks::LeftToPlan)?;
        let mut facts = self.facts(config, state).await?;
        self.discover_ca(&mut facts, config).await?;
        let plan = plan::plan(config, &facts)?;
        report::remember_all(&plan.secrets);
        Ok((facts, plan))
    }
}

/// Has the tokens in the files that the config names masked in all later output, even that of a plan that fails.
fn remember_tokens(config: &Config, facts: &Facts) {
    if let Ok(Some(token)) = facts.bootstrap_token(config) {
        report::remember(&token);
    }
    if let Some(path) = config.cluster.as_ref().and_then(|cluster| cluster.kubeconfig())
        && let Some(text) = facts.files.get(path)
        && let Ok(Kubeconfig { token: Some(token), .. }) = Kubeconfig::parse(text, path)
    {
        report::remember(token.expose());
    }
}

fn read_recorded_facts(path: &str) -> Result<Facts> {
    let text = read_text(path, &limits::HOST_FILE)?;
    serde_json::from_str(&text)
        .map_err(|why| bad!("{path}: {why}; it must be the output of `nodestrap facts --output json`"))
}
