//! Who the node is: its name, address, provider ID, labels and taints. kubelet, the agent and doctor all ask here.

use crate::config::{Config, Marks, check::service_range, layer::join};
use crate::facts::{Facts, Host, Instance};
use crate::model::label::{self, Taint};
use crate::model::{args::Args, error::nearest};
use anyhow::Result;
use std::collections::BTreeMap;
use std::net::IpAddr;

#[derive(Debug, Default)]
pub struct Node {
    /// Each is none where that is left to kubelet, or to whoever joins the node.
    pub name: Option<String>,
    pub ip: Option<String>,
    pub provider_id: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

/// The first kubelet that exits on a reserved label.
pub const STRICT_LABELS: u32 = 16;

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

fn value(name: &str, config: &Config, facts: &Facts) -> Option<String> {
    let aws = facts.aws.as_ref();
    match name {
        "hostname" => facts.host.hostname.split_whitespace().next().map(Into::into),
        "arch" => crate::image::architecture(config.images.arch.as_deref().unwrap_or(facts.arch())).map(Into::into),
        "ip" => value("local-ipv4", config, facts)
            .or_else(|| value("ipv6", config, facts))
            .or(facts.host.address.map(|ip| ip.to_string())),
        "instance-id" => Some(aws?.instance_id.clone()),
        "instance-type" => Some(aws?.instance_type.clone()),
        "lifecycle" => Some(aws?.lifecycle.clone()),
        "region" => Some(aws?.region.clone()),
        "zone" => Some(aws?.zone.clone()),
        "zone-id" => aws?.zone_id.clone(),
        "ami-id" => aws?.ami_id.clone(),
        "local-hostname" => aws?.local_hostname.clone(),
        "local-ipv4" => aws?.local_ipv4.map(|ip| ip.to_string()),
        "ipv6" => aws?.ipv6.map(|ip| ip.to_string()),
        _ => aws?.private_dns_name.clone(),
    }
}

/// Fills in the `{placeholders}` of the value at `key`.
pub fn expand(config: &Config, facts: &Facts, key: &str, mut text: &str) -> Result<String> {
    let mut result = String::new();
    while let Some((before, after)) = text.split_once('{') {
        let (name, rest) = after.split_once('}').ok_or_else(|| config.wrong(key, "a `{` is never closed"))?;
        if !PLACEHOLDERS.contains(&name) {
            let near = nearest(name, PLACEHOLDERS).unwrap_or_default();
            return Err(config.wrong(key, format!("{{{name}}} is not a placeholder; the nearest is {{{near}}}")));
        }
        let why = if facts.aws.is_some() {
            "this instance has no such value"
        } else {
            "it needs EC2's metadata, and this machine is not on AWS"
        };
        result += before;
        result += &value(name, config, facts)
            .ok_or_else(|| config.wrong(key, format!("{{{name}}} cannot be filled in: {why}; use another value")))?;
        text = rest;
    }
    Ok(result + text)
}

/// `minor` is kubelet's, where it is known.
pub fn describe(config: &Config, facts: &Facts, minor: Option<u32>) -> Result<Node> {
    let fill = |key: &str, text: Option<&str>| text.map(|text| expand(config, facts, key, text)).transpose();
    let joins_on_aws = facts.aws.as_ref().filter(|_| config.cluster.is_some());
    let range = config.cluster.as_ref().and_then(|cluster| service_range(cluster.service_cidr.as_deref()?));
    let default_ip =
        joins_on_aws.map(|_| if range.is_some_and(|range| range.addr().is_ipv6()) { "{ipv6}" } else { "{ip}" });
    let default_id = joins_on_aws.map(|_| "aws:///{zone}/{instance-id}");
    let name = fill("node.name", config.name_template())?;
    let mut node = Node {
        name: name.map(|name| label::node_name(&name).map_err(|why| config.wrong("node.name", why))).transpose()?,
        ip: fill("node.ip", config.node.ip.as_deref().or(default_ip))?,
        provider_id: fill("node.provider-id", config.node.provider_id.as_deref().or(default_id))?,
        ..Node::default()
    };
    if let Some(ip) =
        node.ip.as_ref().filter(|ip| ip.split(',').count() > 2 || ip.split(',').any(|ip| ip.parse::<IpAddr>().is_err()))
    {
        return Err(config.wrong("node.ip", format!("{ip:?} is not an address, or two joined by a comma")));
    }
    if node.provider_id.as_ref().is_some_and(|id| !crate::unit::words::can_carry(id)) {
        return Err(config.wrong("node.provider-id", "it holds a character that systemd cannot pass on"));
    }

    let lifecycle = facts.aws.as_ref().map(|instance| instance.lifecycle.as_str());
    let common = Marks { labels: config.node.labels.clone(), taints: config.node.taints.clone() };
    mark(&mut node, "node", &common, config, facts, minor)?;
    match lifecycle {
        Some("spot") => mark(&mut node, "node.spot", &config.node.spot, config, facts, minor)?,
        Some("on-demand") => mark(&mut node, "node.on-demand", &config.node.on_demand, config, facts, minor)?,
        _ => {}
    }
    if let Some(lifecycle) = lifecycle {
        node.labels.insert(label::LIFECYCLE.into(), lifecycle.into());
        let role = label::role_of(lifecycle).filter(|_| minor.is_some_and(|minor| minor < STRICT_LABELS));
        node.labels.extend(role.map(|role| (role.into(), "true".into())));
    }
    Ok(node)
}

/// The name that kubelet ends up with, given the user's arguments and those of its unit.
pub fn name_in_force(node: &Node, extra: &Args, theirs: &Args, facts: &Facts) -> String {
    const FLAG: &str = "hostname-override";
    extra
        .last(FLAG)
        .or(node.name.as_deref())
        .or(theirs.last(FLAG))
        .unwrap_or(&facts.host.hostname)
        .trim()
        .to_lowercase()
}

fn mark(node: &mut Node, table: &str, marks: &Marks, config: &Config, facts: &Facts, minor: Option<u32>) -> Result<()> {
    for (name, value) in &marks.labels {
        let key = join(&format!("{table}.labels"), name);
        let (name, value) = (expand(config, facts, &key, name)?, expand(config, facts, &key, value)?);
        check_label(&name, &value, minor).map_err(|why| config.wrong(&key, why))?;
        node.labels.insert(name, value);
    }
    for (index, text) in marks.taints.iter().enumerate() {
        let key = format!("{table}.taints[{index}]");
        add_taint(&mut node.taints, expand(config, facts, &key, text)?.parse().map_err(|why| config.wrong(&key, why))?);
    }
    Ok(())
}

/// Without a version, only what every kubelet of the last years refuses is refused.
pub fn check_label(key: &str, value: &str, minor: Option<u32>) -> Result<(), String> {
    label::check_label(key, value)?;
    if label::is_reserved(key) && minor.is_none_or(|minor| minor >= STRICT_LABELS) {
        return Err(format!(
            "the label {key} is reserved, and kubelet 1.{STRICT_LABELS} or later exits on it; use a prefix of your own or node.kubernetes.io, \
             or set it from the control plane, as `nodestrap labeler` does for spot roles"
        ));
    }
    Ok(())
}

/// A key and an effect may stand only once; the later value wins.
pub fn add_taint(taints: &mut Vec<Taint>, taint: Taint) {
    match taints.iter_mut().find(|known| (&known.key, &known.effect) == (&taint.key, &taint.effect)) {
        Some(known) => *known = taint,
        None => taints.push(taint),
    }
}

/// An instance that has a value for every placeholder.
pub fn example_facts(lifecycle: &str) -> Facts {
    let word = || "example".to_owned();
    let aws = Instance {
        instance_id: word(),
        instance_type: word(),
        lifecycle: lifecycle.into(),
        region: word(),
        zone: word(),
        zone_id: Some(word()),
        ami_id: Some(word()),
        arch: None,
        local_hostname: Some(word()),
        local_ipv4: Some([192, 0, 2, 1].into()),
        ipv6: Some([0x2001, 0xdb8, 0, 0, 0, 0, 0, 1].into()),
        private_dns_name: Some(word()),
        target_lifecycle_state: None,
        eni_limits: None,
    };
    Facts {
        host: Host { hostname: word(), arch: "amd64".into(), ..Host::default() },
        aws: Some(aws),
        ..Facts::default()
    }
}
