//! Looks at what works on the node before a change, and tries the login that the change would give to kubelet.

use super::follow::PLUGIN_LIMIT;
use super::health;
use super::proof::{Proof, RuntimeProof, runtime_faults};
use super::switch::Switch;
use crate::doctor::{api, cost::login_after, foresight, kubelet_setup};
use crate::facts::host;
use crate::host::{cri::Cri, files::Root, systemd::Systemd};
use anyhow::Result;
use futures_util::future::join_all;
use nodestrap_core::apply::baseline::{self, DEFAULT_HANDLER};
use nodestrap_core::apply::login::{self, Login};
use nodestrap_core::apply::{failure, proposal::Proposal, verdict::Step};
use nodestrap_core::kube::Node;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::{Entries, Generation, Outcome, State};

/// The node before a change. The default is one on which nothing is known to work.
#[derive(Default)]
pub struct Baseline {
    /// How kubelet ran.
    pub runtime: Option<Runtime>,
    pub is_kubelet_healthy: bool,
    /// kubelet's own login, if the API server took it.
    pub login: Option<Login>,
    /// Whether the change gives a joined node another address, CA or login.
    pub changes_login: bool,
    /// What must work after the change.
    pub proof: Proof,
}

impl Baseline {
    /// Fails if kubelet's login works, and the one that it would have after the change does not.
    pub async fn take(switch: &Switch<'_>, systemd: &Systemd, state: &State, proposal: &Proposal) -> Result<Self> {
        let Switch { root, plan, facts, .. } = *switch;
        let machine = &proposal.generation.machine;
        let previous = state.current_on(machine);
        // The running kubelet listens where its own generation says. On a first apply, the plan is the best guess.
        let healthz = previous.map_or(&plan.runtime, |previous| &previous.runtime).healthz.as_deref();
        let is_kubelet_healthy = health::is_kubelet_healthy(systemd, healthz).await?;

        // A machine that is not a node yet has nothing to lose, and a clone must not use the credentials on its disk.
        let has_run = is_kubelet_healthy || previous.is_some_and(|previous| previous.outcome != Outcome::Held);
        let is_at_risk = has_run && !state.is_cloned_onto(machine) && !facts.is_warming();
        let touches_programs = !proposal.changes.restarts.is_empty() || proposal.changes.switches_runtime_program();
        if !is_at_risk || !touches_programs {
            return Ok(Self { is_kubelet_healthy, ..Self::default() });
        }

        let runtime = match previous {
            Some(previous) => previous.runtime.clone(),
            None => Runtime { proxies: plan.runtime.proxies.clone(), ..kubelet_setup::read(root, state)?.runtime },
        };
        let old_login = own_login(root, &runtime);
        let mut new_login = login_after(root, &plan.runtime, &proposal.changes.writes());
        if let Some(new_login) = &mut new_login {
            new_login.environment = login::planned_environment(switch.config, facts, plan);
        }
        let changes_login =
            old_login.as_ref().is_some_and(|old| new_login.as_ref().is_none_or(|new| !new.is_same_as(old)));

        let signing_in = async {
            let Some(old_login) = old_login else { return Ok(None) };
            let outcome = match (changes_login, switch.options.force) {
                (false, _) => api::try_login(root, &old_login, PLUGIN_LIMIT).await,
                // A forced move gives up the old cluster, so it does not matter whether that works.
                (true, true) => return Ok(None),
                (true, false) => {
                    let (old, new) =
                        tokio::join!(try_twice(root, Some(&old_login)), try_twice(root, new_login.as_ref()));
                    login::judge_trial(old.as_ref().err(), new.as_ref().err())?;
                    old
                }
            };
            anyhow::Ok(outcome.ok().map(|node| (old_login, node)))
        };
        let (accepted, runtime_proof) = tokio::join!(signing_in, look_at_runtime(switch, &runtime, previous, proposal));
        let accepted = accepted?;

        let standing_of =
            |node: &Option<Node>| baseline::standing(node.as_ref(), is_kubelet_healthy, &host::boot_id(root));
        let proof = Proof { cluster: accepted.as_ref().map(|(_, node)| standing_of(node)), runtime: runtime_proof };
        let login = accepted.map(|(login, _)| login);
        Ok(Self { runtime: Some(runtime), is_kubelet_healthy, login, changes_login, proof })
    }
}

/// How far the node is in its cluster at the moment. None if the API server does not take kubelet's login.
pub async fn standing_now(root: &Root, systemd: &Systemd, runtime: &Runtime) -> Option<Step> {
    let node = api::try_login(root, &own_login(root, runtime)?, PLUGIN_LIMIT).await.ok()?;
    let is_kubelet_healthy = health::is_kubelet_healthy(systemd, runtime.healthz.as_deref()).await.ok()?;
    Some(baseline::standing(node.as_ref(), is_kubelet_healthy, &host::boot_id(root)))
}

/// The login that kubelet has for itself, which it has only once it has joined.
pub fn own_login(root: &Root, runtime: &Runtime) -> Option<Login> {
    login_after(root, runtime, &Entries::new()).filter(|login| !login.is_bootstrap)
}

/// Tries a login, and again if it gets no answer: one lost connection must not decide a change.
async fn try_twice(root: &Root, login: Option<&Login>) -> Result<Option<Node>, Finding> {
    let login = login.ok_or_else(login::missing)?;
    match api::try_login(root, login, PLUGIN_LIMIT).await {
        Err(finding) if failure::is_outage(&finding) => api::try_login(root, login, PLUGIN_LIMIT).await,
        outcome => outcome,
    }
}

/// What containerd can do before the change. None if the change cannot affect that, or will not be waited for.
async fn look_at_runtime(
    switch: &Switch<'_>,
    before: &Runtime,
    previous: Option<&Generation>,
    proposal: &Proposal,
) -> Option<RuntimeProof> {
    let Switch { root, plan, .. } = *switch;
    let socket = before.socket.as_deref()?;
    let restarts = &proposal.changes.restarts;
    let changes_containerd = restarts.contains(paths::CONTAINERD)
        || plan.runtime.socket != before.socket
        || proposal.changes.switches_runtime_program();
    if !switch.checks_result() || !(changes_containerd || restarts.contains(paths::KUBELET)) {
        return None;
    }

    let faults = runtime_faults(root, before, socket).await.ok()?;
    let has = |code: Code| faults.iter().any(|fault| fault.code == code);
    if has(Code::ContainerdDown) {
        // At boot containerd has yet to start, so only the history tells that it could start pods.
        let has_worked = previous.is_some_and(|previous| previous.outcome == Outcome::Good);
        let handlers = vec![DEFAULT_HANDLER.to_owned()];
        return (has_worked && changes_containerd).then_some(RuntimeProof { old_faults: None, handlers });
    }

    let mut handlers = Vec::new();
    // Without its image a sandbox waits for a pull, which may hang.
    if changes_containerd && !has(Code::SandboxMissing) {
        let settings = foresight::containerd_settings(root, plan);
        let at_risk = baseline::handlers_at_risk(settings.as_ref(), plan.containerd.as_ref());
        let cri = Cri(socket.into());
        let limit = switch.config.apply.health_timeout.duration;
        let trials = join_all(at_risk.iter().map(|handler| cri.try_sandbox(handler, limit))).await;
        let working = at_risk.iter().zip(trials).filter(|(_, trial)| trial.is_ok());
        handlers = working.map(|(handler, _)| handler.clone()).collect();
    }
    Some(RuntimeProof { old_faults: Some(faults), handlers })
}
