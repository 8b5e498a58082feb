//! A KubeletConfiguration that remembers what set each field.

use super::problem::{Kind, Origin, Problem, Source};
use crate::model::json;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Fields are named by their keys with points between them, as in `authorization.mode`.
#[derive(Clone, Debug)]
pub struct Settings {
    pub value: Value,
    /// A table's origin is that of the last change within it.
    origins: BTreeMap<String, Origin>,
}

impl Settings {
    pub fn new() -> Self {
        Self { value: json!({}), origins: BTreeMap::new() }
    }

    /// A field's value, or null. It cannot reach into a map whose keys hold points.
    pub fn get(&self, field: &str) -> &Value {
        field.split('.').fold(&self.value, |value, key| &value[key])
    }

    pub fn origin(&self, field: &str) -> Origin {
        self.origins.get(field).cloned().unwrap_or(Origin::Default)
    }

    /// Replaces a field, with all that is within it.
    pub fn set(&mut self, field: &str, value: Value, origin: &Origin) {
        if !self.get(field).is_null() {
            self.forget(field);
        }
        self.remember(field, &value, origin);
        let keys: Vec<&str> = field.split('.').collect();
        json::set(&mut self.value, &keys, value);
    }

    /// Applies a JSON merge patch: tables merge, a null removes its field, and anything else replaces.
    pub fn patch(&mut self, patch: &Value, origin: &Origin) {
        self.remember("", patch, origin);
        json::merge(&mut self.value, patch);
        json::drop_nulls(&mut self.value);
    }

    /// A problem in which these fields have a part.
    pub fn problem(&self, kind: Kind, fields: &[&str], reason: impl Into<String>) -> Problem {
        let source = |field: &&str| Source { field: (*field).to_owned(), origin: self.origin(field) };
        Problem { kind, reason: reason.into(), sources: fields.iter().map(source).collect() }
    }

    fn remember(&mut self, field: &str, value: &Value, origin: &Origin) {
        if value.is_null() {
            return self.forget(field);
        }
        self.origins.insert(field.to_owned(), origin.clone());
        for (key, item) in value.as_object().into_iter().flatten() {
            let inner = if field.is_empty() { key.clone() } else { format!("{field}.{key}") };
            self.remember(&inner, item, origin);
        }
    }

    fn forget(&mut self, field: &str) {
        let within = format!("{field}.");
        self.origins.retain(|known, _| known != field && !known.starts_with(&within));
    }
}
