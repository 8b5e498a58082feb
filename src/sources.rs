//! Loads the config from wherever the command line says it is, or else from the default places.

mod given;

use crate::cloud::{BOOTSTRAPPER_CONFIG_DIRECTORY, Clouds};
use crate::host::files::{Root, is_denied, read_input};
use crate::{report, state};
use anyhow::Result;
use given::{layers_at_given_path, read_given, require_config};
use nodestrap_core::config::search::{self, has_ending};
use nodestrap_core::config::user_data::{self, Untyped};
use nodestrap_core::config::{Config, keys, layer, layer::Layer, merge};
use nodestrap_core::model::error::{bad, is_bad_input};
use nodestrap_core::model::{duration::Span, fault::Faults, limits, paths};
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// The default places, in rising priority. User data follows them, and then the directory of the cloud's own
/// bootstrapper, which is the order in which that bootstrapper reads those two.
pub const SEARCH: [&str; 4] =
    ["/usr/lib/nodestrap/config.d", MAIN_CONFIG, "/etc/nodestrap/config.d", "/run/nodestrap/config.d"];
const MAIN_CONFIG: &str = "/etc/nodestrap/config.toml";

/// Where people put the config by mistake, outside the directory of `MAIN_CONFIG`.
const MISTAKEN_PLACES: [&str; 2] = ["/etc/nodestrap.toml", "/etc/nodestrap.conf"];

