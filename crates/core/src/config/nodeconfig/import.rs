//! Converts one NodeConfig document.

use super::field_lines::FieldLines;
use super::fields::{self, COPIED, KNOWN_FIELDS, Mapping, Shape};
use crate::config::layer::{Layer, join};
use crate::model::error::nearest;
use crate::model::fault::{Fault, Faults, Place};
use crate::model::{json, text};
use crate::unit::words;
use anyhow::Result;
use serde_json::{Map, Value};
use std::collections::BTreeSet;

const API_VERSION: &str = "node.eks.aws/v1alpha1";
/// NodeConfig's names of mounts, in lower case, with nodestrap's names for them.
const MOUNTS: [(&str, &str); 5] = [
    ("containerd", "containerd"),
    ("podlogs", "pod-logs"),
    ("pod-logs", "pod-logs"),
    ("soci", "soci"),
    ("kubelet", "kubelet"),
];

/// How many characters of a wrong value a message quotes.
const LONGEST_QUOTE: usize = 60;

/// Converts a NodeConfig document to a layer. `source` is the name that messages give the document.
pub fn layer(source: &str, document: &Value, field_lines: &FieldLines) -> Result<Layer> {
    let document = Document { source, root: document, lines: field_lines };
    document.check_kind()?;
    let mut import = Import {
        document,
        value: Map::new().into(),
        warnings: Vec::new(),
        faults: Faults::default(),
        refused_keys: BTreeSet::new(),
    };
    import.warn_of_unknown_fields();
    import.convert_fields();

    let Import { value, warnings, faults, refused_keys, .. } = import;
    let lines = field_lines.of_keys(&value);
    let source = source.to_owned();
    Layer { source, value, lines, warnings, faults, refused_keys, is_nodeconfig: true, ..Layer::default() }.checked()
}

/// A YAML document that should be a NodeConfig, with the name that messages give it.
#[derive(Clone, Copy)]
struct Document<'a> {
    source: &'a str,
    root: &'a Value,
    lines: &'a FieldLines,
}

impl<'a> Document<'a> {
    fn place(&self, field: &str) -> Place {
        Place { source: self.source.to_owned(), line: self.lines.of_field(field) }
    }

    /// A bad-input error about a field, which says where the field stands.
    fn wrong(&self, field: &str, why: impl std::fmt::Display) -> anyhow::Error {
        Fault::at(self.place(field), format!("{field}: {why}")).into_error()
    }

    /// The value of a dotted field, which must have this shape. As in nodeadm, an empty value counts as not set.
    fn get(&self, field: &str, shape: Shape) -> Result<Option<&'a Value>> {
        let path: Vec<&str> = field.split('.').filter(|part| !part.is_empty()).collect();
        let value = json::get(self.root, &path);
        if value.is_null() {
            return Ok(None);
        }
        if !shape.fits(value) {
            return Err(self.wrong(field, format!("expected {}", shape.description())));
        }
        Ok(if is_empty(value) { None } else { Some(value) })
    }

    /// Refuses YAML of any other kind or version.
    fn check_kind(&self) -> Result<()> {
        if self.root["kind"] == "NodeConfig" && self.root["apiVersion"] == API_VERSION {
            return Ok(());
        }
        let quoted = |field: &str| text::excerpt(&self.root[field].to_string(), LONGEST_QUOTE);
        let why = format!(
            "this is YAML, so it must have `apiVersion: {API_VERSION}` and `kind: NodeConfig`, not {} and {}; nodestrap's own config is TOML",
            quoted("apiVersion"),
            quoted("kind")
        );
        Err(Fault::at(self.place(""), why).into_error())
    }
}

/// The conversion of one document, as far as it has come. It goes on after a fault, so that one run reports them all.
struct Import<'a> {
    document: Document<'a>,
    /// The document's settings, under the keys of nodestrap's config.
    value: Value,
    warnings: Vec<String>,
    faults: Faults,
    /// The keys whose fields have the wrong shape, and which therefore must not be reported as missing.
    refused_keys: BTreeSet<String>,
}

