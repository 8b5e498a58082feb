//! Log lines in JSON: journalctl's, klog's, containerd's and Docker's.

use super::event::Level;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::borrow::Cow;

const MICROS_PER_SECOND: u64 = 1_000_000;
const SECONDS_PER_DAY: u64 = 86_400;
/// klog's JSON has given its time in seconds and in milliseconds. No time in seconds is as large as this.
const LEAST_MILLISECONDS: f64 = 1e11;
/// The fields that a line of text has in its header, or as the message itself.
const HEADER_FIELDS: [&str; 6] = ["ts", "time", "caller", "v", "level", "msg"];

/// The fields of all those formats that say something about an event. A line has those of one format.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry<'a> {
    #[serde(rename = "MESSAGE", alias = "log")]
    wrapped: Option<Wrapped>,
    #[serde(rename = "SYSLOG_IDENTIFIER", borrow)]
    pub sender: Option<Cow<'a, str>>,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    journal_micros: Option<&'a str>,
    #[serde(rename = "_BOOT_ID")]
    pub boot: Option<&'a str>,

    msg: Option<String>,
    /// klog's time.
    ts: Option<f64>,
    /// klog's verbosity, which only a line that is no error has.
    v: Option<u32>,
    /// containerd's level.
    level: Option<&'a str>,
}

/// A program's line inside an entry of the journal, which gives one that is not printable as a list of bytes.
#[derive(Deserialize)]
#[serde(untagged)]
enum Wrapped {
    Text(String),
    Bytes(Vec<u8>),
}

impl<'a> Entry<'a> {
    /// Reads a line that is a JSON object. `json-seq` and `json-sse` put a mark before it.
    pub fn parse(line: &'a str) -> Option<Self> {
        let object = line.strip_prefix(['\u{1e}']).or_else(|| line.strip_prefix("data: ")).unwrap_or(line);
        if !object.starts_with("{\"") || !object.ends_with('}') {
            return None;
        }
        serde_json::from_str(object).ok()
    }

    /// The program's own line, if this entry is the journal's or Docker's wrapping of one.
    pub fn take_wrapped_line(&mut self) -> Option<String> {
        Some(match self.wrapped.take()? {
            Wrapped::Text(text) => text,
            Wrapped::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        })
    }

    pub fn second_of_day(&self) -> Option<u32> {
        let seconds = match (self.journal_micros, self.ts) {
            (Some(micros), _) => micros.parse::<u64>().ok()? / MICROS_PER_SECOND,
            (None, Some(time)) if time >= LEAST_MILLISECONDS => (time / 1000.0) as u64,
            (None, time) => time? as u64,
        };
        u32::try_from(seconds % SECONDS_PER_DAY).ok()
    }

    pub fn is_containerd_s(&self) -> bool {
        self.level.is_some()
    }

    /// The level and the message of a program's own JSON, the message as the program would write it in text.
    /// `line` is what this entry was parsed from.
    pub fn message(&self, line: &str) -> Option<(Level, String)> {
        let message = self.msg.as_deref()?.trim_end();
        let level = match (self.level, self.v) {
            (Some(name), _) => Level::named(name),
            (None, Some(_)) => Level::Info,
            (None, None) => Level::Error,
        };
        let mut text = format!("\"{message}\"");
        let fields: Map<String, Value> = serde_json::from_str(line).ok()?;
        for (name, value) in fields.iter().filter(|(name, _)| !HEADER_FIELDS.contains(&name.as_str())) {
            // klog's text names an object as NAMESPACE/NAME.
            match (value["namespace"].as_str(), value["name"].as_str()) {
                (Some(namespace), Some(object)) => text += &format!(" {name}=\"{namespace}/{object}\""),
                _ => text += &format!(" {name}={value}"),
            }
        }
        Some((level, text))
    }
}

/// The message in a line of `journalctl --output json-pretty`, `verbose` or `export`, which give each field a line.
pub fn message_field(line: &str) -> Option<Cow<'_, str>> {
    if let Some(message) = line.strip_prefix("MESSAGE=") {
        return Some(message.into());
    }
    let value = line.strip_prefix("\"MESSAGE\" : ")?;
    serde_json::from_str::<String>(value.trim_end_matches(',')).ok().map(Cow::from)
}

/// Whether a line is a field of an entry in those formats, or the line with which `verbose` starts an entry.
pub fn is_field(line: &str) -> bool {
    let name_and_rest = line.strip_prefix('"').unwrap_or(line);
    let rest = name_and_rest.trim_start_matches(|c: char| c.is_ascii_uppercase() || c == '_');
    let has_name = rest.len() + 2 < name_and_rest.len();
    let is_cursor = line.ends_with(']') && line.contains(" [s=");
    (has_name && (rest.starts_with('=') || rest.starts_with("\" : "))) || is_cursor
}
