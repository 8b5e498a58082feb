//! Loads the config from wherever the command line says it is, or else from the default places.

use crate::cloud::{BOOTSTRAPPER_CONFIG_DIRECTORY, Clouds};
use crate::host::files::{Root, is_denied, read_input};
use crate::report;
use anyhow::Result;
use nodestrap_core::config::user_data::{self, Untyped};
use nodestrap_core::config::{Config, keys, layer::Layer, merge};
use nodestrap_core::model::{duration::Span, error::bad, limits};
use std::{path::Path, rc::Rc, time::Duration};
use tokio::time::Instant;

/// The default places, in rising priority. User data follows them, and then the directory of the cloud's own
/// bootstrapper, which is the order in which that bootstrapper reads those two.
pub const SEARCH: [&str; 4] =
    ["/usr/lib/nodestrap/config.d", "/etc/nodestrap/config.toml", "/etc/nodestrap/config.d", "/run/nodestrap/config.d"];

/// The values of `--config` that are not paths.
const STANDARD_INPUT: &str = "-";
const USER_DATA: &str = "imds://user-data";

const TOML_ENDINGS: &[&str] = &[".toml"];
const NODE_CONFIG_ENDINGS: &[&str] = &[".yaml", ".yml", ".json"];

/// How much of the config a command needs, which decides how far the default search goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Only these tables, only of the files that this user may read, and never the network.
    LocalTables(&'static [&'static str]),
    /// The whole config, the instance's user data included.
    WholeConfig,
    /// As `WholeConfig`, and also prefetches the instance's facts, in the same round trips as its user data.
    WholeConfigWithFacts,
}

impl Scope {
    fn is_whole_config(self) -> bool {
        !matches!(self, Self::LocalTables(_))
    }
}

pub struct ConfigLoader {
    pub root: Root,
    pub clouds: Rc<Clouds>,
    /// Caps the config's timeouts for gathering facts, for commands that only look and should answer soon.
    pub time_limit: Option<Duration>,
    /// The values of `--config`. If there are any, they replace the default search.
    sources: Vec<String>,
    /// The values of `--set`, which win over every source.
    settings: Vec<Layer>,
    /// Kept because it can be read only once, and the config may be loaded several times.
    standard_input: Vec<u8>,
    /// With `--facts`, the config is for another machine, so this one's metadata is not searched.
    has_recorded_facts: bool,
}

impl ConfigLoader {
    pub fn new(
        root: Root,
        clouds: Rc<Clouds>,
        sources: Vec<String>,
        settings: &[String],
        has_recorded_facts: bool,
    ) -> Result<Self> {
        let uses_standard_input = sources.iter().any(|source| source == STANDARD_INPUT);
        let standard_input =
            if uses_standard_input { read_input(STANDARD_INPUT, &limits::CONFIG)? } else { Vec::new() };
        let settings: Vec<Layer> =
            settings.iter().map(|setting| Layer::from_setting(setting)).collect::<Result<_>>()?;
        remember_secrets(&settings);
        Ok(Self { root, clouds, time_limit: None, sources, settings, standard_input, has_recorded_facts })
    }

    /// The values of `--config`.
    pub fn sources(&self) -> &[String] {
        &self.sources
    }

    /// Reads, merges and checks the config. From then on its secrets are masked in all that this process prints.
    pub async fn load(&self, scope: Scope) -> Result<Config> {
        self.load_with(scope, &[]).await
    }

    /// Like `load`, with layers from a command's own options, which win over all others.
    pub async fn load_with(&self, scope: Scope, options: &[Layer]) -> Result<Config> {
        let mut layers =
            if self.sources.is_empty() { self.default_layers(scope).await? } else { self.given_layers(scope).await? };
        layers.extend_from_slice(&self.settings);
        layers.extend_from_slice(options);
        if let Scope::LocalTables(wanted) = scope {
            // The other tables are dropped: part of one may be in a source that this scope skips, and the rest would
            // fail validation without it.
            for tables in layers.iter_mut().filter_map(|layer| layer.value.as_object_mut()) {
                tables.retain(|name, _| wanted.contains(&name.as_str()));
            }
        }

        let mut config = merge::merge(&layers)?;
        self.cap(&mut config.cloud.timeout);
        self.cap(&mut config.cloud.api_timeout);
        self.cap(&mut config.apply.discovery_timeout);
        Ok(config)
    }

    /// The layers of the sources that `--config` names. Each source but a directory must hold some config.
    async fn given_layers(&self, scope: Scope) -> Result<Vec<Layer>> {
        let mut layers = Vec::new();
        for source in &self.sources {
            let found = match source.as_str() {
                STANDARD_INPUT => read_layers("standard input", &self.standard_input, Untyped::IsConfig)?,
                // The [apply] table alone is read before taking the lock, which must not wait on the network.
                USER_DATA if scope == Scope::LocalTables(&["apply"]) => continue,
                USER_DATA => self.user_data_layers(&self.cloud_settings(&layers)?, scope, Untyped::IsConfig).await?,
                path => layers_at_given_path(path.strip_prefix("file://").unwrap_or(path))?,
            };
            if found.is_empty() && !Path::new(source).is_dir() {
                return Err(bad!(
                    "{source} holds no config: no TOML, no part of type {}, and no NodeConfig",
                    user_data::TOML_TYPE
                ));
            }
            layers.extend(found);
        }
        Ok(layers)
    }

