//! The rules of the CPU manager and the memory manager.

use super::{Judge, features, reservations};
use crate::kubelet::syntax;
use crate::model::json;
use serde_json::Value;

const CPU_POLICY: &str = "cpuManagerPolicy";
const CPU_OPTIONS: &str = "cpuManagerPolicyOptions";
const RESERVED_MEMORY: &str = "reservedMemory";

/// The static CPU policy's options, each with its first minor version and the last in which it is known to be alpha.
const OPTIONS: [(&str, u32, u32); 6] = [
    ("align-by-socket", 25, 34),
    ("distribute-cpus-across-cores", 31, 34),
    ("distribute-cpus-across-numa", 23, 32),
    ("full-pcpus-only", 22, 0),
    ("prefer-align-cpus-by-uncorecache", 32, 33),
    ("strict-cpu-reservation", 32, 32),
];

pub(super) fn check(judge: &mut Judge) {
    let is_static = judge.text(CPU_POLICY) == "static";
    let reserves_cpu = reservations::total(judge.settings, "cpu") > 0.0 || !judge.text("reservedSystemCPUs").is_empty();
    if is_static && !reserves_cpu {
        let reason = "kubelet exits with the static CPU policy unless some CPU is reserved; set reservedSystemCPUs, or \
                      cpu in kubeReserved or systemReserved";
        judge.refuse(&[CPU_POLICY], reason);
    }
    if !judge.gates.is_off("CPUManagerPolicyOptions") {
        check_cpu_options(judge, is_static);
    }
    let reserved = check_reserved_memory(judge);
    if judge.text("memoryManagerPolicy") == "Static" && !judge.gates.is_off("MemoryManager") {
        check_static_memory(judge, reserved);
    }
}

fn check_cpu_options(judge: &mut Judge, is_static: bool) {
    let minor = judge.minor;
    let known: Vec<&str> = OPTIONS.iter().filter(|(_, since, _)| *since <= minor).map(|(name, ..)| *name).collect();
    for (option, value) in judge.entries(CPU_OPTIONS) {
        let entry = format!("{CPU_OPTIONS}.{option}");
        if !is_static {
            judge
                .refuse(&[&entry, CPU_POLICY], format!("kubelet exits on {CPU_OPTIONS} unless {CPU_POLICY} is static"));
            continue;
        }
        judge.require_known(&entry, option, &known);
        if syntax::switch(value).is_none() {
            judge.refuse(&[&entry], format!("kubelet exits on {value:?} for {option}; write \"true\" or \"false\""));
        }
        if OPTIONS.iter().any(|(name, since, last_alpha)| *name == option && (*since..=*last_alpha).contains(&minor)) {
            features::require_gate(judge, &entry, "CPUManagerPolicyAlphaOptions");
        }
    }
}

/// Checks each NUMA node's reservation. Returns the bytes of plain memory that they hold together.
fn check_reserved_memory(judge: &mut Judge) -> f64 {
    let settings = judge.settings;
    let mut seen = Vec::new();
    let mut total = 0.0;
    for reservation in json::items(settings.get(RESERVED_MEMORY)) {
        let node = reservation["numaNode"].as_i64().unwrap_or_default();
        for (resource, amount) in reservation["limits"].as_object().into_iter().flatten() {
            let amount = bytes(amount);
            let fault = if resource != "memory" && !resource.starts_with("hugepages-") {
                Some("is neither memory nor hugepages-SIZE")
            } else if amount == 0.0 {
                Some("is zero")
            } else if seen.contains(&(node, resource)) {
                Some("is reserved twice")
            } else {
                None
            };
            if let Some(fault) = fault {
                judge.refuse(
                    &[RESERVED_MEMORY],
                    format!("kubelet exits, because {resource} of NUMA node {node} {fault}"),
                );
            }
            seen.push((node, resource));
            if resource == "memory" {
                total += amount;
            }
        }
    }
    total
}

fn bytes(amount: &Value) -> f64 {
    let from_text = amount.as_str().and_then(|text| syntax::quantity(text.trim()));
    from_text.map(|quantity| quantity.amount).or(amount.as_f64()).unwrap_or_default()
}

/// The static policy needs `reservedMemory` to spread over the NUMA nodes exactly what is kept from pods.
fn check_static_memory(judge: &mut Judge, reserved: f64) {
    if reserved == 0.0 {
        let reason = format!("kubelet exits with the Static memory policy unless {RESERVED_MEMORY} holds some memory");
        return judge.refuse(&["memoryManagerPolicy"], reason);
    }
    let threshold = &judge.settings.get("evictionHard")["memory.available"];
    // A percentage is of the machine's memory, which is not known here.
    if threshold.as_str().is_some_and(|text| text.ends_with('%')) {
        return;
    }
    let kept_from_pods = reservations::total(judge.settings, "memory") + bytes(threshold);
    if (kept_from_pods - reserved).abs() >= 1.0 {
        let reason = format!(
            "kubelet exits with the Static memory policy unless {RESERVED_MEMORY} ({reserved} bytes) equals the memory \
             of kubeReserved, systemReserved and evictionHard together ({kept_from_pods} bytes)"
        );
        let fields = [RESERVED_MEMORY, "kubeReserved.memory", "systemReserved.memory", "evictionHard.memory.available"];
        judge.refuse(&fields, reason);
    }
}
