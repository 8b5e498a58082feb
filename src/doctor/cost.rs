//! Adds to a proposal what it would cost the running pods, and whether its kubelet fits the cluster.

use super::foresight::Running;
use super::kubelet_setup;
use crate::facts::containerd_files;
use crate::host::{files::Root, tasks};
use crate::kube::server_versions;
use crate::report;
use crate::state::changes::read_if_allowed;
use anyhow::Result;
use nodestrap_core::apply::login::{self, Disk, Login};
use nodestrap_core::apply::upgrade::{Footing, Upgrade, Versions};
use nodestrap_core::apply::{changes::Changes, proposal::Proposal, skew};
use nodestrap_core::components::Component;
use nodestrap_core::config::{Config, Drain};
use nodestrap_core::facts::Facts;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{paths, text, version::Version};
use nodestrap_core::plan::{Plan, Runtime};
use nodestrap_core::state::{Entries, Generation, State};
use nodestrap_core::unit::service::Files;

/// What a proposal was made from.
#[derive(Clone, Copy)]
pub struct Planned<'a> {
    pub root: &'a Root,
    pub state: &'a State,
    pub config: &'a Config,
    pub facts: &'a Facts,
    pub plan: &'a Plan,
}

/// Sets the proposal's `upgrade`, and adds the changes and the notes that follow from it.
pub fn add_to(proposal: &mut Proposal, planned: Planned, running: &Running) -> Result<()> {
    let Planned { root, state, config, facts, plan } = planned;
    let touches_node = !proposal.changes.restarts.is_empty() || proposal.changes.switches_runtime_program();
    let has_been_node = facts.applied.is_some() || facts.credentials.kubeconfig;
    // A clone's credentials and checkpoints are another machine's, and its pods run there.
    if !touches_node || !has_been_node || state.is_cloned_onto(&proposal.generation.machine) {
        return Ok(());
    }
    let Ok(before) = Present::read(root, state) else { return Ok(()) };
    let from = versions_in_use(planned, running, &before);
    let to = Versions { kubelet: plan.runtime.kubelet_version, containerd: plan.runtime.containerd_version };
    let is_registered = before.has_login || facts.credentials.kubeconfig;
    proposal.upgrade = before.upgrade(&proposal.changes, from, to, config.apply.drain, is_registered);
    proposal.changes.guard_checkpoints(&proposal.upgrade, &|path| read_if_allowed(root, path))?;
    proposal.generation.changed = proposal.changes.paths();

    let refusals = refusals(root, &proposal.upgrade);
    if !refusals.is_empty() {
        proposal.notes.retain(|note| note.code != Code::DrainNeeded);
    }
    proposal.upgrade.settle(&mut proposal.notes);
    proposal.notes.extend(refusals);
    Ok(())
}

/// The same for a rollback to `target` by these `changes`.
pub fn of_rollback(root: &Root, state: &State, target: &Generation, changes: &Changes, policy: Drain) -> Upgrade {
    let (Some(left), Ok(before)) = (state.current(), Present::read(root, state)) else { return Upgrade::default() };
    // A rollback changes a program only if that is a component, or comes from an image that the unit names.
    let switches_kubelet = changes.switches(Component::Kubelet) || !before.runs_kubelet_binary;
    let switches_containerd = changes.switches(Component::Containerd);
    let from = Versions { kubelet: left.runtime.kubelet_version, containerd: left.runtime.containerd_version };
    let to = Versions {
        kubelet: if switches_kubelet { target.runtime.kubelet_version } else { from.kubelet },
        containerd: if switches_containerd { target.runtime.containerd_version } else { from.containerd },
    };
    before.upgrade(changes, from, to, policy, before.has_login)
}

/// What `apply.drain = "never"` means for this upgrade on this machine.
pub fn refusals(root: &Root, upgrade: &Upgrade) -> Vec<Finding> {
    if upgrade.reasons.is_empty() {
        return Vec::new();
    }
    // A directory that this user may not read is taken to have containers.
    let has_tasks = |directory: &String| tasks::list(root, directory).map_or(true, |tasks| !tasks.is_empty());
    upgrade.without_drain(containerd_files::state_directories(root).iter().any(has_tasks))
}

