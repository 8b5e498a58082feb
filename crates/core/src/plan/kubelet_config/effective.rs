//! Reads kubelet's settings from its arguments and files, as kubelet does.

use crate::model::args::Args;
use crate::model::{json, paths};
use crate::unit::service::Files;
use serde_json::{Value, json};

/// The config that kubelet reads with these arguments: its file, then its drop-ins.
/// A file that is missing or holds no table is passed over.
pub fn effective_config(args: &Args, files: &Files) -> Value {
    let directory = args.last("config-dir").map(|directory| directory.trim_end_matches('/'));
    let is_drop_in = |path: &&str| Some(paths::parent(path)) == directory && path.ends_with(".conf");
    let drop_ins = files.keys().map(String::as_str).filter(is_drop_in);

    let mut config = json!({});
    for path in args.last("config").into_iter().chain(drop_ins) {
        if let Some(text) = files.get(path)
            && let Ok(layer) = json::yaml(text)
            && layer.is_object()
        {
            json::merge(&mut config, &layer);
        }
    }
    config
}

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
