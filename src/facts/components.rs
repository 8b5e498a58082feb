//! What the machine has of the config's components, and of the tools that they need.

use super::programs::search;
use crate::host::component_store::{self, Condition};
use crate::host::files::Root;
use anyhow::Result;
use nodestrap_core::components::{Build, Component, HOST_TOOLS, Observed};
use nodestrap_core::config::Components;
use nodestrap_core::model::paths;
use std::collections::BTreeSet;

/// Adds the whole builds of the versions that the config names. Which of them it wants depends on the architecture.
pub fn read_store(root: &Root, components: &Components, observed: &mut Observed) -> Result<()> {
    if components.choices.is_empty() {
        return Ok(());
    }
    for build in component_store::builds(root)? {
        let is_named =
            components.choices.get(&build.component).is_some_and(|choice| choice.version.text == build.version);
        if is_named && let Condition::Whole(manifest) = component_store::inspect(root, &build) {
            observed.stored.insert(build, manifest.programs.into_keys().collect());
        }
    }
    Ok(())
}

/// Adds the CNI plugins that are someone else's, and the tools that are missing.
pub fn read_surroundings(root: &Root, components: &Components, observed: &mut Observed) -> Result<()> {
    if components.has(Component::CniPlugins) {
        observed.foreign_plugins = foreign_plugins(root)?;
    }
    if components.has(Component::Kubelet) || components.has_runtime_program() {
        let missing = HOST_TOOLS.iter().filter(|tool| search(root, tool.program, None).is_none());
        observed.missing_tools = missing.map(|tool| tool.program.to_owned()).collect();
    }
    Ok(())
}

fn foreign_plugins(root: &Root) -> Result<BTreeSet<String>> {
    let is_ours = |path: &String| {
        let target = std::fs::read_link(root.place(path)).unwrap_or_default();
        Build::holding(&target.to_string_lossy()).is_some()
    };
    let plugins = root.list(paths::CNI_PLUGINS)?;
    Ok(plugins.iter().filter(|path| !is_ours(path)).map(|path| paths::file_name(path).to_owned()).collect())
}
