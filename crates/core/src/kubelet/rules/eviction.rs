//! The rules on eviction thresholds.

use super::Judge;
use crate::kubelet::syntax;

const GRACE_PERIODS: &str = "evictionSoftGracePeriod";
const CONTAINER_SIGNALS_SINCE: u32 = 29;

pub(super) fn check(judge: &mut Judge) {
    for field in ["evictionHard", "evictionSoft"] {
        for (signal, threshold) in judge.entries(field) {
            let entry = check_signal(judge, field, signal);
            if !is_threshold(threshold) {
                let reason = format!(
                    "kubelet exits on the threshold {threshold:?}; write a quantity above zero, such as 500Mi, or a \
                     percentage from 0% to 100%"
                );
                judge.refuse(&[&entry], reason);
            }
            // kubelet drops a threshold that is written in one of these two ways, before it looks for its period.
            let is_dropped = matches!(threshold, "0%" | "100%");
            if field == "evictionSoft" && !is_dropped && judge.settings.get(GRACE_PERIODS)[signal].is_null() {
                judge.refuse(&[&entry], format!("kubelet exits unless {GRACE_PERIODS} has a duration for {signal}"));
            }
        }
    }
    for (signal, period) in judge.entries(GRACE_PERIODS) {
        let entry = check_signal(judge, GRACE_PERIODS, signal);
        if syntax::duration(period).is_none_or(|length| length < 0) {
            judge.refuse(&[&entry], format!("kubelet exits on the period {period:?}; write a duration, such as 90s"));
        }
    }
    for (signal, amount) in judge.entries("evictionMinimumReclaim") {
        let entry = check_signal(judge, "evictionMinimumReclaim", signal);
        let is_amount = match percentage(amount) {
            Some(percent) => percent > 0.0,
            None => syntax::quantity(amount).is_some_and(|quantity| quantity.amount >= 0.0),
        };
        if !is_amount {
            let reason =
                format!("kubelet exits on {amount:?}; write a quantity, such as 500Mi, or a percentage above 0%");
            judge.refuse(&[&entry], reason);
        }
    }
}

/// Refuses a key of this map that is not a signal. Returns the name of its entry.
fn check_signal(judge: &mut Judge, field: &str, signal: &str) -> String {
    let mut known = vec![
        "memory.available",
        "allocatableMemory.available",
        "nodefs.available",
        "nodefs.inodesFree",
        "imagefs.available",
        "imagefs.inodesFree",
        "pid.available",
    ];
    if judge.minor >= CONTAINER_SIGNALS_SINCE {
        known.extend(["containerfs.available", "containerfs.inodesFree"]);
    }
    let entry = format!("{field}.{signal}");
    judge.require_known(&entry, signal, &known);
    entry
}

fn is_threshold(text: &str) -> bool {
    match percentage(text) {
        Some(percent) => (0.0..=100.0).contains(&percent),
        None => syntax::quantity(text).is_some_and(|quantity| quantity.amount > 0.0),
    }
}

fn percentage(text: &str) -> Option<f32> {
    text.strip_suffix('%')?.trim_end_matches('%').parse().ok()
}
