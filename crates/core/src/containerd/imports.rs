//! The other files that a config file names.

use super::key_path::{leaves, texts};
use crate::model::paths;
use regex_lite::Regex;
use serde_json::Value;

/// The entries of `imports` in the file at `path`, each as an absolute path or pattern.
pub fn of(path: &str, keys: &Value) -> Vec<String> {
    texts(keys, &["imports"]).into_iter().map(|entry| absolute(paths::parent(path), entry)).collect()
}

/// The files that runtimes name as their `base_runtime_spec`, in a config of any schema.
pub fn base_specs(keys: &Value) -> Vec<String> {
    let named = leaves(keys).into_iter().filter(|(path, _)| path.last() == Some(&"base_runtime_spec"));
    let files = named.filter_map(|(_, value)| value.as_str()).filter(|file| !file.is_empty());
    files.map(|file| absolute("/", file)).collect()
}

/// A path that starts at `directory` unless it is absolute, without `.`, `..` and repeated slashes.
pub fn absolute(directory: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { directory };
    let mut names = Vec::new();
    for name in start.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

/// Whether an import is a pattern. `?` and `[…]` have their meaning only beside a `*`.
pub fn is_pattern(import: &str) -> bool {
    import.contains('*')
}

/// The paths that match a pattern of Go's `filepath.Glob`, in the order in which that gives them. Unlike a shell's, its
/// `*` matches a leading dot too.
pub fn matching<'a>(pattern: &str, paths: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let Ok(regex) = Regex::new(&regex_for(pattern)) else { return Vec::new() };
    let mut found: Vec<&str> = paths.into_iter().filter(|path| regex.is_match(path)).collect();
    // Each directory is sorted by itself, so `a/z` comes before `a.d/b`.
    found.sort_by(|left, right| left.split('/').cmp(right.split('/')));
    found
}

fn regex_for(pattern: &str) -> String {
    let literal = |c: char| regex_lite::escape(&c.to_string());
    let mut regex = String::from("^");
    let mut is_in_class = false;
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match (c, is_in_class) {
            ('\\', _) => regex.extend(chars.next().map(literal)),
            ('*', false) => regex += "[^/]*",
            ('?', false) => regex += "[^/]",
            ('[', false) | (']', true) => {
                is_in_class = !is_in_class;
                regex.push(c);
            }
            ('^' | '-', true) => regex.push(c),
            _ => regex += &literal(c),
        }
    }
    regex + "$"
}
