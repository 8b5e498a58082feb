//! Going back to an earlier generation.
//!
//! `limits` is the config's `[apply]` table throughout, for its timeouts and its health checks.

use super::activate::{Activation, Startup, activate, systemd_of};
use super::baseline::{own_login, standing_now};
use super::drain::{self, NotCordoned};
use super::{follow::PLUGIN_LIMIT, pods, proof};
use super::{progress::Progress, recovery, switch, verdict};
use crate::components;
use crate::doctor::{api, cost, kubelet_setup};
use crate::host::component_store::{self, Condition};
use crate::host::{files::Root, systemd::Systemd};
use crate::report;
use crate::state::{self, changes::read_as_recovered, store::Store};
use anyhow::Result;
use nodestrap_core::apply::reload::Reload;
use nodestrap_core::apply::upgrade::Upgrade;
use nodestrap_core::apply::{baseline::NOT_SEEN_IN_CLUSTER, changes::Changes, restarts, rollback, wanted};
use nodestrap_core::config::{Apply, Drain, applied::Service};
use nodestrap_core::model::error::bad;
use nodestrap_core::model::finding::{Code, Severity};
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::{FILE as STATE_FILE, Generation, Outcome, State};
use serde_json::Value;
use std::collections::BTreeSet;

/// The generation that a rollback makes, and the changes that lead to it.
pub struct Return {
    pub generation: Generation,
    pub changes: Changes,
    pub upgrade: Upgrade,
}

impl Return {
    fn to(root: &Root, state: &State, target: &Generation, policy: Drain) -> Result<Self> {
        require_components(root, target)?;
        let respelt = wanted::with_known_spelling(state, &target.files, &|path| root.locate(path))?;
        let files = respelt.into_iter().map(|(path, file)| (path, file.clone())).collect();
        let target = Generation { files, ..target.clone() };

        let credentials = rollback::credentials_for(state, &target, &|path| root.value(path));
        let read = |path: &str| read_as_recovered(root, state, path);
        let mut changes = Changes::between(state, &target.files, &credentials, &read)?;
        let mut upgrade = cost::of_rollback(root, state, &target, &changes, policy);
        upgrade.checkpoint_writes.extend(rollback::checkpoints_for(state, &target));
        changes.guard_checkpoints(&upgrade, &read)?;
        let generation = rollback::repeat(state, &target, &changes, state::now(root));
        Ok(Self { generation, changes, upgrade })
    }
}

/// Refuses a generation whose programs are no longer whole in the store. A rollback downloads nothing.
fn require_components(root: &Root, target: &Generation) -> Result<()> {
    for build in &target.runtime.components {
        let why = match component_store::inspect(root, build) {
            Condition::Whole(_) => continue,
            Condition::Damaged(why) => why,
            Condition::Absent => "it is no longer in the store".into(),
        };
        let finding = Code::ComponentMissing.found(format!("generation {} needs {build}, but {why}", target.number));
        return Err(finding.remedy("Run `nodestrap components fetch` with a config that names that version.").into());
    }
    Ok(())
}

/// `rollback --dry-run`. It takes no lock and writes nothing.
pub fn preview_rollback(root: &Root, state: &State, number: Option<u64>, policy: Drain) -> Result<Return> {
    let target = rollback::choose_target(state, number, &state::this_machine(root))?;
    Return::to(root, state, target, policy)
}

/// The `rollback` command. Returns the new generation.
pub async fn rollback(root: &Root, number: Option<u64>, limits: &Apply) -> Result<Generation> {
    let outcome = drain_and_return(root, number, limits).await;
    if outcome.is_err() {
        drain::uncordon_after_failure(root).await;
    }
    outcome
}

