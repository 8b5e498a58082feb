//! The rules on one field alone.

use super::Judge;
use crate::kubelet::loader::clean_path;
use crate::kubelet::syntax::{self, SECOND};
use crate::model::{json, label};
use std::net::IpAddr;

const UNBOUNDED: i64 = i64::MAX;

/// Fields with their least and greatest values.
const RANGES: [(&str, i64, i64); 23] = [
    ("containerLogMaxFiles", 2, UNBOUNDED),
    ("containerLogMaxWorkers", 1, UNBOUNDED),
    ("eventBurst", 0, UNBOUNDED),
    ("eventRecordQPS", 0, UNBOUNDED),
    ("healthzPort", 0, 65535),
    ("imageGCHighThresholdPercent", 0, 100),
    ("imageGCLowThresholdPercent", 0, 100),
    ("iptablesDropBit", 0, 31),
    ("iptablesMasqueradeBit", 0, 31),
    ("kubeAPIBurst", 0, UNBOUNDED),
    ("kubeAPIQPS", 0, UNBOUNDED),
    ("maxOpenFiles", 0, UNBOUNDED),
    ("maxParallelImagePulls", 1, UNBOUNDED),
    ("maxPods", 0, UNBOUNDED),
    ("nodeLeaseDurationSeconds", 1, UNBOUNDED),
    ("nodeStatusMaxImages", -1, UNBOUNDED),
    ("oomScoreAdj", -1000, 1000),
    ("podsPerCore", 0, UNBOUNDED),
    ("port", 1, 65535),
    ("readOnlyPort", 0, 65535),
    ("registryBurst", 0, UNBOUNDED),
    ("registryPullQPS", 0, UNBOUNDED),
    ("tracing.samplingRatePerMillion", 0, 1_000_000),
];

/// Fields with their least and greatest durations.
const DURATIONS: [(&str, i64, i64); 4] = [
    ("containerLogMonitorInterval", 3 * SECOND, UNBOUNDED),
    ("crashLoopBackOff.maxContainerRestartPeriod", SECOND, 300 * SECOND),
    ("imageMaximumGCAge", 0, UNBOUNDED),
    ("syncFrequency", 1, UNBOUNDED),
];

/// Fields that hold one of a few words, each with the first minor version that is known to insist.
const CHOICES: [(&str, u32, &[&str]); 11] = [
    ("authorization.mode", 9, &["AlwaysAllow", "Webhook"]),
    ("configMapAndSecretChangeDetectionStrategy", 12, &["Cache", "Get", "Watch"]),
    ("cpuManagerPolicy", 17, &["none", "static"]),
    ("hairpinMode", 11, &["hairpin-veth", "none", "promiscuous-bridge"]),
    (
        "imagePullCredentialsVerificationPolicy",
        33,
        &["AlwaysVerify", "NeverVerify", "NeverVerifyAllowlistedImages", "NeverVerifyPreloadedImages"],
    ),
    ("logging.format", 19, &["json", "text"]),
    ("memoryManagerPolicy", 22, &["None", "Static"]),
    ("memoryReservationPolicy", 36, &["None", "TieredReservation"]),
    ("tlsMinVersion", 10, &["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"]),
    ("topologyManagerPolicy", 18, &["best-effort", "none", "restricted", "single-numa-node"]),
    ("topologyManagerScope", 20, &["container", "pod"]),
];

/// The first kubelet that always rotates containers' logs itself. Before it, Docker may.
const ROTATES_LOGS_SINCE: u32 = 24;
const NO_SWAP_SINCE: u32 = 30;
const RUN_ONCE_REMOVED_IN: u32 = 32;

pub(super) fn check(judge: &mut Judge) {
    for (field, least, greatest) in RANGES {
        let value = judge.settings.get(field).as_i64();
        let is_unused = field == "containerLogMaxFiles" && judge.minor < ROTATES_LOGS_SINCE;
        if !is_unused {
            check_range(judge, field, value, (least, greatest), |number| number.to_string());
        }
    }
    for (field, least, greatest) in DURATIONS {
        let value = syntax::duration(judge.text(field));
        check_range(judge, field, value, (least, greatest), syntax::print_duration);
    }
    for (field, since, known) in CHOICES {
        let value = judge.text(field);
        if judge.minor >= since && !value.is_empty() {
            judge.require_known(field, value, known);
        }
    }
    check_swap(judge);
    check_server(judge);
    check_logs(judge);
    check_sysctls(judge);
    check_taints(judge);
    check_rarely_set(judge);
}

fn check_range(judge: &mut Judge, field: &str, value: Option<i64>, bounds: (i64, i64), print: fn(i64) -> String) {
    let (least, greatest) = bounds;
    let Some(value) = value.filter(|value| !(least..=greatest).contains(value)) else { return };
    let wanted = if greatest == UNBOUNDED {
        format!("at least {}", print(least))
    } else {
        format!("from {} to {}", print(least), print(greatest))
    };
    judge.refuse(&[field], format!("kubelet exits unless {field} ({}) is {wanted}", print(value)));
}

