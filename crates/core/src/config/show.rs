//! The merged config as TOML, each value with its source and no secret in it.

use super::{Config, layer::join, layer::leaves};
use crate::model::{json, secret};
use serde_json::{Value, json};

/// The merged values, with secrets masked.
pub fn values(config: &Config) -> Value {
    let mut values = config.origins.merged.clone();
    json::drop_nulls(&mut values);
    secret::redact_json(&mut values);
    values
}

pub fn as_json(config: &Config) -> Value {
    let values = values(config);
    let sources: Value =
        leaves("", &values).into_iter().map(|(key, _)| (key.clone(), config.origins.of(&key))).collect();
    json!({"config": values, "sources": sources})
}

/// The keys that a NodeConfig sets to null, which TOML cannot say.
pub fn nulls(config: &Config) -> Vec<String> {
    leaves("", &config.origins.merged).into_iter().filter(|(_, value)| value.is_null()).map(|(key, _)| key).collect()
}

pub fn as_toml(config: &Config) -> String {
    let mut text = String::new();
    write_table(config, ["", ""], &values(config), &mut text);
    text.trim_start().to_owned()
}

/// `header` is the table's name in TOML, and `key` the same with list positions.
fn write_table(config: &Config, [header, key]: [&str; 2], table: &Value, text: &mut String) {
    let inline =
        |value: &Value| toml::Value::try_from(value).map_or_else(|_| value.to_string(), |value| value.to_string());
    let origin = |key: &str| crate::model::text::excerpt(config.origins.of(key).unwrap_or("default"), 300);
    let is_tables =
        |value: &Value| value.as_array().is_some_and(|items| !items.is_empty() && items.iter().all(Value::is_object));
    let (nested, plain): (Vec<_>, Vec<_>) =
        table.as_object().into_iter().flatten().partition(|(_, value)| value.is_object() || is_tables(value));
    if !header.is_empty() && !key.ends_with(']') && (!plain.is_empty() || nested.is_empty()) {
        *text += &format!("\n[{header}]\n");
    }
    for (name, value) in plain {
        let (name, key) = (join("", name), join(key, name));
        match json::items(value) {
            [] | [_] => *text += &format!("{name} = {}  # {}\n", inline(value), origin(&key)),
            items => {
                let lines = items
                    .iter()
                    .zip(0..)
                    .map(|(item, n)| format!("  {},  # {}\n", inline(item), origin(&format!("{key}[{n}]"))));
                *text += &format!("{name} = [\n{}]\n", lines.collect::<String>());
            }
        }
    }
    for (name, value) in nested {
        let (header, key) = (join(header, name), join(key, name));
        for (index, item) in json::items(value).iter().enumerate() {
            *text += &format!("\n[[{header}]]\n");
            write_table(config, [&header, &format!("{key}[{index}]")], item, text);
        }
        if value.is_object() {
            write_table(config, [&header, &key], value, text);
        }
    }
}
