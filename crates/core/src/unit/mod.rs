//! systemd's file syntax: reading, merging and quoting. Pure.

pub mod env_file;
pub mod service;
pub mod words;

use crate::model::paths::file_name;
use std::collections::BTreeMap;

/// Where units are looked for. Between files of one name, the first directory wins.
pub const DIRECTORIES: [&str; 7] = [
    "/etc/systemd/system.control",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// The directories whose drop-ins apply to a service.
pub fn drop_in_directories(unit: &str) -> Vec<String> {
    [unit, "service"].iter().flat_map(|name| DIRECTORIES.map(|base| format!("{base}/{name}.d"))).collect()
}

/// The drop-ins among `paths` in the order that systemd applies them: by name alone, whatever the directory.
pub fn in_order<'a>(paths: impl Iterator<Item = &'a String> + Clone, directories: &[String]) -> Vec<&'a String> {
    let mut by_name = BTreeMap::new();
    for directory in directories {
        for path in paths.clone().filter(|path| crate::model::paths::parent(path) == directory) {
            let name = file_name(path);
            if name.ends_with(".conf") && !name.starts_with('.') {
                by_name.entry(name).or_insert(path);
            }
        }
    }
    by_name.into_values().collect()
}

/// The `key=value` lines of one section, in order, with continued lines joined.
pub fn assignments(text: &str, section: &str) -> Vec<(String, String)> {
    let (mut found, mut inside, mut joined) = (Vec::new(), false, String::new());
    for line in text.lines().chain([""]) {
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }
        joined += line;
        if (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            joined.pop();
            joined.push(' ');
            continue;
        }
        let whole = std::mem::take(&mut joined);
        let whole = whole.trim_ascii();
        if let Some(name) = whole.strip_prefix('[') {
            inside = name.strip_suffix(']') == Some(section);
        } else if let Some((key, value)) = whole.split_once('=').filter(|_| inside) {
            found.push((key.trim_ascii().to_owned(), value.trim_ascii().to_owned()));
        }
    }
    found
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a path is the one named, where the name may hold one `*`.
pub fn matches(pattern: &str, path: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => {
            path.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).is_some_and(|middle| !middle.contains('/'))
        }
        None => pattern == path,
    }
}
