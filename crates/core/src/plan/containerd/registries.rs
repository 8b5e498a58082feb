//! `registry.config_path`, the directories in which containerd looks for hosts.toml files.

use super::base::Base;
use super::transfer;
use crate::config::Config;
use crate::containerd::DEFAULT_CONFIG_PATH;
use crate::containerd::key_path::{CONFIG_PATH, MIRRORS, REGISTRY_CONFIGS, entries, text};
use crate::model::{json, paths};
use serde_json::Value;

/// The directory for nodestrap's hosts.toml files, given the `config_path` that the machine or the user has set. Other
/// people's files stay in force, since the path is not changed.
pub fn directory(config_path: &str) -> &str {
    let mut directories = config_path.split(':').map(|directory| directory.trim_end_matches('/'));
    if directories.clone().any(|directory| directory == paths::CONTAINERD_HOSTS) {
        return paths::CONTAINERD_HOSTS;
    }
    directories.find(|directory| directory.starts_with('/')).unwrap_or(paths::CONTAINERD_HOSTS)
}

/// Adds the keys to `own` under which the config's mirrors are used. With `prepares`, the directory is named even
/// without mirrors, for files that others put there, unless the older registry tables rule that out.
pub fn plan(config: &Config, base: &Base, prepares: bool, own: &mut Value) {
    let merged = base.merged_with(own);
    let config_path = text(&merged, CONFIG_PATH);
    let has_mirrors = !config.images.mirror.is_empty();
    let has_inline_mirrors = !entries(&merged, MIRRORS).is_empty();
    let has_inline_tls =
        base.release.is_1x() && entries(&merged, REGISTRY_CONFIGS).iter().any(|(_, table)| table["tls"].is_object());

    if config_path.is_empty() {
        if has_mirrors || (prepares && !has_inline_mirrors && !has_inline_tls) {
            json::set(own, CONFIG_PATH, paths::CONTAINERD_HOSTS);
        } else if has_inline_mirrors && base.release.forces_config_path() {
            json::set(own, CONFIG_PATH, "");
        }
    } else if has_mirrors && config_path == DEFAULT_CONFIG_PATH && transfer::ignores_directories(&merged, base.release)
    {
        json::set(own, CONFIG_PATH, paths::CONTAINERD_HOSTS);
    }
    transfer::plan(base, has_mirrors, own);
}
