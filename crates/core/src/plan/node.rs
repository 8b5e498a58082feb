//! Who the node is: its name, address, provider ID, labels and taints. kubelet, the agent and doctor all ask here.

use super::{node_defaults, taints};
use crate::cloud::Instance;
use crate::config::{Config, Marks, layer};
use crate::facts::{Facts, Host};
use crate::image;
use crate::model::args::Args;
use crate::model::error::nearest;
use crate::model::fault::Faults;
use crate::model::label::{self, Taint};
use crate::unit::words;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

/// What nodestrap tells kubelet about its Node. A value is none where it is left to kubelet, or to whoever joins it.
#[derive(Debug, Default)]
pub struct Node {
    pub name: Option<String>,
    pub ip: Option<String>,
    pub provider_id: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// The keys of those labels that nodestrap adds by itself.
    pub automatic_labels: BTreeSet<String>,
    pub taints: Vec<Taint>,
}

impl Node {
    /// Adds a label of nodestrap's own, unless the user has set that key.
    pub fn add_automatic_label(&mut self, key: &str, value: &str) {
        if !self.labels.contains_key(key) {
            self.labels.insert(key.to_owned(), value.to_owned());
            self.automatic_labels.insert(key.to_owned());
        }
    }
}

/// The first kubelet that exits on a reserved label.
pub const STRICT_LABELS: u32 = 16;

/// The names that may stand in braces in the values of `[node]` and in kubelet's image.
pub const PLACEHOLDERS: [&str; 14] = [
    "hostname",
    "arch",
    "ip",
    "instance-id",
    "instance-type",
    "lifecycle",
    "region",
    "zone",
    "zone-id",
    "ami-id",
    "local-hostname",
    "local-ipv4",
    "ipv6",
    "private-dns-name",
];

/// Works out the node from `[node]` and the machine. `minor` is kubelet's minor version, where it is known.
pub fn describe(config: &Config, facts: &Facts, minor: Option<u32>) -> Result<Node> {
    let mut faults = Faults::default();
    let mut node = identity(config, facts, &mut faults);

    let common = Marks { labels: config.node.labels.clone(), taints: config.node.taints.clone() };
    let mut tables = vec![("node", &common)];
    let lifecycle = facts.instance.as_ref().map(|instance| instance.lifecycle.as_str());
    match lifecycle {
        Some("spot") => tables.push(("node.spot", &config.node.spot)),
        Some("on-demand") => tables.push(("node.on-demand", &config.node.on_demand)),
        _ => {}
    }
    let mut all_taints = Vec::new();
    for (table, marks) in tables {
        let applies = |template: &str| table == "node" || !is_for_another_cloud(template, config, facts);
        for (name, value) in marks.labels.iter().filter(|(name, value)| applies(name) && applies(value)) {
            let key = layer::join(&format!("{table}.labels"), name);
            node.labels.extend(faults.check(parse_label(config, facts, &key, (name.as_str(), value.as_str()), minor)));
        }
        for (index, template) in marks.taints.iter().enumerate().filter(|(_, template)| applies(template)) {
            all_taints.extend(faults.check(parse_taint(config, facts, &format!("{table}.taints[{index}]"), template)));
        }
    }
    faults.into_result()?;
    node.taints = taints::distinct(all_taints);

    let Some(lifecycle) = lifecycle else { return Ok(node) };
    node.add_automatic_label(label::LIFECYCLE, lifecycle);
    for (key, value) in facts.instance.iter().flat_map(Instance::spot_labels) {
        node.add_automatic_label(key, value);
    }
    // From 1.16, kubelet exits if it is given a role label; `nodestrap labeler` sets that label instead.
    if minor.is_some_and(|minor| minor < STRICT_LABELS)
        && let Some(role) = label::role_of(lifecycle)
    {
        node.add_automatic_label(role, "true");
    }
    Ok(node)
}

/// Whether a template in `[node.spot]` or `[node.on-demand]` needs a fact that this machine lacks, on a cloud where the
/// first release passed over those tables. A config for several clouds must go on working there.
fn is_for_another_cloud(template: &str, config: &Config, facts: &Facts) -> bool {
    let is_lacking =
        |name: &&str| template.contains(&format!("{{{name}}}")) && placeholder_value(name, config, facts).is_none();
    facts.instance.as_ref().is_some_and(Instance::was_unknown_to_first_release) && PLACEHOLDERS.iter().any(is_lacking)
}

/// A node with its name, address and provider ID, and as yet no labels or taints. A value that is wrong is left out,
/// and added to `faults`.
fn identity(config: &Config, facts: &Facts, faults: &mut Faults) -> Node {
    let defaults = node_defaults::of(config, facts);
    let ip_template = config.node.ip.as_deref().or(defaults.ip);
    let provider_id_template = config.node.provider_id.as_deref().or(defaults.provider_id.as_deref());
    Node {
        name: defaults.name.and_then(|template| faults.check(parse_name(config, facts, &template))),
        ip: ip_template.and_then(|template| faults.check(parse_ip(config, facts, template))),
        provider_id: provider_id_template.and_then(|template| faults.check(parse_provider_id(config, facts, template))),
        ..Node::default()
    }
}

fn parse_name(config: &Config, facts: &Facts, template: &str) -> Result<String> {
    let name = expand(config, facts, "node.name", template)?;
    label::node_name(&name).map_err(|why| config.wrong("node.name", why))
}

