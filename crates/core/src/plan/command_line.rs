//! The end of kubelet's command line: who the node is, the user's arguments and the taints. Also the check
//! of the whole command line.

use super::flags::{self, Refusal, Word};
use super::node::{self, Node};
use super::{Fragment, Inputs};
use crate::model::finding::{Code, Finding};
use crate::model::label::{self, Taint};
use crate::model::{args, json};
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

const TAINTS_FLAG: &str = "register-with-taints";

/// The flags that give the node its name, address, provider ID and labels.
pub fn plan_identity(node: &Node) -> Fragment {
    let mut fragment = Fragment::default();
    if let Some(name) = &node.name {
        fragment.add_flag("hostname-override", name);
    }
    if let Some(ip) = &node.ip {
        fragment.add_flag("node-ip", ip);
    }
    if let Some(provider_id) = &node.provider_id {
        fragment.add_flag("provider-id", provider_id);
    }
    if !node.labels.is_empty() {
        let labels: Vec<String> = node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        fragment.add_flag("node-labels", labels.join(","));
    }
    fragment
}

/// The user's arguments, which follow nodestrap's so that they win, and then the taints.
pub fn plan_last_arguments(inputs: &Inputs, node: &Node, settings: &Value) -> Fragment {
    let mut fragment = Fragment::default();
    fragment.kubelet.args.clone_from(&inputs.config.kubelet.args);
    // The flag with all the taints comes last, because kubelet keeps only the last flag of that name.
    if let Some(taints) = merged_taints(inputs, &node.taints, settings) {
        fragment.add_flag(TAINTS_FLAG, taints);
    }
    fragment
}

/// The taints of kubelet's config file, its unit, `kubelet.args` and `[node]`, as the value of one flag.
/// None if `[node]` has no taints and at most one other source has any: kubelet then loses no taint without the flag.
fn merged_taints(inputs: &Inputs, node_taints: &[Taint], settings: &Value) -> Option<String> {
    let in_file = json::items(&settings["registerWithTaints"]);
    let mut sources: Vec<Vec<Taint>> =
        vec![in_file.iter().filter_map(|taint| Taint::deserialize(taint).ok()).collect()];
    let flag_values = inputs.unit_args.last(TAINTS_FLAG).into_iter().chain(inputs.user_args.all(TAINTS_FLAG));
    for value in flag_values {
        sources.push(args::items(value).filter_map(|taint| taint.parse().ok()).collect());
    }
    sources.retain(|taints| !taints.is_empty());
    if node_taints.is_empty() && sources.len() < 2 {
        return None;
    }

    let mut merged = Vec::new();
    for taint in sources.iter().flatten().chain(node_taints) {
        node::add_taint(&mut merged, taint.clone());
    }
    let texts: Vec<String> = merged.iter().map(Taint::to_string).collect();
    Some(texts.join(","))
}

/// Checks the unit's arguments, those that nodestrap has planned, and the user's. Returns the warnings.
pub fn check(inputs: &Inputs, planned_args: &[String]) -> Result<Vec<Finding>> {
    let config = inputs.config;
    let mut notes = check_unit_arguments(inputs)?;

    let planned_words = planned_args.iter().map(|text| Word::new(text, "nodestrap's own arguments")).collect();
    // Each group is checked alone, so that its first word cannot pass as the value of the flag before it.
    for words in [planned_words, flags::user_words(config)] {
        let warnings = flags::check(&words, Some(inputs.minor)).map_err(Refusal::into_error)?;
        notes.extend(warnings);
    }

    if config.cluster.is_some()
        && let Some(flag) = inputs.user_args.flags.iter().find(|flag| flag.name == "config")
    {
        let why = "with [cluster], kubelet's config file is nodestrap's; put the fields in kubelet.config";
        return Err(config.wrong(&format!("kubelet.args[{}]", flag.index), why));
    }
    if config.node.labels.contains_key(label::LIFECYCLE) && inputs.facts.instance.is_some() {
        let text = format!("the label {} in node.labels has no effect: on AWS it says what EC2 says", label::LIFECYCLE);
        notes.push(Code::PlanNote.found(text));
    }
    Ok(notes)
}

/// Checks the arguments that kubelet's unit already gives.
fn check_unit_arguments(inputs: &Inputs) -> Result<Vec<Finding>> {
    let mut words = Vec::new();
    if inputs.unit_args_reach_kubelet() {
        words.extend(inputs.unit.arguments().iter().map(|argument| Word::new(&argument.value, &argument.file)));
    }

    // A specifier, or an environment file that is made at boot, may yet supply what seems to be wrong with the
    // unit's words. Neither can bring back a flag that kubelet has removed.
    let has_specifier = words.iter().any(|word| word.text.contains('%'));
    // systemd's prefix `-` marks an environment file as optional.
    let is_required_and_absent = |path: &String| !path.starts_with('-') && !inputs.facts.files.contains_key(path);
    let is_incomplete = has_specifier || inputs.unit.environment_files.iter().any(is_required_and_absent);
    match flags::check(&words, Some(inputs.minor)) {
        Ok(notes) => Ok(notes),
        Err(Refusal::Invalid(message)) if is_incomplete => Ok(vec![Code::PlanNote.found(message)]),
        Err(refusal) => Err(refusal.into_error()),
    }
}
