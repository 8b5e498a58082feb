//! What a plan for containerd starts from: the machine's own config, made fit for Kubernetes, and the user's keys.

use super::CONFIG_KEY;
use crate::config::Config;
use crate::containerd::key_path::{self, take, texts};
use crate::containerd::schema::{self, CRI_PLUGINS};
use crate::containerd::{self, Disk, Loaded, Release, Settings, first_success};
use crate::facts::Facts;
use crate::model::error::bad;
use crate::model::{json, paths};
use crate::plan::version;
use anyhow::Result;
use serde_json::{Value, json};

/// The keys of `containerd.config` that decide which of the machine's settings are read at all.
const LOADING_KEYS: [&str; 3] = ["imports", "disabled_plugins", "required_plugins"];

pub struct Base<'a> {
    pub release: Release,
    pub disk: Disk<'a>,
    /// The machine's main file as it is written.
    pub original: Value,
    /// The machine's config as containerd loads it without nodestrap. None if it does not load.
    pub untouched: Option<Loaded>,
    /// The main file to build on: CRI is not disabled, and the user's [`LOADING_KEYS`] are in it.
    pub main: Value,
    /// The config with that main file.
    pub loaded: Loaded,
    /// The user's other keys, without `version`.
    pub user_keys: Value,
    /// The schema that the user wrote in, if that can be told.
    pub user_schema: Option<u64>,
}

/// The releases that the machine may have: its own, or else those that can read its file and the user's keys.
pub fn releases(config: &Config, facts: &Facts) -> Result<Vec<Release>> {
    let schema = schema::needed(&original(facts)?).max(schema::needed(&user_keys(config)));
    Ok(Release::possible(version::containerd(config, facts), schema))
}

impl<'a> Base<'a> {
    /// The base for the first of the [`releases`] that has one.
    pub fn of(config: &Config, facts: &'a Facts) -> Result<Self> {
        first_success(releases(config, facts)?.into_iter().map(|release| Self::new(config, facts, release)))
    }

    pub fn new(config: &Config, facts: &'a Facts, release: Release) -> Result<Self> {
        let mut user_keys = checked_user_keys(config, release)?;
        let declared_by_user = Some(schema::declared(&user_keys)).filter(|&version| version >= 2);
        let user_schema = schema::of_cri_settings(&user_keys).or(declared_by_user);
        take(&mut user_keys, &["version"]);

        let disk = Disk::observed(&facts.files, &facts.containerd);
        let original = original(facts)?;
        let untouched = containerd::load(&disk, paths::CONTAINERD_CONFIG, release).ok();
        let mut usable = with_cri_enabled(&original);
        let mut changes_imports = false;
        for name in LOADING_KEYS {
            if let Some(list) = take(&mut user_keys, &[name]) {
                changes_imports |= name == "imports";
                usable[name] = list;
            }
        }

        let must_keep = if changes_imports { None } else { untouched.as_ref() };
        let attempts = forms(&usable, release)?.into_iter().map(|main| {
            let loaded = load_with(&disk, &main, release)?;
            match must_keep.and_then(|before| first_lost_plugin_key(before, &loaded)) {
                Some(key) => Err(bad!("{} cannot be rewritten without losing {key}", paths::CONTAINERD_CONFIG)),
                None => Ok((main, loaded)),
            }
        });
        let (main, loaded) = first_success(attempts)?;
        Ok(Self { release, disk, original, untouched, main, loaded, user_keys, user_schema })
    }

    /// The user's keys in the common form.
    pub fn user_settings(&self) -> Value {
        schema::common_form(&self.user_keys, self.release)
    }

    /// The machine's settings with nodestrap's keys and then the user's laid over them, all in the common form.
    pub fn merged_with(&self, own_keys: &Value) -> Value {
        let mut merged = self.loaded.keys.clone();
        json::merge(&mut merged, &schema::common_form(own_keys, self.release));
        json::merge(&mut merged, &self.user_settings());
        merged
    }

    /// The machine's settings under the user's alone, in the common form.
    pub fn asked(&self) -> Value {
        self.merged_with(&json!({}))
    }

    /// What containerd runs with before nodestrap changes anything.
    pub fn running(&self) -> Settings {
        self.untouched.as_ref().unwrap_or(&self.loaded).settings()
    }

    /// Whether the main file names other files, though they need not exist yet.
    pub fn has_imports(&self) -> bool {
        !texts(&self.main, &["imports"]).is_empty()
    }

