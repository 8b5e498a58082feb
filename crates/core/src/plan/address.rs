//! Checks the address that kubelet is to report for its Node.

use super::Inputs;
use super::node::Node;
use crate::facts::Facts;
use crate::model::args;
use crate::model::finding::{Code, Finding, Severity};
use std::net::IpAddr;

const FLAG: &str = "node-ip";

/// A finding for each address of `--node-ip` that kubelet will not take. kubelet runs and is Ready all the same, but
/// its Node has no address, so that logs, exec and metrics fail.
pub fn check(inputs: &Inputs, node: &Node) -> Vec<Finding> {
    let Inputs { config, facts, .. } = *inputs;
    let (value, source, severity) = if let Some(value) = inputs.user_args.last(FLAG) {
        (value, format!("--{FLAG} in kubelet.args"), Severity::Error)
    } else if let Some(value) = &node.ip {
        (value.as_str(), config.at("node.ip"), Severity::Error)
    } else if let Some(value) = inputs.unit_args.last(FLAG) {
        // The unit's flag is not the config's doing, and must not keep other changes from being applied.
        (value, format!("--{FLAG} in kubelet's unit"), Severity::Warning)
    } else {
        return Vec::new();
    };

    let mut findings = Vec::new();
    for address in args::items(value).filter_map(|item| item.parse::<IpAddr>().ok()) {
        if let Some(why) = objection(facts, address) {
            let summary = format!("{source}: {address} {why}, so the Node would have no address");
            findings.push(Code::NodeIpMissing.found(summary).severity(severity));
        }
    }
    findings
}

/// Why kubelet will not report this address, as far as the facts tell.
fn objection(facts: &Facts, address: IpAddr) -> Option<String> {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    if is_link_local || address.is_loopback() || address.is_multicast() {
        return Some("is a loopback, link-local or multicast address".into());
    }
    // 0.0.0.0 and :: only choose the family from which kubelet picks an address.
    if address.is_unspecified() || facts.host.addresses.is_empty() || facts.host.addresses.contains(&address) {
        return None;
    }
    // An address that the cloud has given to the instance may reach its interface only some seconds into the boot.
    if let Some(instance) = &facts.instance
        && [instance.ipv4.map(IpAddr::V4), instance.ipv6.map(IpAddr::V6)].contains(&Some(address))
    {
        return None;
    }
    let own: Vec<String> =
        facts.host.addresses.iter().filter(|own| !own.is_loopback()).map(IpAddr::to_string).collect();
    Some(format!("is on no interface of this machine (it has {})", own.join(", ")))
}
