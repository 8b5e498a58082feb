//! Loads the machine's files and the planned ones as kubelet will, and refuses what it would exit on.

use super::outlook::Outlook;
use super::{Inputs, access};
use crate::config::{Config, layer};
use crate::kubelet::{self, Kind, Loaded, Origin, Problem, Source};
use crate::model::error::bad;
use crate::model::fault::Faults;
use crate::model::finding::{Code, Finding};
use crate::model::secret::MASK;
use crate::model::{json, paths};
use crate::unit::{self, specifiers};
use anyhow::Result;
use serde_json::Value;
use std::path::Path;

/// Stands for the file that `kubeadm join` will write, so that the user's fields can be judged before it exists.
const EMPTY_CONFIG: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

/// What comes of a start of kubelet that nothing is known to stop.
pub struct Startup {
    /// kubelet's whole configuration, with its defaults and flags. None where a part of it cannot be known yet.
    pub config: Option<Value>,
    pub notes: Vec<Finding>,
}

/// Judges kubelet's start. Where the plan does not see all that kubelet will, what seems fatal is only a warning.
pub fn check(inputs: &Inputs, outlook: &Outlook) -> Result<Startup> {
    let missing_file = outlook.args.last("config").filter(|path| !outlook.files.contains_key(*path));
    let loaded = match missing_file {
        Some(path) if outlook.awaits_join => {
            let mut files = outlook.files.clone();
            files.insert(path.to_owned(), EMPTY_CONFIG.to_owned());
            kubelet::load(inputs.minor, &outlook.words, &files)
        }
        _ => kubelet::load(inputs.minor, &outlook.words, &outlook.files),
    };
    let sees_files = sees_files(inputs, outlook, &loaded);
    let is_certain = sees_files && missing_file.is_none() && sees_command(inputs, outlook);

    let mut notes = Vec::new();
    let mut faults = Faults::default();
    for problem in &loaded.problems {
        let text = describe(inputs, problem);
        match problem.kind {
            // The command line has been checked by itself, with the same tables.
            Kind::RemovedFlag | Kind::MissingFile => {}
            Kind::BadFlag if !is_certain => {}
            Kind::Warning if !is_about_given_field(inputs, problem) => {}
            Kind::Warning => notes.push(Code::PlanNote.found(text)),
            Kind::Checkpoint if missing_file.is_some() => {}
            // The config may be right, and the remedy is on the machine.
            Kind::Checkpoint if is_certain => notes.push(Code::CheckpointStale.found(text)),
            // No flag can mend a file that does not parse.
            Kind::BadFile if sees_files => faults.add(bad!("{text}")),
            Kind::BadFlag | Kind::Rule if is_certain => faults.add(bad!("{text}")),
            Kind::BadFlag | Kind::BadFile | Kind::Rule | Kind::Checkpoint => notes.push(Code::PlanNote.found(text)),
        }
    }
    faults.into_result()?;

    // With `--root`, the count may be that of the machine that builds the image, so this is left to a note.
    if let Some(problem) = kubelet::check_cpus(&loaded, inputs.facts.host.cpus) {
        notes.push(Code::KubeletConfigValue.found(describe(inputs, &problem)));
    }
    notes.extend(overridden_fields(inputs, &loaded));
    notes.extend(unread_drop_ins(inputs, outlook, &loaded));
    notes.extend(unseen_files(inputs, outlook));
    if missing_file.is_none() {
        notes.extend(access::opened_warning(inputs, &loaded.config));
    }
    Ok(Startup { config: is_certain.then_some(loaded.config), notes })
}

/// A problem's message, which names the config's key in place of a file that nodestrap would write from it.
pub fn describe(inputs: &Inputs, problem: &Problem) -> String {
    problem.describe(|source| config_key(inputs, source).map(|key| inputs.config.at(&key)))
}

/// Whether the plan has kubelet's files whole, and can read them as this kubelet will.
fn sees_files(inputs: &Inputs, outlook: &Outlook, loaded: &Loaded) -> bool {
    let facts = inputs.facts;
    let has_unreadable_file = facts.unreadable.iter().any(|path| bears_on_kubelet(outlook, path));
    // Recorded facts have their secrets masked, which may change the type of a value.
    let has_masked_file =
        loaded.files.iter().filter_map(|path| outlook.files.get(path)).any(|text| text.contains(MASK));
    // A node that works without a known version must not be refused for the rules of one that was only assumed.
    let runs_unknown_version = inputs.version.is_none() && facts.applied.is_some();
    !(has_unreadable_file || has_masked_file || runs_unknown_version)
}

/// Whether the plan has every argument that kubelet will get.
fn sees_command(inputs: &Inputs, outlook: &Outlook) -> bool {
    !inputs.is_unit_incomplete() && !may_add_arguments(inputs, outlook)
}

/// Whether kubelet's command line or settings come in part from this file or directory.
fn bears_on_kubelet(outlook: &Outlook, path: &str) -> bool {
    let is_in_config_dir =
        outlook.args.last("config-dir").is_some_and(|directory| Path::new(path).starts_with(directory));
    let mut environment_files = outlook.service.environment_files.iter();
    let is_environment_file = environment_files.any(|pattern| unit::matches(pattern.trim_start_matches('-'), path));
    is_in_config_dir || is_environment_file || path.contains(paths::KUBELET)
}

