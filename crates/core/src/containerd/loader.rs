//! Reads the main file and its imports as a release of containerd does.

use super::key_path::{self, texts};
use super::schema::{self, PLUGIN_LISTS};
use super::{Disk, Problem, Release, Settings, checks, imports, keys, merge};
use crate::model::error::bad;
use crate::model::text::BYTE_ORDER_MARK;
use crate::model::{json, paths};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::collections::VecDeque;

/// One file of the config, as it is written.
#[derive(Clone, Debug)]
pub struct File {
    pub path: String,
    pub keys: Value,
}

/// A config as a release of containerd has loaded it.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub release: Release,
    /// In the order in which they were read, so the main file is the first.
    pub files: Vec<File>,
    /// Files that were to be read, and of which the disk tells nothing.
    pub unseen: Vec<String>,
    /// The schema in which the main file's tables are read. Up to 2.2 an import's `version` can change it.
    pub schema: u64,
    /// The settings that the files put in force, in the common form and without defaults.
    pub keys: Value,
    /// What containerd refuses among those settings, the worst first.
    pub problems: Vec<Problem>,
}

impl Loaded {
    pub fn settings(&self) -> Settings {
        let files = self.files.iter().map(|file| file.path.clone()).collect();
        Settings { files, ..Settings::of(&self.keys, self.release) }
    }

    /// The last file that sets a key of the common form.
    pub fn source_of(&self, key: &[&str]) -> Option<&str> {
        let sets_key = |file: &&File| match key {
            // These lists grow with each file, so the name in the list tells the file.
            [list, name] if PLUGIN_LISTS.contains(list) => {
                texts(&schema::with_long_names(&file.keys), &[list]).contains(name)
            }
            _ => !json::get(&schema::common_form(&file.keys, self.release), key).is_null(),
        };
        self.files.iter().rfind(sets_key).map(|file| file.path.as_str())
    }

    /// A key of the common form, as the schema in force writes it.
    pub fn spell(&self, key: &[&str]) -> String {
        let mut alone = json!({});
        json::set(&mut alone, key, true);
        let translated = schema::translate(&alone, self.schema.max(2), self.release);
        let leaves = key_path::leaves(&translated);
        key_path::dotted(leaves.first().map_or(key, |(path, _)| path))
    }

    /// A problem in words, without its file.
    pub fn describe(&self, problem: &Problem) -> String {
        let key = problem.key();
        let subject = match key[..] {
            [list, _] if PLUGIN_LISTS.contains(&list) => list.to_owned(),
            _ => self.spell(&key),
        };
        format!("{subject} {}, so {}; {}", problem.fault, problem.effect.in_words(self.release), problem.remedy)
    }

    /// A problem in words, after the file that causes it.
    pub fn explain(&self, problem: &Problem) -> String {
        let main = self.files.first().map_or(paths::CONTAINERD_CONFIG, |file| &file.path);
        format!("{}: {}", self.source_of(&problem.key()).unwrap_or(main), self.describe(problem))
    }
}

/// Loads the config whose main file is `main`. Fails, naming the file, where the daemon would not get that far.
pub fn load(disk: &Disk, main: &str, release: Release) -> Result<Loaded> {
    let (files, unseen) = read_files(disk, main, release)?;
    let (mut merged, schema) = merge::files(&files, release)?;
    let mut problems = keys::decode_plugins(&mut merged, release);
    schema::use_current_names(&mut merged, release);
    problems.extend(checks::find(&merged, release, disk));
    problems.sort_by_key(|problem| problem.effect);
    Ok(Loaded { release, files, unseen, schema, keys: merged, problems })
}

/// The keys in the text of the file at `path`. Those outside `plugins` get their usual letter case.
pub fn parse(path: &str, text: &str) -> Result<Value> {
    let mut keys = json::toml(text.trim_start_matches(BYTE_ORDER_MARK)).with_context(|| path.to_owned())?;
    match keys::decode_top_level(&mut keys).first() {
        Some(problem) => {
            let key = key_path::dotted(&problem.key());
            Err(bad!("{path}: {key} {}, so containerd exits; {}", problem.fault, problem.remedy))
        }
        None => Ok(keys),
    }
}

/// The files in the order of reading, and the paths of those of which the disk tells nothing. A file is read once, and
/// its imports wait behind those that were named earlier.
fn read_files(disk: &Disk, main: &str, release: Release) -> Result<(Vec<File>, Vec<String>)> {
    let mut files: Vec<File> = Vec::new();
    let mut unseen = Vec::new();
    let mut pending = VecDeque::from([(main.to_owned(), paths::CONTAINERD.to_owned())]);
    while let Some((path, named_by)) = pending.pop_front() {
        if files.iter().any(|file| file.path == path) {
            continue;
        }
        let Some(text) = disk.text(&path) else {
            let may_be_absent = files.is_empty() && path == paths::CONTAINERD_CONFIG;
            if may_be_absent {
                break;
            }
            if disk.lacks(&path) {
                return Err(bad!(
                    "{named_by} has containerd read {path}, which does not exist, so containerd exits; create that \
                     file, or take its name out"
                ));
            }
            unseen.push(path);
            continue;
        };
        if text.starts_with(BYTE_ORDER_MARK) && !release.is_1x() {
            return Err(bad!("{path} starts with a byte order mark, so {release} exits; save it as plain UTF-8"));
        }
        let file = File { keys: parse(&path, text)?, path };
        pending.extend(imported_by(&file, disk, release).into_iter().map(|import| (import, file.path.clone())));
        files.push(file);
    }
    Ok((files, unseen))
}

fn imported_by(file: &File, disk: &Disk, release: Release) -> Vec<String> {
    let directory = paths::parent(&file.path);
    // systemd starts containerd in `/`.
    let start_of_patterns = if release.resolves_relative_patterns() { directory } else { "/" };
    let mut found = Vec::new();
    for entry in texts(&file.keys, &["imports"]) {
        if imports::is_pattern(entry) {
            let pattern = imports::absolute(start_of_patterns, entry);
            found.extend(imports::matching(&pattern, disk.paths()).into_iter().map(String::from));
        } else {
            found.push(imports::absolute(directory, entry));
        }
    }
    found
}
