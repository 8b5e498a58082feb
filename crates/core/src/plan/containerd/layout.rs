//! Writes the wanted settings so that containerd loads them as they are meant.
//!
//! Which table and which file a key must be in depends on the release, the schema and the imports. So the files are
//! written in one way after another, from the smallest change on, and each is loaded through the model of containerd's
//! loader. The first whose settings come out as meant is the plan.

use super::CONFIG_KEY;
use super::base::{Base, converted};
use crate::config::Config;
use crate::containerd::key_path::{self, is_zero, texts};
use crate::containerd::schema::{self, CRI_PLUGINS, PLUGIN_LISTS};
use crate::containerd::{self, Disk, Effect, Loaded, Problem, first_success};
use crate::model::error::bad;
use crate::model::{json, paths};
use anyhow::Result;
use serde_json::{Value, json};

/// nodestrap's own import, for settings that would lose against another import if they were in the main file. Its
/// name sorts last, as a pattern among the imports may match it.
pub const LAST_IMPORT: &str = "/etc/containerd/zz-nodestrap.toml";

/// The settings that are to be laid over the machine's.
pub struct Changes {
    /// nodestrap's keys, in the tables of schema 3. The user's win over them.
    pub own: Value,
    /// The sandbox image with the rules of `[images]` applied. It wins even over the user's name for that image.
    pub sandbox: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// The changes go into the main file, which keeps its schema.
    InMain,
    /// The main file is translated to this schema, and the changes go into it.
    Converted(u64),
    /// The changes go into [`LAST_IMPORT`].
    InImport,
    /// [`LAST_IMPORT`] also repeats the machine's settings for each plugin that it touches, as it hides those.
    RepeatedInImport,
}

/// Files with which containerd runs as it is meant to.
pub struct Written {
    pub layout: Layout,
    /// Paths with their texts.
    pub files: Vec<(&'static str, String)>,
    pub loaded: Loaded,
}

impl Changes {
    /// All settings that are to be in force, in the common form.
    pub fn meant(&self, base: &Base) -> Value {
        let mut meant = base.merged_with(&self.own);
        json::merge(&mut meant, &self.sandbox_key());
        meant
    }

    fn sandbox_key(&self) -> Value {
        let mut keys = json!({});
        if let Some(image) = &self.sandbox {
            json::set(&mut keys, key_path::SANDBOX, image.as_str());
        }
        keys
    }

