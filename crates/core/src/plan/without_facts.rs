//! What can be said of a config away from any machine.

use super::flags::{self, Word};
use super::{Inputs, command_line, fields, kubelet_config, node, size, startup, version};
use crate::cloud;
use crate::components::{ARCHITECTURES, Component, Wanted};
use crate::config::{Config, Hashes, Supply, Trust};
use crate::kubelet::{self, Kind};
use crate::model::fault::Faults;
use crate::model::finding::{Code, Finding};
use anyhow::Result;

/// When to check kubelet's flags and reserved labels, which depend on its version, if the config does not name one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VersionChecks {
    /// No plan follows, so refuse now what every recent kubelet refuses.
    Now,
    /// A plan follows, and will check the flags and labels against the installed kubelet.
    LeftToPlan,
}

/// Refuses what can be refused without facts about a machine, and returns the warnings.
pub fn check_without_facts(config: &Config, version_checks: VersionChecks) -> Result<Vec<Finding>> {
    /// A version so old that it accepts every label.
    const LENIENT_MINOR: u32 = 0;

    let mut notes = loading_warnings(config);
    let mut faults = Faults::default();
    let minor = config.kubelet_version().map(|version| version.minor);
    let judges_versions = version_checks == VersionChecks::Now || minor.is_some();
    if judges_versions {
        notes.extend(faults.check(command_line::check_user_arguments(config, minor)).unwrap_or_default());
    }
    notes.extend(faults.check(fields::check(config)).unwrap_or_default());

    let minor_for_labels = if judges_versions { minor } else { Some(LENIENT_MINOR) };
    // Describing a made-up node of each kind checks all of `[node]`: its placeholders, labels and taints.
    for lifecycle in ["spot", "on-demand"] {
        if let Some(node) = faults.check(node::describe(config, &node::example_facts(lifecycle), minor_for_labels)) {
            faults.check(size::check_node(config, &node));
        }
    }
    faults.check(size::check_arguments(config, &config.kubelet.args));
    faults.check(size::check_variables(config));
    faults.check(cloud::check_machine_fields(config));
    faults.check(check_components(config));
    faults.into_result()?;

    if version_checks == VersionChecks::Now {
        // What keeps the made-up node from being planned says nothing about a real one.
        notes.extend(broken_rules(config).unwrap_or_default());
    }
    Ok(notes)
}

/// Refuses a component that is pinned for no architecture, and a pair of them that cannot work together.
fn check_components(config: &Config) -> Result<()> {
    let mut faults = Faults::default();
    for choice in config.components.choices.values() {
        let pinned_arch = match &choice.supply {
            Supply::File { hashes: Hashes::ByArch(hashes), .. } => hashes.keys().next().copied(),
            _ => None,
        };
        faults.check(Wanted::of(config, choice, pinned_arch.unwrap_or(ARCHITECTURES[0])));
    }
    let version_of = |component| config.components.version_of(component);
    if let (Some(kubelet), Some(containerd)) = (version_of(Component::Kubelet), version_of(Component::Containerd)) {
        faults.check(version::check_components(config, kubelet, containerd));
    }
    faults.into_result()
}

/// The warnings that came up while the config's sources were read.
pub fn loading_warnings(config: &Config) -> Vec<Finding> {
    config.origins.warnings.iter().map(|warning| Code::PlanNote.found(warning)).collect()
}

/// kubelet's rules that the settings break on a made-up node. They are only warnings, since a real machine's unit may
/// have a flag that mends them. Without `[cluster]` there are none, as most of the settings are then the machine's.
fn broken_rules(config: &Config) -> Result<Vec<Finding>> {
    let Some(cluster) = &config.cluster else { return Ok(Vec::new()) };
    let mut facts = node::example_facts("on-demand");
    // The files that the config names are on the node, out of this check's reach.
    if let Some(Trust::File(path)) = cluster.trust() {
        facts.unreadable.insert(path.clone());
    }
    facts.unreadable.extend(cluster.kubeconfig().map(String::from));

    let inputs = Inputs::new(config, &facts)?;
    let node = node::describe(config, &facts, Some(inputs.minor))?;
    let planned = kubelet_config::plan(&inputs, &node)?.fragment;
    let mut words: Vec<Word> =
        planned.kubelet.args.iter().map(|text| Word::new(text, command_line::OWN_ARGUMENTS)).collect();
    words.extend(flags::user_words(config));

    let mut findings = Vec::new();
    for problem in kubelet::load(inputs.minor, &words, &planned.laid_over(&facts.files)).problems {
        // Which gates exist differs so much between versions that they are judged only for a known one.
        let is_about_gates = problem.sources.iter().any(|source| source.field.starts_with("featureGates"));
        if problem.kind == Kind::Rule && (inputs.version.is_some() || !is_about_gates) {
            findings.push(Code::PlanNote.found(startup::describe(&inputs, &problem)));
        }
    }
    Ok(findings)
}
