//! The merged config as TOML or JSON, each value with its source and no secret in it.

use super::key_path::{join, leaves};
use super::{Config, Origins};
use crate::model::{json, text};
use serde_json::{Map, Value, json};

/// How many characters of a source's name a comment shows.
const LONGEST_ORIGIN: usize = 300;

/// The merged values, with secrets masked.
pub fn values(config: &Config) -> Value {
    let mut values = config.origins.merged.clone();
    json::drop_nulls(&mut values);
    let mut secrets = config.secrets();
    secrets.redact_json(&mut values);
    values
}

/// The masked values under `config`, and where each was set under `sources`.
pub fn as_json(config: &Config) -> Value {
    let values = values(config);
    let mut sources = Map::new();
    for (key, _) in leaves("", &values) {
        let origin = Value::from(config.origins.of(&key));
        sources.insert(key, origin);
    }
    json!({"config": values, "sources": sources})
}

/// The keys that a NodeConfig sets to null, which TOML cannot say.
pub fn nulls(config: &Config) -> Vec<String> {
    let leaves = leaves("", &config.origins.merged);
    leaves.into_iter().filter(|(_, value)| value.is_null()).map(|(key, _)| key).collect()
}

/// The masked values as TOML, with a comment after each that says where it was set.
pub fn as_toml(config: &Config) -> String {
    let mut writer = TomlWriter { origins: &config.origins, text: String::new() };
    writer.write_entries(&TableName::default(), &values(config));
    writer.text.trim_start().to_owned()
}

/// The two names of a table. Both are empty for the top table.
#[derive(Default)]
struct TableName {
    /// As in a TOML header: `images.mirror`.
    header: String,
    /// With list positions, as origins are kept: `images.mirror[1]`.
    key: String,
}

/// Writes TOML by hand, since a serializer cannot put a comment after each value.
struct TomlWriter<'a> {
    origins: &'a Origins,
    text: String,
}

impl TomlWriter<'_> {
    /// Writes what a table holds, without its header. TOML needs a table's own values before the tables below it.
    fn write_entries(&mut self, table_name: &TableName, table: &Value) {
        let Value::Object(entries) = table else { return };
        for (name, value) in entries.iter().filter(|(_, value)| !has_header(value)) {
            self.write_assignment(name, &join(&table_name.key, name), value);
        }
        for (name, value) in entries.iter().filter(|(_, value)| has_header(value)) {
            let child_name = TableName { header: join(&table_name.header, name), key: join(&table_name.key, name) };
            match value {
                Value::Array(tables) => self.write_list_of_tables(&child_name, tables),
                _ => self.write_table(&child_name, value),
            }
        }
    }

    fn write_table(&mut self, name: &TableName, table: &Value) {
        // A table that holds nothing but tables is implied by their headers.
        let is_implied =
            table.as_object().is_some_and(|entries| !entries.is_empty() && entries.values().all(has_header));
        if !is_implied {
            self.text += &format!("\n[{}]\n", name.header);
        }
        self.write_entries(name, table);
    }

    fn write_list_of_tables(&mut self, name: &TableName, tables: &[Value]) {
        for (index, table) in tables.iter().enumerate() {
            self.text += &format!("\n[[{}]]\n", name.header);
            let item_name = TableName { header: name.header.clone(), key: format!("{}[{index}]", name.key) };
            self.write_entries(&item_name, table);
        }
    }

    /// Writes `name = value`. A list of several items gets a line for each, since their origins may differ.
    fn write_assignment(&mut self, name: &str, key: &str, value: &Value) {
        // Joined to no parent, the name is only quoted where TOML needs that.
        let quoted_name = join("", name);
        let items = json::items(value);
        if items.len() <= 1 {
            let origin = self.origin(key);
            self.text += &format!("{quoted_name} = {}  # {origin}\n", inline(value));
            return;
        }
        self.text += &format!("{quoted_name} = [\n");
        for (index, item) in items.iter().enumerate() {
            let origin = self.origin(&format!("{key}[{index}]"));
            self.text += &format!("  {},  # {origin}\n", inline(item));
        }
        self.text += "]\n";
    }

    /// Where a key was set, as one line that is safe in a comment.
    fn origin(&self, key: &str) -> String {
        text::excerpt(self.origins.of(key).unwrap_or("default"), LONGEST_ORIGIN)
    }
}

/// Whether a value is written below a header of its own: a table, or a list of tables.
fn has_header(value: &Value) -> bool {
    match value {
        Value::Object(_) => true,
        Value::Array(items) => !items.is_empty() && items.iter().all(Value::is_object),
        _ => false,
    }
}

/// A value in TOML's inline form, or in JSON's where TOML cannot express it.
fn inline(value: &Value) -> String {
    match toml::Value::try_from(value) {
        Ok(toml) => toml.to_string(),
        Err(_) => value.to_string(),
    }
}
