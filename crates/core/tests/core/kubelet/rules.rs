//! The rules on the merged settings. Each row has fields that kubelet takes, fields that it exits on, and a part of
//! the refusal.

use super::*;

#[track_caller]
fn assert_rules(rows: &[(&str, &str, &str)]) {
    for (good, bad, cause) in rows {
        Start::new(34, good).starts();
        Start::new(34, bad).exits(cause);
    }
}

#[test]
fn a_number_must_be_in_its_range() {
    for (field, good, bad) in [
        ("containerLogMaxFiles", 2, 1),
        ("containerLogMaxWorkers", 1, 0),
        ("eventBurst", 0, -1),
        ("eventRecordQPS", 0, -1),
        ("healthzPort", 0, 65536),
        ("imageGCHighThresholdPercent", 100, 101),
        ("imageGCLowThresholdPercent", 0, -1),
        ("iptablesDropBit", 31, 32),
        ("iptablesMasqueradeBit", 0, -1),
        ("kubeAPIBurst", 0, -1),
        ("kubeAPIQPS", 0, -1),
        ("maxOpenFiles", 0, -1),
        ("maxParallelImagePulls", 1, 0),
        ("maxPods", 1, -1),
        ("nodeLeaseDurationSeconds", 1, -1),
        ("nodeStatusMaxImages", -1, -2),
        ("oomScoreAdj", -1000, -1001),
        ("podsPerCore", 0, -1),
        ("port", 65535, 65536),
        ("readOnlyPort", 0, -1),
        ("registryBurst", 0, -1),
        ("registryPullQPS", 0, -1),
    ] {
        assert_rules(&[(&format!("{field}: {good}"), &format!("{field}: {bad}"), &format!("{field} ({bad})"))]);
    }
    assert_rules(&[
        ("tracing: {samplingRatePerMillion: 1000000}", "tracing: {samplingRatePerMillion: 1000001}", "to 1000000"),
        ("memoryThrottlingFactor: 1.0", "memoryThrottlingFactor: 0", "above 0"),
        ("userNamespaces: {idsPerPod: 131072}", "userNamespaces: {idsPerPod: 100000}", "multiple of 65536"),
        ("containerLogMonitorInterval: 3s", "containerLogMonitorInterval: 2.9s", "at least 3s"),
        ("syncFrequency: 1ms", "syncFrequency: -1s", "syncFrequency (-1s)"),
        ("imageMaximumGCAge: 0s", "imageMaximumGCAge: -1h", "at least 0s"),
    ]);
    let in_1_36 = |fields: &str| Start::new(36, fields);
    in_1_36("crashLoopBackOff: {maxContainerRestartPeriod: 5m}\ncpuCFSQuotaPeriod: 1ms").starts();
    in_1_36("crashLoopBackOff: {maxContainerRestartPeriod: 301s}").exits("from 1s to 5m0s");
    in_1_36("cpuCFSQuotaPeriod: 999us").exits("from 1ms to 1s");
}

#[test]
fn a_word_must_be_one_that_kubelet_knows_unless_kubelet_is_newer_than_the_tables() {
    for (good, bad) in [
        ("authorization: {mode: AlwaysAllow}", "authorization: {mode: webhook}"),
        ("configMapAndSecretChangeDetectionStrategy: Get", "configMapAndSecretChangeDetectionStrategy: Poll"),
        ("cpuManagerPolicy: none", "cpuManagerPolicy: None"),
        ("hairpinMode: hairpin-veth", "hairpinMode: veth"),
        ("logging: {format: json}", "logging: {format: logfmt}"),
        ("memoryManagerPolicy: None", "memoryManagerPolicy: none"),
        ("memorySwap: {swapBehavior: NoSwap}", "memorySwap: {swapBehavior: UnlimitedSwap}"),
        ("tlsMinVersion: VersionTLS13", "tlsMinVersion: '1.3'"),
        ("tlsCipherSuites: [TLS_AES_128_GCM_SHA256]", "tlsCipherSuites: [ECDHE-RSA-AES128-GCM-SHA256]"),
        ("topologyManagerPolicy: restricted", "topologyManagerPolicy: strict"),
        ("topologyManagerScope: pod", "topologyManagerScope: node"),
        ("kubeReserved: {pid: '100'}", "kubeReserved: {storage: 1Gi}"),
        ("qosReserved: {memory: 0%}", "qosReserved: {cpu: 5%}"),
        ("evictionHard: {pid.available: 5%}", "evictionHard: {memory: 1Gi}"),
        ("enforceNodeAllocatable: [none]", "enforceNodeAllocatable: [all]"),
        ("registerWithTaints: [{key: a}]", "registerWithTaints: [{key: a, effect: Never}]"),
    ] {
        assert_rules(&[(good, bad, "use one of")]);
        assert!(Start::new(38, bad).warnings().contains("this one may"), "{bad}");
    }
    Start::new(29, "memorySwap: {swapBehavior: UnlimitedSwap}\nfeatureGates: {NodeSwap: true}").starts();
}

