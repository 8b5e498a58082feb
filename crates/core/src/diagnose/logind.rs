//! Whether systemd-logind lets kubelet delay a shutdown for as long as its graceful node shutdown needs.

use crate::model::duration::Span;
use crate::model::finding::{Code, Finding};
use crate::unit::{self, service::Files};
use serde_json::Value;

/// Where logind's drop-ins lie. A drop-in overrides any of the same name in a later directory of this list.
pub const DROP_IN_DIRECTORIES: [&str; 4] = [
    "/etc/systemd/logind.conf.d",
    "/run/systemd/logind.conf.d",
    "/usr/local/lib/systemd/logind.conf.d",
    "/usr/lib/systemd/logind.conf.d",
];

/// The time that kubelet's config asks for, if it asks for any.
pub fn wanted_delay(kubelet_settings: &Value) -> Option<Span> {
    kubelet_settings["shutdownGracePeriod"].as_str()?.parse().ok()
}

/// Reports that the drop-in which wins allows less than `wanted`, as logind will from its next start.
pub fn configured_delay_too_short(wanted: Span, drop_ins: &Files) -> Option<Finding> {
    let directories = DROP_IN_DIRECTORIES.map(str::to_owned);
    // The last assignment in the last drop-in wins, so both are searched from the end.
    for path in unit::in_order(drop_ins.keys(), &directories).into_iter().rev() {
        let settings = unit::assignments(&drop_ins[path], "Login");
        if let Some((_, value)) = settings.iter().rfind(|(key, _)| key == "InhibitDelayMaxSec") {
            let allowed = parse_delay(value)?;
            return too_short(wanted, allowed, &format!(", as set by {path}"));
        }
    }
    None
}

/// Reports that the running logind allows less than `wanted`.
pub fn running_delay_too_short(wanted: Span, allowed: Span) -> Option<Finding> {
    let finding = too_short(wanted, allowed, "")?;
    Some(finding.remedy("Set InhibitDelayMaxSec in /etc/systemd/logind.conf.d, then restart systemd-logind."))
}

/// Reads a time as systemd does, to which a bare number is seconds. None for `infinity`, which is never too short.
fn parse_delay(value: &str) -> Option<Span> {
    value.parse::<Span>().or_else(|_| format!("{value}s").parse::<Span>()).ok()
}

/// `origin` ends the summary, and says where the allowed delay was set.
fn too_short(wanted: Span, allowed: Span, origin: &str) -> Option<Finding> {
    if allowed.duration >= wanted.duration {
        return None;
    }
    Some(Code::ShutdownDelay.found(format!("kubelet wants {wanted} to shut down, but logind allows {allowed}{origin}")))
}
