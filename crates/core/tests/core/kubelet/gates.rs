//! Feature gates.

use super::*;

fn with_gates(minor: u32, gates: &str) -> Start {
    Start::new(minor, &format!("featureGates: {{{gates}}}"))
}

#[test]
fn a_gate_passes_up_to_the_last_version_that_has_it_even_when_off() {
    for (gate, last) in [
        ("RotateKubeletClientCertificate: true", 20),
        ("DynamicKubeletConfig: false", 25),
        ("KubeletCredentialProviders: true", 27),
        ("CPUManager: true", 32),
        ("UserNamespacesPodSecurityStandards: false", 34),
        ("MemoryManager: true", 35),
        ("SidecarContainers: true", 36),
    ] {
        with_gates(last, gate).starts();
        with_gates(last + 1, gate).exits(&format!("gone from 1.{} on", last + 1));
    }
}

#[test]
fn a_gate_is_refused_before_the_first_version_that_has_it() {
    for (gate, first) in [("NodeSwap", 22), ("ImageVolume", 31), ("PodsAPI", 36), ("DefaultPodSysctls", 37)] {
        with_gates(first, &format!("{gate}: true")).starts();
        with_gates(first - 1, &format!("{gate}: true")).exits(&format!("no version before 1.{first}"));
    }
}

#[test]
fn an_unknown_gate_is_refused_only_where_the_table_lists_them_all() {
    for minor in [29, 34] {
        with_gates(minor, "MemoryQos: true").exits("the nearest is MemoryQoS");
    }
    for minor in [25, 27, 35, 38] {
        assert!(with_gates(minor, "Novel: true").warnings().contains("does not know the feature gate Novel"));
    }
    Start::bare(34).flags("--feature-gates=Novel=false").exits("unit: --feature-gates: ");
}

#[test]
fn a_locked_gate_takes_only_its_default() {
    with_gates(33, "NodeSwap: false").starts();
    with_gates(34, "NodeSwap: true, AllAlpha: true, AllBeta: false").starts();
    with_gates(34, "NodeSwap: false").exits("locked to true");
    with_gates(35, "GitRepoVolumeDriver: true").starts();
    with_gates(36, "GitRepoVolumeDriver: true").exits("locked to false");
}

#[test]
fn a_flag_mends_a_gate_of_the_main_file_only_in_older_versions() {
    let start = |minor| with_gates(minor, "CPUManager: false").flags("--feature-gates=CPUManager=true");
    start(31).starts();
    start(32).exits("locked to true");
}

#[test]
fn a_gate_needs_the_gates_that_it_depends_on() {
    let off = "GracefulNodeShutdown: false";
    with_gates(34, off).starts();
    with_gates(35, off).exits("WindowsGracefulNodeShutdown is on while GracefulNodeShutdown is off");
    let all_off = format!("{off}, WindowsGracefulNodeShutdown: false, GracefulNodeShutdownBasedOnPodPriority: false");
    with_gates(35, &all_off).starts();
    with_gates(35, "AllBeta: false").starts();
}

#[test]
fn a_field_needs_its_gate() {
    for (minor, fields, gate) in [
        (34, "cpuCFSQuotaPeriod: 10ms", "CustomCPUCFSQuotaPeriod"),
        (34, "crashLoopBackOff: {maxContainerRestartPeriod: 10s}", "KubeletCrashLoopBackOffMax"),
        (34, "enableSystemLogQuery: true", "NodeLogQuery"),
        (34, "imageMaximumGCAge: 1h", "ImageMaximumGCAge"),
        (34, "imagePullCredentialsVerificationPolicy: AlwaysVerify", "KubeletEnsureSecretPulledImages"),
        (34, "logging: {format: json}", "LoggingBetaOptions"),
        (34, "logging: {options: {text: {splitStream: true}}}", "LoggingAlphaOptions"),
        (34, "serverTLSBootstrap: true", "RotateKubeletServerCertificate"),
        (34, "shutdownGracePeriod: 9s", "GracefulNodeShutdown"),
        (34, "shutdownGracePeriodByPodPriority: [{}]", "GracefulNodeShutdownBasedOnPodPriority"),
        (33, "memorySwap: {swapBehavior: LimitedSwap}", "NodeSwap"),
        (33, "tracing: {}", "KubeletTracing"),
        (24, "seccompDefault: true", "SeccompDefault"),
        (36, "memoryReservationPolicy: TieredReservation", "MemoryQoS"),
    ] {
        let start = |is_on: bool| Start::new(minor, fields).flags(&format!("--feature-gates={gate}={is_on}"));
        start(true).starts();
        start(false).exits(&format!("the feature gate {gate} is off"));
    }
}

#[test]
fn a_gate_s_default_follows_the_version_and_the_groups() {
    let period = "cpuCFSQuotaPeriod: 10ms";
    Start::new(35, period).exits("featureGates.CustomCPUCFSQuotaPeriod has kubelet's default");
    Start::new(36, period).starts();
    Start::new(34, period).flags("--feature-gates=AllAlpha=true").starts();
    Start::new(34, "serverTLSBootstrap: true\nfeatureGates: {AllBeta: false}").exits("featureGates.AllBeta");
}

#[test]
fn a_drop_in_cannot_switch_off_a_gate_that_gave_the_main_file_a_default() {
    let off = "featureGates: {KubeletCrashLoopBackOffMax: false}";
    Start::new(35, off).starts();
    Start::new(35, "").drop_in("a.conf", off).exits("crashLoopBackOff.maxContainerRestartPeriod has kubelet's default");
}
