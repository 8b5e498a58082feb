//! Plans for a node that runs already, or that something else has set up.

use super::*;
use nodestrap_core::plan::{VersionChecks, check_without_facts, labels, runtime::without_plan};

const LIFECYCLE: &str = "node.kubernetes.io/lifecycle";
const SYSCTL_FILE: &str = "/etc/sysctl.d/99-nodestrap.conf";
const MODULES_FILE: &str = "/etc/modules-load.d/nodestrap.conf";

#[test]
fn an_address_that_the_machine_lacks_is_an_error() {
    let machine = || Machine::new(34).with(|facts| facts.host.addresses = vec!["192.0.2.7".parse().unwrap()]);
    for config in ["node.ip = '192.0.2.8'", "node.ip = '192.0.2.7,fd00::8'", "kubelet.args = ['--node-ip=127.0.0.1']"] {
        let planned = machine().plan(config);
        assert_eq!(planned.codes(), [Code::NodeIpMissing], "{config}");
        assert!(planned.plan.notes[0].is_error());
    }
    assert_has(&machine().plan("node.ip = '192.0.2.8'").notes(), "it has 192.0.2.7");
    for config in ["node.ip = '192.0.2.7'", "node.ip = '::'", "node.ip = '{ipv6}'"] {
        assert_eq!(machine().plan(config).notes(), "", "{config}");
    }
    assert_eq!(Machine::new(34).plan("node.ip = '192.0.2.8'").notes(), "");
    assert!(!machine().command("/usr/bin/kubelet --node-ip=192.0.2.8").plan("").plan.notes[0].is_error());
}

#[test]
fn a_change_of_a_registered_node_s_taints_gives_the_commands_that_make_it() {
    let before = "node.taints = ['a=1:NoSchedule', 'b:NoExecute']";
    let machine = Machine::kubeadm(34).after(before);
    assert_eq!(machine.plan(before).notes(), "");
    assert_eq!(machine.plan("node.taints = ['b:NoExecute', 'a=1:NoSchedule']").notes(), "");

    let changed = machine.plan("node.taints = ['a=2:NoSchedule', 'c:NoSchedule']");
    assert_eq!(changed.codes(), [Code::TaintsDiffer]);
    assert_has(&changed.notes(), "a node cannot change its own taints");
    assert_has(&changed.notes(), "`kubectl taint node node1 a=2:NoSchedule c:NoSchedule --overwrite`");
    assert_has(&changed.notes(), "`kubectl taint node node1 b:NoExecute-`");
}

#[test]
fn taints_of_a_first_apply_get_that_warning_only_on_a_node_that_has_registered() {
    let config = "node.taints = ['a:NoSchedule']";
    assert_has(&Machine::kubeadm(34).plan(config).notes(), "`kubectl taint node node1 a:NoSchedule --overwrite`");
    assert_eq!(Machine::new(34).plan(&cluster(config)).notes(), "");
    assert_eq!(Machine::new(34).after(&cluster("")).plan(&cluster(config)).notes(), "");
}

#[test]
fn a_change_of_labels_alone_is_told_from_any_other_change_of_the_drop_in() {
    let machine = Machine::kubeadm(34).off_cloud();
    let is_only_labels = |before: &str, after: &str| {
        let old = machine.plan(before);
        let new = machine.plan(after);
        let (old_text, new_text) = (old.text(DROP_IN).as_bytes(), new.text(DROP_IN).as_bytes());
        labels::is_only_difference(DROP_IN, old_text, &old.plan.runtime, new_text, &new.plan.runtime)
    };
    assert!(is_only_labels("node.labels.a = '1'", "node.labels = {a = '2', b = ''}"));
    assert!(is_only_labels("kubelet.args = ['--v=2']", "kubelet.args = ['--v=2']\nnode.labels.a = '1'"));
    assert!(is_only_labels("node.labels.a = '1'", ""));
    assert!(!is_only_labels("node.labels.a = '1'", "node.labels.a = '2'\nkubelet.args = ['--v=2']"));
    // The agent does not keep the labels of `kubelet.args`.
    assert!(!is_only_labels("kubelet.args = ['--node-labels=a=1']", "kubelet.args = ['--node-labels=a=2']"));
}

#[test]
fn a_label_that_the_user_sets_keeps_its_value_for_kubelet_and_for_the_agent() {
    let flag = format!("--node-labels={LIFECYCLE}=normal");
    for (machine, config) in [
        (Machine::new(34), format!("kubelet.args = ['{flag}']")),
        (Machine::new(34), format!("node.labels.'{LIFECYCLE}' = 'normal'")),
        (Machine::new(34).command(&format!("/usr/bin/kubelet {flag}")), String::new()),
    ] {
        let planned = machine.plan(&config);
        assert_eq!(labels::in_flags(&Args::parse(planned.arguments()))[LIFECYCLE], "normal");
        assert_eq!(planned.plan.runtime.labels[LIFECYCLE], "normal");
        assert_eq!(without_plan(&load(&config).unwrap(), &machine.facts).unwrap().labels[LIFECYCLE], "normal");
        assert_eq!(planned.plan.runtime.lifecycle.as_deref(), Some("spot"));
        assert_has(&planned.notes(), "keeps your value \"normal\", though this instance is spot");
    }
    let twice = Machine::new(34).plan("node.labels.a = 'table'\nkubelet.args = ['--node-labels=a=flag,b=flag']");
    assert_eq!(twice.plan.runtime.labels["a"], "flag");
    assert!(!twice.plan.runtime.labels.contains_key("b"));
}

