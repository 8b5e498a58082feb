//! What the user should know about containerd's planned config, though it is no reason to refuse it.

use super::base::{self, Base};
use super::layout::{LAST_IMPORT, Layout, Written};
use super::{CONFIG_KEY, registries, transfer};
use crate::containerd::key_path::{CONFIG_PATH, leaves, text};
use crate::containerd::schema::{self, CRI_PLUGINS};
use crate::containerd::{self, Disk, Effect, Loaded, NEWEST, keys};
use crate::model::finding::{Code, Finding, Severity};
use crate::model::{json, paths};
use crate::plan::Inputs;
use anyhow::Result;
use serde_json::Value;

/// The last kubelet whose release lists containerd 1 as supported.
const LAST_KUBELET_FOR_CONTAINERD_1: u32 = 35;
/// How many keys a note names.
const MOST_KEYS: usize = 3;

/// Warnings about containerd's release.
pub fn of_release(inputs: &Inputs) -> Vec<Finding> {
    let Some(version) = inputs.containerd_version else { return Vec::new() };
    let mut notes = Vec::new();
    if containerd::Release(version).is_newer_than_known() && inputs.config.manages_containerd() {
        let (major, minor) = NEWEST;
        notes.push(format!("containerd {version} is newer than nodestrap knows, and is treated as {major}.{minor}"));
    }
    let is_unsupported = inputs.version.is_some_and(|kubelet| kubelet.minor > LAST_KUBELET_FOR_CONTAINERD_1);
    if version.major < 2 && is_unsupported {
        notes
            .push(format!("Kubernetes 1.{} does not support containerd {version}; install containerd 2", inputs.minor));
    }
    notes.into_iter().map(|note| Code::PlanNote.found(note)).collect()
}

/// Warnings about the files that are planned. `meant` has the settings that were to be in force.
pub fn of_written(inputs: &Inputs, base: &Base, written: &Written, meant: &Value) -> Vec<Finding> {
    let loaded = &written.loaded;
    let mut notes = ignored_user_keys(inputs, base, loaded);
    notes.extend(hidden_settings(base, loaded));
    notes.extend(woken_settings(base, loaded, meant));
    notes.extend(transfer::failing_pulls(&loaded.keys, loaded.release));
    if written.layout == Layout::RepeatedInImport {
        notes.push(format!(
            "{} would let an import hide nodestrap's settings, so {LAST_IMPORT} repeats all those of CRI; run \
             `nodestrap apply` after you change {}",
            base.release,
            base.loaded.files.iter().skip(1).map(|file| file.path.as_str()).collect::<Vec<_>>().join(" or ")
        ));
    }
    if !inputs.config.images.mirror.is_empty() {
        notes.extend(idle_mirrors(loaded));
    }
    let mut findings: Vec<Finding> = notes.into_iter().map(|note| Code::PlanNote.found(note)).collect();
    findings.extend(loaded.problems.iter().map(|problem| warning(Code::ContainerdConfig, loaded.explain(problem))));
    findings
}

/// Warnings about a config that nodestrap does not write.
pub fn of_unmanaged(loaded: &Loaded) -> Vec<Finding> {
    let code = |effect| if effect == Effect::LosesCri { Code::CriDisabled } else { Code::ContainerdConfig };
    let remedy = "Correct that file, or set containerd.manage = true.";
    loaded
        .problems
        .iter()
        .map(|problem| warning(code(problem.effect), loaded.explain(problem)).remedy(remedy))
        .collect()
}

fn warning(code: Code, summary: String) -> Finding {
    code.found(summary).severity(Severity::Warning)
}

/// Why containerd will not read nodestrap's hosts.toml files under this config, if it will not.
pub fn idle_mirrors(loaded: &Loaded) -> Option<String> {
    let config_path = text(&loaded.keys, CONFIG_PATH);
    let directory = registries::directory(config_path);
    let is_searched = config_path.split(':').any(|listed| listed.trim_end_matches('/') == directory);
    let is_idle = !is_searched || transfer::ignores_directories(&loaded.keys, loaded.release);
    is_idle.then(|| format!("mirrors work only if containerd's own config sets config_path to {directory}"))
}

