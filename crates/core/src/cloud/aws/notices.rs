//! The formats in which EC2's metadata service gives notice of an interruption.

use super::WARM_POOL_PREFIX;
use crate::model::notice::{Notice, Source, WARM_POOL_EVENT};
use jiff::{Timestamp, civil::DateTime};
use serde_json::Value;

const SPOT_ACTIONS: [&str; 3] = ["terminate", "stop", "hibernate"];
/// A maintenance event stays in the list after it has reached one of these states.
const FINISHED_STATES: [&str; 3] = ["canceled", "cancelled", "completed"];

/// The notices in the metadata service's reply for one source. None for a garbled reply.
pub fn parse(source: Source, text: &str) -> Option<Vec<Notice>> {
    match source {
        Source::Spot => Some(vec![spot_interruption(text)?]),
        Source::Rebalance => Some(vec![rebalance_recommendation(text)?]),
        Source::Maintenance => scheduled_maintenance(text),
        Source::AutoScaling => auto_scaling_termination(text),
    }
}

/// Whether an Auto Scaling notice ends an instance that is still in the warm pool.
pub fn is_from_warm_pool(notice: &Notice) -> bool {
    notice.id.starts_with(WARM_POOL_PREFIX) && notice.event != WARM_POOL_EVENT
}

/// Reads `{"action": "terminate", "time": "2030-01-02T03:04:05Z"}`.
fn spot_interruption(text: &str) -> Option<Notice> {
    let reply: Value = serde_json::from_str(text).ok()?;
    let action = reply["action"].as_str()?;
    if !SPOT_ACTIONS.contains(&action) {
        return None;
    }
    let time: Timestamp = reply["time"].as_str()?.parse().ok()?;
    Some(Notice { time: Some(time), ..Notice::new(Source::Spot, action, action) })
}

/// Reads `{"noticeTime": "2030-01-02T03:04:05Z"}`. That is when the recommendation was made, not when anything will
/// happen, so it serves only to tell one recommendation from the next.
fn rebalance_recommendation(text: &str) -> Option<Notice> {
    let reply: Value = serde_json::from_str(text).ok()?;
    let made_at: Timestamp = reply["noticeTime"].as_str()?.parse().ok()?;
    Some(Notice::new(Source::Rebalance, &made_at.to_string(), "rebalance"))
}

/// Reads a JSON list of events, and gives a notice for each one that has not finished. An event that cannot be read
/// hides no other. If there is no other, the reply is garbled, since it does not show that nothing is scheduled.
fn scheduled_maintenance(text: &str) -> Option<Vec<Notice>> {
    let events: Value = serde_json::from_str(text).ok()?;
    let pending: Vec<&Value> = events.as_array()?.iter().filter(|event| !has_finished(event)).collect();
    let notices: Vec<Notice> = pending.iter().copied().filter_map(maintenance_event).collect();
    let is_garbled = notices.is_empty() && !pending.is_empty();
    if is_garbled { None } else { Some(notices) }
}

fn has_finished(event: &Value) -> bool {
    let state = event["State"].as_str().unwrap_or_default();
    FINISHED_STATES.iter().any(|finished| state.eq_ignore_ascii_case(finished))
}

fn maintenance_event(event: &Value) -> Option<Notice> {
    let start = maintenance_time(&event["NotBefore"])?;
    // An event without an ID is told from others by its start.
    let id = match event["EventId"].as_str() {
        Some(id) => id.to_owned(),
        None => start.to_string(),
    };
    let notice = Notice::new(Source::Maintenance, &id, event["Code"].as_str()?);
    Some(Notice { time: Some(start), until: maintenance_time(&event["NotAfter"]), ..notice })
}

/// Reads a time such as `2 Jan 2030 03:04:05 GMT`.
fn maintenance_time(value: &Value) -> Option<Timestamp> {
    let time = DateTime::strptime("%d %b %Y %H:%M:%S GMT", value.as_str()?).ok()?;
    // The parsed time has no zone; `Z` makes it UTC.
    format!("{time}Z").parse().ok()
}