/// kubelet and containerd as their files have them now.
struct Present {
    files: Files,
    hostname: String,
    has_login: bool,
    runs_kubelet_binary: bool,
}

impl Present {
    fn read(root: &Root, state: &State) -> Result<Self> {
        let kubelet = kubelet_setup::read(root, state)?;
        let has_login = login_after(root, &kubelet.runtime, &Entries::new()).is_some_and(|login| !login.is_bootstrap);
        let runs_kubelet_binary = kubelet.binary().is_some();
        let mut files = kubelet.facts.files;
        files.extend(containerd_files::current(root)?);
        Ok(Self { files, hostname: kubelet.facts.host.hostname, has_login, runs_kubelet_binary })
    }

    fn upgrade(&self, changes: &Changes, from: Versions, to: Versions, policy: Drain, is_registered: bool) -> Upgrade {
        let mut afterwards = self.files.clone();
        for change in &changes.list {
            match change.after.contents().and_then(|bytes| text::decode(bytes).ok()) {
                Some(text) => afterwards.insert(change.path.clone(), text),
                None => afterwards.remove(&change.path),
            };
        }
        let old = Footing::of(&self.files, &self.hostname, from);
        let new = Footing::of(&afterwards, &self.hostname, to);
        Upgrade::new(&old, &new, changes, policy, is_registered)
    }
}

/// The versions that the node's pods have been running under.
fn versions_in_use(Planned { root, facts, .. }: Planned, running: &Running, present: &Present) -> Versions {
    let applied = facts.applied.clone().unwrap_or_default();
    let in_use = |unit: &str, is_chosen_by_config: bool, recorded: Option<Version>, installed: Option<Version>| {
        // A package may have been upgraded and restarted since the last apply, so its program knows better than the record.
        let on_disk = if is_chosen_by_config || !root.is_live() { recorded.or(installed) } else { installed };
        running.replaced_version(unit).or(on_disk)
    };
    let is_kubelet_chosen = facts.has_applied(Component::Kubelet) || !present.runs_kubelet_binary;
    let is_containerd_chosen = facts.has_applied(Component::Containerd);
    Versions {
        kubelet: in_use(paths::KUBELET, is_kubelet_chosen, applied.kubelet_version, facts.host.kubelet_version),
        containerd: in_use(
            paths::CONTAINERD,
            is_containerd_chosen,
            applied.containerd_version,
            facts.host.containerd_version,
        ),
    }
}

/// Why the cluster would not take the planned kubelet, if that is a component and of another minor version than before.
pub async fn check_skew(
    proposal: &Proposal,
    Planned { root, config, facts, plan, .. }: Planned<'_>,
) -> Option<Finding> {
    let new = config.components.version_of(Component::Kubelet)?;
    let applied = facts.applied.as_ref().and_then(|applied| applied.kubelet_version);
    let old = applied.or(facts.host.kubelet_version);
    let mut login = login_after(root, &plan.runtime, &proposal.changes.writes())?;
    login.environment = login::planned_environment(config, facts, plan);

    if login.is_bootstrap || old.is_none() {
        // A machine that has yet to join has nothing to lose, so it is not held up for a silent or a thorough search.
        let is_new = applied.is_none_or(|applied| applied.minor != new.minor);
        let servers = if is_new { server_versions::of_one(root, &login).await.ok()? } else { return None };
        return skew::check(new, &servers);
    }
    let old = old.filter(|old| old.minor != new.minor)?;
    match server_versions::of_all(root, &login).await {
        Ok(servers) => skew::check(new, &servers),
        // An older kubelet cannot be too new, and going back must not depend on the network.
        Err(_) if new < old => None,
        Err(error) => {
            let summary =
                format!("cannot tell whether the API server takes kubelet {new}: {}", report::describe(&error));
            Some(
                Code::ApiUnreachable
                    .found(summary)
                    .remedy("Try again when it answers, or run `nodestrap apply --force`."),
            )
        }
    }
}

/// The login that a kubelet which runs as `runtime` says has once the `writes` are made.
pub fn login_after(root: &Root, runtime: &Runtime, writes: &Entries) -> Option<Login> {
    Login::of(runtime, Disk { writes, read: &|path| read_if_allowed(root, path) })
}
