//! Free-form data, whichever of JSON, YAML and TOML it came from.

use super::{error::bad, limits, text::excerpt};
use anyhow::Result;
use serde_json::Value;

/// Tables merge by key; anything else in `over` replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

/// Takes out every key whose value is null, as a merge patch does.
pub fn drop_nulls(value: &mut Value) {
    if let Value::Object(map) = value {
        map.retain(|_, item| !item.is_null());
        map.values_mut().for_each(drop_nulls);
    }
}

/// The value at a path of keys, or null.
pub fn get<'a>(value: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(value, |value, key| &value[key])
}

/// Sets the value at a path of keys, making tables on the way.
pub fn set(target: &mut Value, path: &[&str], value: impl Into<Value>) {
    let slot = path.iter().fold(target, |table, key| {
        if !table.is_object() {
            *table = Value::Object(Default::default());
        }
        &mut table[key]
    });
    *slot = value.into();
}

/// The items of a list, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Indented JSON with a final newline. Every YAML reader accepts it, and none can take a string for something else.
pub fn pretty(value: &Value) -> String {
    // YAML forbids a few characters that JSON leaves unescaped.
    let mut text = String::new();
    for c in format!("{value:#}\n").chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", c as u32);
            }
            _ => text.push(c),
        }
    }
    text
}

/// Every document of a YAML or JSON text that is not empty.
pub fn yaml_documents(text: &str) -> Result<Vec<Value>> {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = limits::NESTING;
    budget.max_nodes = limits::YAML_NODES;
    budget.max_documents = limits::PARTS;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    // As Kubernetes reads it: 0644 is octal.
    options.legacy_octal_numbers = true;
    // A snippet would quote the neighbouring lines, which may hold a secret.
    options.with_snippet = false;
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        let cause = excerpt(&error.to_string().replace(", set DuplicateKeyPolicy in Options if acceptable", ""), 300);
        if ["budget", "limit"].iter().any(|word| cause.to_lowercase().contains(word)) {
            let (depth, documents, nodes) = (limits::NESTING, limits::PARTS, limits::YAML_NODES);
            return bad!("past the limit of {depth} levels, {documents} documents, or {nodes} values or 64 MiB with aliases expanded: {cause}");
        }
        bad!("not valid YAML: {cause}{}", if text.contains('\u{a0}') { "; the text holds a no-break space" } else { "" })
    })?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

pub fn yaml(text: &str) -> Result<Value> {
    Ok(yaml_documents(text)?.into_iter().next().unwrap_or_default())
}

pub fn toml(text: &str) -> Result<Value> {
    toml::from_str(text).map_err(|error| {
        let line = super::text::line_of(text.as_bytes(), error.span().map_or(0, |span| span.start));
        bad!("line {line} is not valid TOML: {}", error.message())
    })
}
