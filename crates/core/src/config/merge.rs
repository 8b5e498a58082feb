//! Merges layers into one config, and keeps where each value was set.

use super::layer::{Layer, join};
use super::{Config, keys, nodeconfig};
use crate::model::error::bad;
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

pub use super::origins::Origins;

/// Below these keys a list is one value, which a later layer replaces. Every other list is appended to.
const REPLACED_LISTS: [&str; 6] =
    ["kubelet.config.", "containerd.config.", "containerd.base-runtime-spec.", "cluster.exec.", "dns.", "storage."];

/// Merges layers, given in rising priority, and parses the result.
pub fn merge<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<Config> {
    let raw = merge_partial(layers)?;
    let secrets = raw.origins.secrets.clone();
    // On an error the caller gets no config to learn the secrets from, so the message is masked here.
    Config::parse(raw).map_err(|error| bad!("{}", secrets.redact(&error.to_string())))
}

/// Merges without checking that the whole makes sense, since further layers may follow.
pub fn merge_partial<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<keys::Config> {
    let mut origins = Origins { merged: Map::new().into(), ..Origins::default() };
    for layer in layers {
        add_layer(&mut origins, layer);
        origins.secrets.extend(&layer.secrets());
    }
    nodeconfig::settle(&mut origins)?;

    let raw = keys::Config::deserialize(&origins.merged).map_err(|error| bad!("the merged config: {error}"))?;
    Ok(keys::Config { origins, ..raw })
}

/// Merges one layer over the values that `origins` holds so far.
fn add_layer(origins: &mut Origins, layer: &Layer) {
    origins.warnings.extend_from_slice(&layer.warnings);
    if layer.is_nodeconfig {
        origins.nodeconfigs.insert(layer.source.clone());
    }
    // A layer without a value only carries a warning, and does not count as a source.
    if layer.value.is_null() {
        return;
    }
    if !origins.sources.contains(&layer.source) {
        origins.sources.push(layer.source.clone());
    }
    let mut merger = Merger { layer, origin_by_key: &mut origins.by_key };
    merger.merge(&mut origins.merged, &layer.value, &Position::default());
}

/// A value's key in its layer and in the merged config. The two differ where a list was appended to.
#[derive(Default)]
struct Position {
    in_layer: String,
    in_merged: String,
}

/// Copies one layer's values into the merged config, noting the origin of each.
struct Merger<'a> {
    layer: &'a Layer,
    origin_by_key: &'a mut BTreeMap<String, String>,
}

impl Merger<'_> {
    /// Merges the layer's `value` into `target`, which holds what earlier layers set at that position.
    fn merge(&mut self, target: &mut Value, value: &Value, position: &Position) {
        let origin = self.layer.origin(&position.in_layer);
        self.origin_by_key.insert(position.in_merged.clone(), origin);
        match value {
            Value::Object(table) => self.merge_table(target, table, position),
            Value::Array(items) => self.merge_list(target, items, position),
            _ => *target = value.clone(),
        }
    }

    fn merge_table(&mut self, target: &mut Value, table: &Map<String, Value>, position: &Position) {
        if !target.is_object() {
            *target = Map::new().into();
        }
        for (name, item) in table {
            let item_position =
                Position { in_layer: join(&position.in_layer, name), in_merged: join(&position.in_merged, name) };
            self.merge(&mut target[name], item, &item_position);
        }
    }

    fn merge_list(&mut self, target: &mut Value, items: &[Value], position: &Position) {
        let is_replaced = REPLACED_LISTS.iter().any(|prefix| position.in_merged.starts_with(prefix));
        let mut list = match target.take() {
            Value::Array(earlier) if !is_replaced => earlier,
            _ => Vec::new(),
        };
        for (index, item) in items.iter().enumerate() {
            let item_position = Position {
                in_layer: format!("{}[{index}]", position.in_layer),
                in_merged: format!("{}[{}]", position.in_merged, list.len()),
            };
            let mut copy = Value::Null;
            self.merge(&mut copy, item, &item_position);
            list.push(copy);
        }
        *target = list.into();
    }
}
