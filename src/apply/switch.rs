//! Moves the node to a new generation: writes it, starts it, and keeps it or goes back.

use super::activate::{Activation, Startup, activate_and_prove};
use super::baseline::{Baseline, own_login};
use super::follow::{Follower, PLUGIN_LIMIT};
use super::health::{UnitFailure, UnitWatch};
use super::switch_back::FailedChange;
use super::{Options, drain, pods, progress::Progress, recovery};
use crate::doctor::api;
use crate::host::{files::Root, systemd::Systemd};
use crate::kube::{self, Kube, Source};
use crate::report;
use crate::state::{changes::read_if_allowed, holds, store::Store};
use anyhow::Result;
use nodestrap_core::apply::baseline::{self, NOT_SEEN_IN_CLUSTER};
use nodestrap_core::apply::failure::{self, AfterFailure, StartFailure};
use nodestrap_core::apply::upgrade::Upgrade;
use nodestrap_core::apply::{
    Wait, changes::Changes, proposal::Proposal, reload::Reload, restarts, units, verdict::Step,
};
use nodestrap_core::config::Config;
use nodestrap_core::facts::Facts;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::{Plan, Runtime};
use nodestrap_core::state::hold;
use nodestrap_core::state::{Entry, Generation, Outcome};
use serde_json::Value;

const NOT_FOUND: u16 = 404;

pub struct Switch<'a> {
    pub root: &'a Root,
    pub options: &'a Options,
    pub progress: &'a Progress,
    /// None under `--root`, where files are written and nothing is started.
    pub systemd: Option<&'a Systemd>,
    pub config: &'a Config,
    pub facts: &'a Facts,
    pub plan: &'a Plan,
}

