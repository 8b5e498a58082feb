//! Where each value of a merged config was set, so that a message can send the user to the right line.

use super::nodeconfig;
use crate::model::fault::{Fault, Faults, Place};
use crate::model::secret::Secrets;
use anyhow::Result;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What merging knows of a config, beside its typed values.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    /// For each key, the source that set it last, with the line where that is known.
    pub(super) by_key: BTreeMap<String, Origin>,
    /// The sources that are NodeConfig documents.
    pub(super) nodeconfigs: BTreeSet<String>,
    /// The tables from which a refused entry was left out. The top table's key is "".
    pub(super) incomplete: BTreeSet<String>,
    /// Whether a source could not be read at all, so that any table may lack keys.
    pub(super) has_lost_source: bool,
    /// The secrets in the config, which no output may show.
    pub secrets: Secrets,
    /// The sources that were merged, in rising priority.
    pub sources: Vec<String>,
    /// The values that the sources set, without defaults.
    pub merged: Value,
    /// What was odd in the sources, but no reason to refuse them.
    pub warnings: Vec<String>,
    /// Where there is no config but a call of `bootstrap.sh`: the NodeConfig that would replace it, as YAML.
    pub replacement: Option<String>,
}

/// A place, and how messages show it.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    place: Place,
    shown: String,
}

impl From<Place> for Origin {
    fn from(place: Place) -> Self {
        Self { shown: place.to_string(), place }
    }
}

impl Origins {
    /// Where a key was set last, such as `config.toml:3`. None if no source sets it.
    pub fn of(&self, key: &str) -> Option<&str> {
        self.by_key.get(key).map(|origin| origin.shown.as_str())
    }

    /// Whether the last source to set this key was a NodeConfig.
    pub fn is_from_nodeconfig(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|origin| self.nodeconfigs.contains(&origin.place.source))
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
        let message = format!("{}: {why}", self.at(key));
        let place = self.by_key.get(key).map(|origin| origin.place.clone());
        Fault { message, place, key: Some(key.to_owned()) }.into_error()
    }

    /// Fills in the place and the key of each fault that lacks them, and whose message starts with [`Origins::at`].
    /// kubelet's arguments are checked as words that carry only that text, since they may come from a unit as well.
    pub fn locate(&self, faults: &mut Faults) {
        for fault in faults.iter_mut().filter(|fault| fault.place.is_none()) {
            let message = &fault.message;
            let mut from_same_place = self.by_key.iter().filter(|(_, origin)| message.starts_with(&origin.shown));
            if let Some((key, origin)) =
                from_same_place.find(|(key, _)| message.starts_with(&format!("{}: ", self.at(key))))
            {
                fault.place = Some(origin.place.clone());
                fault.key = Some(key.clone());
            }
        }
    }

    /// Whether a fault may only follow from another: it is about a table as a whole, and a part of that table was
    /// refused or could not be read. A misspelt `api-server` must not also be reported as a missing one.
    pub(super) fn may_follow_from_gap(&self, fault: &Fault) -> bool {
        let Some(key) = &fault.key else { return false };
        let is_top_level_table = self.merged[key.as_str()].is_object();
        self.incomplete.contains(key) || (self.has_lost_source && is_top_level_table)
    }

    /// Refuses a whole config that has a NodeConfig but no cluster, as nodeadm does. Without a cluster a config means
    /// that another program joins the node, so applying it would take a joined node's kubeconfig away.
    pub fn check_nodeconfig_has_cluster(&self) -> Result<()> {
        let may_lack_a_table = self.has_lost_source || self.incomplete.contains("");
        if may_lack_a_table || !self.merged["cluster"].is_null() {
            return Ok(());
        }
        let Some(source) = self.nodeconfigs.first() else { return Ok(()) };
        let why = "spec.cluster is required, and no other source gives a cluster; add it, with name, \
                   apiServerEndpoint, certificateAuthority and cidr";
        Err(Fault::at(Place { source: source.clone(), line: Some(1) }, why).into_error())
    }
}
