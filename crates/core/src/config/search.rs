//! Files that lie where a config is looked for, but whose names keep them from being read.

use crate::model::paths;

/// The endings that editors, package managers and people give to a copy that is set aside, and those of notes.
const SET_ASIDE_ENDINGS: [&str; 15] = [
    "~",
    ".bak",
    ".old",
    ".orig",
    ".swp",
    ".tmp",
    ".disabled",
    ".off",
    ".example",
    ".sample",
    ".rpmnew",
    ".rpmsave",
    ".md",
    "readme",
    "readme.txt",
];

/// Whether a path ends in one of these, in any letter case.
pub fn has_ending(path: &str, endings: &[&str]) -> bool {
    let path = path.to_lowercase();
    endings.iter().any(|ending| path.ends_with(ending))
}

fn is_set_aside(path: &str) -> bool {
    has_ending(path, &SET_ASIDE_ENDINGS) || path.contains(".dpkg-")
}

/// A warning about an entry of a directory of configs, if it lacks one of the `endings` and is not plainly a backup.
pub fn stray_in_directory(path: &str, endings: &[&str]) -> Option<String> {
    if has_ending(path, endings) || is_set_aside(path) {
        return None;
    }
    Some(format!("{path} is not read, because its name does not end in {}; rename or remove it", endings.join(" or ")))
}

/// A warning about an entry beside the `main` config, if its name suggests that it is meant as a config. Certificates,
/// kubeconfigs and manifests may lie there too.
pub fn stray_beside(path: &str, main: &str) -> Option<String> {
    let name = paths::file_name(path).to_lowercase();
    let stem = name.split('.').next().unwrap_or_default();
    let seems_meant = name.ends_with(".toml") || ["config", "conf", "nodestrap", "nodeconfig"].contains(&stem);
    let directory = format!("{}/config.d", paths::parent(main));
    if !seems_meant || path == main || path == directory || is_set_aside(path) {
        return None;
    }
    Some(format!("{path} is not read; the config belongs in {main}, or in {directory} with a name that ends in .toml"))
}
