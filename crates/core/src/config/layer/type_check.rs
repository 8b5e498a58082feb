//! Checks a layer against the config's keys, and puts serde's complaints into the user's words.
//!
//! serde's errors have no kinds, so they are read from their text, such as
//! ``unknown field `lables`, expected one of `name`, `labels` `` or `invalid type: integer 1, expected a string`.

use super::{Layer, join};
use crate::config::{keys, nodeconfig};
use crate::model::error::{bad, nearest};
use crate::model::secret;
use anyhow::Result;
use serde_path_to_error::{Path, Segment};

impl Layer {
    /// Refuses unknown keys and values of the wrong type.
    pub fn checked(self) -> Result<Self> {
        let error = match serde_path_to_error::deserialize::<_, keys::Config>(&self.value) {
            Ok(_) => return Ok(self),
            Err(error) => error,
        };
        let cause = error.inner().to_string();
        let key = key_of(error.path());
        let origin = self.origin(&key);
        let shown_key = if self.is_nodeconfig { nodeconfig::with_field(&key) } else { key };

        if cause.starts_with("unknown field")
            && let Some(near) = nearest(last_name(error.path()), known_names(&cause))
        {
            return Err(bad!("{origin}: unknown key `{shown_key}`; the nearest known key is `{near}`"));
        }
        if cause.starts_with("invalid type") {
            // The value is left out: it may be a secret, and 1.30 would be shown as 1.3.
            return Err(bad!("{origin}: {shown_key}: expected {}", expected_type(&cause)));
        }
        Err(bad!("{origin}: {shown_key}: {}", secret::redact(&cause)))
    }
}

/// The key at which serde stopped, as `a.b[0].c`.
fn key_of(path: &Path) -> String {
    let mut key = String::new();
    for segment in path {
        match segment {
            Segment::Seq { index } => key += &format!("[{index}]"),
            Segment::Map { key: name } => key = join(&key, name),
            _ => {}
        }
    }
    key
}

/// The last name in a path: `c` of `a.b[0].c`.
fn last_name(path: &Path) -> &str {
    let mut last = "";
    for segment in path {
        if let Segment::Map { key: name } = segment {
            last = name;
        }
    }
    last
}

/// The names that an "unknown field" error lists between backticks.
fn known_names(cause: &str) -> impl Iterator<Item = &str> {
    let list = cause.split_once("`, expected").map_or("", |(_, list)| list);
    // Split at the backticks, every second piece is a name; the pieces between are commas and words.
    list.split('`').skip(1).step_by(2)
}

/// The type that an "invalid type" error asks for, in the words of someone who writes TOML.
fn expected_type(cause: &str) -> &str {
    let expected = cause.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
    match expected {
        "a sequence" => "a list in [brackets]",
        "u32" => "a whole number, without quotes",
        "a boolean" => "true or false, without quotes",
        "a string" => "text; put the value in quotes",
        "a map" => "a table",
        _ if expected.starts_with("struct") => "a table",
        _ => expected,
    }
}