impl<'a> Import<'a> {
    /// A field's value, unless it is empty or has the wrong shape.
    fn get(&mut self, field: &str, shape: Shape) -> Option<&'a Value> {
        self.faults.check(self.document.get(field, shape)).flatten()
    }

    fn read(&mut self, mapping: Mapping) -> Option<&'a Value> {
        let value = self.faults.check(self.document.get(mapping.field, mapping.shape));
        if value.is_none() {
            self.set(mapping.key, Value::Null);
            self.refused_keys.insert(mapping.key.to_owned());
        }
        value.flatten()
    }

    /// Sets a dotted key, making tables on the way.
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        let path: Vec<&str> = key.split('.').collect();
        json::set(&mut self.value, &path, value);
    }

    fn warn_of_unknown_fields(&mut self) {
        for (parent, known) in KNOWN_FIELDS {
            let Some(Value::Object(fields)) = self.get(parent, Shape::Map) else { continue };
            for name in fields.keys().filter(|name| !known.contains(&name.as_str())) {
                let field = join(parent, name);
                let near = nearest(name, known.iter().copied()).unwrap_or_default();
                let place = self.document.place(&field);
                self.warnings
                    .push(format!("{place}: unknown field {field} is ignored; the nearest known one is {near}"));
            }
        }
    }

    fn convert_fields(&mut self) {
        for mapping in COPIED {
            match self.read(mapping) {
                Some(list @ Value::Array(_)) => self.set(mapping.key, texts(list).collect::<Vec<_>>()),
                Some(value) => self.set(mapping.key, value.clone()),
                None => {}
            }
        }
        // As in nodeadm, `false` does not undo an earlier `true`.
        if self.read(fields::ENABLE_OUTPOST) == Some(&Value::Bool(true)) {
            self.set(fields::ENABLE_OUTPOST.key, true);
        }
        if let Some(flags) = self.read(fields::KUBELET_FLAGS) {
            // nodeadm puts all the flags into one variable, and systemd splits that into words and strips the quotes.
            let arguments: Vec<_> = texts(flags).flat_map(words::split_value).collect();
            self.set(fields::KUBELET_FLAGS.key, arguments);
        }
        if let Some(Value::String(toml)) = self.read(fields::CONTAINERD_CONFIG) {
            let table = json::toml(toml).map_err(|why| self.document.wrong(fields::CONTAINERD_CONFIG.field, why));
            if let Some(table) = self.faults.check(table) {
                self.set(fields::CONTAINERD_CONFIG.key, table);
            }
        }
        if let Some(services) = self.read(fields::ENVIRONMENT) {
            self.set(fields::ENVIRONMENT.key, with_blanks_filled(services));
        }
        if let Some(Value::Bool(is_on)) = self.get("spec.featureGates.InstanceIdNodeName", Shape::Boolean) {
            // Null undoes the name that an earlier layer set.
            let name = if *is_on { Value::from("{instance-id}") } else { Value::Null };
            self.set("node.name", name);
        }
        self.convert_storage();
    }

    fn convert_storage(&mut self) {
        if let Some(Value::String(strategy)) = self.read(fields::STORAGE_STRATEGY) {
            let strategy = strategy.to_lowercase();
            // Null undoes the strategy that an earlier layer set.
            let strategy = if strategy == "none" { Value::Null } else { Value::from(strategy) };
            self.set(fields::STORAGE_STRATEGY.key, strategy);
        }
        let Some(written_names) = self.read(fields::DISABLED_MOUNTS) else { return };
        let mut names = Vec::new();
        for written in texts(written_names) {
            match MOUNTS.iter().find(|(name, _)| name.eq_ignore_ascii_case(written)) {
                Some((_, name)) => names.push(*name),
                None => self.warnings.push(format!(
                    "{}: {:?} in {} is ignored; the known mounts are Containerd, PodLogs and SOCI",
                    self.document.source,
                    text::excerpt(written, LONGEST_QUOTE),
                    fields::DISABLED_MOUNTS.field
                )),
            }
        }
        self.set(fields::DISABLED_MOUNTS.key, names);
    }
}

/// `instance.environment` as nodeadm reads it: a service that was left blank has no variables, and a variable that was
/// left blank is empty.
fn with_blanks_filled(services: &Value) -> Value {
    let mut services = services.as_object().cloned().unwrap_or_default();
    services.retain(|_, variables| !variables.is_null());
    for variables in services.values_mut().filter_map(Value::as_object_mut) {
        for value in variables.values_mut().filter(|value| value.is_null()) {
            *value = Value::from("");
        }
    }
    services.into()
}

/// The items of a list of texts.
fn texts(list: &Value) -> impl Iterator<Item = &str> {
    json::items(list).iter().filter_map(Value::as_str)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}