    /// Whether a file that the main file imports has settings for CRI.
    pub fn imports_cri_settings(&self) -> bool {
        let mut imported = self.loaded.files.iter().skip(1);
        imported.any(|file| schema::of_cri_settings(&schema::with_long_names(&file.keys)).is_some())
    }
}

fn user_keys(config: &Config) -> Value {
    schema::with_long_names(&Value::from(config.containerd.config.clone()))
}

/// The keys of `containerd.config`, unless this release cannot read their schema or one of the top-level ones.
fn checked_user_keys(config: &Config, release: Release) -> Result<Value> {
    let text = toml::to_string(&user_keys(config)).map_err(|error| config.wrong(CONFIG_KEY, error))?;
    let keys = containerd::parse(&config.at(CONFIG_KEY), &text)?;
    let needed = schema::needed(&keys);
    if needed > release.newest_schema() && !release.is_newer_than_known() {
        let remedy = if release.is_1x() {
            format!("use the table plugins.\"{}\"", schema::GRPC)
        } else {
            format!("use version {}", release.newest_schema())
        };
        return Err(config.wrong(CONFIG_KEY, format!("{release} exits on schema {needed}; {remedy}")));
    }
    Ok(keys)
}

fn original(facts: &Facts) -> Result<Value> {
    let text = facts.files.get(paths::CONTAINERD_CONFIG).map_or("", String::as_str);
    containerd::parse(paths::CONTAINERD_CONFIG, text)
}

/// Docker's package of containerd disables the CRI plugin, without which kubelet cannot use it.
fn with_cri_enabled(main: &Value) -> Value {
    let mut main = main.clone();
    if let Some(disabled) = main.get_mut("disabled_plugins").and_then(Value::as_array_mut) {
        disabled.retain(|name| !CRI_PLUGINS.contains(&schema::long_name(name.as_str().unwrap_or_default()).as_str()));
    }
    main
}

/// The ways to write the main file, the best first. A file of schema 1 is raised if its imports allow that. One that
/// imports a file of a later schema, which containerd 2.3 exits on, is raised to the newest.
fn forms(main: &Value, release: Release) -> Result<Vec<Value>> {
    let declared = schema::declared(main);
    let mut long = schema::with_long_names(main);
    schema::nest_flat_keys(&mut long, release);
    let of_settings = schema::of_cri_settings(&long);
    let newest = release.newest_schema();
    let is_readable = declared <= newest || release.is_newer_than_known();
    if !is_readable && of_settings.is_some() && release.refuses_schema(declared) {
        let path = paths::CONTAINERD_CONFIG;
        return Err(bad!("{path}: {release} exits on schema {declared}; write the file in version {newest}"));
    }
    long["version"] = match declared {
        0 | 1 => of_settings.unwrap_or(2).min(newest),
        _ if is_readable => declared,
        _ => newest,
    }
    .into();

    let mut forms = vec![long];
    if declared < 2 {
        let mut short = if release.is_1x() { schema::translate(main, 1, release) } else { main.clone() };
        short["version"] = main["version"].clone();
        json::drop_nulls(&mut short);
        forms.push(short);
    }
    if release.migrates_each_file() {
        forms.push(converted(main, newest.max(declared), release));
    }
    Ok(forms)
}

/// A main file in another schema, with that `version`.
pub fn converted(main: &Value, schema: u64, release: Release) -> Value {
    let mut keys = schema::translate(main, schema, release);
    keys["version"] = schema.into();
    keys
}

fn load_with(disk: &Disk, main: &Value, release: Release) -> Result<Loaded> {
    let text = toml::to_string(main).map_err(|error| bad!("{}: {error}", paths::CONTAINERD_CONFIG))?;
    containerd::load(&disk.clone().with(paths::CONTAINERD_CONFIG, &text), paths::CONTAINERD_CONFIG, release)
}

/// The first key of a plugin that is in force `before` and has another value `after`.
fn first_lost_plugin_key(before: &Loaded, after: &Loaded) -> Option<String> {
    let is_lost = |(key, value): &(Vec<&str>, &Value)| match key[..] {
        // containerd 2 keeps a table with a short name, though no plugin reads it.
        ["plugins", plugin, ..] => !schema::is_short(plugin) && json::get(&after.keys, key) != *value,
        _ => false,
    };
    let (key, _) = key_path::leaves(&before.keys).into_iter().find(is_lost)?;
    Some(before.spell(&key))
}