    /// The layers that the default search finds, in rising priority.
    async fn default_layers(&self, scope: Scope) -> Result<Vec<Layer>> {
        let mut layers = Vec::new();
        for place in SEARCH {
            layers.extend(self.layers_at_default_place(place, TOML_ENDINGS, scope)?);
        }
        let cloud_settings = self.cloud_settings(&layers)?;
        if self.searches_user_data(&cloud_settings, scope) {
            // Nobody has said that this user data is for nodestrap; it may be a script or a cloud-config.
            layers.extend(self.user_data_layers(&cloud_settings, scope, Untyped::MayBeOther).await?);
        }
        layers.extend(self.layers_at_default_place(BOOTSTRAPPER_CONFIG_DIRECTORY, NODE_CONFIG_ENDINGS, scope)?);
        Ok(layers)
    }

    /// The `[cloud]` table as the layers so far and `--set` have it, which says whether and how to read user data.
    fn cloud_settings(&self, layers: &[Layer]) -> Result<keys::Cloud> {
        let mut cloud = merge::merge_partial(layers.iter().chain(&self.settings))?.cloud;
        self.cap(&mut cloud.timeout);
        Ok(cloud)
    }

    fn searches_user_data(&self, settings: &keys::Cloud, scope: Scope) -> bool {
        if !scope.is_whole_config() || self.has_recorded_facts || !settings.user_data {
            return false;
        }
        self.clouds.chosen(settings.provider).is_some_and(|cloud| cloud.is_metadata_enabled())
    }

    /// The layers in the instance's user data. `untyped` says whether text with no MIME type must be a config.
    async fn user_data_layers(&self, settings: &keys::Cloud, scope: Scope, untyped: Untyped) -> Result<Vec<Layer>> {
        let deadline = Instant::now() + settings.timeout.duration;
        let prefetch_facts = async {
            if scope == Scope::WholeConfigWithFacts && !self.has_recorded_facts {
                self.clouds.prefetch_instance(settings.provider, deadline).await;
            }
        };
        // `--config` may ask for user data where no cloud is detected, and then the first known cloud is asked.
        let cloud = self.clouds.assumed(settings.provider);
        let (fetched, ()) = tokio::join!(cloud.user_data(deadline), prefetch_facts);
        match fetched? {
            Some(bytes) => read_layers(USER_DATA, &bytes, untyped),
            None => Ok(Vec::new()),
        }
    }

    /// The layers at a default place below the root, which need not exist. A place with one of the `endings` is a file;
    /// any other is a directory of such files.
    fn layers_at_default_place(&self, place: &str, endings: &[&str], scope: Scope) -> Result<Vec<Layer>> {
        let paths = if has_ending(place, endings) {
            vec![place.to_owned()]
        } else {
            pass_over_if_denied(self.root.list(place), scope)?
        };
        let mut layers = Vec::new();
        for path in paths.iter().filter(|path| has_ending(path, endings)) {
            if let Some(bytes) = pass_over_if_denied(self.root.bytes(path, &limits::CONFIG), scope)? {
                layers.extend(read_layers(path, &bytes, Untyped::IsConfig)?);
            }
        }
        Ok(layers)
    }

    /// Shortens a timeout to the time limit, if there is one.
    fn cap(&self, timeout: &mut Span) {
        if let Some(limit) = self.time_limit {
            timeout.duration = timeout.duration.min(limit);
        }
    }
}

/// The layers of a file or directory that `--config` names. Like any path on the command line, it is not below `--root`.
fn layers_at_given_path(path: &str) -> Result<Vec<Layer>> {
    if path.contains("://") {
        return Err(bad!("--config {path}: give a file, a directory, -, file://PATH or {USER_DATA}"));
    }
    let files = if Path::new(path).is_dir() {
        let mut entries = Root::default().list(path)?;
        entries.retain(|entry| has_ending(entry, TOML_ENDINGS) || has_ending(entry, NODE_CONFIG_ENDINGS));
        entries
    } else {
        vec![path.to_owned()]
    };
    let mut layers = Vec::new();
    for file in &files {
        let bytes = read_input(file, &limits::CONFIG)?;
        layers.extend(read_layers(file, &bytes, Untyped::IsConfig)?);
    }
    Ok(layers)
}

/// Passes on the result of reading a default place. If this user may not read it, a command that needs only some tables
/// goes on as if the place were empty, and any other command fails.
fn pass_over_if_denied<T: Default>(result: Result<T>, scope: Scope) -> Result<T> {
    match result {
        Err(error) if is_denied(&error) => {
            if scope.is_whole_config() {
                return Err(error.context("run this as root, or give --config"));
            }
            tracing::info!("{error}, so it is passed over");
            Ok(T::default())
        }
        result => result,
    }
}

fn has_ending(path: &str, endings: &[&str]) -> bool {
    let path = path.to_lowercase();
    endings.iter().any(|ending| path.ends_with(ending))
}

/// The layers in the bytes of one source.
fn read_layers(source: &str, bytes: &[u8], untyped: Untyped) -> Result<Vec<Layer>> {
    let layers = user_data::layers(source, bytes, untyped)?;
    remember_secrets(&layers);
    Ok(layers)
}

/// Has the layers' secrets masked in all later output. This cannot wait for the merged config: `doctor` and `bundle`
/// go on to quote logs when a later source is wrong or cannot be read.
fn remember_secrets(layers: &[Layer]) {
    for layer in layers {
        report::remember_all(&layer.secrets());
    }
}
