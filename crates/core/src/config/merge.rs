//! Merges layers into one config, and keeps where each value was set.

use super::layer::{Layer, join};
use super::{Config, keys, nodeconfig};
use crate::model::error::bad;
use crate::model::fault::Faults;
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use super::origins::Origins;

/// Below these keys a list is one value, which a later layer replaces. Every other list is appended to.
const REPLACED_LISTS: [&str; 7] = [
    "components.",
    "kubelet.config.",
    "containerd.config.",
    "containerd.base-runtime-spec.",
    "cluster.",
    "dns.",
    "storage.",
];

/// Merges layers, given in rising priority, and parses the result. The error holds every fault that was found.
pub fn merge<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<Config> {
    let (config, faults) = merge_past_faults(layers);
    faults.into_result()?;
    Ok(config)
}

/// As [`merge`], but returns the faults beside what is left of the config without the refused values. If there are
/// faults, that config is good only for finding more of them.
pub fn merge_past_faults<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> (Config, Faults) {
    let (raw, mut faults) = combine(layers);
    let (config, mut parse_faults) = Config::parse(raw);
    parse_faults.retain(|fault| !config.origins.may_follow_from_gap(fault));
    faults.append(&parse_faults);
    // A caller that gets only the error has no config to learn the secrets from, so the messages are masked here.
    faults.mask(&config.origins.secrets);
    (config, faults)
}

/// Merges without checking that the whole makes sense, since further layers may follow.
pub fn merge_partial<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<keys::Config> {
    let (raw, faults) = combine(layers);
    faults.into_result()?;
    Ok(raw)
}

/// The raw tables that the layers add up to, and the faults that reading the layers gave.
fn combine<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> (keys::Config, Faults) {
    let mut origins = Origins { merged: Map::new().into(), ..Origins::default() };
    let mut faults = Faults::default();
    let layers: Vec<&Layer> = layers.into_iter().collect();
    for layer in &layers {
        add_layer(&mut origins, layer);
        origins.secrets.extend(&layer.secrets());
        faults.append(&layer.faults);
    }
    if origins.sources.is_empty() {
        for layer in &layers {
            origins.warnings.extend_from_slice(&layer.hints);
        }
        origins.replacement = layers.iter().find_map(|layer| layer.replacement.clone());
    }
    faults.check(nodeconfig::settle(&mut origins));

    let raw = keys::Config::deserialize(&origins.merged).map_err(|error| bad!("the merged config: {error}"));
    let raw = faults.check(raw).unwrap_or_default();
    (keys::Config { origins, ..raw }, faults)
}

/// Merges one layer over the values that `origins` holds so far.
fn add_layer(origins: &mut Origins, layer: &Layer) {
    origins.warnings.extend_from_slice(&layer.warnings);
    if layer.is_nodeconfig {
        origins.nodeconfigs.insert(layer.source.clone());
    }
    // A layer without a value only carries warnings or faults, and does not count as a source.
    if layer.value.is_null() {
        origins.has_lost_source |= !layer.faults.is_empty();
        return;
    }
    if !origins.sources.contains(&layer.source) {
        origins.sources.push(layer.source.clone());
    }
    let mut merged = origins.merged.take();
    Merger { layer, origins }.merge(&mut merged, &layer.value, &Position::default());
    origins.merged = merged;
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
    origins: &'a mut Origins,
}

impl Merger<'_> {
    /// Merges the layer's `value` into `target`, which holds what earlier layers set at that position.
    fn merge(&mut self, target: &mut Value, value: &Value, position: &Position) {
        let place = self.layer.place(&position.in_layer);
        self.origins.by_key.insert(position.in_merged.clone(), place.into());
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
            if self.layer.refused_keys.contains(&item_position.in_layer) {
                self.origins.incomplete.insert(position.in_merged.clone());
                continue;
            }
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
            if self.layer.refused_keys.contains(&item_position.in_layer) {
                continue;
            }
            let mut copy = Value::Null;
            self.merge(&mut copy, item, &item_position);
            list.push(copy);
        }
        *target = list.into();
    }
}
