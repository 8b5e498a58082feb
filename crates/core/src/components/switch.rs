//! What a change does to each component, for `plan` to show.

use super::{Build, Component, Wanted};
use crate::facts::Facts;
use serde::Serialize;

/// One component that is installed, replaced, removed or fetched again.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Switch {
    pub name: Component,
    /// The version in place, be it a component's or the machine's own. None if there is none, or it is not known.
    pub from: Option<String>,
    /// None if the config no longer names the component.
    pub to: Option<String>,
    /// Where it is published, if it is not whole in the store.
    pub download: Option<String>,
}

impl Switch {
    /// The switches that lead from the builds `in_place` to the `wanted` ones.
    pub fn between(in_place: &[Build], wanted: &[Wanted], facts: &Facts) -> Vec<Self> {
        let mut switches = Vec::new();
        for name in Component::ALL {
            let old = in_place.iter().find(|build| build.component == name);
            let new = wanted.iter().find(|wanted| wanted.build.component == name);
            let to_download = new.filter(|new| !facts.components.stored.contains_key(&new.build));
            if old == new.map(|new| &new.build) && to_download.is_none() {
                continue;
            }
            let machines_own = match name {
                Component::Kubelet => facts.host.kubelet_version,
                Component::Containerd => facts.host.containerd_version,
                _ => None,
            };
            switches.push(Self {
                name,
                from: old.map(|old| old.version.clone()).or(machines_own.map(String::from)),
                to: new.map(|new| new.build.version.clone()),
                download: to_download.map(|new| new.origin.to_string()),
            });
        }
        switches
    }
}

impl std::fmt::Display for Switch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = self.name;
        match (&self.from, &self.to) {
            (Some(from), Some(to)) if from != to => write!(formatter, "switch {name} from {from} to {to}")?,
            (_, Some(to)) => write!(formatter, "install {name} {to}")?,
            (from, None) => write!(formatter, "remove {name} {}", from.as_deref().unwrap_or_default())?,
        }
        match (&self.download, &self.to) {
            (Some(origin), _) => write!(formatter, ", with a download of {origin}"),
            (None, Some(_)) => write!(formatter, ", from the store"),
            (None, None) => Ok(()),
        }
    }
}