/// Whether the unit starts kubelet through a program of the machine's, such as a script, that may add flags of its own.
fn may_add_arguments(inputs: &Inputs, outlook: &Outlook) -> bool {
    let Some(command) = &outlook.service.command else { return false };
    let is_known_launcher =
        !inputs.config.kubelet.launcher.is_binary() && command.file == paths::drop_in(paths::KUBELET);
    let program = outlook.service.program().unwrap_or_default();
    // kubelet's own file may carry its version, as in `kubelet-1.34`.
    let name = paths::file_name(&program).trim_end_matches(|c: char| c.is_ascii_digit() || "-_.v".contains(c));
    !is_known_launcher && name != "kubelet"
}

/// Whether a path is that of the config file or the drop-in that nodestrap writes for kubelet.
fn is_own_file(inputs: &Inputs, path: &str) -> bool {
    let is_own_config =
        path == paths::KUBELET_CONFIG && (inputs.config.cluster.is_some() || inputs.given_flag("config").is_none());
    is_own_config || paths::file_name(path) == paths::DROP_IN_NAME
}

/// Whether a warning is about a config file's contents that someone other than nodestrap chose.
fn is_about_given_field(inputs: &Inputs, problem: &Problem) -> bool {
    problem.sources.iter().any(|source| match &source.origin {
        Origin::File(path) => !is_own_file(inputs, path) || config_key(inputs, source).is_some(),
        Origin::Flag { .. } | Origin::Default => false,
    })
}

/// The key of nodestrap's config that set a field, if one did.
fn config_key(inputs: &Inputs, source: &Source) -> Option<String> {
    let Origin::File(path) = &source.origin else { return None };
    let top_field = source.field.split(['.', '[']).next()?;
    let is_users = is_own_file(inputs, path) && inputs.config.kubelet.config.contains_key(top_field);
    is_users.then(|| format!("kubelet.config.{}", source.field))
}

/// A finding for each field of `kubelet.config` to which a later file, or a flag, gives another value.
fn overridden_fields(inputs: &Inputs, loaded: &Loaded) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, wanted) in user_fields(inputs.config) {
        let (winner, in_force) = match loaded.origin(&path.join(".")) {
            Origin::File(file) if !is_own_file(inputs, &file) => (file, &loaded.written),
            // The flag for taints carries those of the files too.
            Origin::Flag { name, .. } if name == super::taints::FLAG => continue,
            Origin::Flag { name, origin } => (format!("--{name} in {origin}"), &loaded.config),
            Origin::File(_) | Origin::Default => continue,
        };
        if json::get(in_force, &path) != wanted {
            let key = path.iter().fold("kubelet.config".to_owned(), |key, name| layer::join(&key, name));
            findings.push(Code::SettingOverridden.found(format!("{key} is also set by {winner}, which wins")));
        }
    }
    findings
}

/// Each value of `kubelet.config` that is no table, with the names that lead to it.
fn user_fields(config: &Config) -> Vec<(Vec<&str>, &Value)> {
    let mut pending: Vec<_> = config.kubelet.config.iter().map(|(name, value)| (vec![name.as_str()], value)).collect();
    let mut fields = Vec::new();
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Object(table) => {
                pending.extend(table.iter().map(|(name, item)| ([&path[..], &[name.as_str()]].concat(), item)));
            }
            _ => fields.push((path, value)),
        }
    }
    fields.reverse();
    fields
}

/// A warning for each drop-in beside nodestrap's config file that kubelet is not told to read.
fn unread_drop_ins(inputs: &Inputs, outlook: &Outlook, loaded: &Loaded) -> Vec<Finding> {
    if outlook.args.last("config") != Some(paths::KUBELET_CONFIG) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for path in kubelet::drop_ins(paths::KUBELET_CONFIG_DIR, &inputs.facts.files) {
        if !is_own_file(inputs, path) && !loaded.files.iter().any(|read| read == path) {
            let remedy = format!(
                "Move its fields to kubelet.config, or add --config-dir={} to kubelet.args.",
                paths::KUBELET_CONFIG_DIR
            );
            findings.push(Code::PlanNote.found(format!("kubelet does not read {path}")).remedy(remedy));
        }
    }
    findings
}

/// Warnings about config files that kubelet is told to read, and that the plan cannot see.
fn unseen_files(inputs: &Inputs, outlook: &Outlook) -> Vec<Finding> {
    let mut findings = Vec::new();
    for flag in ["config", "config-dir"] {
        let Some(path) = outlook.args.last(flag) else { continue };
        if specifiers::has_unresolved(path) {
            let summary = format!(
                "nodestrap cannot fill in the specifier in --{flag}={path}, so it neither checks those settings nor \
                 keeps taints among them"
            );
            findings.push(Code::PlanNote.found(summary).remedy("Write the path out in kubelet's unit."));
        } else if inputs.facts.missing_directories.contains(path) && kubelet::drop_ins(path, &outlook.files).is_empty()
        {
            // The unit may make the directory just before it starts kubelet.
            let summary = format!("{path} does not exist, and kubelet exits if its --{flag} is missing when it starts");
            findings.push(Code::PlanNote.found(summary).remedy("Create the directory."));
        }
    }
    findings
}
