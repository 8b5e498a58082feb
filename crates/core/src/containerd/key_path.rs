//! Keys of containerd's config, each as the names of its tables followed by its own.

use super::schema::{IMAGES, RUNTIME};
use crate::model::json;
use serde_json::Value;

// These are in the common form.
pub const SANDBOX: &[&str] = &["plugins", IMAGES, "pinned_images", "sandbox"];
pub const SNAPSHOTTER: &[&str] = &["plugins", IMAGES, "snapshotter"];
pub const CONFIG_PATH: &[&str] = &["plugins", IMAGES, "registry", "config_path"];
pub const MIRRORS: &[&str] = &["plugins", IMAGES, "registry", "mirrors"];
pub const REGISTRY_CONFIGS: &[&str] = &["plugins", IMAGES, "registry", "configs"];
pub const CNI: &[&str] = &["plugins", RUNTIME, "cni"];
/// The table that holds the two keys below it.
pub const RUNTIME_CHOICE: &[&str] = &["plugins", RUNTIME, "containerd"];
pub const DEFAULT_RUNTIME_NAME: &[&str] = &["plugins", RUNTIME, "containerd", "default_runtime_name"];
pub const RUNTIMES: &[&str] = &["plugins", RUNTIME, "containerd", "runtimes"];
pub const SOCKET: &[&str] = &["grpc", "address"];

/// A key below the table `table`.
pub fn below<'a>(table: &[&'a str], rest: &[&'a str]) -> Vec<&'a str> {
    [table, rest].concat()
}

/// The text at a key. It is empty where the key is not set, as it is to containerd.
pub fn text<'a>(keys: &'a Value, path: &[&str]) -> &'a str {
    json::get(keys, path).as_str().unwrap_or_default()
}

/// The texts in the list at a key.
pub fn texts<'a>(keys: &'a Value, path: &[&str]) -> Vec<&'a str> {
    json::items(json::get(keys, path)).iter().filter_map(Value::as_str).collect()
}

/// The names and values in the table at a key.
pub fn entries<'a>(keys: &'a Value, path: &[&str]) -> Vec<(&'a str, &'a Value)> {
    let table = json::get(keys, path).as_object();
    table.into_iter().flatten().map(|(name, value)| (name.as_str(), value)).collect()
}

/// The value at a key, to be changed.
pub fn get_mut<'a>(keys: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(keys, |table, name| table.get_mut(name))
}

/// Takes a key out, and with it each table that this leaves empty.
pub fn take(keys: &mut Value, path: &[&str]) -> Option<Value> {
    let (name, rest) = path.split_first()?;
    let table = keys.as_object_mut()?;
    if rest.is_empty() {
        return table.remove(*name);
    }
    let inner = table.get_mut(*name)?;
    let taken = take(inner, rest)?;
    if inner.as_object().is_some_and(|inner| inner.is_empty()) {
        table.remove(*name);
    }
    Some(taken)
}

/// Every value that is not a table, with its key.
pub fn leaves(keys: &Value) -> Vec<(Vec<&str>, &Value)> {
    let mut found = Vec::new();
    for (name, value) in entries(keys, &[]) {
        if value.is_object() {
            found.extend(leaves(value).into_iter().map(|(path, leaf)| (below(&[name], &path), leaf)));
        } else {
            found.push((vec![name], value));
        }
    }
    found
}

/// Whether a value is the one that Go gives a field which is not set.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(switch) => !switch,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(table) => table.is_empty(),
    }
}

/// A key as TOML writes it.
pub fn dotted(path: &[&str]) -> String {
    let is_bare = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let names: Vec<String> =
        path.iter().map(|&name| if is_bare(name) { name.to_owned() } else { format!("{name:?}") }).collect();
    names.join(".")
}
