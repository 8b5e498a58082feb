//! systemd's file syntax: reading, merging and quoting. Pure.

pub mod env_file;
pub mod manager;
pub mod service;
pub mod specifiers;
pub mod words;

use crate::model::paths::{file_name, parent};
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

/// The directories whose drop-ins apply to a service: its own, then the `service.d` that all services share.
pub fn drop_in_directories(unit: &str) -> Vec<String> {
    [unit, "service"].iter().flat_map(|name| DIRECTORIES.map(|base| format!("{base}/{name}.d"))).collect()
}

/// The drop-ins among `paths` in the order that systemd applies them: by name alone, whatever the directory.
/// Between drop-ins of one name, the one in the first of `directories` wins.
pub fn in_order<'a>(paths: impl Iterator<Item = &'a String> + Clone, directories: &[String]) -> Vec<&'a String> {
    let mut by_name = BTreeMap::new();
    for directory in directories {
        for path in paths.clone().filter(|path| parent(path) == directory) {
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
    let mut found = Vec::new();
    let mut is_in_section = false;
    for line in logical_lines(text) {
        let line = line.trim_ascii();
        if let Some(header) = line.strip_prefix('[') {
            is_in_section = header.strip_suffix(']') == Some(section);
        } else if is_in_section && let Some((key, value)) = line.split_once('=') {
            found.push((key.trim_ascii().to_owned(), value.trim_ascii().to_owned()));
        }
    }
    found
}

/// A unit file's lines without comments. A line that ends in a backslash goes on in the next, after a space.
fn logical_lines(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut joined = String::new();
    for line in text.lines() {
        // systemd skips a comment even in the middle of a continued line.
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }
        joined += line;
        // Each pair of backslashes is an escaped backslash, so only an odd one continues the line.
        let final_backslashes = line.len() - line.trim_end_matches('\\').len();
        if final_backslashes % 2 == 1 {
            joined.pop();
            joined.push(' ');
        } else {
            lines.push(std::mem::take(&mut joined));
        }
    }
    // The last line may be continued, with nothing after it.
    lines.push(joined);
    lines
}

/// Whether systemd accepts this as the name of an environment variable.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether `path` matches `pattern`, which may hold one `*`. As in a shell, the `*` stands for no `/`.
pub fn matches(pattern: &str, path: &str) -> bool {
    let Some((start, end)) = pattern.split_once('*') else { return pattern == path };
    let middle = path.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    middle.is_some_and(|middle| !middle.contains('/'))
}