fn parse_ip(config: &Config, facts: &Facts, template: &str) -> Result<String> {
    let ip = expand(config, facts, "node.ip", template)?;
    if !is_one_or_two_addresses(&ip) {
        return Err(config.wrong("node.ip", format!("{ip:?} is not an address, or two joined by a comma")));
    }
    Ok(ip)
}

fn parse_provider_id(config: &Config, facts: &Facts, template: &str) -> Result<String> {
    let id = expand(config, facts, "node.provider-id", template)?;
    if !words::can_carry(&id) {
        return Err(config.wrong("node.provider-id", "it holds a character that systemd cannot pass on"));
    }
    Ok(id)
}

/// What `--node-ip` takes: one address, or two for a dual-stack node.
fn is_one_or_two_addresses(text: &str) -> bool {
    text.split(',').count() <= 2 && text.split(',').all(|address| address.parse::<IpAddr>().is_ok())
}

/// The name and value of the label at the config's `key`, with their placeholders filled in.
fn parse_label(
    config: &Config,
    facts: &Facts,
    key: &str,
    (name, value): (&str, &str),
    minor: Option<u32>,
) -> Result<(String, String)> {
    let name = expand(config, facts, key, name)?;
    let value = expand(config, facts, key, value)?;
    check_label(&name, &value, minor).map_err(|why| config.wrong(key, why))?;
    Ok((name, value))
}

/// The taint at the config's `key`, with its placeholders filled in.
fn parse_taint(config: &Config, facts: &Facts, key: &str, template: &str) -> Result<Taint> {
    let text = expand(config, facts, key, template)?;
    text.parse::<Taint>().map_err(|why| config.wrong(key, why))
}

/// Fills in the `{placeholders}` of a template. `key` is the config key that errors are to name.
pub fn expand(config: &Config, facts: &Facts, key: &str, template: &str) -> Result<String> {
    let mut result = String::new();
    let mut rest = template;
    while let Some((before, opened)) = rest.split_once('{') {
        let (name, after) = opened.split_once('}').ok_or_else(|| config.wrong(key, "a `{` is never closed"))?;
        if !PLACEHOLDERS.contains(&name) {
            let near = nearest(name, PLACEHOLDERS).unwrap_or_default();
            return Err(config.wrong(key, format!("{{{name}}} is not a placeholder; the nearest is {{{near}}}")));
        }
        let Some(value) = placeholder_value(name, config, facts) else {
            let why = match facts.instance {
                Some(_) => "this instance has no such value",
                None => "it needs a cloud's metadata, and this machine is not on AWS, Azure or Compute Engine",
            };
            return Err(config.wrong(key, format!("{{{name}}} cannot be filled in: {why}; use another value")));
        };
        result += before;
        result += &value;
        rest = after;
    }
    Ok(result + rest)
}

/// What a placeholder stands for, if this machine has such a value.
fn placeholder_value(name: &str, config: &Config, facts: &Facts) -> Option<String> {
    let instance = facts.instance.as_ref();
    match name {
        "hostname" => facts.host.hostname.split_whitespace().next().map(String::from),
        "arch" => {
            let written_arch = config.images.arch.as_deref().unwrap_or(facts.arch());
            let arch_as_images_name_it = image::architecture(written_arch);
            arch_as_images_name_it.map(String::from)
        }
        "ip" if facts.keeps_host_identity() => facts.host.address.map(|address| address.to_string()),
        "ip" => {
            let ipv4 = instance.and_then(|instance| instance.ipv4).map(IpAddr::V4);
            let ipv6 = instance.and_then(|instance| instance.ipv6).map(IpAddr::V6);
            ipv4.or(ipv6).or(facts.host.address).map(|address| address.to_string())
        }
        _ => instance?.placeholder(name),
    }
}

/// The name that kubelet ends up with. Its command holds the unit's arguments, then nodestrap's, then the user's, and
/// the last `--hostname-override` wins.
pub fn name_in_force(node: &Node, user_args: &Args, unit_args: &Args, facts: &Facts) -> String {
    const FLAG: &str = "hostname-override";
    let name = user_args.last(FLAG).or(node.name.as_deref()).or(unit_args.last(FLAG));
    name.unwrap_or(&facts.host.hostname).trim().to_lowercase()
}

/// Says why kubelet would exit on this label, if it would.
/// Where the version is not known, kubelet is taken to be 1.16 or later, which refuses reserved labels.
pub fn check_label(key: &str, value: &str, minor: Option<u32>) -> Result<(), String> {
    label::check_label(key, value)?;
    if label::is_reserved(key) && minor.is_none_or(|minor| minor >= STRICT_LABELS) {
        return Err(format!(
            "the label {key} is reserved, and kubelet 1.{STRICT_LABELS} or later exits on it; use a prefix of your own \
             or node.kubernetes.io, or set it from the control plane, as `nodestrap labeler` does for spot roles"
        ));
    }
    Ok(())
}

/// A machine that has a value for every placeholder, with which a config can be checked away from its node.
pub fn example_facts(lifecycle: &str) -> Facts {
    Facts {
        host: Host { hostname: "example".into(), arch: "amd64".into(), cpus: 2, ..Host::default() },
        instance: Some(Instance::example(lifecycle)),
        ..Facts::default()
    }
}
