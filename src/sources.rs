//! Fetches the config and the facts from wherever the command line says they are.

use crate::host::files::{Root, is_denied, read_input, read_text};
use crate::clients::{aws::Aws, http, imds::Imds};
use nodestrap_core::config::user_data::{self, Untyped};
use nodestrap_core::config::{Config, Provider};
use nodestrap_core::config::{layer::Layer, merge};
use crate::facts::node_files::{Originals, Reader};
use crate::facts::{Facts, Instance, cloud, host};
use nodestrap_core::model::{error::bad, limits};
use anyhow::Result;
use std::cell::RefCell;
use tokio::time::Instant;

const USER_DATA: &str = "imds://user-data";
/// In rising priority. User data follows, and then nodeadm's directory, as it does for nodeadm.
pub const SEARCH: [&str; 4] =
    ["/usr/lib/nodestrap/config.d", "/etc/nodestrap/config.toml", "/etc/nodestrap/config.d", "/run/nodestrap/config.d"];
const NODEADM_DIRECTORY: &str = "/etc/eks/nodeadm.d";

/// How far the default search goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Only these tables, only of the files that this user may read, and never the network.
    Tables(&'static [&'static str]),
    UserData,
    /// Also reads the instance's facts, in the same round trips as its user data.
    UserDataAndFacts,
}

pub struct Inputs {
    pub root: Root,
    pub imds: Imds,
    /// The metadata service is the built-in one, so this counts as AWS.
    pub is_simulated: bool,
    /// Shortens the waits for facts, for commands that only look.
    pub patience: Option<std::time::Duration>,
    sources: Vec<String>,
    settings: Vec<Layer>,
    recorded: Option<Facts>,
    standard_input: Vec<u8>,
    prefetched: RefCell<Option<Result<Instance>>>,
}

impl Inputs {
    pub fn new(root: Root, imds: Imds, sources: Vec<String>, settings: &[String], facts: Option<&str>) -> Result<Self> {
        let recorded = facts.map(|path| {
            let text = read_text(path, &limits::HOST_FILE)?;
            serde_json::from_str(&text)
                .map_err(|why| bad!("{path}: {why}; it must be the output of `nodestrap facts --output json`"))
        });
        Ok(Self {
            standard_input: if sources.iter().any(|source| source == "-") {
                read_input("-", &limits::CONFIG)?
            } else {
                Vec::new()
            },
            settings: settings.iter().map(|setting| Layer::from_setting(setting)).collect::<Result<_>>()?,
            recorded: recorded.transpose()?,
            root,
            imds,
            is_simulated: false,
            patience: None,
            sources,
            prefetched: None.into(),
        })
    }

    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    pub fn has_recorded_facts(&self) -> bool {
        self.recorded.is_some()
    }

    pub fn is_aws(&self, config: &Config) -> bool {
        match config.cloud.provider {
            Provider::Auto => self.is_simulated || host::is_ec2(&self.root),
            provider => provider == Provider::Aws,
        }
    }

    pub fn aws(&self, config: &Config) -> Aws {
        Aws::new(self.imds.endpoint(), http::own_environment(config.environment.get("default")))
    }

    pub async fn config(&self, reach: Reach) -> Result<Config> {
        self.config_with(reach, &[]).await
    }

    /// `last` are layers from a command's own options.
    pub async fn config_with(&self, reach: Reach, last: &[Layer]) -> Result<Config> {
        let mut layers = Vec::new();
        let so_far = |layers: &[Layer]| {
            merge::merge_partial(layers.iter().chain(&self.settings)).map(|config| self.hurried(config))
        };
        for source in &self.sources {
            let found = match source.as_str() {
                "-" => user_data::layers("standard input", &self.standard_input, Untyped::IsConfig)?,
                USER_DATA if reach == Reach::Tables(&["apply"]) => continue,
                USER_DATA => self.user_data(&so_far(&layers)?, reach, Untyped::IsConfig).await?,
                source => self.named(source.strip_prefix("file://").unwrap_or(source))?,
            };
            if found.is_empty() && !std::path::Path::new(source).is_dir() {
                return Err(bad!(
                    "{source} holds no config: no TOML, no part of type {}, and no NodeConfig",
                    user_data::TOML_TYPE
                ));
            }
            layers.extend(found);
        }
        if self.sources.is_empty() {
            for place in SEARCH {
                layers.extend(self.searched(place, &[".toml"], reach)?);
            }
            let config = so_far(&layers)?;
            let asks = !matches!(reach, Reach::Tables(_)) && self.recorded.is_none() && self.imds.endpoint().is_some();
            if asks && config.cloud.user_data && self.is_aws(&config) {
                layers.extend(self.user_data(&config, reach, Untyped::MayBeOther).await?);
            }
            layers.extend(self.searched(NODEADM_DIRECTORY, &[".yaml", ".yml", ".json"], reach)?);
        }
        layers.extend(self.settings.iter().chain(last).cloned());
        if let Reach::Tables(wanted) = reach {
            // The others may lack their part in a file that was passed over.
            layers
                .iter_mut()
                .filter_map(|layer| layer.value.as_object_mut())
                .for_each(|tables| tables.retain(|name, _| wanted.contains(&name.as_str())));
        }
        merge::merge(&layers).map(|config| self.hurried(config))
    }

