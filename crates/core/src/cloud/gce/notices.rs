//! The formats in which Compute Engine gives notice. Each function returns none for a garbled reply.

use crate::model::notice::{Impact, Notice, Source};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// The warning before maintenance stops a VM that cannot migrate.
const TERMINATION_LEAD_SECONDS: u32 = 3600;

/// Reads `instance/preempted`. It names no time, and no key tells whether the VM was made with a longer warning.
pub fn preemption(text: &str) -> Option<Vec<Notice>> {
    match text {
        "FALSE" => Some(Vec::new()),
        "TRUE" => Some(vec![Notice::new(Source::Spot, "preempt", "preempt")]),
        _ => None,
    }
}

/// Reads `instance/maintenance-event`.
pub fn maintenance_event(text: &str) -> Option<Vec<Notice>> {
    let notice = |event| Notice::new(Source::Maintenance, event, event);
    match text {
        "NONE" => Some(Vec::new()),
        "MIGRATE_ON_HOST_MAINTENANCE" => Some(vec![Notice { impact: Impact::RunsOn, ..notice("migrate") }]),
        "TERMINATE_ON_HOST_MAINTENANCE" => {
            Some(vec![Notice { lead_seconds: Some(TERMINATION_LEAD_SECONDS), ..notice("terminate") }])
        }
        _ => None,
    }
}

/// Reads `instance/upcoming-maintenance`, for a VM that maintenance stops. [`under_policy`] fits it to another.
pub fn upcoming_maintenance(text: &str) -> Option<Vec<Notice>> {
    if text.trim_matches('"') == "NONE" {
        return Some(Vec::new());
    }
    let reply: Value = serde_json::from_str(text).ok()?;
    // Google's guides show the keys in both spellings.
    let time = |camel: &str, snake: &str| reply[camel].as_str().or(reply[snake].as_str())?.parse::<Timestamp>().ok();
    let start = time("windowStartTime", "window_start_time")?;
    let until = time("windowEndTime", "window_end_time");
    let notice = Notice::new(Source::Maintenance, &start.to_string(), "terminate");
    Some(vec![Notice { time: Some(start), until, ..notice }])
}

/// A notice of upcoming maintenance, for a VM whose `scheduling/on-host-maintenance` is `policy`.
pub fn under_policy(notice: Notice, policy: &str) -> Option<Notice> {
    match policy {
        "TERMINATE" => Some(notice),
        "MIGRATE" => Some(Notice { event: "migrate".into(), impact: Impact::RunsOn, ..notice }),
        _ => None,
    }
}

/// Whether a 503 for `instance/upcoming-maintenance` is the service's way of saying that none is due.
pub fn tells_of_no_maintenance(text: &str) -> bool {
    let reply: Value = serde_json::from_str(text).unwrap_or_default();
    reply["error"].to_string().to_lowercase().contains("no notification")
}

/// Reads `instance/shutdown-details`, which tells of a stop or a deletion that waits for the VM.
pub fn graceful_shutdown(text: &str) -> Option<Vec<Notice>> {
    let reply: Value = serde_json::from_str(text).ok()?;
    let state = reply.as_object()?.get("stopState").map_or(Some(""), Value::as_str)?;
    match state {
        "" | "UNSPECIFIED" | "NONE" => return Some(Vec::new()),
        "PENDING_STOP" | "STOPPING" => {}
        _ => return None,
    }
    let event = if reply["targetState"] == "DELETED" { "terminate" } else { "stop" };
    Some(vec![Notice { time: end_of_wait(&reply), ..Notice::new(Source::AutoScaling, event, event) }])
}

fn end_of_wait(reply: &Value) -> Option<Timestamp> {
    let requested_at: Timestamp = reply["requestTimestamp"].as_str()?.parse().ok()?;
    let limit = &reply["maxDuration"];
    let seconds = limit.as_i64().or_else(|| limit.as_str()?.trim_end_matches('s').parse().ok())?;
    requested_at.checked_add(SignedDuration::from_secs(seconds)).ok()
}
