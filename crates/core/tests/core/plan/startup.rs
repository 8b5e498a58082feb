//! What kubelet will load from the machine's files and the planned ones, and what it would exit on.

use super::*;
use nodestrap_core::plan::{VersionChecks, check_without_facts};

const THEIR_CONFIG: &str = "/var/lib/kubelet/config.yaml";
const THEIR_DIRECTORY: &str = "/etc/kubernetes/site.d";
const THEIR_TAINT: &str = "registerWithTaints: [{key: theirs, effect: NoExecute}]\n";
const OUR_TAINT: &str = "node.taints = ['ours:NoSchedule']";
const BOTH_TAINTS: &str = "theirs:NoExecute,ours:NoSchedule";

/// A machine whose unit names a config file with these fields.
fn joined(minor: u32, fields: &str) -> Machine {
    Machine::new(minor).command(&format!("/usr/bin/kubelet --config={THEIR_CONFIG}")).kubelet_file(THEIR_CONFIG, fields)
}

/// The same with a `--config-dir`, which holds one drop-in.
fn joined_with_drop_in(name: &str, fields: &str) -> Machine {
    joined(34, "")
        .command(&format!("/usr/bin/kubelet --config={THEIR_CONFIG} --config-dir={THEIR_DIRECTORY}"))
        .kubelet_file(&format!("{THEIR_DIRECTORY}/{name}"), fields)
}

fn joins_with(fields: &str) -> String {
    cluster(&format!("[kubelet.config]\n{fields}"))
}

fn arguments(words: &[&str]) -> String {
    format!("kubelet.args = {words:?}")
}

#[test]
fn their_taints_are_kept_from_every_file_that_kubelet_reads() {
    let with_specifiers = Machine::new(34)
        .command("/usr/bin/kubelet --config=%E/kubernetes/%p.yaml")
        .kubelet_file("/etc/kubernetes/kubelet.yaml", THEIR_TAINT);
    let kubeadm_s_empty_values =
        "syncFrequency: 0s\ncontainerRuntimeEndpoint: \"\"\nmemorySwap: {}\nfromTheFuture: 1\n";
    for machine in [
        joined(34, &format!("maxPods: 10\n{THEIR_TAINT}maxPods: 20\n")),
        joined(34, &format!("{kubeadm_s_empty_values}{THEIR_TAINT}")),
        joined_with_drop_in("pool/gpu/10.conf", THEIR_TAINT),
        with_specifiers,
    ] {
        assert_eq!(machine.plan(OUR_TAINT).flag("register-with-taints").unwrap(), BOTH_TAINTS);
    }
    // Their drop-ins also apply to the file of a node that nodestrap joins.
    let planned = joined_with_drop_in("10.conf", THEIR_TAINT).plan(&cluster(OUR_TAINT));
    assert_eq!(planned.flag("register-with-taints").unwrap(), BOTH_TAINTS);
}

#[test]
fn a_file_behind_a_specifier_that_only_systemd_knows_is_said_to_be_unseen() {
    let planned = Machine::new(34).command("/usr/bin/kubelet --config=/etc/%m.yaml").plan(OUR_TAINT);
    assert_has(&planned.notes(), "cannot fill in the specifier in --config=/etc/%m.yaml");
    assert!(!planned.plan.awaiting_join);
}

#[test]
fn a_file_of_theirs_that_kubelet_cannot_read_is_refused_by_name() {
    for fields in ["maxPods: [", "\tmaxPods: 1\n- a", "maxPods: many"] {
        assert_has(&joined(34, fields).refusal(""), THEIR_CONFIG);
        assert_has(&joined_with_drop_in("a/1.conf", fields).refusal(""), "/etc/kubernetes/site.d/a/1.conf");
    }
    assert_has(&joined(34, "").file(THEIR_CONFIG, "maxPods: 1").refusal(""), THEIR_CONFIG);
    // A file that is no drop-in, or that nodestrap's own replaces, is never read.
    assert_eq!(joined_with_drop_in("1.yaml", "maxPods: [").plan("").notes(), "");
    assert!(joined(34, "maxPods: [").plan(&cluster("")).has(KUBELET_CONFIG));
}