async fn drain_and_return(root: &Root, number: Option<u64>, limits: &Apply) -> Result<Generation> {
    if !root.exists(STATE_FILE) {
        return Err(bad!("there is no generation to roll back from"));
    }
    let systemd = systemd_of(root).await?;
    let mut store = recovery::open_and_recover(root, limits.lock_timeout.duration).await?;
    let here = state::this_machine(root);
    let target = rollback::choose_target(&store.state, number, &here)?.clone();

    let standing = match (&systemd, store.state.current()) {
        (Some(systemd), Some(left)) if limits.count > 0 => standing_now(root, systemd, &left.runtime).await,
        _ => None,
    };

    drain_for_rollback(&store, systemd.as_ref(), &target, limits).await?;

    let left_number = store.state.current;
    let returned = return_to(&mut store, &target, systemd.as_ref(), limits, &BTreeSet::new()).await;
    // A generation whose units failed is in place too, and `status` must tell of it.
    if store.state.current != left_number
        && let Some(generation) = store.state.current()
    {
        verdict::publish_rollback(root, generation);
        warn_of_settings_left_to_the_config(generation);
    }
    let generation = returned?;
    components::prune::after_change(root, &store.state).await;

    // A restarted kubelet is healthy some seconds before its Node is Ready again.
    if let (Some(systemd), Some(step), Outcome::Good) = (&systemd, standing, generation.outcome) {
        proof::await_step(root, systemd, &generation.runtime, step, limits.health_timeout.duration).await?;
    }
    drain::uncordon(root).await?;
    Ok(generation)
}

/// Drains the node if the pods would not survive the return to `target`.
async fn drain_for_rollback(
    store: &Store,
    systemd: Option<&Systemd>,
    target: &Generation,
    limits: &Apply,
) -> Result<()> {
    let Store { root, state, .. } = store;
    let Return { upgrade, .. } = Return::to(root, state, target, limits.drain)?;
    for finding in cost::refusals(root, &upgrade) {
        if finding.is_error() {
            return Err(finding.into());
        }
        report::log(&finding);
    }
    let (Some(systemd), Some(left), true) = (systemd, state.current(), upgrade.drains) else { return Ok(()) };
    match drain::if_needed(root, systemd, &upgrade, &left.runtime, limits.drain_timeout).await {
        // Going back must work without a network, and may be what gives the node its API server back.
        Err(error) if error.is::<NotCordoned>() => {
            tracing::warn!("the rollback goes on without a drain: {}", report::describe(&error));
            Ok(())
        }
        drained => drained.map(drop),
    }
}

/// Warns if the rollback has removed the settings of a service that then reads them from the config, which still holds
/// the change.
fn warn_of_settings_left_to_the_config(generation: &Generation) {
    for service in [Service::Proxy, Service::Labeler] {
        let name = service.table();
        let path = service.path();
        if generation.changed.contains(&path) && !generation.files.contains_key(&path) {
            tracing::warn!(
                "generation {} has no [{name}] settings, so the {name} reads them from the config again; remove the \
                 table there to withdraw it",
                generation.origin()
            );
        }
    }
}

/// Makes a new generation with the files of `target`. It stays even if it does not come up, as nothing is better known.
///
/// `also_restart` are units that have read files of a failed change, and must restart even if no file changes now.
pub(super) async fn return_to(
    store: &mut Store,
    target: &Generation,
    systemd: Option<&Systemd>,
    limits: &Apply,
    also_restart: &BTreeSet<String>,
) -> Result<Generation> {
    let root = store.root.clone();
    // The disks come first, since files of the generation may lie on them.
    let has_new_disks = match systemd {
        Some(systemd) => recovery::settle_storage_hold(&root, target.runtime.storage.as_ref(), systemd).await?,
        None => false,
    };
    let Return { mut generation, mut changes, upgrade } = Return::to(&root, &store.state, target, limits.drain)?;
    changes.restarts.extend(also_restart.iter().cloned());
    if has_new_disks {
        changes.excuse_missing_files();
    }

    let label_patch = store.state.current().and_then(|left| restarts::label_patch(&left.runtime, &target.runtime));

    if let (Some(systemd), Some(left)) = (systemd, store.state.current()) {
        pods::note_running(&mut changes, &upgrade, left.runtime.socket.as_deref(), systemd).await?;
    }
    store.begin(&changes)?;
    let mut restarted = Ok(());
    if let Some(systemd) = systemd {
        if let Err(error) = pods::stop_all_if_needed(systemd, &upgrade, &changes).await {
            return Err(recovery::undo_after(store, error).await);
        }
        let idle_outcome = outcome_without_kubelet(&root, &store.state, target);
        let starts_kubelet = idle_outcome.is_none();
        restarted = restart_units(systemd, &target.runtime, limits, &changes.restarts, starts_kubelet, &upgrade).await;
        (generation.outcome, generation.reason) = match &restarted {
            Ok(()) => match idle_outcome {
                Some(outcome) => (outcome, None),
                None => judge_healthy(&root, &generation).await,
            },
            Err(error) => (Outcome::Failed, Some(report::describe(error))),
        };
    }
    recovery::commit_or_undo(store, generation.clone(), &changes).await?;
    if let Some(systemd) = systemd {
        tell_agent_and_node(&root, systemd, &target.runtime, label_patch).await;
    }
    restarted?;
    Ok(generation)
}

