//! The command line.

use super::*;

#[test]
fn a_flag_passes_up_to_the_last_version_that_has_it() {
    for (line, last) in [
        ("--containerd=/run/c.sock", 36),
        ("--containerd-namespace=k8s.io --storage-driver-secure", 36),
        ("--pod-infra-container-image=x", 34),
        ("--container_runtime remote", 26),
        ("--node-labels=node-role.kubernetes.io/a", 15),
        ("--cloud-provider=aws", 26),
        ("--docker-only --docker_root /x", 23),
        ("--iptables-masquerade-bit=14", 30),
    ] {
        Start::bare(last).flags(line).starts();
        Start::bare(last + 1).flags(line).exits("unit: ");
    }
    Start::bare(37).flags("--housekeeping-interval=10s").starts();
}

#[test]
fn a_flag_s_value_must_have_its_form() {
    for (good, bad) in [
        ("--max-pods=0x6e", "--max-pods=110.0"),
        ("--max-pods 9", "--max-pods"),
        ("--max-open-files=2147483648", "--max-pods=2147483648"),
        ("--fail-swap-on=F", "--fail-swap-on=no"),
        ("--fail-swap-on", "--fail-swap-on false"),
        ("-v 2 -v4 --v=3", "-v=high"),
        ("--max-pods=3", "-max-pods=3"),
        ("--max_pods=3", "---max-pods=3"),
        ("--node-labels=a=b,c", "--node-label=a=b"),
        ("--sync-frequency=1m", "--sync-frequency=60"),
        ("--housekeeping-interval=1m", "--housekeeping-interval=1d"),
        ("--address=:: --healthz-bind-address=", "--address=localhost"),
        ("--eviction-hard=memory.available<1Gi,", "--eviction-hard=memory.available=1Gi"),
        ("--kube-reserved=", "--kube-reserved=cpu"),
        ("--system-reserved=cpu=250m,memory=1G", "--system-reserved=cpu=250m,memory=1GB"),
        ("--feature-gates=MemoryQoS=1", "--feature-gates=MemoryQoS"),
        ("--manifest-url-header=a:b", "--manifest-url-header=a=b"),
        ("--reserved-memory=0:memory=1Gi;1:memory=1Gi", "--reserved-memory=memory=1Gi"),
        ("--register-with-taints=", "--register-with-taints=a=b"),
        ("--register-with-taints=a:NoSchedule", "--register-with-taints=a:noschedule"),
        ("--register-with-taints=a:NoSchedule,a:NoExecute", "--register-with-taints=a=1:NoExecute,a=2:NoExecute"),
    ] {
        Start::bare(34).flags(good).starts();
        Start::bare(34).flags(bad).exits("unit: ");
    }
}

#[test]
fn all_bad_flags_are_found_at_once_and_no_value_is_quoted() {
    let refusal = Start::bare(34).flags("stray --max-pods=x --manifest-url-header=hunter2").refusal();
    assert_eq!(refusal.lines().count(), 3);
    assert!(!refusal.contains("hunter2"));
}

#[test]
fn a_flag_that_is_like_no_known_one_is_a_warning() {
    assert!(Start::bare(38).flags("--brand-new=1").warnings().contains("does not know the flag --brand-new"));
}

#[test]
fn flags_replace_the_file_s_values_and_add_up_among_themselves() {
    let config = Start::new(34, "kubeReserved: {pid: '9'}\nclusterDNS: [a]\nfeatureGates: {MemoryQoS: true}")
        .flags("--kube-reserved=cpu=1 --kube-reserved=memory=1Gi --cluster-dns=b,c --cluster-dns=d")
        .flags(
            "--feature-gates=QOSReserved=true --register-with-taints=a:NoSchedule --register-with-taints=b:NoExecute",
        )
        .flags("--max-pods=1 --max-pods=2 --sync-frequency=90s -v3")
        .config();
    assert_eq!(config["kubeReserved"], json!({"cpu": "1", "memory": "1Gi"}));
    assert_eq!(config["clusterDNS"], json!(["b", "c", "d"]));
    assert_eq!(config["featureGates"], json!({"MemoryQoS": true, "QOSReserved": true}));
    assert_eq!(config["registerWithTaints"], json!([{"key": "b", "effect": "NoExecute"}]));
    assert_eq!((&config["maxPods"], &config["syncFrequency"]), (&json!(2), &json!("1m30s")));
    assert_eq!(config["logging"]["verbosity"], 3);
}

#[test]
fn zero_in_a_flag_is_not_the_default() {
    Start::new(34, "port: 0").starts();
    Start::new(34, "").flags("--port=0").exits("unit: --port: ");
}

#[test]
fn the_last_node_ip_is_one_address_or_one_of_each_family() {
    for good in ["10.0.0.1", "::", "10.0.0.1,fd00::1", "10.0.0.1,10.0.0.2 --node-ip=10.0.0.1"] {
        Start::bare(34).flags(&format!("--node-ip={good}")).starts();
    }
    for bad in ["10.0.0.1,10.0.0.2", "10.0.0.1,::", "10.0.0.1,fd00::1,fd00::2"] {
        Start::bare(34).flags(&format!("--node-ip={bad}")).exits("unit: kubelet exits unless --node-ip");
    }
}

#[test]
fn some_flags_need_a_gate_another_flag_or_an_older_version() {
    Start::bare(21).flags("--dynamic-config-dir=/a").starts();
    Start::bare(23).flags("--dynamic-config-dir=/a").exits("DynamicKubeletConfig is off");
    Start::bare(23).flags("--dynamic-config-dir=/a --feature-gates=DynamicKubeletConfig=true").starts();
    Start::bare(34).flags("--exit-on-lock-contention").exits("without --lock-file");
    Start::bare(34).flags("--exit-on-lock-contention --lock-file=/a").starts();
    Start::bare(23).flags("--container-runtime=docker").starts();
    Start::bare(24).flags("--container-runtime=docker").exits("unless --container-runtime is remote");
}