    /// The changes and the user's keys, in the tables of one schema.
    fn in_schema(&self, base: &Base, schema: u64) -> Value {
        let mut keys = json!({});
        for layer in [&self.own, &base.user_keys, &self.sandbox_key()] {
            json::merge(&mut keys, &schema::translate(layer, schema, base.release));
        }
        keys
    }
}

/// Writes the files. `disk` has the other files that the plan adds. With `may_choose_schema`, a main file without
/// settings for CRI takes the user's schema, or else the release's own. Fails if no layout will do.
pub fn write(config: &Config, base: &Base, changes: &Changes, disk: &Disk, may_choose_schema: bool) -> Result<Written> {
    let meant = changes.meant(base);
    let mut refusal_of_settings = None;
    let attempts = layouts(base, may_choose_schema).into_iter().map(|layout| {
        let files = render(base, changes, layout).map_err(|error| config.wrong(CONFIG_KEY, error))?;
        let planned_disk = files.iter().fold(disk.clone(), |disk, (path, text)| disk.with(path, text));
        let loaded = containerd::load(&planned_disk, paths::CONTAINERD_CONFIG, base.release)?;
        if let Some(key) = first_lost(&meant, &loaded) {
            return Err(lost(base, &loaded, &key));
        }
        if let Some(problem) = loaded.problems.iter().find(|problem| problem.effect != Effect::FailsSomePods) {
            refusal_of_settings.get_or_insert_with(|| refusal(config, base, problem));
            return Err(refusal(config, base, problem));
        }
        Ok(Written { layout, files, loaded })
    });
    let outcome = first_success(attempts);
    // Where the settings themselves are at fault, that tells more than a layout that lost one of them.
    outcome.map_err(|error| refusal_of_settings.unwrap_or(error))
}

fn layouts(base: &Base, may_choose_schema: bool) -> Vec<Layout> {
    let release = base.release;
    let native = if release.is_1x() { 2 } else { schema::declared(&base.main).max(3) };
    let is_blank = schema::of_cri_settings(&base.main).is_none() && !base.has_imports();

    let mut layouts = Vec::new();
    if is_blank && may_choose_schema {
        layouts.push(Layout::Converted(base.user_schema.unwrap_or(native)));
    }
    layouts.push(Layout::InMain);
    if !release.is_1x() {
        layouts.push(Layout::Converted(native));
    }
    if base.has_imports() {
        layouts.extend([Layout::InImport, Layout::RepeatedInImport]);
    }
    layouts
}

fn render(base: &Base, changes: &Changes, layout: Layout) -> Result<Vec<(&'static str, String)>, toml::ser::Error> {
    let mut main = base.main.clone();
    let mut import = None;
    match layout {
        Layout::InMain => json::merge(&mut main, &changes.in_schema(base, base.loaded.schema)),
        Layout::Converted(schema) => {
            main = converted(&main, schema, base.release);
            json::merge(&mut main, &changes.in_schema(base, schema));
        }
        Layout::InImport => import = Some((changes.in_schema(base, base.loaded.schema), base.loaded.schema)),
        Layout::RepeatedInImport => {
            let schema = if base.release.is_1x() { base.loaded.schema } else { base.loaded.schema.max(3) };
            import = Some((repeated(base, changes, schema), schema));
        }
    }

    let mut files = Vec::new();
    if let Some((mut keys, schema)) = import {
        keys["version"] = schema.into();
        files.push((LAST_IMPORT, toml::to_string(&keys)?));
        let name = paths::file_name(LAST_IMPORT);
        let mut imports = texts(&base.main, &["imports"]);
        imports.retain(|import| *import != name);
        imports.push(name);
        main["imports"] = json!(imports);
    }
    files.push((paths::CONTAINERD_CONFIG, toml::to_string(&main)?));
    Ok(files)
}

/// The changes, with all of CRI and the whole table of each other plugin that they touch.
fn repeated(base: &Base, changes: &Changes, schema: u64) -> Value {
    let meant = changes.meant(base);
    let mut keys = changes.in_schema(base, 3);
    let touched: Vec<String> =
        key_path::entries(&keys, &["plugins"]).iter().map(|(name, _)| name.to_string()).collect();
    for (plugin, table) in key_path::entries(&meant, &["plugins"]) {
        if CRI_PLUGINS.contains(&plugin) || touched.iter().any(|name| name == plugin) {
            json::set(&mut keys, &["plugins", plugin], table.clone());
        }
    }
    schema::translate(&keys, schema, base.release)
}

/// The first key that is not in force with the value that it is meant to have.
fn first_lost<'a>(meant: &'a Value, loaded: &Loaded) -> Option<Vec<&'a str>> {
    // Decoding gives each key its usual letter case.
    let mut decoded = meant.clone();
    containerd::keys::decode_plugins(&mut decoded, loaded.release);
    let holds = |key: &[&str], value: &Value| {
        let in_force = json::get(&loaded.keys, key);
        match key {
            ["plugins", ..] => in_force == value || json::get(&decoded, key) != value,
            [list] if PLUGIN_LISTS.contains(list) => true,
            // Outside `plugins`, containerd cannot tell an empty value from none.
            _ => in_force == value || (is_zero(value) && is_zero(in_force)),
        }
    };
    key_path::leaves(meant).into_iter().find(|(key, value)| !holds(key, value)).map(|(key, _)| key)
}

/// The error for a key that cannot be put in force.
fn lost(base: &Base, loaded: &Loaded, key: &[&str]) -> anyhow::Error {
    let last_file = loaded.files.last().map(|file| file.path.as_str());
    let culprit = base.loaded.source_of(key).filter(|path| *path != paths::CONTAINERD_CONFIG).or(last_file);
    bad!(
        "{} would not be in force, as {} lets {} override it; move that file's settings to containerd.config",
        loaded.spell(key),
        base.release,
        culprit.unwrap_or(paths::CONTAINERD_CONFIG)
    )
}

/// The error for a problem, at the place where its key was set.
fn refusal(config: &Config, base: &Base, problem: &Problem) -> anyhow::Error {
    let key = problem.key();
    let is_in_user_list =
        PLUGIN_LISTS.iter().any(|list| key[0] == *list && config.containerd.config.contains_key(*list));
    if is_in_user_list || !json::get(&base.user_settings(), &key).is_null() {
        let as_user_wrote = Loaded { schema: base.user_schema.unwrap_or(base.loaded.schema), ..base.loaded.clone() };
        return config.wrong(CONFIG_KEY, as_user_wrote.describe(problem));
    }
    bad!("{}", base.loaded.explain(problem))
}
