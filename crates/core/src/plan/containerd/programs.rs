//! Keeps containerd's config from naming the distribution's runc, shim or CNI plugins where those are components.

use super::base::Base;
use crate::components::{Component, SHIM};
use crate::config::Components;
use crate::containerd::key_path::{CNI, below, leaves};
use crate::containerd::{Settings, runtime_table};
use crate::model::finding::{Code, Finding};
use crate::model::{json, paths};
use serde_json::{Value, json};

/// Adds to `own` the keys that point the machine's config at the components.
pub fn plan(components: &Components, base: &Base, own: &mut Value) {
    let merged = base.merged_with(own);
    let settings = Settings::of(&merged, base.release);
    for (name, handler) in &settings.runtimes {
        let table = runtime_table(&merged, name, base.release);
        let runc = handler.program.as_deref().unwrap_or_default();
        if components.has(Component::Runc) && is_other_copy(runc, "runc") {
            json::set(own, &below(&table, &["options", "BinaryName"]), Component::Runc.link("runc"));
        }
        if components.has(Component::Containerd) && is_other_copy(&handler.shim, SHIM) {
            // Without a path, containerd finds the shim of its own version.
            json::set(own, &below(&table, &["runtime_path"]), "");
        }
    }

    let by_user = json::get(&base.user_settings(), CNI).clone();
    let is_chosen_by_user = !by_user["bin_dir"].is_null() || !by_user["bin_dirs"].is_null();
    if components.has(Component::CniPlugins) && !is_chosen_by_user {
        set_cni_directory(base, &settings, own);
    }
}

/// The directory is written even where it is upstream's default, since a distribution's build may have another.
fn set_cni_directory(base: &Base, settings: &Settings, own: &mut Value) {
    let one = below(CNI, &["bin_dir"]);
    let has_one_directory = !json::get(own, &one).is_null() || names_one_directory(base);
    if has_one_directory || !base.release.has_cni_bin_dirs() {
        json::set(own, &one, paths::CNI_PLUGINS);
        return;
    }
    // The other directories stay, after ours, as a network add-on may have put its plugin in one.
    let mut directories = vec![paths::CNI_PLUGINS];
    directories.extend(settings.cni_bin_dirs.iter().map(String::as_str).filter(|other| *other != paths::CNI_PLUGINS));
    json::set(own, &below(CNI, &["bin_dirs"]), json!(directories));
}

/// Whether one of the machine's files has `bin_dir`, beside which containerd does not take `bin_dirs`.
fn names_one_directory(base: &Base) -> bool {
    let mut values = base.loaded.files.iter().flat_map(|file| leaves(&file.keys));
    values.any(|(key, value)| key.ends_with(&["cni", "bin_dir"]) && value != "")
}

/// Whether `program` is a path to a program of this name that is not a component's.
fn is_other_copy(program: &str, name: &str) -> bool {
    program.starts_with('/') && paths::file_name(program) == name && !program.starts_with(paths::OPT)
}

/// A warning for each component that containerd, with these settings, passes over. That is so where the user's own keys
/// say it, or nodestrap does not write the config.
pub fn check(components: &Components, settings: &Settings) -> Vec<Finding> {
    let mut passed_over = Vec::new();
    for handler in settings.runtimes.values() {
        if let Some(runc) = handler.program.as_deref().filter(|program| is_other_copy(program, "runc")) {
            passed_over.push((Component::Runc, runc));
        }
        if is_other_copy(&handler.shim, SHIM) {
            passed_over.push((Component::Containerd, &handler.shim));
        }
    }
    if let Some(directory) = settings.cni_bin_dirs.first().filter(|directory| *directory != paths::CNI_PLUGINS) {
        passed_over.push((Component::CniPlugins, directory));
    }

    passed_over.retain(|(component, _)| components.has(*component));
    let warning = |(component, path): (Component, &str)| {
        Code::SettingOverridden
            .found(format!("containerd's config names {path}, which wins over [components.{component}]"))
    };
    passed_over.into_iter().map(warning).collect()
}
