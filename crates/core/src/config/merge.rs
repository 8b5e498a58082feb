//! Merges layers into one config, and keeps where each value was set.

use super::layer::{Layer, join};
use super::{Config, check, nodeconfig};
use crate::model::error::bad;
use anyhow::Result;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// Where each merged value was set.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    by_key: BTreeMap<String, String>,
    nodeconfigs: std::collections::BTreeSet<String>,
    pub sources: Vec<String>,
    pub merged: Value,
    pub warnings: Vec<String>,
}

impl Origins {
    pub fn is_from_nodeconfig(&self, key: &str) -> bool {
        self.of(key).is_some_and(|origin| self.nodeconfigs.contains(origin))
    }

    pub fn of(&self, key: &str) -> Option<&str> {
        self.by_key.get(key).map(String::as_str)
    }
}

/// Lists append, except where a list is one value.
fn appends(key: &str) -> bool {
    const WHOLE: [&str; 6] =
        ["kubelet.config.", "containerd.config.", "containerd.base-runtime-spec.", "cluster.exec.", "dns.", "storage."];
    !WHOLE.iter().any(|prefix| key.starts_with(prefix))
}

/// `from` is the value's key in its layer and `to` its key in the result; they differ where a list was appended to.
fn merge_value(
    slot: &mut Value,
    value: &Value,
    [from, to]: [&str; 2],
    layer: &Layer,
    origins: &mut BTreeMap<String, String>,
) {
    origins.insert(to.into(), layer.origin(from));
    match value {
        Value::Object(table) => {
            if !slot.is_object() {
                *slot = Map::new().into();
            }
            for (name, item) in table {
                merge_value(&mut slot[name], item, [&join(from, name), &join(to, name)], layer, origins);
            }
        }
        Value::Array(items) => {
            let mut list = match slot.take() {
                Value::Array(earlier) if appends(to) => earlier,
                _ => Vec::new(),
            };
            for (index, item) in items.iter().enumerate() {
                let mut merged = Value::Null;
                merge_value(
                    &mut merged,
                    item,
                    [&format!("{from}[{index}]"), &format!("{to}[{}]", list.len())],
                    layer,
                    origins,
                );
                list.push(merged);
            }
            *slot = list.into();
        }
        _ => *slot = value.clone(),
    }
}

/// Merges without checking that the whole makes sense, since further layers may follow.
pub fn merge_partial<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<Config> {
    let mut origins = Origins { merged: Map::new().into(), ..Origins::default() };
    for layer in layers {
        // A layer without a value only carries a warning.
        if !layer.value.is_null() {
            merge_value(&mut origins.merged, &layer.value, ["", ""], layer, &mut origins.by_key);
        }
        origins.warnings.extend_from_slice(&layer.warnings);
        origins.nodeconfigs.extend(layer.is_nodeconfig.then(|| layer.source.clone()));
        if !layer.value.is_null() && !origins.sources.contains(&layer.source) {
            origins.sources.push(layer.source.clone());
        }
    }
    nodeconfig::settle(&mut origins)?;
    let config: Config =
        serde::Deserialize::deserialize(&origins.merged).map_err(|error| bad!("the merged config: {error}"))?;
    config.remember_secrets();
    Ok(Config { origins, ..config })
}

pub fn merge<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Result<Config> {
    let config = merge_partial(layers)?;
    check::check(&config)?;
    Ok(config)
}