fn check_swap(judge: &mut Judge) {
    const FIELD: &str = "memorySwap.swapBehavior";
    let behavior = judge.text(FIELD);
    let other = if judge.minor >= NO_SWAP_SINCE { "NoSwap" } else { "UnlimitedSwap" };
    if !behavior.is_empty() {
        judge.require_known(FIELD, behavior, &["LimitedSwap", other]);
    }
}

fn check_server(judge: &mut Judge) {
    if judge.is_true("enableServer") && judge.text("address").parse::<IpAddr>().is_err() {
        judge.refuse(&["address"], "kubelet exits unless address is an IP address, without a port");
    }
    let known: Vec<&str> = crate::kubelet::rows(include_str!("../tables/cipher-suites.txt")).flatten().collect();
    for suite in judge.texts("tlsCipherSuites") {
        judge.require_known("tlsCipherSuites", suite, &known);
    }
}

fn check_logs(judge: &mut Judge) {
    let size = judge.text("containerLogMaxSize");
    if judge.minor >= ROTATES_LOGS_SINCE && !syntax::quantity(size).is_some_and(|size| size.is_whole) {
        let reason = format!("kubelet exits on the size {size:?}; write a whole number with a unit, such as \"50Mi\"");
        judge.refuse(&["containerLogMaxSize"], reason);
    }
    let directory = judge.text("podLogsDir");
    if !directory.is_empty() && (clean_path(directory) != directory || !directory.is_ascii()) {
        let reason = "kubelet exits unless podLogsDir is an absolute path in ASCII, with no `..`, `//` or final `/`";
        judge.refuse(&["podLogsDir"], reason);
    }
}

/// A pod can be allowed only those sysctls of which each pod has its own copy.
fn check_sysctls(judge: &mut Judge) {
    const FIELD: &str = "allowedUnsafeSysctls";
    /// The first kubelet that may know of further such sysctls.
    const MORE_GROUPS_SINCE: u32 = 35;
    let mut groups = vec!["fs.mqueue.", "kernel.msg", "kernel.sem", "kernel.shm", "net."];
    if judge.minor >= MORE_GROUPS_SINCE {
        groups.extend(["kernel.domainname", "user."]);
    }
    for pattern in judge.texts(FIELD) {
        let name = pattern.replace('/', ".");
        if judge.minor <= crate::kubelet::NEWEST && !groups.iter().any(|group| name.starts_with(group)) {
            let reason = format!(
                "kubelet exits on {pattern:?}, which is not a sysctl that a pod has to itself; those start with {}",
                groups.join(", ")
            );
            judge.refuse(&[FIELD], reason);
        }
    }
}

fn check_taints(judge: &mut Judge) {
    const FIELD: &str = "registerWithTaints";
    let settings = judge.settings;
    for taint in json::items(settings.get(FIELD)) {
        let part = |name: &str| taint[name].as_str().unwrap_or_default();
        if let Err(cause) = label::check_label(part("key"), part("value")) {
            judge.refuse(&[FIELD], format!("kubelet exits on a taint in which {cause}"));
        }
        if !part("effect").is_empty() {
            judge.require_known(FIELD, part("effect"), &["NoExecute", "NoSchedule", "PreferNoSchedule"]);
        }
        if !taint["timeAdded"].is_null() {
            judge.refuse(&[FIELD], "kubelet exits on a taint with timeAdded; remove that key");
        }
    }
}

fn check_rarely_set(judge: &mut Judge) {
    const IDS_PER_MAPPING: i64 = 65536;
    if judge.settings.get("memoryThrottlingFactor").as_f64().is_some_and(|factor| factor <= 0.0 || factor > 1.0) {
        judge.refuse(
            &["memoryThrottlingFactor"],
            "kubelet exits unless memoryThrottlingFactor is above 0 and at most 1",
        );
    }
    let ids = judge.settings.get("userNamespaces.idsPerPod").as_i64();
    if ids.is_some_and(|ids| ids < IDS_PER_MAPPING || ids % IDS_PER_MAPPING != 0 || ids > i64::from(u32::MAX)) {
        let reason = format!("kubelet exits unless idsPerPod is a multiple of {IDS_PER_MAPPING} that fits in 32 bits");
        judge.refuse(&["userNamespaces.idsPerPod"], reason);
    }
    let version = judge.text("showHiddenMetricsForVersion");
    let previous = format!("1.{}", judge.minor.saturating_sub(1));
    if !version.is_empty() && version != previous {
        let reason = format!("kubelet 1.{} exits unless showHiddenMetricsForVersion is \"{previous}\"", judge.minor);
        judge.refuse(&["showHiddenMetricsForVersion"], reason);
    }
    if judge.minor >= RUN_ONCE_REMOVED_IN && judge.is_true("runOnce") {
        judge.refuse(&["runOnce"], format!("kubelet 1.{RUN_ONCE_REMOVED_IN} or later exits on runOnce; remove it"));
    }
}
