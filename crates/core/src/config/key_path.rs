//! The names of values inside a config, such as `images.mirror[0].registry`.

use serde_json::Value;

/// The key of the entry `name` in the table `parent`, quoted where TOML would need it. The top table's key is "".
pub fn join(parent: &str, name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let name = if is_bare { name.to_owned() } else { Value::from(name).to_string() };
    if parent.is_empty() { name } else { format!("{parent}.{name}") }
}

/// Every value below `key` that is not a table or a list, with its own key.
pub fn leaves<'a>(key: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    match value {
        Value::Object(table) => table.iter().flat_map(|(name, item)| leaves(&join(key, name), item)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, item)| leaves(&format!("{key}[{index}]"), item)).collect()
        }
        _ => vec![(key.into(), value)],
    }
}
