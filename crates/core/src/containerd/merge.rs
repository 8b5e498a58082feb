//! How each release of containerd makes one config of its main file and its imports.

use super::key_path::{self, entries, is_zero, take, texts};
use super::loader::File;
use super::schema::{self, IMAGES, PLUGIN_LISTS, RUNTIME};
use super::{Release, migration};
use crate::model::error::bad;
use crate::model::json;
use anyhow::Result;
use serde_json::{Value, json};

/// The top-level tables in which a later file replaces each entry whole.
const REPLACED_BY_ENTRY: [&str; 3] = ["proxy_plugins", "stream_processors", "timeouts"];

/// The merged settings in the tables of schema 3, and the schema in which the main file was read. Fails on a `version`
/// or a plugin's name that makes the daemon exit.
pub fn files(files: &[File], release: Release) -> Result<(Value, u64)> {
    let (mut merged, schema) = if release.is_1x() {
        merge_plugin_by_plugin(files, release)?
    } else if release.migrates_each_file() {
        migrate_and_merge(files, release)?
    } else {
        merge_and_migrate(files, release)?
    };
    take(&mut merged, &["version"]);
    take(&mut merged, &["imports"]);
    Ok((merged, schema))
}

/// containerd 1: a file that touches a plugin replaces its whole table, and the last `version` holds for all files.
fn merge_plugin_by_plugin(files: &[File], release: Release) -> Result<(Value, u64)> {
    let schema = last_version(files, 1, release)?.unwrap_or(1);
    let mut merged = json!({});
    for file in files {
        check_plugin_names(file, schema, release)?;
        let mut keys = file.keys.clone();
        if schema == 1 {
            drop_long_names(&mut keys);
        }
        let keys = schema::with_long_names(&keys);
        for (plugin, _) in entries(&keys, &["plugins"]) {
            take(&mut merged, &["plugins", plugin]);
        }
        merge_file(&mut merged, &keys);
    }
    for unknown in [IMAGES, RUNTIME] {
        take(&mut merged, &["plugins", unknown]);
    }
    Ok((schema::translate(&merged, 3, release), schema.min(2)))
}

/// containerd 2.0 to 2.2: files are merged key by key, and the last `version` decides whether the result is migrated.
/// A file of schema 1 gets long names and takes the version so far, which at first is 3.
fn merge_and_migrate(files: &[File], release: Release) -> Result<(Value, u64)> {
    let schema = last_version(files, 2, release)?.unwrap_or(3);
    let mut merged = json!({});
    for file in files {
        merge_file(&mut merged, &named_from_schema_2(file, release)?);
    }
    migrate_or_ignore_old_table(&mut merged, schema < 3, release);
    Ok((merged, schema))
}

/// containerd 2.3: each file is migrated by its own `version`, which may not be above that of the main file.
fn migrate_and_merge(files: &[File], release: Release) -> Result<(Value, u64)> {
    let mut highest_allowed = 0;
    let mut merged = json!({});
    for file in files {
        let version = schema::declared(&file.keys);
        check_version(file, release)?;
        if highest_allowed == 0 {
            highest_allowed = version;
        }
        if version > highest_allowed {
            return Err(bad!(
                "{} has version {version}, above the main file's {highest_allowed}, so {release} exits; raise the main \
                 file's with `containerd config migrate`",
                file.path
            ));
        }
        let mut keys = named_from_schema_2(file, release)?;
        migrate_or_ignore_old_table(&mut keys, version < 4, release);
        if version < 4 {
            schema::move_socket_to_plugin(&mut keys);
        }
        merge_file(&mut merged, &keys);
    }
    let of_main = files.first().map_or(0, |main| schema::declared(&main.keys));
    Ok((merged, of_main.max(1)))
}

fn migrate_or_ignore_old_table(keys: &mut Value, is_migrated: bool, release: Release) {
    if is_migrated {
        migration::migrate(keys, release);
    } else {
        schema::take_old_cri_keys(keys, release);
    }
}

