//! A node of a local cluster on an Outpost, which must keep working while the Outpost is cut off from its region.
//!
//! It then reaches neither STS nor DNS. So kubelet uses the instance's role only to get a client certificate, and the
//! API server's addresses are written into /etc/hosts.

use crate::cloud::{MachineFile, MachinePlan, ManagedCluster};
use crate::config::{Access, Config};
use crate::facts::Facts;
use crate::model::finding::Code;

pub const BOOTSTRAP_KUBECONFIG: &str = "/var/lib/kubelet/bootstrap-kubeconfig";
pub const HOSTS_FILE: &str = "/etc/hosts";
/// Ends each line that nodestrap adds to the hosts file.
const LINE_END: &str = " # nodestrap";

/// The API server's host name, if the cluster is on an Outpost and its endpoint is a name and not an address.
pub fn pinned_host(config: &Config) -> Option<&str> {
    let Some(ManagedCluster::Eks { outpost_id: Some(_), .. }) = config.managed_cluster() else { return None };
    match &config.cluster.as_ref()?.access {
        Access::Server { url, .. } => url.value.domain(),
        Access::Kubeconfig { .. } => None,
    }
}

/// Whether the text of a hosts file gives this name an address.
pub fn has_host(hosts: &str, host: &str) -> bool {
    hosts.lines().any(|line| {
        let entry = line.split('#').next().unwrap_or_default();
        entry.split_whitespace().skip(1).any(|name| name.eq_ignore_ascii_case(host))
    })
}

/// Adds the hosts file. Every line of others stays, and a name that has its lines already gets no more.
pub fn plan(plan: &mut MachinePlan, config: &Config, facts: &Facts) {
    let Some(host) = pinned_host(config) else { return };
    let hosts = facts.files.get(HOSTS_FILE).map_or("", String::as_str);
    let is_for_former_endpoint = |line: &str| line.ends_with(LINE_END) && !has_host(line, host);
    let mut contents = String::new();
    for line in hosts.lines().filter(|line| !is_for_former_endpoint(line)) {
        contents += &format!("{line}\n");
    }
    if !has_host(hosts, host) {
        for address in &facts.managed.api_server_addresses {
            contents += &format!("{address}\t{host}{LINE_END}\n");
        }
    }
    if !has_host(&contents, host) {
        let summary = format!("{host} does not resolve, so its addresses cannot be written to {HOSTS_FILE}");
        plan.notes.push(Code::ApiDns.found(summary));
    }
    plan.files.push(MachineFile { path: HOSTS_FILE.into(), contents, restarts: Vec::new() });
}
