//! Keeps strangers out of a kubelet whose unit is nodestrap's.
//!
//! Without a config file kubelet admits anonymous callers, allows them everything, and opens a read-only port. With a
//! file its defaults are the opposite, so only a kubelet that has none needs flags.

use super::{Fragment, Inputs, flags, setting};
use crate::model::args::Args;
use crate::model::finding::{Code, Finding};
use serde_json::Value;

const NO_STRANGERS: [(&str, &str); 2] = [("anonymous-auth", "false"), ("read-only-port", "0")];
/// These have the API server decide who may call kubelet.
const ASK_THE_CLUSTER: [(&str, &str); 2] =
    [("authentication-token-webhook", "true"), ("authorization-mode", "Webhook")];
const NO_WORK_REMEDY: &str = "Add [cluster], or install kubeadm's packages and apply again.";

/// Plans the flags for a unit that nodestrap writes without `[cluster]`. `config_args` are the arguments that bring
/// nodestrap's config file to kubelet, if it writes one.
pub fn plan(inputs: &Inputs, config_args: &[String]) -> Fragment {
    let mut fragment = Fragment::default();
    let args = inputs.args_with(config_args);
    let has_config_file = flags::accepts(inputs.minor, "config") && args.last("config").is_some();
    if inputs.unit.exists || inputs.config.cluster.is_some() || has_config_file {
        return fragment;
    }

    let mut closing_flags = NO_STRANGERS.to_vec();
    let is_standalone = args.last("kubeconfig").is_none() && runs_static_pods(&args, &Value::Null);
    if is_standalone {
        // With no API server to ask, kubelet cannot authorise anyone, so it serves nobody.
        closing_flags.push(("enable-server", "false"));
    } else {
        closing_flags.extend(ASK_THE_CLUSTER);
    }
    for (name, value) in closing_flags {
        if inputs.user_args.last(name).is_none() {
            fragment.add_flag(name, value);
        }
    }
    if args.last("kubeconfig").is_some() && args.last("client-ca-file").is_none() {
        fragment.add_note(
            "kubelet admits no anonymous caller, so `kubectl logs` and `exec` need the cluster's CA; add \
             --client-ca-file to kubelet.args",
        );
    }
    fragment
}

/// Whether kubelet's unit is nodestrap's, and gives kubelet neither a cluster nor static pods. Such a kubelet has no
/// API server to ask who may call it, and exits. `args` and `settings` are those that it will end up with.
pub fn has_no_work(inputs: &Inputs, args: &Args, settings: &Value) -> bool {
    !inputs.unit.exists && args.last("kubeconfig").is_none() && !runs_static_pods(args, settings)
}

pub fn no_work_warning() -> Finding {
    let summary = "the machine has no kubelet.service, and the one that nodestrap writes has no cluster to join";
    Code::PlanNote.found(summary).remedy(NO_WORK_REMEDY)
}

/// The last word of an apply that leaves kubelet stopped because it has no work.
pub fn awaits_cluster() -> Finding {
    Code::AwaitingJoin.found("The node is prepared, and kubelet has no cluster to join.").remedy(NO_WORK_REMEDY)
}

fn runs_static_pods(args: &Args, settings: &Value) -> bool {
    setting(args, settings, "pod-manifest-path", "staticPodPath").is_some()
        || setting(args, settings, "manifest-url", "staticPodURL").is_some()
}

/// A warning if the user's own settings open a kubelet that nodestrap would have closed. `loaded` is kubelet's whole
/// configuration, with its defaults and flags.
pub fn opened_warning(inputs: &Inputs, loaded: &Value) -> Option<Finding> {
    let is_closed_by_default = !inputs.unit.exists || inputs.config.cluster.is_some();
    let is_open = loaded["enableServer"] != false
        && loaded["authentication"]["anonymous"]["enabled"] == true
        && loaded["authorization"]["mode"] == "AlwaysAllow";
    if !is_closed_by_default || !is_open {
        return None;
    }
    let summary = "these settings let anyone who reaches kubelet's port run commands in its pods";
    Some(Code::PlanNote.found(summary).remedy("Switch anonymous authentication off, or authorise by Webhook."))
}
