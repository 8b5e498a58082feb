//! A generation: the files that one `apply` or `rollback` put in place, and what came of them.

use super::{Entries, Entry};
use crate::components::Component;
use crate::plan::Runtime;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Generation {
    pub number: u64,
    pub time: Timestamp,
    pub boot_id: String,
    /// The machine that it was made on.
    pub machine: Machine,
    /// The config sources that it was planned from.
    pub sources: Vec<String>,
    /// Every file that nodestrap manages in this generation, by path.
    pub files: BTreeMap<String, ManagedFile>,
    /// The paths that it changed.
    pub changed: Vec<String>,
    /// kubelet's credentials that it took away, for a rollback to bring back.
    pub set_aside: Entries,
    /// kubelet's checkpoint files as they were before it, if it changed what kubelet writes there.
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    pub checkpoints: Entries,
    pub runtime: Runtime,
    pub outcome: Outcome,
    /// Why it failed, if it did.
    pub reason: Option<String>,
    /// For a generation made by a rollback: the generation that it repeats.
    pub restores: Option<u64>,
    /// The version of the nodestrap that made it. Format 1 lacks this.
    pub nodestrap_version: Option<String>,
    /// The hash of the config that it was last applied from. Format 1 lacks this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_hash: Option<String>,
}

/// A file that nodestrap writes and keeps as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManagedFile {
    pub entry: Entry,
    /// The units that must restart or reload when the file changes.
    pub restarts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The files are in place, but the run did not wait to see whether kubelet works with them.
    Written,
    /// The machine was prepared in a warm pool, and kubelet is held back until it enters service.
    Held,
    /// kubelet was seen healthy with these files.
    Good,
    /// It did not come up, and was left in place because there was nothing good to go back to.
    Failed,
    /// It broke the node and was undone. It is not tried again without `--force`.
    RolledBack,
    /// It was undone, but the node was no better without it, so it may be tried again.
    Undone,
    /// The operator ran `rollback` to leave it. nodestrap.service does not bring it back, but `apply` by hand does.
    Withdrawn,
}

impl Generation {
    /// The number under which its files were first applied.
    pub fn origin(&self) -> u64 {
        self.restores.unwrap_or(self.number)
    }

    /// Marks this generation as left for `target` by a rollback. One that is marked as having broken the node keeps that
    /// stronger mark.
    pub fn withdraw_for(&mut self, target: &Self) {
        if self.files != target.files && self.outcome != Outcome::RolledBack {
            self.outcome = Outcome::Withdrawn;
        }
    }

    /// The version of the nodestrap that made it, and those of the programs that it was planned for, where known.
    pub fn versions(&self) -> Vec<(&'static str, Option<String>)> {
        let mut versions = vec![
            ("nodestrap", self.nodestrap_version.clone()),
            ("kubelet", self.runtime.kubelet_version.map(String::from)),
            ("containerd", self.runtime.containerd_version.map(String::from)),
        ];
        for build in &self.runtime.components {
            if !matches!(build.component, Component::Kubelet | Component::Containerd) {
                versions.push((build.component.name(), Some(build.version.clone())));
            }
        }
        versions
    }

    /// The generation as `history` prints it: without its files, which hold secrets.
    pub fn summary(&self, is_current: bool) -> Value {
        json!({
            "number": self.number,
            "current": is_current,
            "time": self.time,
            "boot-id": self.boot_id,
            "sources": self.sources,
            "changed": self.changed,
            "verdict": self.outcome,
            "reason": self.reason,
            "restores": self.restores,
            "versions": BTreeMap::from_iter(self.versions()),
        })
    }
}

/// What tells a machine from another that boots from a copy of its disk. /etc/machine-id cannot, as it is copied too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Machine {
    pub instance_id: Option<String>,
    pub dmi_uuid: Option<String>,
}

impl Machine {
    /// Whether the two are known to be different machines.
    ///
    /// The instance ID decides where both have one, since stopping and starting an instance may change its DMI UUID.
    pub fn differs_from(&self, other: &Self) -> bool {
        if let (Some(own_id), Some(other_id)) = (&self.instance_id, &other.instance_id) {
            return own_id != other_id;
        }
        if let (Some(own_uuid), Some(other_uuid)) = (&self.dmi_uuid, &other.dmi_uuid) {
            return own_uuid != other_uuid;
        }
        false
    }
}