/// The keys that say what the machine is like, as opposed to what it is to become.
const MACHINE_KEYS: [&str; 4] = ["kubelet.version", "containerd.version", "images.arch", "cloud."];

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
        let mut faults = Faults::default();
        let settings: Vec<Layer> =
            settings.iter().filter_map(|setting| faults.check(Layer::from_setting(setting))).collect();
        faults.into_result()?;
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
        let (config, mut faults) = self.load_past_faults(scope, options).await?;
        // This is the scope of the commands that plan a node.
        if scope == Scope::WholeConfigWithFacts {
            faults.check(config.origins.check_nodeconfig_has_cluster());
        }
        faults.into_result()?;
        Ok(config)
    }

    /// Like `load_with`, but returns what is wrong with the config beside the rest of it, which is then good only for
    /// finding more faults. It fails only for a cause outside the config, such as a metadata service that is down.
    pub async fn load_past_faults(&self, scope: Scope, options: &[Layer]) -> Result<(Config, Faults)> {
        let mut layers = if self.sources.is_empty() {
            self.default_layers(scope).await?
        } else {
            self.given_layers(&self.sources, scope).await?
        };
        layers.extend_from_slice(&self.settings);
        layers.extend_from_slice(options);
        if let Scope::LocalTables(wanted) = scope {
            // The other tables are dropped: part of one may be in a source that this scope skips, and the rest would
            // fail validation without it.
            for tables in layers.iter_mut().filter_map(|layer| layer.value.as_object_mut()) {
                tables.retain(|name, _| wanted.contains(&name.as_str()));
            }
        } else if !layers.iter().any(Layer::is_config) {
            layers.extend(self.lost_config_warning().map(Layer::warning));
        }
        Ok(self.merge(&layers))
    }

    /// The config that `layer` makes on its own, with `--set` over it and `options` over that. No source is read.
    pub fn load_only(&self, layer: Layer, options: &[Layer]) -> Result<Config> {
        let mut layers = vec![layer];
        remember_secrets(&layers);
        layers.extend_from_slice(&self.settings);
        layers.extend_from_slice(options);
        let (config, faults) = self.merge(&layers);
        faults.into_result()?;
        Ok(config)
    }

    /// The config that `plan --from` compares with. `--set` is a part of the change, so only those of its keys that
    /// describe the machine count here too, and only where `sources` do not set them.
    pub async fn load_old(&self, sources: &[String]) -> Result<Config> {
        let names_standard_input = |sources: &[String]| sources.iter().any(|source| source == STANDARD_INPUT);
        if names_standard_input(sources) && names_standard_input(&self.sources) {
            return Err(bad!("standard input can hold only one of the two configs"));
        }
        let mut layers: Vec<Layer> = self.settings.iter().filter(|layer| describes_machine(layer)).cloned().collect();
        layers.extend(self.given_layers(sources, Scope::WholeConfig).await?);
        let (config, faults) = self.merge(&layers);
        faults.into_result()?;
        Ok(config)
    }

    fn merge(&self, layers: &[Layer]) -> (Config, Faults) {
        let (mut config, faults) = merge::merge_past_faults(layers);
        self.cap(&mut config.cloud.timeout);
        self.cap(&mut config.cloud.api_timeout);
        self.cap(&mut config.apply.discovery_timeout);
        (config, faults)
    }

    /// A warning for a node that has no config, but runs a generation that was made from one.
    fn lost_config_warning(&self) -> Option<String> {
        // A state that cannot be read is reported by the commands that need it.
        let state = state::peek(&self.root).ok()??;
        let current = state.current()?;
        Some(format!(
            "the config is gone: this node runs generation {}, from {}, and keeps its files; put the config back, name it \
             with --config, or run `nodestrap reset`",
            current.number,
            current.sources.join(", ")
        ))
    }

    /// The layers of sources that are named on the command line.
    async fn given_layers(&self, sources: &[String], scope: Scope) -> Result<Vec<Layer>> {
        let mut layers = Vec::new();
        for source in sources {
            let found = match source.as_str() {
                STANDARD_INPUT if self.sources.contains(source) => read_given("standard input", &self.standard_input),
                // The [apply] table alone is read before taking the lock, which must not wait on the network.
                USER_DATA if scope == Scope::LocalTables(&["apply"]) => continue,
                USER_DATA => self.given_user_data(&layers, scope).await,
                path => layers_at_given_path(path.strip_prefix("file://").unwrap_or(path)),
            };
            layers.extend(or_unreadable(found)?);
        }
        Ok(layers)
    }

    /// The layers of the user data, which `--config` names after the sources that gave `earlier`.
    async fn given_user_data(&self, earlier: &[Layer], scope: Scope) -> Result<Vec<Layer>> {
        let found = self.user_data_layers(&self.cloud_settings(earlier)?, scope, Untyped::IsConfig).await?;
        Ok(require_config(USER_DATA, found))
    }

    /// The layers that the default search finds, in rising priority.
    async fn default_layers(&self, scope: Scope) -> Result<Vec<Layer>> {
        let mut layers = Vec::new();
        for place in SEARCH {
            layers.extend(self.layers_at_default_place(place, TOML_ENDINGS, scope)?);
        }
        if scope.is_whole_config() {
            layers.extend(self.misplaced_config_warnings().into_iter().map(Layer::warning));
        }
        let from_user_data = self.searched_user_data(&layers, scope).await;
        layers.extend(or_unreadable(from_user_data)?);
        layers.extend(self.layers_at_default_place(BOOTSTRAPPER_CONFIG_DIRECTORY, NODE_CONFIG_ENDINGS, scope)?);
        Ok(layers)
    }

    /// The layers of the user data, if the default search includes it after the sources that gave `earlier`.
    async fn searched_user_data(&self, earlier: &[Layer], scope: Scope) -> Result<Vec<Layer>> {
        let cloud_settings = self.cloud_settings(earlier)?;
        if !self.searches_user_data(&cloud_settings, scope) {
            return Ok(Vec::new());
        }
        // Nobody has said that this user data is for nodestrap; it may be a script or a cloud-config.
        self.user_data_layers(&cloud_settings, scope, Untyped::MayBeOther).await
    }

    /// A warning for each file that seems meant as the main config, but has another name.
    fn misplaced_config_warnings(&self) -> Vec<String> {
        // A directory that cannot be listed has no file to warn of.
        let mut candidates = self.root.list(paths::parent(MAIN_CONFIG)).unwrap_or_default();
        candidates.extend(MISTAKEN_PLACES.into_iter().filter(|path| self.root.exists(path)).map(str::to_owned));
        candidates.iter().filter_map(|path| search::stray_beside(path, MAIN_CONFIG)).collect()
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
        for path in &paths {
            if has_ending(path, endings) {
                layers.extend(or_unreadable(self.layers_of_default_file(path, scope))?);
            }
            layers.extend(search::stray_in_directory(path, endings).map(Layer::warning));
        }
        Ok(layers)
    }

    fn layers_of_default_file(&self, path: &str, scope: Scope) -> Result<Vec<Layer>> {
        match pass_over_if_denied(self.root.bytes(path, &limits::CONFIG), scope)? {
            Some(bytes) => read_layers(path, &bytes, Untyped::IsConfig),
            None if self.root.place(path).is_symlink() && !self.root.exists(path) => {
                Ok(vec![Layer::warning(format!("{path} is a symbolic link to a file that does not exist"))])
            }
            None => Ok(Vec::new()),
        }
    }

    /// Shortens a timeout to the time limit, if there is one.
    fn cap(&self, timeout: &mut Span) {
        if let Some(limit) = self.time_limit {
            timeout.duration = timeout.duration.min(limit);
        }
    }
}

/// Turns bad input in one source into a layer that carries the fault, so that the other sources are still checked.
fn or_unreadable(found: Result<Vec<Layer>>) -> Result<Vec<Layer>> {
    match found {
        Err(error) if is_bad_input(&error) => Ok(vec![Layer::unreadable(error)]),
        found => found,
    }
}

/// Whether a `--set` is for one of the `MACHINE_KEYS`.
fn describes_machine(setting: &Layer) -> bool {
    let keys = layer::leaves("", &setting.value);
    keys.iter().all(|(key, _)| MACHINE_KEYS.iter().any(|machine_key| key.starts_with(machine_key)))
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
