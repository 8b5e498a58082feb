//! Where each value of a merged config was set, so that a message can send the user to the right line.

use super::nodeconfig;
use crate::model::error::bad;
use crate::model::secret::Secrets;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What merging knows of a config, beside its typed values.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// For each key, the source that set it last, with the line where that is known.
    pub(super) by_key: BTreeMap<String, String>,
    /// The sources that are NodeConfig documents.
    pub(super) nodeconfigs: BTreeSet<String>,
    /// The secrets in the config, which no output may show.
    pub secrets: Secrets,
    /// The sources that were merged, in rising priority.
    pub sources: Vec<String>,
    /// The values that the sources set, without defaults.
    pub merged: Value,
    /// What was odd in the sources, but no reason to refuse them.
    pub warnings: Vec<String>,
}

impl Origins {
    /// Where a key was set last, such as `config.toml:3`. None if no source sets it.
    pub fn of(&self, key: &str) -> Option<&str> {
        self.by_key.get(key).map(String::as_str)
    }

    /// Whether the last source to set this key was a NodeConfig.
    pub fn is_from_nodeconfig(&self, key: &str) -> bool {
        self.of(key).is_some_and(|origin| self.nodeconfigs.contains(origin))
    }

    /// Where a key was set, and the key: the start of a message about it.
    pub fn at(&self, key: &str) -> String {
        match self.of(key) {
            Some(origin) if self.is_from_nodeconfig(key) => format!("{origin}: {}", nodeconfig::with_field(key)),
            Some(origin) => format!("{origin}: {key}"),
            None => key.to_owned(),
        }
    }

    /// A bad-input error about a key, which says where the key was set.
    pub fn wrong(&self, key: &str, why: impl std::fmt::Display) -> anyhow::Error {
        bad!("{}: {why}", self.at(key))
    }
}
