//! The limits on a source's size. The origin of every value is kept under its whole key, which takes memory.

use crate::model::{error::bad, limits};
use anyhow::Result;
use serde_json::Value;

/// Refuses the layers of one source if, all together, they hold too many values, or if a key is too long.
pub fn check_size<'a>(source: &str, values: impl IntoIterator<Item = &'a Value>) -> Result<()> {
    let mut value_count = 0;
    for value in values {
        let top_key_bytes = 0;
        let fits = count_within_limits(value, top_key_bytes, &mut value_count);
        if !fits {
            return Err(past_limits(source));
        }
    }
    Ok(())
}

/// Adds `value` and all below it to `value_count`, and returns false as soon as a limit is passed.
/// `key_bytes` is the length of the whole key of `value`.
fn count_within_limits(value: &Value, key_bytes: usize, value_count: &mut usize) -> bool {
    *value_count += 1;
    if *value_count > limits::CONFIG_VALUES || key_bytes > limits::KEY_BYTES {
        return false;
    }
    match value {
        Value::Object(table) => {
            table.iter().all(|(name, item)| count_within_limits(item, key_bytes + ".".len() + name.len(), value_count))
        }
        Value::Array(items) => items.iter().all(|item| count_within_limits(item, key_bytes, value_count)),
        _ => true,
    }
}

/// The error for a source with too many values or too long a key.
pub(super) fn past_limits(source: &str) -> anyhow::Error {
    bad!("{source}: past the limit of {} values, or of {} bytes in a key", limits::CONFIG_VALUES, limits::KEY_BYTES)
}