#[test]
fn a_field_that_loses_to_a_later_file_or_a_flag_names_the_winner() {
    let config = "kubelet.config.maxPods = 200";
    let later = joined_with_drop_in("90-site.conf", "maxPods: 30").plan(config);
    assert_has(&later.notes(), "kubelet.config.maxPods is also set by /etc/kubernetes/site.d/90-site.conf, which wins");
    assert_eq!(later.plan.kubelet_config.unwrap()["maxPods"], 30);

    let by_flag = joined(34, "").command(&format!("/usr/bin/kubelet --config={THEIR_CONFIG} --max-pods=30"));
    assert_has(&by_flag.plan(config).notes(), &format!("--max-pods in {UNIT}, which wins"));

    let earlier = joined_with_drop_in("10-site.conf", "maxPods: 30").plan(config);
    assert_eq!(earlier.notes(), "");
    assert_eq!(earlier.plan.kubelet_config.unwrap()["maxPods"], 200);
    assert_eq!(joined_with_drop_in("90-site.conf", "maxPods: 200").plan(config).notes(), "");
}

#[test]
fn a_drop_in_beside_nodestrap_s_file_holds_on_eks_and_is_named_elsewhere() {
    let path = format!("{KUBELET_CONFIG}.d/50-site.conf");
    let machine = Machine::new(34).kubelet_file(&path, "podPidsLimit: 77");
    let on_eks = machine.plan(&eks_cluster("kubelet.config.maxPods = 9"));
    assert_eq!(on_eks.plan.kubelet_config.unwrap()["podPidsLimit"], 77);
    assert_has(&machine.plan(&cluster("")).notes(), &format!("kubelet does not read {path}"));
}

#[test]
fn fields_that_break_a_rule_together_with_kubelet_s_defaults_are_refused() {
    for (fields, named) in [
        ("imageGCHighThresholdPercent = 70", "imageGCLowThresholdPercent"),
        ("cpuManagerPolicy = 'static'", "cpuManagerPolicy"),
        ("enforceNodeAllocatable = ['pods', 'system-reserved']", "systemReservedCgroup"),
        ("shutdownGracePeriod = '20s'\nshutdownGracePeriodCriticalPods = '45s'", "shutdownGracePeriodCriticalPods"),
        ("evictionSoft.'memory.available' = '1Gi'", "evictionSoftGracePeriod"),
        ("evictionSoft = 'nil'", "evictionSoft"),
        ("containerLogMaxFiles = 1", "containerLogMaxFiles"),
    ] {
        assert_has(&Machine::new(34).refusal(&joins_with(fields)), named);
    }
}

#[test]
fn a_refusal_names_the_key_in_the_config_and_not_the_planned_file() {
    let refusal = Machine::new(34).refusal(&joins_with("imageGCHighThresholdPercent = 70"));
    assert_has(&refusal, "kubelet.config.imageGCHighThresholdPercent");
    assert!(!refusal.contains(KUBELET_CONFIG), "{refusal}");
}

#[test]
fn away_from_a_machine_a_broken_rule_is_a_warning_for_a_node_that_nodestrap_joins() {
    let warnings = |config: String| -> String {
        let findings = check_without_facts(&load(config).unwrap(), VersionChecks::Now).unwrap();
        findings.iter().map(|finding| finding.line()).collect()
    };
    let low_ceiling = "kubelet.config.imageGCHighThresholdPercent = 70";
    assert_has(&warnings(cluster(low_ceiling)), "imageGCLowThresholdPercent");
    assert_has(&warnings(eks_cluster(low_ceiling)), "imageGCLowThresholdPercent");
    assert_eq!(warnings(low_ceiling.into()), "");
    assert_eq!(warnings(cluster(&format!("{low_ceiling}\n{}", arguments(&["--image-gc-low-threshold=50"])))), "");
    // EKS's defaults reserve the CPU that this policy needs.
    assert_eq!(warnings(eks_cluster("kubelet.config.cpuManagerPolicy = 'static'")), "");
    assert_eq!(warnings(joins_with("featureGates.CPUManager = true")), "");
}

