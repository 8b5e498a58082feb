//! Removes the builds that nothing needs any more.

use crate::facts::containerd_files;
use crate::host::{component_store, files::Root, tasks, tree_lock::TreeLock};
use crate::report;
use crate::state::tree;
use anyhow::{Context, Result};
use nodestrap_core::components::{Build, retention};
use nodestrap_core::model::paths;
use nodestrap_core::state::State;
use std::collections::BTreeSet;
use std::time::Duration;

/// The builds whose shim some container names. `state_directories` are containerd's.
pub fn shims_in_use(root: &Root, state_directories: &BTreeSet<String>) -> Result<BTreeSet<Build>> {
    let mut builds = BTreeSet::new();
    for directory in state_directories {
        for task in tasks::list(root, directory)? {
            builds.extend(task.shim(root)?.and_then(|shim| Build::holding(&shim)));
        }
    }
    Ok(builds)
}

/// Prunes the store after a change that has ended well. A failure is only a warning, since the node works.
pub async fn after_change(root: &Root, state: &State) {
    if let Err(error) = prune(root, state).await {
        tracing::warn!("old components stay in the store: {}", report::describe(&error));
    }
}

async fn prune(root: &Root, state: &State) -> Result<()> {
    let no_shims = BTreeSet::new();
    let mut unneeded = component_store::builds(root)?;
    unneeded.retain(|build| retention::reasons(build, state, &no_shims).is_empty());
    if unneeded.is_empty() && component_store::unfinished(root).is_empty() {
        return Ok(());
    }
    let shims = shims_in_use(root, &containerd_files::state_directories(root))?;
    unneeded.retain(|build| !shims.contains(build));
    // A download that is under way is not waited for, as the next change prunes again.
    remove(root, &unneeded, Duration::ZERO).await
}

/// The builds that `reset` removes, and those that it leaves because a running container needs their shim.
pub fn for_reset(root: &Root) -> Result<(Vec<Build>, Vec<Build>)> {
    let stored = component_store::builds(root)?;
    if stored.is_empty() {
        return Ok((Vec::new(), Vec::new()));
    }
    let shims = shims_in_use(root, &containerd_files::state_directories(root))?;
    Ok(stored.into_iter().partition(|build| !shims.contains(build)))
}

/// Removes these builds, and then the store if that is empty. One that cannot be removed does not stop the others.
pub async fn remove(root: &Root, builds: &[Build], lock_timeout: Duration) -> Result<()> {
    if !root.exists(paths::STORE) {
        return Ok(());
    }
    let locked = TreeLock::on_directory(&root.follow(paths::STORE), lock_timeout).await;
    let _lock = locked.with_context(|| format!("cannot lock {}", paths::STORE))?;
    component_store::sweep(root);
    let mut outcome = Ok(());
    for build in builds {
        let removed = component_store::remove(root, build);
        if removed.is_ok() {
            tracing::info!("removed {build} from the store");
        }
        outcome = outcome.and(removed);
    }
    tree::remove_empty(root, &BTreeSet::from([paths::OPT.to_owned(), paths::STORE.to_owned()]));
    outcome
}
