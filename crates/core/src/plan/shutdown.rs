//! Graceful node shutdown: logind must let kubelet delay a shutdown for as long as its pods may take.

use super::Fragment;
use super::fragment::{PUBLIC, with_header};
use crate::cloud::Instance;
use crate::config::Config;
use crate::kubelet;
use crate::model::finding::{Code, Finding};
use crate::model::{json, paths};
use serde_json::Value;

/// The name sorts after `unattended-upgrades-logind-maxdelay.conf`, which would otherwise win.
const LOGIND_FILE: &str = "/etc/systemd/logind.conf.d/zz-nodestrap.conf";
const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
const TOTAL: &str = "shutdownGracePeriod";

/// Plans logind's drop-in. `settings` is the KubeletConfiguration that kubelet will end up with.
pub fn plan(config: &Config, settings: &Value) -> Fragment {
    let delay = longest_delay(settings);
    // Where the periods come only from another tool's config file, logind is left to that tool too.
    // nodestrap sets them by its defaults for `[cluster]`, or by a user's field; all their names start with `TOTAL`.
    let user_sets_periods = config.kubelet.config.keys().any(|field| field.starts_with(TOTAL));
    let sets_periods = config.cluster.is_some() || user_sets_periods;

    let mut fragment = Fragment::default();
    if delay > 0 && sets_periods {
        let text = format!("[Login]\nInhibitDelayMaxSec={delay}\n");
        fragment.add_file(LOGIND_FILE, with_header(&text), PUBLIC, &[paths::LOGIND]);
    }
    fragment
}

/// A warning if the cloud will cut the power before kubelet has stopped its pods.
pub fn misfit(instance: &Instance, settings: &Value) -> Option<Finding> {
    let limit = instance.shutdown_limit()?.as_secs();
    let summary = match longest_delay(settings) {
        0 if instance.lifecycle == "spot" => {
            format!("this cloud shuts a spot machine down as it gives notice, and kubelet has no {TOTAL} to delay that")
        }
        delay if delay > limit => {
            format!(
                "kubelet may take {delay}s to stop its pods, but this cloud cuts the power {limit}s into a shutdown"
            )
        }
        _ => return None,
    };
    Some(
        Code::PlanNote
            .found(summary)
            .remedy(format!("Set kubelet.config.{TOTAL} to a few seconds less than {limit}s.")),
    )
}

/// The seconds for which kubelet may delay a shutdown.
fn longest_delay(settings: &Value) -> u64 {
    // A period that is no duration is refused later, with the file or key that sets it.
    let nanoseconds = settings[TOTAL].as_str().and_then(kubelet::duration).unwrap_or(0);
    let total_seconds = u64::try_from(nanoseconds).unwrap_or(0).div_ceil(NANOSECONDS_PER_SECOND);
    let by_priority = json::items(&settings["shutdownGracePeriodByPodPriority"])
        .iter()
        .filter_map(|step| step["shutdownGracePeriodSeconds"].as_u64())
        .fold(0, u64::saturating_add);
    total_seconds.max(by_priority)
}