    fn hurried(&self, mut config: Config) -> Config {
        for span in [&mut config.cloud.timeout, &mut config.cloud.api_timeout, &mut config.apply.discovery_timeout] {
            span.0 = span.0.min(self.patience.unwrap_or(span.0));
        }
        config
    }

    fn named(&self, path: &str) -> Result<Vec<Layer>> {
        if path.contains("://") {
            return Err(bad!("--config {path}: give a file, a directory, -, file://PATH or {USER_DATA}"));
        }
        let is_directory = std::path::Path::new(path).is_dir();
        let is_config = |path: &String| has_ending(path, &[".toml", ".yaml", ".yml", ".json"]);
        let paths = if is_directory {
            Root::default().list(path)?.into_iter().filter(is_config).collect()
        } else {
            vec![path.to_owned()]
        };
        let read = |path: &String| user_data::layers(path, &read_input(path, &limits::CONFIG)?, Untyped::IsConfig);
        Ok(paths.iter().map(read).collect::<Result<Vec<_>>>()?.concat())
    }

    fn searched(&self, place: &str, endings: &[&str], reach: Reach) -> Result<Vec<Layer>> {
        let allowed = |error: anyhow::Error| match is_denied(&error) {
            true if matches!(reach, Reach::Tables(_)) => {
                tracing::info!("{error}, so it is passed over");
                Ok(Vec::new())
            }
            true => Err(error.context("run this as root, or give --config")),
            false => Err(error),
        };
        let read = |path: &str| match self.root.bytes(path, &limits::CONFIG) {
            Ok(bytes) => bytes.map_or(Ok(Vec::new()), |bytes| user_data::layers(path, &bytes, Untyped::IsConfig)),
            Err(error) => allowed(error),
        };
        match self.root.list(place) {
            _ if has_ending(place, endings) => read(place),
            Ok(paths) => Ok(paths
                .iter()
                .filter(|path| has_ending(path, endings))
                .map(|path| read(path))
                .collect::<Result<Vec<_>>>()?
                .concat()),
            Err(error) => allowed(error),
        }
    }

    async fn user_data(&self, config: &Config, reach: Reach, untyped: Untyped) -> Result<Vec<Layer>> {
        let deadline = Instant::now() + config.cloud.timeout.0;
        let facts = async {
            if reach == Reach::UserDataAndFacts && self.recorded.is_none() {
                let instance = cloud::metadata(&self.imds, deadline).await;
                self.prefetched.replace(Some(instance));
            }
        };
        let (bytes, ()) = tokio::join!(self.imds.get("user-data", deadline), facts);
        bytes?.map_or(Ok(Vec::new()), |bytes| user_data::layers(USER_DATA, &bytes, untyped))
    }

    /// What metadata alone says. None off AWS.
    pub async fn instance(&self, config: &Config) -> Result<Option<Instance>> {
        match (&self.recorded, self.prefetched.take()) {
            (Some(facts), _) => Ok(facts.aws.clone().filter(|_| config.cloud.provider != Provider::None)),
            _ if !self.is_aws(config) => Ok(None),
            (_, Some(instance)) => instance.map(Some),
            _ => cloud::metadata(&self.imds, Instant::now() + config.cloud.timeout.0).await.map(Some),
        }
    }

    /// The facts of this machine alone, or the recorded ones: no network is used.
    pub async fn local_facts(&self, config: &Config, originals: &Originals) -> Result<Facts> {
        let mut facts =
            self.recorded.clone().unwrap_or_else(|| Facts { host: host::read(&self.root), ..Facts::default() });
        let mut reader = Reader { root: &self.root, originals, facts: &mut facts };
        // Facts that were recorded without any file, or written by hand, leave the files to this machine.
        if reader.facts.files.is_empty() {
            reader.gather(config).await?
        } else {
            reader.inputs(config)?
        }
        Ok(facts)
    }

    /// Adds what the cloud knows.
    pub async fn cloud_facts(&self, config: &Config, mut instance: Option<Instance>) -> Result<Option<Instance>> {
        if let Some(instance) = instance.as_mut().filter(|_| self.recorded.is_none()) {
            cloud::complete(instance, config, &self.imds, &self.aws(config)).await?;
        }
        Ok(instance)
    }

    /// All the facts but the CA, which only planning needs.
    pub async fn facts(&self, config: &Config, originals: &Originals) -> Result<Facts> {
        let cloud = async { self.cloud_facts(config, self.instance(config).await?).await };
        let (aws, local) = tokio::try_join!(cloud, self.local_facts(config, originals))?;
        Ok(Facts { aws, ..local })
    }

    pub async fn plan(&self, config: &Config, originals: &Originals) -> Result<(Facts, nodestrap_core::plan::Plan)> {
        // Mistakes in the config are refused before any wait on the network.
        nodestrap_core::plan::check_without_facts(config, false)?;
        let mut facts = self.facts(config, originals).await?;
        facts.discover_ca(config, &self.root).await?;
        let plan = nodestrap_core::plan::plan(config, &facts)?;
        Ok((facts, plan))
    }
}

fn has_ending(path: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.to_lowercase().ends_with(ending))
}