#[test]
fn texts_must_have_their_forms() {
    assert_rules(&[
        ("address: '::'", "address: 0.0.0.0:10250", "an IP address"),
        ("containerLogMaxSize: 1.5G", "containerLogMaxSize: 1.5Gi", "a whole number with a unit"),
        ("containerLogMaxSize: 50M", "containerLogMaxSize: 50m", "a whole number with a unit"),
        ("podLogsDir: /logs", "podLogsDir: /logs/", "final `/`"),
        ("allowedUnsafeSysctls: [net.*, kernel/msgmax]", "allowedUnsafeSysctls: [vm.swappiness]", "vm.swappiness"),
        ("showHiddenMetricsForVersion: '1.33'", "showHiddenMetricsForVersion: '1.34'", "\"1.33\""),
        ("registerWithTaints: [{key: a.b/c}]", "registerWithTaints: [{key: a b}]", "not a valid key"),
        (
            "registerWithTaints: [{key: a, timeAdded: null}]",
            "registerWithTaints: [{key: a, timeAdded: x}]",
            "timeAdded",
        ),
        ("systemReserved: {memory: '1e9'}", "systemReserved: {memory: 1GB}", "systemReserved.memory"),
        ("systemReserved: {cpu: '0'}", "systemReserved: {cpu: '-1'}", "write a quantity"),
        ("kubeReserved: {}", "kubeReserved: {cpu: null}", "write a quantity"),
        ("qosReserved: {memory: 100%}", "qosReserved: {memory: '50'}", "percentage"),
        ("reservedSystemCPUs: 0-1,4", "reservedSystemCPUs: 0, 1", "a list of CPUs"),
        ("reservedSystemCPUs: 1-1", "reservedSystemCPUs: 1-0", "a list of CPUs"),
        ("runOnce: false", "runOnce: true", "runOnce"),
    ]);
    Start::new(31, "runOnce: true").starts();
}

#[test]
fn fields_must_fit_each_other() {
    assert_rules(&[
        (
            "imageGCHighThresholdPercent: 81",
            "imageGCHighThresholdPercent: 80",
            "LowThresholdPercent has kubelet's default",
        ),
        ("imageMaximumGCAge: 121s", "imageMaximumGCAge: 2m", "more than imageMinimumGCAge (2m0s)"),
        (
            "maxParallelImagePulls: 1\nserializeImagePulls: true",
            "maxParallelImagePulls: 2\nserializeImagePulls: true",
            "set that to false",
        ),
        ("systemCgroups: /a\ncgroupRoot: /", "systemCgroups: /a", "without cgroupRoot"),
        ("logging: {vmodule: [{}]}", "logging: {vmodule: [{}], format: json}", "vmodule"),
        ("shutdownGracePeriod: 1s", "shutdownGracePeriod: 999ms", "at least 1s"),
        (
            "shutdownGracePeriod: 20s\nshutdownGracePeriodCriticalPods: 20s",
            "shutdownGracePeriod: 20s\nshutdownGracePeriodCriticalPods: 45s",
            "(45s) is more than shutdownGracePeriod (20s)",
        ),
        (
            "shutdownGracePeriod: 0s\nshutdownGracePeriodByPodPriority: [{}]",
            "shutdownGracePeriod: 1s\nshutdownGracePeriodByPodPriority: [{}]",
            "beside shutdownGracePeriod",
        ),
        ("kubeReservedCgroup: /a", "kubeReservedCgroup: /a\nreservedSystemCPUs: '0'", "beside kubeReservedCgroup"),
    ]);
    Start::new(36, "enableSystemLogQuery: true\nenableSystemLogHandler: false").exits("enableSystemLogHandler");
    let allowlist = "preloadedImagesVerificationAllowlist: [a.test/b]";
    Start::new(35, allowlist).exits("NeverVerifyAllowlistedImages");
    Start::new(35, &format!("{allowlist}\nimagePullCredentialsVerificationPolicy: NeverVerifyAllowlistedImages"))
        .starts();
}

