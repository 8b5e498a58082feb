//! The end of kubelet's command line: who the node is, the user's arguments and the taints. Also the check
//! of the whole command line.

use super::flags::{self, Refusal, Word};
use super::node::Node;
use super::{Fragment, Inputs, labels, taints};
use crate::config::Config;
use crate::model::args::Args;
use crate::model::fault::Faults;
use crate::model::finding::{Code, Finding};
use crate::model::secret;
use anyhow::Result;
use serde_json::Value;

/// What messages call the place of the arguments that nodestrap adds by itself.
pub const OWN_ARGUMENTS: &str = "nodestrap's own arguments";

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
        fragment.add_flag(labels::FLAG, labels::flag_value(&node.labels));
    }
    fragment
}

/// The user's arguments, which follow nodestrap's so that they win, and then the taints.
pub fn plan_last_arguments(inputs: &Inputs, node: &Node, settings: &Value) -> Fragment {
    let mut fragment = Fragment::default();
    fragment.kubelet.args.clone_from(&inputs.config.kubelet.args);
    // The flag with all the taints comes last, because kubelet keeps only the last flag of that name.
    if let Some(merged) = taints::merged(inputs, &node.taints, settings) {
        fragment.add_flag(taints::FLAG, taints::flag_value(&merged));
    }
    fragment
}

/// Checks the unit's arguments, those that nodestrap has planned, and the user's. Returns the warnings.
pub fn check(inputs: &Inputs, planned_args: &[String]) -> Result<Vec<Finding>> {
    let mut notes = check_unit_arguments(inputs)?;

    // Each group is checked alone, so that its first word cannot pass as the value of the flag before it.
    let planned_words: Vec<Word> = planned_args.iter().map(|text| Word::new(text, OWN_ARGUMENTS)).collect();
    notes.extend(flags::check(&planned_words, Some(inputs.minor)).map_err(Refusal::into_error)?);
    notes.extend(check_user_arguments(inputs.config, Some(inputs.minor))?);
    Ok(notes)
}

/// Refuses all that is wrong with `kubelet.args`, and returns the warnings. `minor` is kubelet's, where it is known.
pub fn check_user_arguments(config: &Config, minor: Option<u32>) -> Result<Vec<Finding>> {
    let mut faults = Faults::default();
    let (refusals, mut notes) = flags::check_all(&flags::user_words(config), minor);
    for refusal in refusals {
        faults.add(refusal.into_error());
    }
    let user_args = Args::parse(config.kubelet.args.clone());
    if config.cluster.is_some()
        && let Some(flag) = user_args.flags.iter().find(|flag| flag.name == "config")
    {
        let why = "with [cluster], kubelet's config file is nodestrap's; put the fields in kubelet.config";
        faults.add(config.wrong(&format!("kubelet.args[{}]", flag.index), why));
    }
    faults.into_result()?;

    for (index, argument) in config.kubelet.args.iter().enumerate() {
        if secret::redact(argument) != *argument {
            let place = config.at(&format!("kubelet.args[{index}]"));
            let summary = format!("{place} holds a secret, which `ps` and `systemctl show` print for any user");
            notes.push(Code::PlanNote.found(summary).remedy("Give the setting in kubelet.config instead."));
        }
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
    match flags::check(&words, Some(inputs.minor)) {
        Ok(notes) => Ok(notes),
        Err(Refusal::Invalid(message)) if inputs.is_unit_incomplete() => Ok(vec![Code::PlanNote.found(message)]),
        Err(refusal) => Err(refusal.into_error()),
    }
}
