//! Who may call kubelet, and who may read what nodestrap writes.

use super::*;

const OWN_UNIT: &str = "/etc/systemd/system/kubelet.service";
const WITH_KUBECONFIG: &str = "kubelet.args = ['--kubeconfig=/etc/k', '--client-ca-file=/etc/ca']";

fn without_unit(minor: u32) -> Machine {
    Machine::new(minor).without(UNIT)
}

#[test]
fn a_unit_that_nodestrap_writes_admits_no_stranger() {
    let with_fields = format!("{WITH_KUBECONFIG}\nkubelet.config.maxPods = 9");
    for config in ["node.labels.a = 'b'", WITH_KUBECONFIG, &with_fields, &cluster("")] {
        let planned = without_unit(34).plan(config);
        assert!(planned.has(OWN_UNIT));
        let loaded = planned.plan.kubelet_config.unwrap();
        assert_eq!(loaded["authentication"]["anonymous"]["enabled"], false, "{config}");
        assert_eq!(loaded["authorization"]["mode"], "Webhook", "{config}");
        assert_eq!(loaded["readOnlyPort"].as_u64().unwrap_or(0), 0, "{config}");
    }
    let oldest = without_unit(9).plan(WITH_KUBECONFIG);
    assert_eq!(oldest.flag("anonymous-auth").unwrap(), "false");
    assert_eq!(oldest.flag("authorization-mode").unwrap(), "Webhook");
}

#[test]
fn the_access_rules_of_a_machine_s_own_unit_are_left_alone() {
    assert_eq!(Machine::new(34).off_cloud().plan("node.labels.a = 'b'").arguments(), ["--node-labels=a=b"]);
}

#[test]
fn a_kubelet_with_neither_a_cluster_nor_static_pods_is_not_started() {
    let idle = without_unit(34).plan("node.labels.a = 'b'");
    assert!(idle.plan.awaiting_join);
    assert_has(&idle.notes(), "has no cluster to join");

    let working = without_unit(34).plan(WITH_KUBECONFIG);
    assert!(!working.plan.awaiting_join);
    assert_eq!(working.notes(), "");
    assert_has(&without_unit(34).plan("kubelet.args = ['--kubeconfig=/etc/k']").notes(), "add --client-ca-file");
}

#[test]
fn only_a_machine_with_kubeadm_s_unit_is_told_to_run_kubeadm_join() {
    let idle = without_unit(34).plan("").plan.awaited().unwrap();
    assert_has(&idle.remedy, "Add [cluster]");
    assert!(!idle.summary.contains("kubeadm join"));

    let unjoined = Machine::kubeadm(34).without("/var/lib/kubelet/config.yaml");
    let waiting = unjoined.plan("").plan.awaited().unwrap();
    assert_has(&waiting.remedy, "Run `kubeadm join`");
    assert_eq!(idle.code, waiting.code);
    assert!(Machine::kubeadm(34).plan("").plan.awaited().is_none());
}

#[test]
fn a_kubelet_that_only_runs_static_pods_serves_nobody() {
    let planned = without_unit(34).plan("kubelet.args = ['--pod-manifest-path=/etc/pods']");
    assert!(!planned.plan.awaiting_join);
    assert_eq!(planned.flag("enable-server").unwrap(), "false");
    assert_eq!(planned.flag("read-only-port").unwrap(), "0");
    // Without an API server, kubelet exits if it is to authorise by webhook.
    assert_eq!(planned.flag("authorization-mode"), None);
}

#[test]
fn settings_that_open_kubelet_on_purpose_hold_with_a_warning() {
    let config =
        cluster("kubelet.config = {authentication.anonymous.enabled = true, authorization.mode = 'AlwaysAllow'}");
    assert_has(&Machine::new(34).plan(&config).notes(), "let anyone who reaches kubelet's port run commands");
}

#[test]
fn a_file_in_which_plan_masks_something_is_not_readable_by_all() {
    let header = "kubelet.config.staticPodURLHeader.Authorization = ['Bearer c2VjcmV0LXZhbHVl']";
    let config_drop_in = format!("{KUBELET_CONFIG}.d/20-nodestrap.conf");
    assert_eq!(Machine::new(34).plan(&cluster(header)).plan.files[KUBELET_CONFIG].mode, 0o600);
    assert_eq!(Machine::kubeadm(34).plan(header).plan.files[&config_drop_in].mode, 0o600);

    let spec =
        Machine::new(34).plan(&cluster("containerd.base-runtime-spec.process.env = ['DB_PASSWORD=hunter2hunter2']"));
    let holders: Vec<_> = spec.plan.files.values().filter(|file| file.contents.contains("hunter2")).collect();
    assert_eq!(holders.iter().map(|file| file.mode).collect::<Vec<_>>(), [0o600]);

    let flag = Machine::new(34).plan("kubelet.args = ['--manifest-url=https://me:hunter2hunter2@pods.example.test']");
    assert_eq!(flag.plan.files[DROP_IN].mode, 0o600);
    assert_has(&flag.notes(), "kubelet.args[0] holds a secret");

    let plain = Machine::new(34).plan(&cluster("node.labels.'example.test/token' = 'blue'"));
    assert_eq!((plain.plan.files[KUBELET_CONFIG].mode, plain.plan.files[DROP_IN].mode), (0o644, 0o644));
}

#[test]
fn a_machine_s_file_keeps_its_mode_unless_everyone_could_read_a_secret() {
    let planned = Machine::new(34).plan(&cluster(""));
    let public = &planned.plan.files[CONTAINERD_CONFIG];
    assert_eq!([0o600, 0o640, 0o664].map(|mode| public.mode_over(mode)), [0o600, 0o640, 0o664]);
    let secret = &planned.plan.files["/etc/kubernetes/bootstrap-kubelet.conf"];
    assert_eq!([0o400, 0o640, 0o644].map(|mode| secret.mode_over(mode)), [0o400, 0o640, 0o600]);
}

#[test]
fn a_secret_among_the_variables_for_all_services_gets_a_warning_that_does_not_quote_it() {
    let proxy =
        |table: &str| format!("environment.{table}.HTTPS_PROXY = 'http://me:hunter2hunter2@proxy.example.test'");
    let notes = Machine::new(34).plan(&proxy("default")).notes();
    assert_has(&notes, "HTTPS_PROXY in environment.default holds a secret");
    assert!(!notes.contains("hunter2"));
    assert_eq!(Machine::new(34).plan(&proxy("containerd")).notes(), "");
}
