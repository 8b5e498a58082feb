//! Reads the files of containerd's config: the main one, its imports, and the files that those name.
//!
//! The release is not known yet at this point, so a file is read if any release would read it.

use super::node_files::Reader;
use crate::host::files::{Root, is_absent};
use anyhow::{Context, Result};
use nodestrap_core::config::Config;
use nodestrap_core::containerd::{self, imports, key_path};
use nodestrap_core::facts::{Facts, Originals};
use nodestrap_core::model::paths;
use nodestrap_core::model::text::{self, BYTE_ORDER_MARK};
use nodestrap_core::plan::images;
use nodestrap_core::unit::service::{Files, Service};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;

/// Adds containerd's files to the facts, which must hold its unit already. With a `config`, it also reads what the
/// user's keys name, and the hosts.toml files that the mirrors will be added to.
pub fn read(reader: &mut Reader, config: Option<&Config>) -> Result<()> {
    let user_keys = config.map_or(Value::Null, |config| Value::from(config.containerd.config.clone()));
    let unit = Service::merge(paths::CONTAINERD, &reader.facts.files);
    let mut pending = vec![paths::CONTAINERD_CONFIG.to_owned(), containerd::main_file(&unit)];
    pending.extend(imports::of(paths::CONTAINERD_CONFIG, &user_keys));

    let mut all_keys = vec![user_keys];
    let mut seen = BTreeSet::new();
    while let Some(entry) = pending.pop() {
        if !seen.insert(entry.clone()) {
            continue;
        }
        if imports::is_pattern(&entry) {
            pending.extend(expand(reader, &entry)?);
            continue;
        }
        read_config_file(reader, &entry)?;
        // A file that does not parse is reported by the plan, which knows whether it matters.
        if let Some(Ok(keys)) = reader.facts.files.get(&entry).map(|text| containerd::parse(&entry, text)) {
            pending.extend(imports::of(&entry, &keys));
            all_keys.push(keys);
        }
    }

    for path in all_keys.iter().flat_map(imports::base_specs) {
        reader.read(&path)?;
        note_if_missing(reader.facts, &path);
    }
    if let Some(config) = config {
        read_hosts_files(reader, config, &all_keys)?;
    }
    Ok(())
}

/// Records the cgroup driver and the defaults that pods run with, if those come from a config.toml of nodestrap's. The
/// facts must hold containerd's version already.
pub fn note_applied_driver(root: &Root, originals: &Originals, facts: &mut Facts) {
    if !originals.contains_key(paths::CONTAINERD_CONFIG) {
        return;
    }
    let of_generation = facts.applied.as_ref().and_then(|applied| applied.containerd_version);
    let version = facts.host.containerd_version.or(of_generation);
    // A file that cannot be read has been reported already, or is nodestrap's own and will be written anew.
    if let Ok(files) = current(root) {
        facts.containerd.note_applied(&files, version);
    }
}

/// containerd's unit and the files of its config as they are on disk, with nodestrap's changes.
pub fn current(root: &Root) -> Result<Files> {
    let mut facts = Facts::default();
    let mut reader = Reader { root, originals: &Originals::new(), facts: &mut facts };
    reader.service(paths::CONTAINERD)?;
    read(&mut reader, None)?;
    Ok(facts.files)
}

/// The directories in which containerd may keep its running containers: the usual one, and the one that it is set to.
pub fn state_directories(root: &Root) -> BTreeSet<String> {
    let configured = current(root).and_then(|files| containerd::in_force(&files, None));
    let mut directories = BTreeSet::from([paths::CONTAINERD_STATE.to_owned()]);
    directories.extend(configured.ok().map(|settings| settings.state));
    directories
}

/// Reads one file of the config. An import keeps its byte order mark, on which containerd 2 exits; the main file is
/// written anew without one.
fn read_config_file(reader: &mut Reader, path: &str) -> Result<()> {
    if path == paths::CONTAINERD_CONFIG {
        return reader.read(path);
    }
    if let Some(bytes) = reader.bytes(path)? {
        let mut contents = text::decode(&bytes).with_context(|| path.to_owned())?;
        if text::is_utf16(&bytes) || bytes.starts_with(BYTE_ORDER_MARK.to_string().as_bytes()) {
            contents.insert(0, BYTE_ORDER_MARK);
        }
        reader.facts.files.insert(path.into(), contents);
    }
    note_if_missing(reader.facts, path);
    Ok(())
}

fn note_if_missing(facts: &mut Facts, path: &str) {
    if !facts.files.contains_key(path) && !facts.unreadable.contains(path) {
        facts.containerd.missing_files.insert(path.into());
    }
}

/// The paths that match an absolute pattern, any part of which may have wildcards.
fn expand(reader: &mut Reader, pattern: &str) -> Result<Vec<String>> {
    let mut matches = vec![String::new()];
    for part in pattern.split('/').skip(1) {
        let mut deeper = Vec::new();
        for directory in &matches {
            if part.contains(['*', '?', '[', '\\']) {
                let names = reader.unless_denied(directory, names_in(reader.root, &format!("{directory}/")))?;
                let matching = imports::matching(part, names.iter().map(String::as_str));
                deeper.extend(matching.into_iter().map(|name| format!("{directory}/{name}")));
            } else {
                deeper.push(format!("{directory}/{part}"));
            }
        }
        matches = deeper;
    }
    // A file that nodestrap has made is not the machine's. One with a `*` in its name would be expanded again.
    let is_own = |path: &String| reader.originals.get(path).is_some_and(Option::is_none);
    matches.retain(|path| reader.root.exists(path) && !is_own(path) && !imports::is_pattern(path));
    Ok(matches)
}

/// The names in a directory, hidden ones too. Empty if it does not exist, or is a file.
fn names_in(root: &Root, directory: &str) -> Result<Vec<String>> {
    match fs::read_dir(root.follow(directory)) {
        Err(error) if is_absent(&error) => Ok(Vec::new()),
        entries => {
            let entries = entries.with_context(|| format!("cannot list {directory}"))?;
            Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect())
        }
    }
}

/// Reads the hosts.toml of each registry that has mirrors, in every directory that some `config_path` names.
fn read_hosts_files(reader: &mut Reader, config: &Config, all_keys: &[Value]) -> Result<()> {
    let mut directories = BTreeSet::from([paths::CONTAINERD_HOSTS]);
    for (key, value) in all_keys.iter().flat_map(key_path::leaves) {
        if key.ends_with(&["registry", "config_path"]) {
            let listed = value.as_str().unwrap_or_default().split(':');
            directories.extend(listed.filter(|path| path.starts_with('/')).map(|path| path.trim_end_matches('/')));
        }
    }
    for namespace in images::hosts_files(config)?.keys() {
        for directory in &directories {
            reader.read(&format!("{directory}/{namespace}/hosts.toml"))?;
        }
    }
    Ok(())
}