/// The last `version` that is at least `lowest`.
fn last_version(files: &[File], lowest: u64, release: Release) -> Result<Option<u64>> {
    let Some(file) = files.iter().rfind(|file| schema::declared(&file.keys) >= lowest) else { return Ok(None) };
    check_version(file, release)?;
    Ok(Some(schema::declared(&file.keys)))
}

fn check_version(file: &File, release: Release) -> Result<()> {
    let version = schema::declared(&file.keys);
    if release.refuses_schema(version) {
        let newest = release.newest_schema();
        return Err(bad!("{}: {release} exits on schema {version}; write the file in version {newest}", file.path));
    }
    Ok(())
}

/// A file's keys as containerd 2 merges them: short names are made long only in a file of schema 1.
fn named_from_schema_2(file: &File, release: Release) -> Result<Value> {
    let version = schema::declared(&file.keys);
    if version < 2 {
        return Ok(schema::with_long_names(&file.keys));
    }
    check_plugin_names(file, version, release)?;
    Ok(file.keys.clone())
}

/// Refuses a name that is not of this schema. containerd 2 only warns of a table with such a name.
fn check_plugin_names(file: &File, schema: u64, release: Release) -> Result<()> {
    let path = &file.path;
    if schema < 2 {
        return match texts(&file.keys, &["required_plugins"]).into_iter().find(|name| !schema::is_short(name)) {
            Some(name) => Err(bad!("{path}: version 1 has no plugin {name:?}, so {release} exits; set version = 2")),
            None => Ok(()),
        };
    }
    let mut names: Vec<&str> = PLUGIN_LISTS.iter().flat_map(|list| texts(&file.keys, &[list])).collect();
    if release.is_1x() {
        names.extend(entries(&file.keys, &["plugins"]).into_iter().map(|(name, _)| name));
    }
    let fewest_parts = if release.is_1x() { 4 } else { 2 };
    match names.into_iter().find(|name| name.split('.').count() < fewest_parts) {
        Some(name) => Err(bad!(
            "{path}: {name:?} is no plugin's name in version {schema}, so {release} exits; write the full name, such \
             as {:?}",
            schema::long_name(name.rsplit('.').next().unwrap_or(name))
        )),
        None => Ok(()),
    }
}

/// In schema 1, containerd 1 knows a plugin by its short name alone.
fn drop_long_names(keys: &mut Value) {
    if let Some(plugins) = keys.get_mut("plugins").and_then(Value::as_object_mut) {
        plugins.retain(|name, _| schema::is_short(name));
    }
    if let Some(disabled) = keys.get_mut("disabled_plugins").and_then(Value::as_array_mut) {
        disabled.retain(|name| name.as_str().is_some_and(schema::is_short));
    }
}

/// Lays one file over those before it. Outside `plugins`, lists are appended to and an empty value overrides nothing.
fn merge_file(merged: &mut Value, keys: &Value) {
    for (name, value) in entries(keys, &[]) {
        if name == "plugins" {
            json::merge(&mut merged[name], value);
        } else if REPLACED_BY_ENTRY.contains(&name) {
            for (entry, value) in entries(value, &[]) {
                json::set(merged, &[name, entry], value.clone());
            }
        } else {
            merge_unless_zero(merged, &[name], value);
        }
    }
}

fn merge_unless_zero(merged: &mut Value, path: &[&str], value: &Value) {
    match value {
        _ if is_zero(value) => {}
        Value::Object(table) => {
            for (name, inner) in table {
                merge_unless_zero(merged, &key_path::below(path, &[name]), inner);
            }
        }
        Value::Array(items) => {
            let mut all = json::items(json::get(merged, path)).to_vec();
            for item in items {
                if !all.contains(item) {
                    all.push(item.clone());
                }
            }
            json::set(merged, path, all);
        }
        _ => json::set(merged, path, value.clone()),
    }
}