#[test]
fn what_is_enforced_needs_its_cgroups() {
    let enforcing = |minor, items: &str| Start::new(minor, &format!("enforceNodeAllocatable: [{items}]"));
    enforcing(34, "pods, system-reserved").exits("systemReservedCgroup is not set");
    enforcing(34, "pods, system-reserved").flags("--system-reserved-cgroup=/a").starts();
    enforcing(34, "kube-reserved-compressible").exits("kubeReservedCgroup is not set");
    enforcing(32, "kube-reserved-compressible").flags("--kube-reserved-cgroup=/a").starts();
    enforcing(31, "kube-reserved-compressible").flags("--kube-reserved-cgroup=/a").exits("use one of");
    enforcing(34, "kube-reserved, kube-reserved-compressible").exits("names kube-reserved twice");
    enforcing(34, "none, pods").exits("beside none");
    enforcing(30, "pods, pods").starts();
    enforcing(31, "pods, pods").exits("names pods twice");
    enforcing(31, "none").flags("--cgroups-per-qos=false").starts();
    enforcing(30, "none").flags("--cgroups-per-qos=false").exits("cgroupsPerQOS is false");
    Start::bare(34).flags("--cgroups-per-qos=false --enforce-node-allocatable=").starts();
}

#[test]
fn eviction_thresholds_need_amounts_and_soft_ones_need_periods() {
    assert_rules(&[
        ("evictionHard: {nodefs.available: 0%}", "evictionHard: {nodefs.available: '0'}", "above zero"),
        ("evictionHard: {nodefs.available: 99.5%}", "evictionHard: {nodefs.available: 101%}", "0% to 100%"),
        ("evictionSoft: {nodefs.available: 0%}", "evictionSoft: {nodefs.available: 1%}", "evictionSoftGracePeriod"),
        (
            "evictionSoft: {memory.available: 1Gi}\nevictionSoftGracePeriod: {memory.available: 0s}",
            "evictionSoft: {memory.available: 1Gi}\nevictionSoftGracePeriod: {nodefs.available: 1m}",
            "a duration for memory.available",
        ),
        (
            "evictionSoftGracePeriod: {pid.available: 1m}",
            "evictionSoftGracePeriod: {pid.available: '60'}",
            "such as 90s",
        ),
        (
            "evictionMinimumReclaim: {memory.available: 0Mi}",
            "evictionMinimumReclaim: {memory.available: 0%}",
            "above 0%",
        ),
    ]);
}

#[test]
fn the_static_cpu_policy_needs_a_reservation_and_only_it_takes_options() {
    let with_static = |fields: &str| Start::new(34, &format!("cpuManagerPolicy: static\n{fields}"));
    with_static("").exits("some CPU is reserved");
    with_static("kubeReserved: {cpu: '0', memory: 1Gi}").exits("some CPU is reserved");
    with_static("systemReserved: {cpu: 1m}").starts();

    let with_option =
        |option: &str| with_static(&format!("reservedSystemCPUs: '0'\ncpuManagerPolicyOptions: {{{option}}}"));
    with_option("full-pcpus-only: 'true'").starts();
    with_option("full-pcpus-only: 'on'").exits("write \"true\"");
    with_option("whole-cores: 'true'").exits("use one of");
    with_option("align-by-socket: 'true'").exits("CPUManagerPolicyAlphaOptions is off");
    with_option("align-by-socket: 'true'").flags("--feature-gates=CPUManagerPolicyAlphaOptions=true").starts();
    with_option("full-pcpus-only: 'true'")
        .flags("--cpu-manager-policy=none")
        .exits("unless cpuManagerPolicy is static");
}

#[test]
fn the_static_memory_policy_needs_all_that_is_kept_from_pods_to_be_reserved() {
    let reserving =
        |flags: &str| Start::new(34, "memoryManagerPolicy: Static\nkubeReserved: {memory: 1Gi}").flags(flags);
    reserving("").exits("holds some memory");
    reserving("--reserved-memory=0:memory=1Gi").exits("together (1178599424 bytes)");
    reserving("--reserved-memory=0:memory=1Gi --reserved-memory=1:memory=100Mi,hugepages-2Mi=2Mi").starts();
    reserving("--reserved-memory=0:memory=1Gi --eviction-hard=").starts();
    reserving("--reserved-memory=0:memory=2Gi --eviction-hard=memory.available<5%").starts();
    reserving("--reserved-memory=0:memory=1Gi;0:memory=100Mi").exits("reserved twice");
    reserving("--reserved-memory=0:memory=0").exits("is zero");
    reserving("--reserved-memory=0:cpu=1").exits("neither memory nor");
}

#[test]
fn no_more_cpus_can_be_reserved_than_the_machine_has() {
    let fits = |fields: &str, cpus| kubelet::check_cpus(&Start::new(34, fields).load(), cpus).is_none();
    assert_eq!([0, 3, 4].map(|cpus| fits("reservedSystemCPUs: 0,2-3", cpus)), [true, false, true]);
    let amounts = "kubeReserved: {cpu: 1500m}\nsystemReserved: {cpu: 500m}";
    assert_eq!([1, 2].map(|cpus| fits(amounts, cpus)), [false, true]);
}
