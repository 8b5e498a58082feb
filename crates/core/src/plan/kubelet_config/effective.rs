//! Reads kubelet's settings from its arguments and files, as kubelet does.

pub use crate::kubelet::written as effective_config;
use crate::model::args::Args;
use serde_json::Value;

/// A setting that has both a flag and a field. The flag wins, and an empty field counts as unset.
pub fn setting(args: &Args, config: &Value, flag: &str, field: &str) -> Option<String> {
    if let Some(value) = args.last(flag) {
        return Some(value.to_owned());
    }
    let value = &config[field];
    if value.is_null() || value.as_str() == Some("") {
        return None;
    }
    Some(as_flag_value(value))
}

/// A field's value as it is written after a flag: text without its quotes, and anything else as JSON.
pub fn as_flag_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
