//! The name, address and provider ID that a Node gets where the config gives none.

use super::setting;
use crate::cloud::Instance;
use crate::config::{Cluster, Config, Login};
use crate::facts::Facts;
use crate::model::{args::Args, label, paths};
use crate::unit::service::Service;
use serde_json::Value;

/// Each may still hold placeholders. None leaves the value to kubelet, or to whoever joins the node.
#[derive(Default)]
pub struct Defaults {
    pub name: Option<String>,
    pub ip: Option<&'static str>,
    pub provider_id: Option<String>,
}

pub fn of(config: &Config, facts: &Facts) -> Defaults {
    let mut defaults = Defaults { name: config.name_template().map(String::from), ..Defaults::default() };
    // Only a cloud instance that nodestrap itself joins to a cluster has a default address and provider ID.
    let (Some(cluster), Some(instance)) = (&config.cluster, &facts.instance) else { return defaults };
    if facts.keeps_host_identity() {
        return defaults;
    }
    let is_ipv6 = cluster.service_range.is_some_and(|range| range.addr().is_ipv6());
    defaults.ip = Some(if is_ipv6 { "{ipv6}" } else { "{ip}" });
    defaults.provider_id = Some(instance.provider_id_template());
    if instance.was_unknown_to_first_release() {
        yield_to_first_release(&mut defaults, config, facts);
        defaults.ip.take_if(|_| is_ipv6 && instance.ipv6.is_none());
    }
    if config.node.name.is_none() {
        defaults.name = name_from_cloud(cluster, instance).or(defaults.name);
    }
    defaults
}

/// The first release gave kubelet neither flag on this cloud, so a value that the user has set elsewhere stays in force.
fn yield_to_first_release(defaults: &mut Defaults, config: &Config, facts: &Facts) {
    let unit_args: Args = Service::merge_on_host(paths::KUBELET, &facts.files, &facts.host.hostname).args();
    let fields = Value::from(config.kubelet.config.clone());
    defaults.ip.take_if(|_| unit_args.last("node-ip").is_some());
    defaults.provider_id.take_if(|_| setting(&unit_args, &fields, "provider-id", "providerID").is_some());
}

/// The name by which the cloud's controller manager finds the machine, if the node can log in under it.
fn name_from_cloud(cluster: &Cluster, instance: &Instance) -> Option<String> {
    // Any other login was made for a name.
    let chooses_its_name = matches!(cluster.login(), Some(Login::Token(_) | Login::TokenFile(_)));
    if !chooses_its_name {
        return None;
    }
    label::node_name(instance.node_name()?).ok()
}