impl Switch<'_> {
    /// Writes, starts and verifies a proposal. Returns why kubelet was not started, if it is not meant to run yet.
    pub async fn run(&self, store: &mut Store, proposal: Proposal) -> Result<Option<Finding>> {
        let has_new_files = proposal.is_new(&store.state);
        // A restart with no new file is for a replaced program, whose version belongs in the history.
        let is_new = has_new_files || !proposal.changes.restarts.is_empty();
        let before = match self.systemd {
            Some(systemd) if is_new => Baseline::take(self, systemd, &store.state, &proposal).await?,
            _ => Baseline::default(),
        };
        let Proposal { mut generation, mut changes, upgrade, .. } = proposal;
        let has_edits = changes.list.iter().any(|change| change.drifted);
        if before.proof.cluster == Some(Step::Ready) && !has_edits {
            confirm_current(store);
        }
        let was_out_of_touch = store.state.current_on(&generation.machine).is_some_and(baseline::is_out_of_touch);

        self.prepare(&mut changes, &upgrade, &before).await?;
        generation.checkpoints = changes.checkpoints.clone();
        store.begin(&changes)?;
        log_writes(&changes);
        self.progress.reach(Step::Files);

        if let Err(error) = self.start(store, &changes, &upgrade, &before).await {
            let is_new = has_new_files;
            return Err(self.handle_failure(store, generation, &changes, &before, is_new, error).await);
        }
        let may_be_out_of_touch = was_out_of_touch || before.changes_login || before.proof.cluster.is_some();
        self.judge(&mut generation, may_be_out_of_touch).await;
        self.keep(store, generation, &changes, is_new).await?;
        Ok(self.reason_not_to_start())
    }

    /// Drains the node if the change needs that, and then adds to the `changes` what kubelet and containerd have left.
    async fn prepare(&self, changes: &mut Changes, upgrade: &Upgrade, before: &Baseline) -> Result<()> {
        let (Some(systemd), Some(runtime)) = (self.systemd, &before.runtime) else { return Ok(()) };
        let has_drained =
            drain::if_needed(self.root, systemd, upgrade, runtime, self.config.apply.drain_timeout).await?;
        self.progress.has_drained.set(has_drained);
        changes.guard_checkpoints(upgrade, &|path| read_if_allowed(self.root, path))?;
        pods::note_running(changes, upgrade, runtime.socket.as_deref(), systemd).await
    }

    /// Whether this run waits to see what comes of the change. `apply.count = 0` turns that off.
    pub fn checks_result(&self) -> bool {
        self.options.wait > Wait::None && self.config.apply.count > 0
    }

    /// Why kubelet is not meant to run yet, if it is not.
    fn reason_not_to_start(&self) -> Option<Finding> {
        if self.facts.is_warming() {
            return Some(Code::WarmPool.found(Code::WarmPool.meaning()));
        }
        self.plan.awaited()
    }

    /// Lets kubelet run unless the machine is in a warm pool, has the units take up the written files, and requires
    /// that all works that did `before`.
    async fn start(&self, store: &mut Store, changes: &Changes, upgrade: &Upgrade, before: &Baseline) -> Result<()> {
        crate::cloud::before_kubelet_starts(self.root, Some(self.config))?;
        holds::update(self.root, |holds| hold::after_writing(holds, self.facts.is_warming()))?;

        let Some(systemd) = self.systemd else { return Ok(()) };
        pods::stop_all_if_needed(systemd, upgrade, changes).await?;
        let runtime = &self.plan.runtime;
        let limit = self.config.apply.health_timeout.duration;
        let starts_kubelet = self.reason_not_to_start().is_none();
        let startup = Startup {
            runtime,
            limits: &self.config.apply,
            progress: self.progress,
            starts_kubelet,
            waits: self.options.wait > Wait::None,
            images: Some((self.config, self.plan)),
            upgrade,
        };
        let activation =
            Activation { restarts: &changes.restarts, reload: Reload::of(changes), startup: Some(startup) };
        let runtime_proof = before.proof.of_runtime(self.root, runtime, limit);
        let newly_started = activate_and_prove(systemd, &activation, runtime_proof).await?;
        // A kubelet that this change has stopped was running before, and so is not `reset`'s to stop.
        let was_running = |unit: &&str| *unit == paths::KUBELET && before.is_kubelet_healthy;
        store.state.started.extend(newly_started.into_iter().filter(|unit| !was_running(unit)).map(String::from));

        if !starts_kubelet || !self.checks_result() {
            return Ok(());
        }
        self.prove_cluster(systemd, changes, before).await
    }

    /// Requires that kubelet takes the Node as far as it was `before`. kubelet answers health checks before it has read
    /// its checkpoints and started its managers, so it may still exit meanwhile.
    async fn prove_cluster(&self, systemd: &Systemd, changes: &Changes, before: &Baseline) -> Result<()> {
        let limits = &self.config.apply;
        let proof =
            before.proof.of_cluster(self.root, &self.plan.runtime, self.progress, limits.health_timeout.duration);
        let exit = async {
            match UnitWatch::of_running(systemd, paths::KUBELET, limits).await {
                Ok(watch) => watch.until_exit().await,
                Err(_) => std::future::pending().await,
            }
        };
        let loss = tokio::select! {
            biased;
            proven = proof => match proven {
                Ok(()) => return Ok(()),
                Err(loss) => loss,
            },
            // No outage of the API server excuses a kubelet that exits.
            cause = exit => return Err(UnitFailure(cause).into()),
        };
        let is_excused = self.outage_under_old_config(changes, before).await.is_some();
        if is_excused { Ok(()) } else { Err(UnitFailure(loss).into()) }
    }

    /// The outage that the login from before the change meets too, unless the change itself may have caused it.
    async fn outage_under_old_config(&self, changes: &Changes, before: &Baseline) -> Option<Finding> {
        let login = before.login.as_ref()?;
        if baseline::may_cause_outage(&changes.restarts, &login.kubeconfig.server, self.facts.host.address) {
            return None;
        }
        api::try_login(self.root, login, PLUGIN_LIMIT).await.err().filter(failure::is_outage)
    }

    /// Gives its outcome to a generation whose start met no error. If the node has been in a cluster and may have lost
    /// touch with it, a healthy kubelet is not enough to make the generation good.
    async fn judge(&self, generation: &mut Generation, may_be_out_of_touch: bool) {
        if self.facts.is_warming() {
            generation.outcome = Outcome::Held;
            return;
        }
        let is_healthy = self.progress.has_reached(Step::Kubelet);
        let is_in_touch = || self.progress.has_reached(Step::Credentials);
        if may_be_out_of_touch && is_healthy && !is_in_touch() {
            let follower = Follower::new(self.root, &self.plan.runtime, self.progress);
            if let Some(follower) = follower {
                follower.glance().await;
            }
        }
        if may_be_out_of_touch && !is_in_touch() {
            generation.reason = Some(NOT_SEEN_IN_CLUSTER.into());
        } else if is_healthy {
            generation.outcome = Outcome::Good;
        }
    }

    /// Goes back or keeps the failed generation, and returns the error that tells which.
    async fn handle_failure(
        &self,
        store: &mut Store,
        mut generation: Generation,
        changes: &Changes,
        before: &Baseline,
        is_new: bool,
        error: anyhow::Error,
    ) -> anyhow::Error {
        // An error that is not a unit's own, such as a lost connection to systemd, says nothing about the config.
        let (Some(systemd), true) = (self.systemd, error.is::<UnitFailure>()) else {
            self.take_back(changes);
            return recovery::undo_after(store, error).await;
        };
        generation.outcome = Outcome::Failed;
        generation.reason = Some(report::describe(&error));
        let cause = report::finding_in(&error, Code::ApplyFailed);
        let api_findings = self.look_for_outage(&cause, changes, before).await;
        let was_healthy = is_new && before.is_kubelet_healthy;
        let failure = StartFailure { generation: &generation, is_new, was_healthy, api_findings: &api_findings };
        let finding = match failure::on_failure(&store.state, &failure) {
            AfterFailure::RollBack(rollback) => {
                self.progress.take_back();
                let limits = &self.config.apply;
                let failed = FailedChange { generation: &generation, changes, baseline: before, cause: &cause, limits };
                return failed.roll_back(store, systemd, &rollback).await.map_or_else(|error| error, Into::into);
            }
            AfterFailure::KeepAndRetry => cause,
            AfterFailure::KeepAndReport(outage) => outage,
        };
        // The failed generation stays, so kubelet is noted among the units that `reset` will stop.
        store.state.started.insert(paths::KUBELET.into());
        self.keep(store, generation, changes, is_new).await.err().unwrap_or_else(|| finding.into())
    }

    /// A kubelet that runs without being healthy may be waiting for the API server, whose outage excuses the config.
    async fn look_for_outage(&self, cause: &Finding, changes: &Changes, before: &Baseline) -> Vec<Finding> {
        if !failure::may_be_outage(cause) {
            return Vec::new();
        }
        if before.login.is_some() {
            return Vec::from_iter(self.outage_under_old_config(changes, before).await);
        }
        api::check(self.root, &self.plan.runtime, PLUGIN_LIMIT).await
    }

    /// Notes that the written files are being put back, if there were any.
    fn take_back(&self, changes: &Changes) {
        if !changes.list.is_empty() {
            self.progress.take_back();
        }
    }

    /// Leaves the generation's files in place, records its outcome, and tells the Node and the agent.
    async fn keep(&self, store: &mut Store, generation: Generation, changes: &Changes, is_new: bool) -> Result<()> {
        let is_news_to_agent = restarts::is_news_to_agent(&store.state, &generation);
        let previous = store.state.current_on(&generation.machine);
        let label_patch = previous.and_then(|previous| restarts::label_patch(&previous.runtime, &generation.runtime));
        if is_new {
            recovery::commit_or_undo(store, generation, changes).await.inspect_err(|_| self.take_back(changes))?;
        } else {
            store.update_current(generation)?;
            if store.state.pending.is_some() {
                store.end_pending()?;
            }
        }

        let Some(systemd) = self.systemd else { return Ok(()) };
        if let Err(error) = wake_agent(systemd, is_news_to_agent).await {
            tracing::warn!("{}", report::describe(&error));
        }
        // At boot kubelet and the agent see to the labels, and the API server may be slow to answer.
        if let Some(patch) = label_patch
            && !self.options.boot
            && let Err(error) = relabel_node(self.root, &self.plan.runtime, &patch).await
        {
            tracing::warn!("the Node keeps its old labels until the agent sets them: {}", report::describe(&error));
        }
        Ok(())
    }
}

