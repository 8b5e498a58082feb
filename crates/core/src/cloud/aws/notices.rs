//! The formats of AWS's notices.

use crate::model::notice::{Notice, Source};
use jiff::{Timestamp, civil::DateTime};
use serde_json::Value;

/// None for a garbled reply.
pub fn parse(source: Source, text: &str) -> Option<Vec<Notice>> {
    let notice =
        |id: &str, event: &str, time, until| Notice { source, id: id.into(), event: event.into(), time, until };
    let json = || serde_json::from_str::<Value>(text).ok();
    match source {
        Source::Spot => {
            let json = json()?;
            let action =
                json["action"].as_str().filter(|action| ["terminate", "stop", "hibernate"].contains(action))?;
            Some(vec![notice(action, action, Some(json["time"].as_str()?.parse().ok()?), None)])
        }
        Source::Rebalance => {
            let time: Timestamp = json()?["noticeTime"].as_str()?.parse().ok()?;
            Some(vec![notice(&time.to_string(), "rebalance", None, None)])
        }
        Source::Maintenance => {
            let json = json()?;
            let is_over = |event: &&Value| {
                ["canceled", "cancelled", "completed"]
                    .iter()
                    .any(|state| event["State"].as_str().is_some_and(|text| text.eq_ignore_ascii_case(state)))
            };
            let events = json.as_array()?.iter().filter(|event| !is_over(event)).map(|event| {
                let start = maintenance_time(&event["NotBefore"])?;
                let id = event["EventId"].as_str().map_or_else(|| start.to_string(), Into::into);
                Some(notice(&id, event["Code"].as_str()?, Some(start), maintenance_time(&event["NotAfter"])))
            });
            events.collect()
        }
        Source::AutoScaling => match text.strip_prefix("Warmed:").unwrap_or(text) {
            "Terminated" => Some(vec![notice(text, "terminate", None, None)]),
            "InService" | "Standby" | "Detached" | "Stopped" | "Running" | "Hibernated" => Some(Vec::new()),
            _ => None,
        },
    }
}

fn maintenance_time(value: &Value) -> Option<Timestamp> {
    let time = DateTime::strptime("%d %b %Y %H:%M:%S GMT", value.as_str()?).ok()?;
    format!("{time}Z").parse().ok()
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

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_cut_reply_is_never_an_answer(length in 0..51usize, source in 0..4usize) {
            let text = r#"{"action":"terminate","time":"2030-01-02T03:04:05Z"}"#;
            assert_eq!(parse(Source::ALL[source], &text[..length]), None);
        }
    }
}
