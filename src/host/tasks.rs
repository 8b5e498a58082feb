//! The containers that containerd has started in this boot, from its state directory. It need not be running.

use super::files::Root;
use anyhow::Result;
use nodestrap_core::model::paths;

/// The plugins that keep a bundle for each shim's task, at `PLUGIN/NAMESPACE/ID`.
const PLUGINS: [&str; 2] = ["io.containerd.runtime.v2.task", "io.containerd.sandbox.controller.v1.shim"];

/// A running container or sandbox.
pub struct Task {
    /// The path of its bundle.
    bundle: String,
}

impl Task {
    pub fn id(&self) -> &str {
        paths::file_name(&self.bundle)
    }

    /// The shim that containerd will look for at its next start.
    pub fn shim(&self, root: &Root) -> Result<Option<String>> {
        Ok(root.text(&format!("{}/shim-binary-path", self.bundle))?.map(|path| path.trim().to_owned()))
    }
}

/// The tasks of every namespace, Docker's among them.
pub fn list(root: &Root, state_directory: &str) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for plugin in PLUGINS {
        for namespace in root.list(&format!("{state_directory}/{plugin}"))? {
            tasks.extend(root.list(&namespace)?.into_iter().map(|bundle| Task { bundle }));
        }
    }
    Ok(tasks)
}