/// Changes the labels of the Node, if there is one. kubelet sets them only when it creates the Node.
pub async fn relabel_node(root: &Root, runtime: &Runtime, patch: &Value) -> Result<()> {
    let Some(login) = own_login(root, runtime) else { return Ok(()) };
    let client = Kube::as_kubelet(Source::Fixed(Box::new(login.kubeconfig)), root, &runtime.proxies);
    match client.patch_node(&runtime.name, patch).await {
        Err(error) if kube::status_of(&error) == Some(NOT_FOUND) => Ok(()),
        patched => patched,
    }
}

/// Makes the current generation a place to go back to, if nobody waited for it and the node turns out to work with it.
fn confirm_current(store: &mut Store) {
    if let Some(current) = store.state.current_mut()
        && current.outcome == Outcome::Written
    {
        current.outcome = Outcome::Good;
        current.reason = None;
    }
}

fn log_writes(changes: &Changes) {
    for change in &changes.list {
        let verb = if change.after == Entry::Absent { "removed" } else { "wrote" };
        tracing::info!("{verb} {}", change.path);
    }
}

/// Starts the agent unless it is switched off, and restarts it if it must learn of a new generation.
pub async fn wake_agent(systemd: &Systemd, is_new_generation: bool) -> Result<()> {
    let agent = systemd.state(paths::AGENT).await?;
    if let Some(job) = units::agent_job(&agent, is_new_generation) {
        systemd.queue(job, paths::AGENT).await?;
    }
    Ok(())
}
