//! Azure's scheduled events. One list has those of every VM in the availability set or placement group.

use crate::model::notice::{Impact, Notice, Source};
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

/// The notices for the VM called `name`. None for a garbled reply.
///
/// An event that cannot be read hides no other. If there is no other, the reply is garbled, since it does not show that
/// nothing is scheduled.
pub fn parse(reply: &[u8], name: &str) -> Option<Vec<Notice>> {
    let events = events_in(reply)?;
    let may_be_ours = |event: &&Value| machines_of(event).is_none_or(|machines| is_among(name, &machines));
    let candidates: Vec<&Value> = events.iter().filter(may_be_ours).collect();
    let notices: Vec<Notice> = candidates.iter().copied().filter_map(notice_of).collect();
    let is_garbled = notices.is_empty() && !candidates.is_empty();
    if is_garbled { None } else { Some(notices) }
}

/// Whether the event of `notice` still waits, and for the VM called `name` alone. An approval starts an event on every
/// VM that it names, drained or not. None for a garbled reply.
pub fn waits_only_for(reply: &[u8], notice: &Notice, name: &str) -> Option<bool> {
    let is_it = |event: &Value| {
        let names_only_us = machines_of(event).is_some_and(|machines| machines.len() == 1 && is_among(name, &machines));
        event["EventId"] == notice.id && event["EventStatus"] == "Scheduled" && names_only_us
    };
    Some(events_in(reply)?.iter().any(is_it))
}

fn events_in(reply: &[u8]) -> Option<Vec<Value>> {
    let mut document: Value = serde_json::from_slice(reply).ok()?;
    serde_json::from_value(document.get_mut("Events")?.take()).ok()
}

fn machines_of(event: &Value) -> Option<Vec<&str>> {
    event["Resources"].as_array()?.iter().map(Value::as_str).collect()
}

fn is_among(name: &str, machines: &[&str]) -> bool {
    machines.iter().any(|machine| machine.eq_ignore_ascii_case(name))
}

fn notice_of(event: &Value) -> Option<Notice> {
    machines_of(event)?;
    let kind = event["EventType"].as_str().filter(|kind| !kind.is_empty())?.to_lowercase();
    let has_started = event["EventStatus"] == "Started";
    let (source, impact) = match kind.as_str() {
        "preempt" => (Source::Spot, Impact::Stops),
        "terminate" => (Source::AutoScaling, Impact::Stops),
        "spotrebalancerecommendation" => (Source::Rebalance, Impact::Stops),
        // The event stays in the list for minutes after the VM is back.
        "reboot" | "redeploy" if has_started => (Source::Maintenance, Impact::MayBeOver),
        "reboot" | "redeploy" => (Source::Maintenance, Impact::Stops),
        // A freeze, or a kind of event that came after this was written.
        _ => (Source::Maintenance, Impact::RunsOn),
    };
    let mut notice = Notice { impact, ..Notice::new(source, event["EventId"].as_str()?, &kind) };
    let date = event["NotBefore"].as_str().filter(|_| source != Source::Rebalance);
    notice.time = date.and_then(|date| DateTimeParser::new().relaxed_weekday(true).parse_timestamp(date).ok());
    // A restart may be days away, so without its time it is no reason to act. Any other event is one all the same.
    if notice.time.is_none() && source == Source::Maintenance && impact == Impact::Stops {
        return None;
    }
    Some(notice)
}