#[test]
fn unusual_fields_that_kubelet_takes_are_not_refused() {
    for fields in [
        "maxParallelImagePulls = 4",
        "imageGCHighThresholdPercent = 100",
        "cpuManagerPolicy = 'static'\nreservedSystemCPUs = '0'",
        "enforceNodeAllocatable = []",
        "evictionHard.'nodefs.available' = '0%'",
        "kubeReserved = {memory = '1e9', pid = '1000'}",
        "featureGates.AllAlpha = false",
        "shutdownGracePeriod = '20s'\nshutdownGracePeriodCriticalPods = '20s'",
    ] {
        assert_eq!(Machine::new(34).plan(&joins_with(fields)).notes(), "", "{fields}");
    }
}

#[test]
fn the_rules_judge_their_files_and_the_config_together() {
    let parallel = "kubelet.config.maxParallelImagePulls = 4";
    assert_has(&joined(34, "serializeImagePulls: true").refusal(parallel), "serializeImagePulls");
    let loaded = joined(34, "").plan(parallel).plan.kubelet_config.unwrap();
    assert_eq!((&loaded["maxParallelImagePulls"], &loaded["serializeImagePulls"]), (&json!(4), &json!(false)));

    let low_ceiling = joined(34, "imageGCHighThresholdPercent: 70");
    assert_has(&low_ceiling.refusal(""), THEIR_CONFIG);
    assert_eq!(low_ceiling.plan(&arguments(&["--image-gc-low-threshold=50"])).notes(), "");
}

