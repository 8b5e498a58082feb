//! The rules on flags that have no field. Only the last of each name counts.

use super::Judge;
use crate::kubelet::flags::CommandLine;
use crate::kubelet::problem::{Kind, Problem};
use std::net::IpAddr;

/// The first kubelet that takes a pair of addresses in `--node-ip`. Older ones ignore what they cannot parse.
const DUAL_STACK_SINCE: u32 = 20;
const WITHOUT_DOCKERSHIM: u32 = 24;

pub(super) fn check(judge: &mut Judge, line: &CommandLine) {
    let text = |name: &str| line.last(name).and_then(|flag| flag.value.as_str()).unwrap_or_default();
    let mut refuse = |name: &str, reason: &str| {
        judge.problems.extend(line.last(name).map(|flag| Problem::of(flag.origin.clone(), Kind::Rule, reason)));
    };

    if judge.minor >= DUAL_STACK_SINCE && !is_one_address_or_dual_stack(text("node-ip")) {
        let reason = "kubelet exits unless --node-ip is one address, or an IPv4 and an IPv6 address of which neither is \
                      0.0.0.0 or ::";
        refuse("node-ip", reason);
    }
    let exits_on_contention = line.last("exit-on-lock-contention").is_some_and(|flag| flag.value == true);
    if exits_on_contention && text("lock-file").is_empty() {
        refuse("exit-on-lock-contention", "kubelet exits on --exit-on-lock-contention without --lock-file");
    }
    if !text("dynamic-config-dir").is_empty() && judge.gates.is_off("DynamicKubeletConfig") {
        let reason =
            "kubelet exits on --dynamic-config-dir while the feature gate DynamicKubeletConfig is off; remove it";
        refuse("dynamic-config-dir", reason);
    }
    if judge.minor >= WITHOUT_DOCKERSHIM && text("container-runtime") != "remote" {
        refuse(
            "container-runtime",
            "kubelet cannot drive Docker from 1.24 on, and exits unless --container-runtime is remote",
        );
    }
}

/// kubelet passes over the items that are no addresses.
fn is_one_address_or_dual_stack(list: &str) -> bool {
    let addresses: Vec<IpAddr> = list.split(',').filter_map(|item| item.trim().parse().ok()).collect();
    match addresses[..] {
        [] | [_] => true,
        [first, second] => first.is_ipv4() != second.is_ipv4() && !first.is_unspecified() && !second.is_unspecified(),
        _ => false,
    }
}
