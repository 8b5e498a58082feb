//! Names a call of `bootstrap.sh`, with which older EKS images joined, and gives the NodeConfig that would replace it.

use super::shell;
use crate::config::layer::Layer;
use crate::model::json;
use crate::unit::words;
use serde_json::{Value, json};

const DIRECTORY: &str = "/etc/eks";
const SCRIPT: &str = "bootstrap.sh";

/// Words that may stand before a program that is run, beside options and assignments. `-` starts an item of `runcmd`.
const LAUNCHERS: [&str; 11] = ["sudo", "env", "exec", "bash", "sh", "/bin/bash", "/bin/sh", "if", "then", "do", "-"];

/// The fields of `spec.cluster` that a NodeConfig must have, and the script could ask the EKS API for.
const REQUIRED_FIELDS: [&str; 4] = ["name", "apiServerEndpoint", "certificateAuthority", "cidr"];

/// What stands in a required field for which the call has no value.
const TO_FILL_IN: &str = "<from aws eks describe-cluster>";

/// A layer that says that this text calls or edits the script, if it does.
pub fn layer(source: &str, text: &str) -> Option<Layer> {
    let mut code_lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    if !text.contains(DIRECTORY) || !code_lines.any(|line| line.contains(SCRIPT)) {
        return None;
    }
    let mut layer = Layer::warning(format!(
        "{source} uses {DIRECTORY}/{SCRIPT}, whose arguments nodestrap does not read; its settings belong in a NodeConfig"
    ));
    let commands = shell::commands(text);
    let Some(arguments) = commands.iter().find_map(|words| arguments_of_call(words)) else { return Some(layer) };

    let Translation { mut document, left_out } = translate(arguments);
    layer.replacement = serde_saphyr::to_string(&document).ok();
    // A message is one line of bounded length, which a certificate alone would fill.
    let certificate = &mut document["spec"]["cluster"]["certificateAuthority"];
    if *certificate != TO_FILL_IN {
        *certificate = "<the value of --b64-cluster-ca>".into();
    }
    layer.hints.push(format!(
        "this NodeConfig would replace {SCRIPT}, and `nodestrap config check` prints it whole: {document}"
    ));
    if !left_out.is_empty() {
        layer.hints.push(format!("that NodeConfig leaves out these arguments of {SCRIPT}: {}", left_out.join(", ")));
    }
    Some(layer)
}

/// The words after the script's name, if this command runs the script.
fn arguments_of_call(words: &[String]) -> Option<&[String]> {
    let only_launches = |word: &String| {
        LAUNCHERS.contains(&word.as_str()) || word.starts_with('-') || shell::assignment(word).is_some()
    };
    let program = words.iter().position(|word| !only_launches(word))?;
    words[program].ends_with(SCRIPT).then_some(&words[program + 1..])
}

struct Translation {
    document: Value,
    /// The options that no field of the document stands for.
    left_out: Vec<String>,
}

/// The NodeConfig for the script's arguments. Each option takes the next word, and the first other word is the cluster.
fn translate(arguments: &[String]) -> Translation {
    let mut spec = json!({"cluster": {}});
    let mut left_out = Vec::new();
    let mut remaining = arguments.iter();
    while let Some(word) = remaining.next() {
        if word.starts_with("--") {
            let value = remaining.next().map_or("", String::as_str);
            if !set_option(&mut spec, word, value) {
                left_out.push(word.clone());
            }
        } else if spec["cluster"]["name"].is_null() {
            spec["cluster"]["name"] = word.as_str().into();
        } else {
            left_out.push(word.clone());
        }
    }
    for field in REQUIRED_FIELDS {
        if spec["cluster"][field].is_null() {
            spec["cluster"][field] = TO_FILL_IN.into();
        }
    }
    let document = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
    Translation { document, left_out }
}

/// Sets the field of `spec` that stands for an option. Returns false if nothing in a NodeConfig does.
fn set_option(spec: &mut Value, option: &str, value: &str) -> bool {
    let mut set = |field: &str, value: Value| {
        let path: Vec<&str> = field.split('.').collect();
        json::set(spec, &path, value);
    };
    match (option, value) {
        ("--apiserver-endpoint", _) => set("cluster.apiServerEndpoint", value.into()),
        ("--b64-cluster-ca", _) => set("cluster.certificateAuthority", value.into()),
        ("--service-ipv6-cidr", _) => set("cluster.cidr", value.into()),
        ("--cluster-id", _) => set("cluster.id", value.into()),
        ("--enable-local-outpost", _) => set("cluster.enableOutpost", (value == "true").into()),
        ("--kubelet-extra-args", _) => set("kubelet.flags", words::split_value(value).into()),
        ("--dns-cluster-ip", _) => set("kubelet.config.clusterDNS", value.split(',').collect()),
        // The script then leaves the limit to kubelet's own default.
        ("--use-max-pods", "false") => set("kubelet.config.maxPods", 110.into()),
        ("--local-disks", "raid0") => set("instance.localStorage.strategy", "RAID0".into()),
        ("--local-disks", "mount") => set("instance.localStorage.strategy", "Mount".into()),
        // A NodeConfig does these without being asked. The address family follows from `cidr`.
        ("--use-max-pods", "true") | ("--container-runtime", "containerd") | ("--ip-family", _) => {}
        _ => return false,
    }
    true
}