/// The outcome of a rollback to `target`, whose files are in place, if kubelet is not meant to run yet.
fn outcome_without_kubelet(root: &Root, state: &State, target: &Generation) -> Option<Outcome> {
    if state.current().is_some_and(|left| left.outcome == Outcome::Held) {
        return Some(Outcome::Held);
    }
    // If kubelet's files cannot be read, starting it shows why.
    let kubelet = kubelet_setup::read(root, state).ok()?;
    let awaits_join = rollback::awaits_join(target, &kubelet.args, &kubelet.settings, &|path| root.exists(path));
    awaits_join.then_some(Outcome::Written)
}

/// The outcome and the reason of a rollback after which kubelet is healthy. It is good unless the API server does not
/// take kubelet's login, or the rollback has left kubelet to join afresh.
async fn judge_healthy(root: &Root, generation: &Generation) -> (Outcome, Option<String>) {
    match own_login(root, &generation.runtime) {
        Some(login) => match api::try_login(root, &login, PLUGIN_LIMIT).await {
            Ok(_) => return (Outcome::Good, None),
            Err(finding) => report::log(&finding.severity(Severity::Warning)),
        },
        None if generation.set_aside.is_empty() => return (Outcome::Good, None),
        None => {}
    }
    tracing::warn!("{NOT_SEEN_IN_CLUSTER}; `nodestrap doctor` tells why");
    (Outcome::Written, Some(NOT_SEEN_IN_CLUSTER.into()))
}

/// Has the agent learn of the new generation, and gives the Node its labels. The rollback stands even if these fail.
async fn tell_agent_and_node(root: &Root, systemd: &Systemd, runtime: &Runtime, label_patch: Option<Value>) {
    let is_new_generation = true;
    if let Err(error) = switch::wake_agent(systemd, is_new_generation).await {
        tracing::warn!("{}", report::describe(&error));
    }
    if let Some(patch) = label_patch
        && let Err(error) = switch::relabel_node(root, runtime, &patch).await
    {
        tracing::warn!("the Node keeps its labels until the agent sets them: {}", report::describe(&error));
    }
}

/// Restarts the units whose files were put back, and waits until containerd and kubelet are healthy.
pub(super) async fn restart(
    systemd: &Systemd,
    runtime: &Runtime,
    limits: &Apply,
    restarts: &BTreeSet<String>,
) -> Result<()> {
    let starts_kubelet = true;
    restart_units(systemd, runtime, limits, restarts, starts_kubelet, &Upgrade::default()).await
}

/// As `restart`, but kubelet is left alone unless `starts_kubelet`.
async fn restart_units(
    systemd: &Systemd,
    runtime: &Runtime,
    limits: &Apply,
    restarts: &BTreeSet<String>,
    starts_kubelet: bool,
    upgrade: &Upgrade,
) -> Result<()> {
    let progress = Progress::logged();
    let startup = Startup { runtime, limits, progress: &progress, starts_kubelet, waits: true, images: None, upgrade };
    activate(systemd, &Activation { restarts, reload: Reload::BeforeStart, startup: Some(startup) }).await?;
    Ok(())
}
