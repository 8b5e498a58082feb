//! The labels that nodestrap gives to kubelet, and that the agent then keeps on the Node.

use super::Runtime;
use super::drop_in::ARGUMENT_SEPARATOR;
use super::node::Node;
use crate::model::args::{self, Args};
use crate::model::finding::{Code, Finding, Severity};
use crate::model::{label, paths};
use crate::unit::words;
use std::collections::BTreeMap;

pub const FLAG: &str = "node-labels";

pub type Labels = BTreeMap<String, String>;

/// The labels of all `--node-labels` flags. kubelet merges them by key, and the last value wins.
pub fn in_flags(args: &Args) -> Labels {
    let items = args.all(FLAG).flat_map(args::items);
    let pairs = items.map(|item| item.split_once('=').unwrap_or((item, "")));
    pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).collect()
}

/// The flag's value for these labels.
pub fn flag_value(labels: &Labels) -> String {
    let items: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    items.join(",")
}

/// Gives each of the node's labels the value that kubelet will register, so that the agent never undoes a value that
/// the user gave by a flag. kubelet's unit wins over nodestrap's own labels, and `kubelet.args` wins over all.
pub fn yield_to_flags(node: &mut Node, unit_args: &Args, user_args: &Args) {
    let in_unit = in_flags(unit_args);
    let in_user_args = in_flags(user_args);
    for (key, value) in &mut node.labels {
        if node.automatic_labels.contains(key)
            && let Some(unit_value) = in_unit.get(key)
        {
            value.clone_from(unit_value);
        }
        if let Some(user_value) = in_user_args.get(key) {
            value.clone_from(user_value);
        }
    }
}

/// Says so if the user's value stands in the place of the `lifecycle` that the cloud tells.
pub fn lifecycle_note(node: &Node, lifecycle: &str) -> Option<Finding> {
    let value = node.labels.get(label::LIFECYCLE)?;
    if value == lifecycle {
        return None;
    }
    let text =
        format!("the label {} keeps your value {value:?}, though this instance is {lifecycle}", label::LIFECYCLE);
    Some(Code::PlanNote.found(text).severity(Severity::Info))
}

/// Whether `path` is kubelet's drop-in, and nodestrap's labels are all that differs between its contents in the
/// generation `old` and in `new`. kubelet reads its labels only to create the Node, so a restart would not apply them.
pub fn is_only_difference(path: &str, before: &[u8], old: &Runtime, after: &[u8], new: &Runtime) -> bool {
    path == paths::drop_in(paths::KUBELET) && without_labels(before, &old.labels) == without_labels(after, &new.labels)
}

/// The text of kubelet's drop-in without the argument that gives these labels.
fn without_labels(drop_in: &[u8], labels: &Labels) -> String {
    let text = String::from_utf8_lossy(drop_in);
    if labels.is_empty() {
        return text.into_owned();
    }
    // No label holds a `$`, so it makes no difference here whether systemd expands variables.
    let expands_variables = true;
    let argument = words::argument(&format!("--{FLAG}={}", flag_value(labels)), expands_variables);
    text.replacen(&format!("{ARGUMENT_SEPARATOR}{argument}"), "", 1)
}
