//! Graceful node shutdown: logind must let kubelet delay a shutdown for as long as its pods may take.

use super::Fragment;
use super::fragment::{PUBLIC, with_header};
use crate::config::Config;
use crate::model::duration::Span;
use crate::model::{json, paths};
use anyhow::Result;
use serde_json::Value;

/// The name sorts after `unattended-upgrades-logind-maxdelay.conf`, which would otherwise win.
const LOGIND_FILE: &str = "/etc/systemd/logind.conf.d/zz-nodestrap.conf";
const TOTAL: &str = "shutdownGracePeriod";
const CRITICAL_SHARE: &str = "shutdownGracePeriodCriticalPods";

/// Plans logind's drop-in. `settings` is the KubeletConfiguration that kubelet will end up with.
pub fn plan(config: &Config, settings: &Value) -> Result<Fragment> {
    let delay = longest_delay(config, settings)?;
    // Where the periods come only from another tool's config file, logind is left to that tool too.
    // nodestrap sets them by its defaults for `[cluster]`, or by a user's field; all their names start with `TOTAL`.
    let user_sets_periods = config.kubelet.config.keys().any(|field| field.starts_with(TOTAL));
    let sets_periods = config.cluster.is_some() || user_sets_periods;

    let mut fragment = Fragment::default();
    if delay > 0 && sets_periods {
        let text = format!("[Login]\nInhibitDelayMaxSec={delay}\n");
        fragment.add_file(LOGIND_FILE, with_header(&text), PUBLIC, &[paths::LOGIND]);
    }
    Ok(fragment)
}

/// The seconds for which kubelet may delay a shutdown. Refuses periods on which kubelet would exit.
fn longest_delay(config: &Config, settings: &Value) -> Result<u64> {
    let total = seconds(config, settings, TOTAL)?;
    let critical_share = seconds(config, settings, CRITICAL_SHARE)?;
    if critical_share > total {
        let why =
            format!("kubelet exits if {CRITICAL_SHARE} ({critical_share}s) is more than {TOTAL} ({total}s); set both");
        let blamed = if config.kubelet.config.contains_key(CRITICAL_SHARE) { CRITICAL_SHARE } else { TOTAL };
        return Err(config.wrong(&format!("kubelet.config.{blamed}"), why));
    }
    let by_priority = json::items(&settings["shutdownGracePeriodByPodPriority"])
        .iter()
        .filter_map(|step| step["shutdownGracePeriodSeconds"].as_u64())
        .fold(0, u64::saturating_add);
    Ok(total.max(by_priority))
}

/// A field's duration, rounded up to whole seconds. It is 0 if the field is not set.
fn seconds(config: &Config, settings: &Value, field: &str) -> Result<u64> {
    let value = &settings[field];
    if value.is_null() {
        return Ok(0);
    }
    match value.as_str().map(str::parse::<Span>) {
        Some(Ok(span)) => Ok(span.duration.as_secs_f64().ceil() as u64),
        _ => Err(config.wrong(&format!("kubelet.config.{field}"), "write a duration, such as \"90s\"")),
    }
}
