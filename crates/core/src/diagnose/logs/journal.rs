//! Takes the messages out of journalctl's output.

use serde_json::Value;

/// Once a message has this many bytes, no further line is joined to it.
const JOINED_MESSAGE_LIMIT: usize = 4000;
/// Text of this many bytes or more is too long to be a time, a host name and a program's name.
const PREFIX_LIMIT: usize = 400;

/// The messages in journalctl's JSON, short, short-iso or cat output. An indented line continues the message before it.
pub fn messages(log: &str) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    for line in log.lines() {
        // journalctl's own remarks, such as "-- No entries --".
        if line.starts_with("-- ") {
            continue;
        }
        let json_message = message_in_json(line);
        let text = json_message.as_deref().unwrap_or_else(|| without_prefix(line));
        let is_indented = text.starts_with([' ', '\t']);
        match messages.last_mut() {
            Some(previous) if is_indented && previous.len() < JOINED_MESSAGE_LIMIT => {
                previous.push(' ');
                previous.push_str(text.trim());
            }
            _ => messages.push(text.to_owned()),
        }
    }
    messages
}

/// The message of a line of `journalctl --output json`; none for any other line.
fn message_in_json(line: &str) -> Option<String> {
    if !line.starts_with('{') {
        return None;
    }
    let entry: Value = serde_json::from_str(line).ok()?;
    match &entry["MESSAGE"] {
        Value::String(text) => Some(text.clone()),
        // The journal gives a message that is not printable as a list of bytes.
        Value::Array(numbers) => {
            let bytes: Vec<u8> = numbers.iter().filter_map(|number| number.as_u64()?.try_into().ok()).collect();
            Some(String::from_utf8_lossy(&bytes).into_owned())
        }
        _ => None,
    }
}

/// Takes off the `TIME HOST name[pid]: ` of the short formats.
fn without_prefix(line: &str) -> &str {
    match line.split_once("]: ") {
        Some((prefix, message)) if is_journal_prefix(prefix) => message,
        _ => line,
    }
}

/// Whether text has the form `TIME HOST name[pid`. A message may hold `[1]: ` too, but mostly after a quote or `=`.
fn is_journal_prefix(text: &str) -> bool {
    let Some((_, pid)) = text.rsplit_once('[') else { return false };
    let ends_in_pid = !pid.is_empty() && pid.bytes().all(|byte| byte.is_ascii_digit());
    let has_several_fields = text.contains(' ');
    let looks_like_message = text.len() >= PREFIX_LIMIT || text.contains(['"', '=']);
    ends_in_pid && has_several_fields && !looks_like_message
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]
    #[test]
    fn every_format_gives_the_same_message(text in "[A-Za-z][ -~é]{0,40}") {
        let json = serde_json::json!({"MESSAGE": text}).to_string();
        let bytes = serde_json::json!({"MESSAGE": text.as_bytes()}).to_string();
        let short = format!("Jan 02 03:04:05 n1 kubelet[7]: {text}");
        let short_iso = format!("2030-01-02T03:04:05+0000 n1 kubelet[7]: {text}");
        for line in [json, bytes, short, short_iso] {
            assert_eq!(messages(&line), [text.as_str()]);
        }
    }
}
