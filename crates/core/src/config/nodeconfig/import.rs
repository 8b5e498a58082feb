//! Converts one NodeConfig document.

use super::UNSUPPORTED;
use super::fields::{CONTAINERD_CONFIG, COPIED, DISABLED_MOUNTS, KNOWN_FIELDS, KUBELET_FLAGS, STORAGE_STRATEGY, Shape};
use crate::config::layer::{Layer, join};
use crate::model::error::{bad, nearest};
use crate::model::{json, text};
use crate::unit::words;
use anyhow::{Context, Result};
use serde_json::{Map, Value};

const API_VERSION: &str = "node.eks.aws/v1alpha1";
const FAST_IMAGE_PULL: &str = "spec.featureGates.FastImagePull";
const ENABLE_OUTPOST: &str = "spec.cluster.enableOutpost";

/// How many characters of a wrong `apiVersion` or `kind` a message quotes.
const LONGEST_QUOTE: usize = 60;

/// Converts a NodeConfig document to a layer. `source` is the name that messages give the document.
pub fn layer(source: &str, document: &Value) -> Result<Layer> {
    let document = Document { source, root: document };
    document.check_kind()?;
    let mut warnings = document.unknown_field_warnings()?;
    let value = document.config_values()?;

    // Unsupported fields are only recorded here, and refused after merging: a later layer may turn FastImagePull off.
    let mut unsupported = Map::new();
    if let Some(is_on) = document.get(FAST_IMAGE_PULL, Shape::Boolean)? {
        unsupported.insert(FAST_IMAGE_PULL.to_owned(), is_on.clone());
    }
    if document.get(ENABLE_OUTPOST, Shape::Boolean)? == Some(&Value::Bool(true)) {
        unsupported.insert(ENABLE_OUTPOST.to_owned(), Value::Bool(true));
    } else if document.get("spec.cluster.id", Shape::Text)?.is_some() {
        warnings.push(format!("{source}: spec.cluster.id has no effect outside Outposts"));
    }

    let unchecked = Layer { source: source.to_owned(), value, warnings, is_nodeconfig: true, ..Layer::default() };
    let mut layer = unchecked.checked()?;
    // This table is no key of the config, so it can be added only after the check.
    if !unsupported.is_empty() {
        layer.value[UNSUPPORTED] = Value::Object(unsupported);
    }
    Ok(layer)
}

/// A YAML document that should be a NodeConfig, with the name that messages give it.
struct Document<'a> {
    source: &'a str,
    root: &'a Value,
}

impl Document<'_> {
    /// The value of a dotted field, which must have this shape. As in nodeadm, an empty value counts as not set.
    fn get(&self, field: &str, shape: Shape) -> Result<Option<&Value>> {
        let path: Vec<&str> = field.split('.').filter(|part| !part.is_empty()).collect();
        let value = json::get(self.root, &path);
        if value.is_null() {
            return Ok(None);
        }
        if !shape.fits(value) {
            return Err(bad!("{}: {field}: expected {}", self.source, shape.description()));
        }
        Ok(if is_empty(value) { None } else { Some(value) })
    }

    /// Refuses YAML of any other kind or version.
    fn check_kind(&self) -> Result<()> {
        if self.root["kind"] == "NodeConfig" && self.root["apiVersion"] == API_VERSION {
            return Ok(());
        }
        let quoted = |field: &str| text::excerpt(&self.root[field].to_string(), LONGEST_QUOTE);
        Err(bad!(
            "{}: this is YAML, so it must have `apiVersion: {API_VERSION}` and `kind: NodeConfig`, not {} and {}; nodestrap's own config is TOML",
            self.source,
            quoted("apiVersion"),
            quoted("kind")
        ))
    }

    /// A warning for each field that NodeConfig does not have.
    fn unknown_field_warnings(&self) -> Result<Vec<String>> {
        let source = self.source;
        let mut warnings = Vec::new();
        for (parent, known) in KNOWN_FIELDS {
            let Some(Value::Object(fields)) = self.get(parent, Shape::Map)? else { continue };
            for name in fields.keys().filter(|name| !known.contains(&name.as_str())) {
                let field = join(parent, name);
                let near = nearest(name, known.iter().copied()).unwrap_or_default();
                warnings.push(format!("{source}: unknown field {field} is ignored; the nearest known one is {near}"));
            }
        }
        Ok(warnings)
    }

    /// The document's settings, under the keys of nodestrap's config.
    fn config_values(&self) -> Result<Value> {
        let mut config = Value::Object(Map::new());
        for mapping in COPIED {
            if let Some(value) = self.get(mapping.field, mapping.shape)? {
                set(&mut config, mapping.key, value.clone());
            }
        }
        if let Some(flags) = self.get(KUBELET_FLAGS.field, KUBELET_FLAGS.shape)? {
            // nodeadm puts all the flags into one variable, and systemd splits that into words and strips the quotes.
            let arguments: Vec<_> = texts(flags).flat_map(words::split_value).collect();
            set(&mut config, KUBELET_FLAGS.key, arguments);
        }
        if let Some(Value::String(toml)) = self.get(CONTAINERD_CONFIG.field, CONTAINERD_CONFIG.shape)? {
            let table = json::toml(toml).with_context(|| format!("{}: {}", self.source, CONTAINERD_CONFIG.field))?;
            set(&mut config, CONTAINERD_CONFIG.key, table);
        }
        if let Some(Value::String(strategy)) = self.get(STORAGE_STRATEGY.field, STORAGE_STRATEGY.shape)? {
            set(&mut config, STORAGE_STRATEGY.key, strategy.to_lowercase());
        }
        if let Some(mounts) = self.get(DISABLED_MOUNTS.field, DISABLED_MOUNTS.shape)? {
            set(&mut config, DISABLED_MOUNTS.key, mount_names(mounts));
        }
        if let Some(Value::Bool(is_on)) = self.get("spec.featureGates.InstanceIdNodeName", Shape::Boolean)? {
            // Null undoes the name that an earlier layer set.
            let name = if *is_on { Value::from("{instance-id}") } else { Value::Null };
            set(&mut config, "node.name", name);
        }
        Ok(config)
    }
}

/// NodeConfig's names of mounts, such as `PodLogs`, as nodestrap spells them.
fn mount_names(mounts: &Value) -> Vec<String> {
    texts(mounts)
        .map(str::to_lowercase)
        // nodestrap does not support the SOCI snapshotter, so there is never a SOCI mount to disable.
        .filter(|name| name != "soci")
        .map(|name| name.replace("podlogs", "pod-logs"))
        .collect()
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

/// Sets a dotted key, making tables on the way.
fn set(config: &mut Value, key: &str, value: impl Into<Value>) {
    let path: Vec<&str> = key.split('.').collect();
    json::set(config, &path, value);
}