#[test]
fn what_seems_fatal_is_a_warning_where_the_plan_does_not_see_all_that_kubelet_will() {
    let config = "kubelet.config.imageGCHighThresholdPercent = 70";
    let made_at_boot = joined(34, "").drop_in("10-a.conf", "EnvironmentFile=/run/flags");
    let before_the_join = joined(34, "").without(THEIR_CONFIG);
    let without_root = joined(34, "").unreadable(THEIR_CONFIG);
    let through_a_script = joined(34, "")
        .command(&format!("/opt/start-kubelet.sh --config={THEIR_CONFIG}"))
        .program("/opt/start-kubelet.sh")
        .file("/var/lib/kubelet/cpu_manager_state", r#"{"policyName": "static"}"#);
    for machine in [made_at_boot, before_the_join, without_root, through_a_script] {
        let planned = machine.plan(config);
        assert_eq!(planned.plan.kubelet_config, None);
        assert!(planned.plan.notes.iter().all(|note| !note.is_error()), "{}", planned.notes());
    }
    assert_has(&joined(34, "").without(THEIR_CONFIG).plan(config).notes(), "imageGCLowThresholdPercent");
}

#[test]
fn a_percent_sign_in_a_threshold_does_not_excuse_a_unit_s_other_flags() {
    let machine = Machine::new(34).command("/usr/bin/kubelet --eviction-hard=nodefs.available<10%% --max-pods=1.5");
    assert_has(&machine.refusal(""), "--max-pods");
}

#[test]
fn reserved_cpus_take_the_place_of_the_default_reserved_cgroups() {
    for config in ["kubelet.config.reservedSystemCPUs = '0'".to_owned(), arguments(&["--reserved-cpus=0"])] {
        let planned = Machine::new(34).plan(&eks_cluster(&config));
        assert_eq!(planned.notes(), "");
        assert!(!planned.text(KUBELET_CONFIG).contains("ReservedCgroup"), "{config}");
    }
    let both = eks_cluster("kubelet.config = {reservedSystemCPUs = '0', kubeReservedCgroup = '/a'}");
    assert_has(&Machine::new(34).refusal(&both), "kubeReservedCgroup");
    assert_eq!(Machine::new(34).plan(&joins_with("reservedSystemCPUs = '7'")).codes(), [Code::KubeletConfigValue]);
}

#[test]
fn nodestrap_s_own_defaults_suit_every_kubelet() {
    for minor in 9..=NEWEST {
        let machine = Machine::new(minor).containerd(if minor < 36 { "1.7.27" } else { "2.2.3" });
        assert_eq!(machine.plan(&cluster("")).notes(), "", "1.{minor}");
        if minor >= 25 {
            assert_eq!(machine.plan(&eks_cluster("")).notes(), "", "1.{minor} on EKS");
        }
    }
}

#[test]
fn gates_and_flags_are_judged_for_the_installed_kubelet() {
    let gate = joins_with("featureGates.UserNamespacesPodSecurityStandards = true");
    assert_eq!(Machine::new(34).plan(&gate).notes(), "");
    assert_has(&Machine::new(35).refusal(&gate), "UserNamespacesPodSecurityStandards");
    assert_has(&joined(35, "featureGates: {UserNamespacesPodSecurityStandards: true}").refusal(""), THEIR_CONFIG);

    let flag = arguments(&["--containerd=/run/containerd/containerd.sock"]);
    assert_eq!(Machine::new(36).plan(&flag).notes(), "");
    assert_has(&Machine::new(37).refusal(&flag), "--containerd was removed in kubelet 1.37");
}

#[test]
fn a_flag_s_value_that_kubelet_cannot_read_is_refused() {
    for (word, named) in [("--system-reserved=cpu=250m,memory=1GB", "1GB"), ("--max-pods=110.0", "--max-pods")] {
        assert_has(&Machine::new(34).refusal(&arguments(&[word])), named);
        assert_has(&Machine::new(34).command(&format!("/usr/bin/kubelet {word}")).refusal(""), named);
    }
}

#[test]
fn a_flag_whose_value_comes_from_a_variable_that_is_set_at_boot_is_not_refused() {
    let lines = "EnvironmentFile=-/run/sizes\nExecStart=\nExecStart=/usr/bin/kubelet --max-pods=${PODS}";
    let machine = || Machine::new(34).drop_in("10-a.conf", lines);
    let early = machine().plan("");
    assert_has(&early.notes(), "--max-pods");
    assert!(early.plan.notes.iter().all(|note| !note.is_error()), "{}", early.notes());

    assert_eq!(machine().file("/run/sizes", "PODS=58\n").plan("").notes(), "");
    assert_has(&machine().file("/run/sizes", "PODS=many\n").refusal(""), "--max-pods");
}

#[test]
fn a_checkpoint_of_another_policy_is_an_error_that_names_the_file() {
    let cpu = "kubelet.config = {cpuManagerPolicy = 'static', kubeReserved.cpu = '100m'}";
    let path = "/var/lib/kubelet/cpu_manager_state";
    let with_policy = |policy: &str| joined(34, "").file(path, &json!({"policyName": policy}).to_string());
    let stale = with_policy("none").plan(cpu);
    assert_eq!(stale.codes(), [Code::CheckpointStale]);
    assert_has(&stale.notes(), path);
    assert_eq!(with_policy("static").plan(cpu).notes(), "");
    assert_eq!(with_policy("static").plan("").codes(), [Code::CheckpointStale]);

    let memory = joined(34, "").file("/data/memory_manager_state", r#"{"policyName": "Static"}"#);
    assert_has(&memory.plan(&arguments(&["--root-dir=/data"])).notes(), "/data/memory_manager_state");
}

#[test]
fn a_kubelet_that_uses_cri_o_does_not_want_containerd() {
    let endpoint = "containerRuntimeEndpoint: unix:///var/run/crio/crio.sock";
    let mirror = "images.mirror = [{registry = 'docker.io', endpoints = ['https://mirror.example.test']}]";
    for machine in [joined(34, endpoint), joined_with_drop_in("10.conf", endpoint)] {
        let planned = machine.plan(mirror);
        assert!(!planned.text(DROP_IN).contains("containerd.service"));
        assert_eq!(planned.plan.runtime.socket, None);
        assert_has(&planned.notes(), "mirror");
    }
}
