//! The taints with which kubelet registers. It applies them only when it creates the Node, and may not change them.

use super::{Inputs, Runtime, effective_config};
use crate::config::Cluster;
use crate::model::args::{self, Args};
use crate::model::finding::{Code, Finding};
use crate::model::label::Taint;
use crate::model::{json, paths};
use crate::unit::service::Service;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

pub const FLAG: &str = "register-with-taints";

/// What tells a taint from the others on its Node.
fn identity(taint: &Taint) -> (String, String) {
    (taint.key.clone(), taint.effect.clone())
}

/// The taints with each pair of key and effect only once: in its first place, and with its last value.
pub fn distinct(taints: impl IntoIterator<Item = Taint>) -> Vec<Taint> {
    let mut places = BTreeMap::new();
    let mut distinct = Vec::new();
    for taint in taints {
        let place = *places.entry(identity(&taint)).or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some(earlier) => *earlier = taint,
            None => distinct.push(taint),
        }
    }
    distinct
}

fn in_file(settings: &Value) -> Vec<Taint> {
    json::items(&settings["registerWithTaints"]).iter().filter_map(|taint| Taint::deserialize(taint).ok()).collect()
}

fn in_flag(value: &str) -> Vec<Taint> {
    args::items(value).filter_map(|taint| taint.parse().ok()).collect()
}

/// The flag's value for these taints.
pub fn flag_value(taints: &[Taint]) -> String {
    let texts: Vec<String> = taints.iter().map(Taint::to_string).collect();
    texts.join(",")
}

/// The taints of a kubelet with these arguments and this KubeletConfiguration. The last flag replaces all others.
pub fn in_force(args: &Args, settings: &Value) -> Vec<Taint> {
    args.all(FLAG).last().map_or_else(|| in_file(settings), in_flag)
}

/// The taints of kubelet's config file, its unit, `kubelet.args` and `[node]`, to be given by one flag.
/// None if `[node]` has no taints and at most one other source has any: kubelet then loses no taint without the flag.
pub(super) fn merged(inputs: &Inputs, node_taints: &[Taint], settings: &Value) -> Option<Vec<Taint>> {
    let flag_values = inputs.unit_args.last(FLAG).into_iter().chain(inputs.user_args.all(FLAG));
    let mut sources = vec![in_file(settings)];
    sources.extend(flag_values.map(in_flag));
    sources.retain(|taints| !taints.is_empty());
    if node_taints.is_empty() && sources.len() < 2 {
        return None;
    }
    Some(distinct(sources.into_iter().flatten().chain(node_taints.iter().cloned())))
}

/// The `kubectl taint` commands that take a Node from the taints `have` to the taints `want`.
pub fn commands(node_name: &str, have: &[Taint], want: &[Taint]) -> Vec<String> {
    let had: BTreeMap<_, _> = have.iter().map(|taint| (identity(taint), taint)).collect();
    let wanted: BTreeMap<_, _> = want.iter().map(|taint| (identity(taint), taint)).collect();
    let to_set = want.iter().filter(|taint| had.get(&identity(taint)) != Some(taint));
    let to_remove = have.iter().filter(|taint| !wanted.contains_key(&identity(taint)));

    let settings: Vec<String> = to_set.map(Taint::to_string).collect();
    let removals: Vec<String> = to_remove.map(|taint| format!("{}:{}-", taint.key, taint.effect)).collect();
    let mut commands = Vec::new();
    if !settings.is_empty() {
        commands.push(format!("kubectl taint node {node_name} {} --overwrite", settings.join(" ")));
    }
    if !removals.is_empty() {
        commands.push(format!("kubectl taint node {node_name} {}", removals.join(" ")));
    }
    commands
}

/// A warning if the node has registered with other taints than those of the `planned` runtime.
pub(super) fn change_warning(inputs: &Inputs, planned: &Runtime) -> Option<Finding> {
    if !has_registered(inputs) {
        return None;
    }
    let registered = match &inputs.facts.applied {
        Some(applied) => applied.taints.clone()?,
        None => before_nodestrap(inputs),
    };
    let commands = commands(&planned.name, &registered, planned.taints.as_ref()?);
    if commands.is_empty() {
        return None;
    }
    let summary = "the taints differ from those that kubelet registered with, and a node cannot change its own taints";
    let remedy = format!("As an administrator of the cluster, run `{}`.", commands.join("` and `"));
    Some(Code::TaintsDiffer.found(summary).remedy(remedy))
}

/// Whether kubelet has had credentials to register with.
fn has_registered(inputs: &Inputs) -> bool {
    let Inputs { config, facts, .. } = *inputs;
    let has_ready_kubeconfig = config.cluster.as_ref().and_then(Cluster::kubeconfig).is_some();
    let has_run_with_it = has_ready_kubeconfig && facts.applied.is_some();
    facts.credentials.kubeconfig || facts.credentials.certificate.is_some() || has_run_with_it
}

/// The taints that the machine's own files give to kubelet.
fn before_nodestrap(inputs: &Inputs) -> Vec<Taint> {
    let facts = inputs.facts;
    let args = Service::merge_on_host(paths::KUBELET, &facts.files, &facts.host.hostname).args();
    in_force(&args, &effective_config(&args, &facts.files))
}

/// A warning for a node with taints that is yet to be joined. nodestrap can merge only the taints that it sees now.
pub(super) fn later_join_warning(node_taints: &[Taint]) -> Option<Finding> {
    if node_taints.is_empty() {
        return None;
    }
    let text = "taints given to a later `kubeadm join` lose to nodestrap's; put them in node.taints too";
    Some(Code::PlanNote.found(text))
}
