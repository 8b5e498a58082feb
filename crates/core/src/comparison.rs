//! What differs between two configs beside the files that they plan, for `plan --from`.

use crate::apply::changes::Changes;
use crate::apply::upgrade::{Footing, Upgrade, Versions};
use crate::components::{Component, Switch};
use crate::config::{Config, layer::leaves};
use crate::facts::Facts;
use crate::model::finding::Finding;
use crate::model::secret::MASK;
use crate::plan::Plan;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The keys of `[cluster]` that only point to something, which the machine that compares may not have.
const POINTING_KEYS: [&str; 4] = ["ca-file", "ca-hash", "bootstrap-token-file", "kubeconfig"];

/// A key whose value differs, with no secret in it. Null stands for a key that is not set.
#[derive(Debug, PartialEq, Serialize)]
pub struct ChangedSetting {
    pub key: String,
    pub from: Value,
    pub to: Value,
}

/// A config, the facts that it was planned with, and the plan.
pub struct Planned {
    pub config: Config,
    pub facts: Facts,
    pub plan: Plan,
}

/// Marks the files that the config names, and that the facts lack, as unreadable. A plan then leaves out what rests on
/// them, where it would otherwise refuse the config. Returns their paths.
pub fn excuse_absent_files(config: &Config, facts: &mut Facts) -> BTreeSet<String> {
    let mut named = config.credential_files();
    named.extend(config.addon.iter().map(|addon| addon.source.as_str()));
    let is_at_hand = |named: &str| facts.files.keys().any(|path| Path::new(path).starts_with(named));
    let absent: BTreeSet<String> = named.into_iter().filter(|path| !is_at_hand(path)).map(str::to_owned).collect();
    facts.unreadable.extend(absent.iter().cloned());
    absent
}

/// The settings that differ, of those that no planned file would show.
pub fn changed_settings(old: &Planned, new: &Planned) -> Vec<ChangedSetting> {
    let old_settings = settings_outside_files(old);
    let new_settings = settings_outside_files(new);
    let old_values: BTreeMap<String, &Value> = leaves("", &old_settings).into_iter().collect();
    let new_values: BTreeMap<String, &Value> = leaves("", &new_settings).into_iter().collect();
    let keys: BTreeSet<&String> = old_values.keys().chain(new_values.keys()).collect();

    let mut changed = Vec::new();
    for key in keys {
        let from = old_values.get(key).copied().unwrap_or(&Value::Null);
        let to = new_values.get(key).copied().unwrap_or(&Value::Null);
        if from != to {
            let shown = |value: &Value| {
                if key.ends_with(".password") && !value.is_null() { json!(MASK) } else { value.clone() }
            };
            changed.push(ChangedSetting { key: key.clone(), from: shown(from), to: shown(to) });
        }
    }
    changed
}

/// The values that act on a node without being written to it, under their config keys and with their defaults.
fn settings_outside_files(Planned { config, plan, .. }: &Planned) -> Value {
    let written = &config.origins.merged;
    let cluster: BTreeMap<&str, &Value> =
        POINTING_KEYS.into_iter().map(|key| (key, &written["cluster"][key])).collect();
    json!({
        "addon": config.addon,
        "apply": config.apply,
        "cloud": config.cloud,
        "cluster": cluster,
        "components": {
            "ca-file": config.components.ca_file,
            "mirrors": config.components.mirrors,
            "stall-timeout": config.components.stall_timeout,
            "upstream": config.components.upstream,
        },
        "images": {"auth": written["images"]["auth"], "pull": plan.pulls},
        "storage": config.storage,
    })
}

/// What the change would cost the pods of a node that has joined. `restarts` and `switches` are those of the change.
pub fn upgrade(old: &Planned, new: &Planned, restarts: &BTreeSet<String>, switches: &[Switch]) -> Upgrade {
    let footing = |Planned { facts, plan, .. }: &Planned| {
        let versions = Versions { kubelet: plan.runtime.kubelet_version, containerd: plan.runtime.containerd_version };
        Footing::of(&plan.laid_over(&facts.files), &facts.host.hostname, versions)
    };
    let changes = Changes { restarts: restarts.clone(), ..Changes::default() };
    let is_registered = true;
    let mut upgrade = Upgrade::new(&footing(old), &footing(new), &changes, new.config.apply.drain, is_registered);
    upgrade.switches_program =
        switches.iter().any(|switch| matches!(switch.name, Component::Kubelet | Component::Containerd));
    upgrade
}

/// The notes of the new plan that the old one does not have.
pub fn new_notes(old: &Planned, new: &Planned) -> Vec<Finding> {
    let known: BTreeSet<String> = old.plan.notes.iter().map(|note| without_places(note, &old.config)).collect();
    let is_new = |note: &&Finding| !known.contains(&without_places(note, &new.config));
    new.plan.notes.iter().filter(is_new).cloned().collect()
}

/// A note's summary without the config's file names and line numbers, which differ even if the note is the same.
fn without_places(note: &Finding, config: &Config) -> String {
    let mut summary = note.summary.clone();
    for source in &config.origins.sources {
        let place_start = format!("{source}:");
        let mut pieces = summary.split(&place_start);
        let mut rest = pieces.next().unwrap_or_default().to_owned();
        rest.extend(pieces.map(|after| after.trim_start_matches(|c: char| c == ':' || c.is_ascii_digit())));
        summary = rest;
    }
    summary
}
