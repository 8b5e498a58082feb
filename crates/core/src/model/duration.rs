//! Durations as users write them: `500ms`, `5s`, `1m 30s`.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The longest span, a leap year. This cap keeps every sum of an instant and a span far from overflow.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 60 * 60);

// A duration of up to a year. This is no doc comment, because that would go into the config's JSON Schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String", description = "")]
pub struct Span {
    pub duration: Duration,
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self { duration }
    }
}

impl Span {
    pub const fn secs(seconds: u64) -> Self {
        Self { duration: Duration::from_secs(seconds) }
    }
}

impl std::str::FromStr for Span {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text.to_lowercase().trim()) {
            Ok(duration) if duration <= LONGEST => Ok(Self { duration }),
            _ => Err(format!(
                "{text:?} is not a duration of up to a year; write one such as \"500ms\", \"5s\" or \"2m\""
            )),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        humantime::format_duration(self.duration).fmt(formatter)
    }
}
