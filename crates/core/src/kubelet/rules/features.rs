//! The fields that kubelet refuses while a feature gate is off.

use super::Judge;
use crate::kubelet::syntax::{self, MILLISECOND, SECOND};
use serde_json::Value;

/// Each field with the gate that any value other than zero needs.
const GATED: [(&str, &str); 15] = [
    ("crashLoopBackOff.maxContainerRestartPeriod", "KubeletCrashLoopBackOffMax"),
    ("enableSystemLogQuery", "NodeLogQuery"),
    ("imageMaximumGCAge", "ImageMaximumGCAge"),
    ("imagePullCredentialsVerificationPolicy", "KubeletEnsureSecretPulledImages"),
    ("logging.options.json.infoBufferSize", "LoggingAlphaOptions"),
    ("logging.options.json.splitStream", "LoggingAlphaOptions"),
    ("logging.options.text.infoBufferSize", "LoggingAlphaOptions"),
    ("logging.options.text.splitStream", "LoggingAlphaOptions"),
    ("memorySwap.swapBehavior", "NodeSwap"),
    ("seccompDefault", "SeccompDefault"),
    ("serverTLSBootstrap", "RotateKubeletServerCertificate"),
    ("shutdownGracePeriod", "GracefulNodeShutdown"),
    ("shutdownGracePeriodByPodPriority", "GracefulNodeShutdownBasedOnPodPriority"),
    ("shutdownGracePeriodCriticalPods", "GracefulNodeShutdown"),
    ("tracing", "KubeletTracing"),
];

/// The first kubelet that refuses a quota period of the user's without its gate. Older ones ignore it.
const QUOTA_PERIOD_GATED_SINCE: u32 = 20;
/// The first kubelet that is known to refuse a quota period below a millisecond.
const MILLISECOND_QUOTA_PERIOD_SINCE: u32 = 29;

pub(super) fn check(judge: &mut Judge) {
    for (field, gate) in GATED {
        if is_set(judge.settings.get(field)) {
            require_gate(judge, field, gate);
        }
    }
    if judge.text("logging.format") == "json" {
        require_gate(judge, "logging.format", "LoggingBetaOptions");
    }
    if judge.text("memoryReservationPolicy") == "TieredReservation" {
        require_gate(judge, "memoryReservationPolicy", "MemoryQoS");
    }
    check_quota_period(judge);
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(is_on) => *is_on,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty() && syntax::duration(text) != Some(0),
        Value::Array(items) => !items.is_empty(),
        Value::Object(_) => true,
    }
}

/// Refuses a field if this gate is known to be off.
pub(super) fn require_gate(judge: &mut Judge, field: &str, gate: &str) {
    if judge.gates.is_off(gate) {
        let gate_field = judge.gates.field_of(gate);
        let reason = format!("kubelet exits on this value of {field} while the feature gate {gate} is off");
        judge.refuse(&[field, &gate_field], reason);
    }
}

fn check_quota_period(judge: &mut Judge) {
    const FIELD: &str = "cpuCFSQuotaPeriod";
    const GATE: &str = "CustomCPUCFSQuotaPeriod";
    let period = judge.duration(FIELD);
    if judge.minor < QUOTA_PERIOD_GATED_SINCE || period == 100 * MILLISECOND {
        return;
    }
    require_gate(judge, FIELD, GATE);
    let is_too_short = period < MILLISECOND && judge.minor >= MILLISECOND_QUOTA_PERIOD_SINCE;
    if judge.gates.is_on(GATE) && (is_too_short || period > SECOND) {
        judge.refuse(&[FIELD], format!("kubelet exits unless {FIELD} is from 1ms to 1s"));
    }
}
