//! Says who wins where nodestrap's drop-in and another of kubelet's unit files set the same thing.

use super::{Inputs, labels};
use crate::model::args::{self, Args};
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use crate::model::proxy_env::Environment;
use crate::unit::service::Service;

/// Flags of which no value is lost: nodestrap merges the taints, and kubelet merges the feature gates.
const MERGED_FLAGS: [&str; 2] = ["register-with-taints", "feature-gates"];

/// A finding for each conflict. `service` is kubelet's unit with nodestrap's drop-in in place; `environment` and `args`
/// are what the drop-in gives to kubelet.
pub fn find(inputs: &Inputs, service: &Service, environment: &Environment, args: &[String]) -> Vec<Finding> {
    let drop_in = paths::drop_in(paths::KUBELET);
    let mut conflicts = among_variables(&inputs.unit, service, environment, &drop_in);
    match &service.command {
        Some(command) if command.file != drop_in => conflicts.push(format!(
            "ExecStart is set by {}, which wins over nodestrap's {drop_in}: kubelet gets none of nodestrap's arguments",
            command.file
        )),
        _ => conflicts.extend(among_flags(inputs, &Args::parse(args.to_vec()), &drop_in)),
    }
    conflicts.iter().map(|text| Code::SettingOverridden.found(text)).collect()
}

/// Compares the planned variables with those of the service before and after the drop-in is added.
fn among_variables(before: &Service, after: &Service, planned: &Environment, drop_in: &str) -> Vec<String> {
    let mut conflicts = Vec::new();
    for (name, value) in planned {
        let Some(winner) = after.environment.get(name) else {
            conflicts.push(format!(
                "{name} is cleared by an empty Environment= in a drop-in after nodestrap's {drop_in}, which wins"
            ));
            continue;
        };
        if winner.value != *value {
            conflicts.push(format!("{name} is set by {}, which wins over nodestrap's {drop_in}", winner.file));
        } else if let Some(loser) = before.environment.get(name)
            && loser.value != *value
        {
            conflicts.push(format!("{name} is also set by {}; nodestrap's {drop_in} wins", loser.file));
        }
    }
    // kubelet-wrapper reads the URL and the tag only if it is not given the whole name.
    if planned.contains_key("KUBELET_IMAGE_URL")
        && let Some(image) = after.environment.get("KUBELET_IMAGE")
        && !image.value.is_empty()
    {
        conflicts.push(format!(
            "KUBELET_IMAGE is set by {}, which wins over nodestrap's KUBELET_IMAGE_URL and KUBELET_IMAGE_TAG",
            image.file
        ));
    }
    conflicts
}

/// The unit's flags and labels to which the planned arguments, which come later, give another value.
fn among_flags(inputs: &Inputs, planned: &Args, drop_in: &str) -> Vec<String> {
    let planned_labels = labels::in_flags(planned);
    let unit_words = inputs.unit.arguments();

    let mut conflicts = Vec::new();
    for flag in &inputs.unit_args.flags {
        let name = flag.name.as_str();
        // A flag without a value is a switch that is on.
        let unit_value = flag.value.as_deref().unwrap_or("true");
        let file = &unit_words[flag.index].file;
        if name == labels::FLAG {
            // kubelet merges the labels of all such flags, so only a key with two values is a conflict.
            for (key, value) in args::items(unit_value).map(split_label) {
                if planned_labels.get(key).is_some_and(|planned_value| planned_value != value) {
                    conflicts.push(format!("the label {key} is also set by {file}; nodestrap's {drop_in} wins"));
                }
            }
        } else if !MERGED_FLAGS.contains(&name)
            && planned.all(name).last().is_some_and(|planned_value| planned_value != unit_value)
        {
            conflicts.push(format!("--{name} is also set by {file}; nodestrap's {drop_in} wins"));
        }
    }
    conflicts
}

/// The key and the value of `key=value`, or of a bare key.
fn split_label(label: &str) -> (&str, &str) {
    label.split_once('=').unwrap_or((label, ""))
}