/// Where containerd's version is not known: a warning if another release would read the planned files differently.
pub fn of_other_releases(inputs: &Inputs, disk: &Disk, written: &Written) -> Result<Option<Finding>> {
    let disk = written.files.iter().fold(disk.clone(), |disk, (path, text)| disk.with(path, text));
    let planned_for = written.loaded.release;
    for release in base::releases(inputs.config, inputs.facts)? {
        let expected = schema::common_form(&written.loaded.keys, release);
        let agrees = containerd::load(&disk, paths::CONTAINERD_CONFIG, release).is_ok_and(|loaded| {
            let has_same_problems = loaded.problems.len() == written.loaded.problems.len();
            has_same_problems && leaves(&expected).iter().all(|(key, value)| json::get(&loaded.keys, key) == *value)
        });
        if !agrees {
            let summary =
                format!("containerd's version is not known; the planned config suits {planned_for}, but not {release}");
            return Ok(Some(warning(Code::VersionUnknown, summary).remedy("Set containerd.version.")));
        }
    }
    Ok(None)
}

fn ignored_user_keys(inputs: &Inputs, base: &Base, loaded: &Loaded) -> Vec<String> {
    let as_user_wrote = Loaded { schema: base.user_schema.unwrap_or(loaded.schema), ..loaded.clone() };
    let describe = |ignored: keys::Ignored| {
        let key: Vec<&str> = ignored.key.iter().map(String::as_str).collect();
        format!("{}: containerd ignores {}: {}", inputs.config.at(CONFIG_KEY), as_user_wrote.spell(&key), ignored.why)
    };
    keys::ignored(&base.user_settings(), base.release).into_iter().map(describe).collect()
}

/// The settings for CRI that a file of the machine has, and that its schema or an import keeps from having effect.
fn hidden_settings(base: &Base, loaded: &Loaded) -> Vec<String> {
    let mut notes = Vec::new();
    for file in &base.loaded.files {
        let as_written = schema::common_form(&file.keys, base.release);
        let is_hidden = |key: &Vec<&str>| is_of_cri(key) && json::get(&loaded.keys, key).is_null();
        let as_file_wrote = Loaded { schema: schema::of_cri_settings(&file.keys).unwrap_or(2), ..loaded.clone() };
        // An empty value says no more than none, and `containerd config default` prints many.
        let set = leaves(&as_written).into_iter().filter(|(_, value)| !containerd::key_path::is_zero(value));
        let hidden: Vec<String> =
            set.map(|(key, _)| key).filter(is_hidden).map(|key| as_file_wrote.spell(&key)).collect();
        if !hidden.is_empty() {
            notes.push(format!(
                "{}: {} ignores {}, because of a file's version or an import; set what you need in containerd.config",
                file.path,
                base.release,
                some_of(&hidden)
            ));
        }
    }
    notes
}

/// The settings for CRI that had no effect as the machine's files were written, and that the planned ones put in force.
fn woken_settings(base: &Base, loaded: &Loaded, meant: &Value) -> Option<String> {
    let before = &base.untouched.as_ref()?.keys;
    let was_dormant = |key: &Vec<&str>| {
        let is_machine_s = !json::get(&base.loaded.keys, key).is_null() || json::get(meant, key).is_null();
        is_of_cri(key) && is_machine_s && json::get(before, key).is_null()
    };
    let keys = leaves(&loaded.keys).into_iter().map(|(key, _)| key);
    let woken: Vec<String> = keys.filter(was_dormant).map(|key| loaded.spell(&key)).collect();
    (!woken.is_empty())
        .then(|| format!("{} has ignored {} in the machine's config, and will read it", base.release, some_of(&woken)))
}

fn is_of_cri(key: &[&str]) -> bool {
    matches!(key, ["plugins", plugin, ..] if CRI_PLUGINS.contains(plugin))
}

fn some_of(keys: &[String]) -> String {
    let named = keys[..keys.len().min(MOST_KEYS)].join(", ");
    if keys.len() > MOST_KEYS { format!("{named} and {} more", keys.len() - MOST_KEYS) } else { named }
}
