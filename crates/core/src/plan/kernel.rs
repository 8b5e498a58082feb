//! The kernel modules and settings that a node needs.

use super::fragment::{PUBLIC, with_header};
use super::{Fragment, Inputs};
use crate::config::Cluster;
use crate::model::paths;
use serde_json::Value;

const MODULES: &str = "overlay\nbr_netfilter\n";
const POD_NETWORK_SYSCTLS: &str = "\
net.ipv4.ip_forward = 1
net.bridge.bridge-nf-call-iptables = 1
net.bridge.bridge-nf-call-ip6tables = 1
";
/// With `protectKernelDefaults`, kubelet does not set these itself, and exits if they differ.
const PROTECTED_SYSCTLS: &str = "\
vm.overcommit_memory = 1
vm.panic_on_oom = 0
kernel.panic = 10
kernel.panic_on_oops = 1
kernel.keys.root_maxkeys = 1000000
kernel.keys.root_maxbytes = 25000000
";
/// How the names of a machine's own network interfaces begin.
const UPLINK_PREFIXES: [&str; 5] = ["eth", "eno", "enp", "ens", "enX"];

/// Plans the modules and the sysctls. `settings` is the KubeletConfiguration that kubelet will end up with.
pub fn plan(inputs: &Inputs, settings: &Value) -> Fragment {
    let mut fragment = Fragment::default();
    let mut sysctls = String::new();
    let cluster = inputs.config.cluster.as_ref();
    // `kubeadm join` checks these settings, but leaves it to the operator to make them.
    if cluster.is_some() || inputs.prepares_join() {
        fragment.add_file(paths::MODULES_FILE, with_header(MODULES), PUBLIC, &[paths::MODULES]);
        sysctls += &network_sysctls(cluster);
    }
    if protects_kernel_defaults(inputs, settings) {
        sysctls += PROTECTED_SYSCTLS;
    }
    if !sysctls.is_empty() {
        fragment.add_file(paths::SYSCTL_FILE, with_header(&sysctls), PUBLIC, &[paths::SYSCTL]);
    }
    fragment
}

/// The settings that let the node route its pods' traffic.
fn network_sysctls(cluster: Option<&Cluster>) -> String {
    let mut sysctls = POD_NETWORK_SYSCTLS.to_owned();
    if cluster.is_some_and(|cluster| cluster.has_ipv6_services) {
        // Forwarding alone would make the uplink ignore the router advertisements that give it its route.
        // `accept_ra = 2` accepts advertisements despite forwarding. Only uplinks get it: on a pod's interface it would
        // let the pod become the host's router.
        for prefix in UPLINK_PREFIXES {
            sysctls += &format!("net.ipv6.conf.{prefix}*.accept_ra = 2\n");
        }
        sysctls += "net.ipv6.conf.all.forwarding = 1\n";
    }
    sysctls
}

/// Whether nodestrap's config switches `protectKernelDefaults` on. Where another tool does, the sysctls are its job.
fn protects_kernel_defaults(inputs: &Inputs, settings: &Value) -> bool {
    const FIELD: &str = "protectKernelDefaults";
    // With `[cluster]`, all of kubelet's config file is nodestrap's.
    let sets_field = inputs.config.cluster.is_some() || inputs.config.kubelet.config.contains_key(FIELD);
    let by_field = sets_field && settings[FIELD] == true;
    let by_flag = inputs.user_args.last("protect-kernel-defaults") == Some("true");
    by_field || by_flag
}