/// A machine with kubeadm's packages and Debian's containerd, before `kubeadm join`.
fn stock_debian() -> Machine {
    Machine::kubeadm(34)
        .containerd("1.6.20")
        .file(CONTAINERD_CONFIG, "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = '/usr/lib/cni'\n")
        .without("/var/lib/kubelet/config.yaml")
        .with(|facts| facts.credentials.kubeconfig = false)
}

#[test]
fn a_machine_that_awaits_kubeadm_gets_the_kernel_settings_and_is_told_what_containerd_lacks() {
    let planned = stock_debian().plan("");
    assert_has(planned.text(SYSCTL_FILE), "net.ipv4.ip_forward = 1");
    assert_has(planned.text(MODULES_FILE), "br_netfilter");
    assert_eq!(planned.codes(), [Code::CgroupDriver]);
    assert_has(&planned.notes(), "Set containerd.manage = true");

    let docker_s = stock_debian().file(CONTAINERD_CONFIG, "disabled_plugins = ['cri']\n").plan("");
    assert!(docker_s.codes().contains(&Code::CriDisabled), "{}", docker_s.notes());
    // This kubelet takes its driver from containerd 2.
    assert_eq!(stock_debian().containerd("2.1.4").plan("").notes(), "");
    assert!(!Machine::kubeadm(34).plan("").has(SYSCTL_FILE));
}

#[test]
fn what_was_prepared_for_kubeadm_stays_after_the_join() {
    let config = "containerd.manage = true";
    for containerd in ["1.6.20", "2.1.4"] {
        let before = stock_debian().containerd(containerd).plan(config);
        assert_eq!(before.notes(), "");
        assert!(before.plan.containerd.as_ref().unwrap().systemd_cgroup);

        let joined = stock_debian()
            .containerd(containerd)
            .after(config)
            .kubelet_file("/var/lib/kubelet/config.yaml", "cgroupDriver: systemd")
            .with(|facts| facts.credentials.kubeconfig = true);
        let after = joined.plan(config);
        assert!(!after.plan.awaiting_join);
        assert_eq!(after.plan.files, before.plan.files, "containerd {containerd}");
        assert_eq!(after.notes(), "");
        assert_eq!(joined.after(config).plan(config).plan.files, before.plan.files);
    }
}

#[test]
fn arguments_in_an_environment_file_that_the_plan_empties_do_not_count() {
    const FILE: &str = "/etc/eks/kubelet/environment";
    let left_over = "--register-with-taints=old=1:NoSchedule --hostname-override=old --pod-infra-container-image=a";
    let machine = Machine::new(35)
        .file(UNIT, &format!("[Service]\nEnvironmentFile={FILE}\nExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS\n"))
        .file(FILE, &format!("NODEADM_KUBELET_ARGS={left_over}\n"));
    let planned = machine.plan(&eks_cluster("kubelet.args = ['--register-with-taints=new=1:NoSchedule']"));
    assert_eq!(planned.flag("register-with-taints").unwrap(), "new=1:NoSchedule");
    assert_eq!(planned.notes(), "");
}

#[test]
fn a_file_that_beats_a_service_s_variable_is_named() {
    let path = "/etc/systemd/system/containerd.service.d/environment.conf";
    let machine = Machine::new(34).file(path, "[Service]\nEnvironment=NO_PROXY=old.test\n");
    for table in ["containerd", "default"] {
        let planned = machine.plan(&format!("environment.{table}.NO_PROXY = 'new.test'"));
        assert_has(&planned.notes(), &format!("NO_PROXY is set by {path}, which wins over environment.{table}"));
        assert_eq!(machine.plan(&format!("environment.{table}.NO_PROXY = 'old.test'")).notes(), "");
    }
    let for_all = |name: &str| {
        let path = format!("/etc/systemd/system.conf.d/{name}");
        let machine = Machine::new(34).file(&path, "[Manager]\nDefaultEnvironment=A=old\n");
        machine.plan("environment.default.A = 'new'").notes()
    };
    assert_has(&for_all("environment.conf"), "system.conf.d/environment.conf, which wins");
    assert_eq!(for_all("10-site.conf"), "");
    assert_eq!(Machine::new(34).plan("environment = {default.A = 'all', containerd.A = 'one'}").notes(), "");
}

#[test]
fn what_linux_or_systemd_would_not_pass_to_kubelet_is_refused_with_the_limit() {
    let labels = |count: usize| -> String {
        (0..count)
            .map(|index| format!("node.labels.'example.test/label-{index:05}' = '{}'\n", "v".repeat(23)))
            .collect()
    };
    assert!(Machine::new(34).plan(&labels(2000)).has(DROP_IN));
    assert_has(&Machine::new(34).refusal(&labels(3000)), "--node-labels would have 147");
    assert!(check_without_facts(&load(labels(3000)).unwrap(), VersionChecks::Now).is_err());

    let argument = |length: usize| format!("'--vmodule={}'", "a".repeat(length - "--vmodule=".len()));
    assert!(Machine::new(34).plan(&format!("kubelet.args = [{}]", argument(131_071))).has(DROP_IN));
    assert_has(&Machine::new(34).refusal(&format!("kubelet.args = [{}]", argument(131_072))), "limit of 131071");
    let variable = format!("kubelet.environment.A = '{}'", "a".repeat(131_070));
    assert_has(&Machine::new(34).refusal(&variable), "the variable A would have 131072 bytes");
}

#[test]
fn ten_thousand_taints_merge_into_their_first_places() {
    let taints: Vec<String> = (0..10_000).map(|index| format!("t{}={index}:NoSchedule", index % 5000)).collect();
    let planned = Machine::new(34).plan(&format!("node.taints = {taints:?}"));
    assert_eq!(planned.flag("register-with-taints").unwrap(), taints[5000..].join(","));
}