/// Reads the instance's target lifecycle state, such as `InService` or `Warmed:Terminated`. Termination and a place in
/// the warm pool are notices.
fn auto_scaling_termination(state: &str) -> Option<Vec<Notice>> {
    let event = match state {
        "Terminated" | "Warmed:Terminated" => "terminate",
        "Warmed:Stopped" | "Warmed:Running" | "Warmed:Hibernated" => WARM_POOL_EVENT,
        "InService" | "Standby" | "Detached" => return Some(Vec::new()),
        // An unknown state counts as a garbled reply.
        _ => return None,
    };
    Some(vec![Notice::new(Source::AutoScaling, state, event)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maintenance_has_its_own_date_format_and_states() {
        let text = r#"[{"Code": "system-reboot", "State": "active", "EventId": "e1", "NotBefore": "2 Jan 2030 03:04:05 GMT"},
                       {"Code": "instance-stop", "State": "canceled", "EventId": "e2", "NotBefore": "?"}]"#;
        let notices = parse(Source::Maintenance, text).unwrap();
        assert_eq!(
            notices.iter().map(Notice::to_string).collect::<Vec<_>>(),
            ["maintenance notice: system-reboot at 2030-01-02T03:04:05Z"]
        );
    }

    #[test]
    fn a_maintenance_event_needs_a_start_but_no_id_or_end() {
        let text = r#"[{"Code": "instance-stop", "NotBefore": "2 Jan 2030 03:04:05 GMT"},
                       {"Code": "system-reboot", "EventId": "e2", "NotBefore": "2 Jan 2030 03:04:05 GMT",
                        "NotAfter": "12 Jan 2030 05:00:00 GMT"},
                       {"State": "Completed"}, {"State": "cancelled"}]"#;
        let notices = parse(Source::Maintenance, text).unwrap();
        assert_eq!(notices.len(), 2);
        assert_eq!(notices[0].id, "2030-01-02T03:04:05Z");
        assert_eq!(notices[0].until, None);
        assert_eq!(notices[1].id, "e2");
        assert_eq!(notices[1].until.unwrap().to_string(), "2030-01-12T05:00:00Z");
        assert_eq!(parse(Source::Maintenance, r#"[{"Code": "instance-stop", "State": "active"}]"#), None);
    }

    #[test]
    fn a_spot_notice_needs_a_known_action_and_a_time() {
        let spot = |action: &str, time: &str| {
            parse(Source::Spot, &serde_json::json!({"action": action, "time": time}).to_string())
        };
        for action in ["terminate", "stop", "hibernate"] {
            let notices = spot(action, "2030-01-02T03:04:05Z").unwrap();
            assert_eq!(notices[0].to_string(), format!("spot notice: {action} at 2030-01-02T03:04:05Z"));
        }
        assert_eq!(spot("reboot", "2030-01-02T03:04:05Z"), None);
        assert_eq!(spot("stop", "soon"), None);
    }

    #[test]
    fn a_rebalance_recommendation_is_known_by_its_time_but_has_no_deadline() {
        let notices = parse(Source::Rebalance, r#"{"noticeTime": "2030-01-02T03:04:05Z"}"#).unwrap();
        assert_eq!(notices[0].id, "2030-01-02T03:04:05Z");
        assert_eq!(notices[0].to_string(), "rebalance notice: rebalance");
    }

    #[test]
    fn a_maintenance_event_that_cannot_be_read_hides_no_other() {
        let text = r#"[{"Code": "instance-stop", "EventId": "e1"}, {"NotBefore": "2 Jan 2030 03:04:05 GMT"}, 7,
                       {"Code": "system-reboot", "EventId": "e2", "NotBefore": "2 Jan 2030 03:04:05 GMT"}]"#;
        let ids: Vec<String> = parse(Source::Maintenance, text).unwrap().into_iter().map(|notice| notice.id).collect();
        assert_eq!(ids, ["e2"]);
    }

    #[test]
    fn of_the_lifecycle_states_termination_and_the_warm_pool_are_notices() {
        for state in ["InService", "Standby", "Detached"] {
            assert_eq!(parse(Source::AutoScaling, state), Some(Vec::new()), "{state}");
        }
        for state in ["Warmed:Stopped", "Warmed:Running", "Warmed:Hibernated"] {
            let notices = parse(Source::AutoScaling, state).unwrap();
            assert_eq!(notices[0].event, WARM_POOL_EVENT);
            assert!(!is_from_warm_pool(&notices[0]));
        }
        assert!(!is_from_warm_pool(&parse(Source::AutoScaling, "Terminated").unwrap()[0]));
        assert!(is_from_warm_pool(&parse(Source::AutoScaling, "Warmed:Terminated").unwrap()[0]));
        assert_eq!(parse(Source::AutoScaling, "Terminat"), None);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_cut_reply_is_never_an_answer(length in 0..51usize, source in 0..4usize) {
            let text = r#"{"action":"terminate","time":"2030-01-02T03:04:05Z"}"#;
            assert_eq!(parse(Source::ALL[source], &text[..length]), None);
        }
    }
}
