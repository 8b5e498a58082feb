//! Free-form data, whichever of JSON, YAML and TOML it came from.

use super::{error::bad, limits, text};
use anyhow::Result;
use serde_json::Value;

/// The most characters of the YAML library's message that are passed on.
const LONGEST_CAUSE: usize = 300;

const NO_BREAK_SPACE: char = '\u{a0}';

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
        for item in map.values_mut() {
            drop_nulls(item);
        }
    }
}

/// The value at a path of keys, or null.
pub fn get<'a>(value: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(value, |value, key| &value[key])
}

/// Sets the value at a path of keys, making tables on the way.
pub fn set(target: &mut Value, path: &[&str], value: impl Into<Value>) {
    let mut slot = target;
    for key in path {
        if !slot.is_object() {
            *slot = Value::Object(Default::default());
        }
        slot = &mut slot[key];
    }
    *slot = value.into();
}

/// The items of a list, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Indented JSON with a final newline. Every YAML reader accepts it, and none can take a string for something else.
pub fn pretty(value: &Value) -> String {
    let mut printed = String::new();
    for c in format!("{value:#}\n").chars() {
        if needs_escape_in_yaml(c) {
            printed += &format!("\\u{:04x}", c as u32);
        } else {
            printed.push(c);
        }
    }
    printed
}

/// The few characters that JSON leaves unescaped and YAML forbids.
fn needs_escape_in_yaml(c: char) -> bool {
    matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Every document of a YAML or JSON text that is not empty.
pub fn yaml_documents(text: &str) -> Result<Vec<Value>> {
    read_yaml_documents(text, yaml_options())
}

/// As [`yaml_documents`], but a key may be repeated, and its last value counts. Kubernetes' programs read YAML so.
pub fn yaml_documents_with_repeated_keys(text: &str) -> Result<Vec<Value>> {
    let mut options = yaml_options();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    read_yaml_documents(text, options)
}

fn read_yaml_documents(text: &str, options: serde_saphyr::Options) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| explain_yaml_error(&error, text))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

fn yaml_options() -> serde_saphyr::Options {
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
    options
}

/// Whether the YAML library, or the parser below it, stopped at one of the limits on input.
fn is_past_yaml_limit(error: &serde_saphyr::Error) -> bool {
    use granit_parser::ErrorKind;
    use serde_saphyr::{Error, ExternalMessageSource};
    match error {
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => true,
        // This wraps an error that was met while an alias was being expanded.
        Error::AliasError { error, .. } => is_past_yaml_limit(error),
        Error::ExternalMessage { source, .. } => match source.as_ref() {
            ExternalMessageSource::Parser(error) => matches!(error.kind(), ErrorKind::RecursionLimitExceeded),
            _ => false,
        },
        _ => false,
    }
}

/// Turns the YAML library's error about the text `source` into one for the user.
fn explain_yaml_error(error: &serde_saphyr::Error, source: &str) -> anyhow::Error {
    // The library's message may end in advice for programmers, which a user cannot follow.
    let message = error.to_string().replace(", set DuplicateKeyPolicy in Options if acceptable", "");
    let cause = text::excerpt(&message, LONGEST_CAUSE);
    if is_past_yaml_limit(error) {
        return bad!(
            "past the limit of {} levels, {} documents, or {} values or 64 MiB with aliases expanded: {cause}",
            limits::NESTING,
            limits::PARTS,
            limits::YAML_NODES
        );
    }
    // A no-break space comes from copying a web page, and looks just like indentation.
    let hint = if source.contains(NO_BREAK_SPACE) { "; the text holds a no-break space" } else { "" };
    bad!("not valid YAML: {cause}{hint}")
}

/// The first document of a YAML or JSON text that is not empty, or null.
pub fn yaml(text: &str) -> Result<Value> {
    Ok(yaml_documents(text)?.into_iter().next().unwrap_or_default())
}

/// As [`yaml`], except that a key may stand twice in a table. The later value counts.
pub fn yaml_where_last_key_wins(text: &str) -> Result<Value> {
    let mut options = yaml_options();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| explain_yaml_error(&error, text))?;
    Ok(documents.into_iter().find(|document| !document.is_null()).unwrap_or_default())
}

/// Reads TOML. An error names the line but does not quote it, since it may hold a secret.
pub fn toml(text: &str) -> Result<Value> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text::line_of(text.as_bytes(), offset);
        bad!("line {line} is not valid TOML: {}", error.message())
    })
}
