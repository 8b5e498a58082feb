//! The rules that tie one field to another.

use super::Judge;
use crate::kubelet::syntax::{SECOND, print_duration};
use crate::model::json;

/// The first kubelet that is known to refuse equal thresholds.
const DISTINCT_THRESHOLDS_SINCE: u32 = 17;

pub(super) fn check(judge: &mut Judge) {
    check_images(judge);
    check_shutdown(judge);
    if !judge.text("systemCgroups").is_empty() && judge.text("cgroupRoot").is_empty() {
        judge.refuse(
            &["systemCgroups", "cgroupRoot"],
            "kubelet exits on systemCgroups without cgroupRoot; set that to \"/\"",
        );
    }
    if judge.is_true("enableSystemLogQuery") && !judge.is_true("enableSystemLogHandler") {
        let reason = "kubelet exits on enableSystemLogQuery unless enableSystemLogHandler is true";
        judge.refuse(&["enableSystemLogQuery", "enableSystemLogHandler"], reason);
    }
    if !json::items(judge.settings.get("logging.vmodule")).is_empty() && judge.text("logging.format") != "text" {
        judge.refuse(&["logging.vmodule", "logging.format"], "kubelet exits on vmodule unless the log format is text");
    }
}

fn check_images(judge: &mut Judge) {
    const HIGH: &str = "imageGCHighThresholdPercent";
    const LOW: &str = "imageGCLowThresholdPercent";
    const POLICY: &str = "imagePullCredentialsVerificationPolicy";
    const ALLOWLIST: &str = "preloadedImagesVerificationAllowlist";

    let high = judge.number(HIGH);
    let low = judge.number(LOW);
    if low > high || (low == high && judge.minor >= DISTINCT_THRESHOLDS_SINCE) {
        judge.refuse(&[HIGH, LOW], format!("kubelet exits unless {LOW} ({low}) is below {HIGH} ({high})"));
    }
    let oldest = judge.duration("imageMaximumGCAge");
    let youngest = judge.duration("imageMinimumGCAge");
    if oldest > 0 && oldest <= youngest {
        let reason = format!(
            "kubelet exits unless imageMaximumGCAge ({}) is more than imageMinimumGCAge ({})",
            print_duration(oldest),
            print_duration(youngest)
        );
        judge.refuse(&["imageMaximumGCAge", "imageMinimumGCAge"], reason);
    }
    if judge.number("maxParallelImagePulls") > 1 && judge.is_true("serializeImagePulls") {
        let reason = "kubelet exits if maxParallelImagePulls is more than 1 while serializeImagePulls is true; set that to false";
        judge.refuse(&["maxParallelImagePulls", "serializeImagePulls"], reason);
    }
    if !judge.texts(ALLOWLIST).is_empty() && judge.text(POLICY) != "NeverVerifyAllowlistedImages" {
        judge.refuse(
            &[ALLOWLIST, POLICY],
            format!("kubelet exits on {ALLOWLIST} unless {POLICY} is NeverVerifyAllowlistedImages"),
        );
    }
}

fn check_shutdown(judge: &mut Judge) {
    const TOTAL: &str = "shutdownGracePeriod";
    const CRITICAL_SHARE: &str = "shutdownGracePeriodCriticalPods";
    const BY_PRIORITY: &str = "shutdownGracePeriodByPodPriority";

    let total = judge.duration(TOTAL);
    let critical_share = judge.duration(CRITICAL_SHARE);
    if critical_share > total {
        let reason = format!(
            "kubelet exits if {CRITICAL_SHARE} ({}) is more than {TOTAL} ({}); set both",
            print_duration(critical_share),
            print_duration(total)
        );
        judge.refuse(&[CRITICAL_SHARE, TOTAL], reason);
    }
    let has_priorities = !json::items(judge.settings.get(BY_PRIORITY)).is_empty();
    for (field, period) in [(TOTAL, total), (CRITICAL_SHARE, critical_share)] {
        if period != 0 && period < SECOND {
            judge.refuse(&[field], format!("kubelet exits unless {field} is 0s, or at least 1s"));
        }
        if period > 0 && has_priorities {
            judge.refuse(
                &[BY_PRIORITY, field],
                format!("kubelet exits on {BY_PRIORITY} beside {field}; set that to 0s"),
            );
        }
    }
}
