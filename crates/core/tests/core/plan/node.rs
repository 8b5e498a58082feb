//! The node's name, address, labels and taints.

use super::*;
use nodestrap_core::plan::{VersionChecks, check_without_facts};

#[test]
fn the_role_label_goes_by_flag_only_before_1_16() {
    for (lifecycle, minor, role) in [
        ("spot", 15, "node-role.kubernetes.io/spot-worker=true,"),
        ("scheduled", 15, "node-role.kubernetes.io/scheduled-worker=true,"),
        ("on-demand", 15, ""),
        ("spot", 16, ""),
    ] {
        let labels = Machine::new(minor).lifecycle(lifecycle).plan("").flag("node-labels").unwrap();
        assert_eq!(labels, format!("{role}node.kubernetes.io/lifecycle={lifecycle}"));
    }
}

#[test]
fn a_reserved_label_is_refused_from_1_16() {
    let config = "node.labels.'node-role.kubernetes.io/a' = 'b'";
    assert_eq!(Machine::new(15).plan(config).plan.runtime.labels["node-role.kubernetes.io/a"], "b");
    assert_has(&Machine::new(16).refusal(config), "is reserved");
}

#[test]
fn without_facts_a_version_s_rules_wait_for_the_plan_if_one_follows() {
    for text in ["node.labels.'node-role.kubernetes.io/a' = 'b'", "kubelet.args = ['stray']"] {
        let config = load(text).unwrap();
        assert!(check_without_facts(&config, VersionChecks::LeftToPlan).is_ok(), "{text}");
        assert!(check_without_facts(&config, VersionChecks::Now).is_err(), "{text}");
        let with_version = load(format!("kubelet.version = '1.34.0'\n{text}")).unwrap();
        assert!(check_without_facts(&with_version, VersionChecks::LeftToPlan).is_err(), "{text}");
    }
    for text in [
        "node.spot.taints = ['a']",
        "node.on-demand.taints = ['a']",
        "kubelet.max-pods-expression = '1 +'",
        "kubelet.config.maxPods = 'nine'",
    ] {
        assert!(check_without_facts(&load(text).unwrap(), VersionChecks::LeftToPlan).is_err(), "{text}");
    }
}

#[test]
fn each_lifecycle_gets_its_own_labels_and_taints() {
    let config = "[node]\ntaints = ['a=1:NoSchedule', 'a:NoExecute']\nspot.taints = ['a=2:NoSchedule']\n\
                  on-demand.labels.steady = 'yes'";
    let spot = Machine::new(34).plan(config);
    assert_eq!(spot.flag("register-with-taints").unwrap(), "a=2:NoSchedule,a:NoExecute");
    assert!(!spot.plan.runtime.labels.contains_key("steady"));
    assert_eq!(spot.plan.runtime.lifecycle.as_deref(), Some("spot"));
    let steady = Machine::new(34).lifecycle("on-demand").plan(config);
    assert_eq!(steady.flag("register-with-taints").unwrap(), "a=1:NoSchedule,a:NoExecute");
    assert_eq!(steady.plan.runtime.labels["steady"], "yes");
}

#[test]
fn placeholders_are_filled_in_or_refused_with_the_reason() {
    let label = |template: &str| format!("node.labels.a = '{template}'");
    let planned = Machine::new(34).plan(&label("{hostname}_{arch}_{zone}_{ip}"));
    assert_eq!(planned.plan.runtime.labels["a"], "node1_amd64_us-east-1a_10.0.2.15");
    assert_has(&Machine::new(34).refusal(&label("{zone")), "never closed");
    assert_has(&Machine::new(34).refusal(&label("{regoin}")), "the nearest is {region}");
    assert_has(&Machine::new(34).refusal(&label("{ami-id}")), "this instance has no such value");
    assert_has(&Machine::new(34).off_cloud().refusal(&label("{zone}")), "this machine is not on AWS");

    let bare = Machine::new(34).off_cloud().with(|facts| facts.host.address = "192.0.2.7".parse().ok());
    assert_eq!(bare.plan(&label("{ip}")).plan.runtime.labels["a"], "192.0.2.7");
}

#[test]
fn only_an_instance_that_nodestrap_joins_has_a_default_address_and_provider_id() {
    let joined = Machine::new(34).plan(&cluster(""));
    assert_eq!(joined.flag("node-ip").unwrap(), "10.0.2.15");
    assert_eq!(joined.flag("provider-id").unwrap(), "aws:///us-east-1a/i-0123");
    let ipv6 = Machine::new(34).plan(&cluster("cluster.service-cidr = 'fd00:96::/108'"));
    assert_eq!(ipv6.flag("node-ip").unwrap(), "2001:db8::15");
    for planned in [Machine::new(34).plan(""), Machine::new(34).off_cloud().plan(&cluster(""))] {
        assert_eq!((planned.flag("node-ip"), planned.flag("provider-id")), (None, None));
    }
}

#[test]
fn a_node_has_one_address_or_two() {
    let planned = Machine::new(34).plan(&cluster("node.ip = '10.0.0.1,fd00::1'"));
    assert_eq!(planned.flag("node-ip").unwrap(), "10.0.0.1,fd00::1");
    for ip in ["10.0.0.1,fd00::1,10.0.0.2", "10.0.0.1,eth0"] {
        assert_has(&Machine::new(34).refusal(&format!("node.ip = '{ip}'")), "is not an address");
    }
    assert_has(&Machine::new(34).refusal("node.provider-id = \"a\\u0000\""), "systemd cannot pass on");
}

#[test]
fn the_name_in_force_is_the_last_one_on_the_command_line() {
    let name = |machine: &Machine, config: &str| machine.plan(config).plan.runtime.name;
    let named = Machine::new(34).command("/usr/bin/kubelet --hostname-override=Unit");
    assert_eq!(name(&Machine::new(34), ""), "node1");
    assert_eq!(name(&named, ""), "unit");
    assert_eq!(name(&named, "node.name = 'config'"), "config");
    assert_eq!(name(&named, "node.name = 'config'\nkubelet.args = ['--hostname-override=user']"), "user");
}

#[test]
fn taints_in_another_s_config_file_are_kept() {
    let machine = Machine::kubeadm(34)
        .file("/var/lib/kubelet/kubeadm-flags.env", "")
        .kubelet_file("/var/lib/kubelet/config.yaml", "registerWithTaints: [{key: file, effect: NoExecute}]");
    let taints = |config: &str| machine.plan(config).flag("register-with-taints");
    assert_eq!(taints("node.taints = ['node=1:NoSchedule']").unwrap(), "file:NoExecute,node=1:NoSchedule");
    assert_eq!(
        taints("kubelet.args = ['--register-with-taints=a:NoSchedule']").unwrap(),
        "file:NoExecute,a:NoSchedule"
    );
    assert_eq!(taints(""), None);
}
