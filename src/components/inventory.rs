//! What `components list` shows: the builds that are wanted, stored and running.

use super::prune::shims_in_use;
use crate::facts::containerd_files;
use crate::host::component_store::{self, Condition};
use crate::host::files::{Root, is_denied};
use anyhow::Result;
use nodestrap_core::components::retention::{self, Reason};
use nodestrap_core::components::{Build, Component, Wanted};
use nodestrap_core::state::State;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fs;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Item {
    pub name: Component,
    pub version: String,
    pub directory: String,
    /// The config asks for it.
    pub wanted: bool,
    /// It is whole in the store.
    pub stored: bool,
    /// What is wrong with it, if it is in the store and not whole.
    pub damage: Option<String>,
    /// Some process runs one of its programs.
    pub running: bool,
    pub bytes: u64,
    /// Why it stays in the store. With no reason, the next `apply` removes it unless it is wanted.
    pub kept_for: Vec<Reason>,
}

pub fn read(root: &Root, state: &State, wanted: &[Wanted]) -> Result<Vec<Item>> {
    let mut builds: BTreeSet<Build> = component_store::builds(root)?.into_iter().collect();
    builds.extend(wanted.iter().map(|wanted| wanted.build.clone()));
    builds.extend(state.current().into_iter().flat_map(|current| current.runtime.components.clone()));
    let shims = match shims_in_use(root, &containerd_files::state_directories(root)) {
        Err(error) if is_denied(&error) => return Err(error.context("run this as root")),
        shims => shims?,
    };
    let running = if root.is_live() { running_builds() } else { BTreeSet::new() };

    let describe = |build: Build| {
        let mut item = Item {
            name: build.component,
            version: build.version.clone(),
            directory: build.directory(),
            wanted: wanted.iter().any(|wanted| wanted.build == build),
            stored: false,
            damage: None,
            running: running.contains(&build),
            bytes: 0,
            kept_for: Vec::new(),
        };
        match component_store::inspect(root, &build) {
            Condition::Absent => return item,
            Condition::Damaged(why) => item.damage = Some(why),
            Condition::Whole(manifest) => {
                item.stored = true;
                item.bytes = manifest.programs.values().map(|program| program.size).sum();
            }
        }
        Item { kept_for: retention::reasons(&build, state, &shims), ..item }
    };
    Ok(builds.into_iter().map(describe).collect())
}

/// The builds from which the processes run that this user may look at.
fn running_builds() -> BTreeSet<Build> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let programs = processes.filter_map(|process| fs::read_link(process.path().join("exe")).ok());
    // The kernel gives the path with its links followed, so only the directory's own name is looked at.
    programs.filter_map(|program| Build::parse(program.parent()?.file_name()?.to_str()?)).collect()
}
