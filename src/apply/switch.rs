//! Moves the node to a new generation: writes it, starts it, and keeps it or goes back.

use super::activate::{Activation, Startup, activate};
use super::health::{self, UnitFailure};
use super::{follow, history, progress::Progress, recovery};
use crate::host::systemd::Systemd;
use crate::report;
use crate::state::{holds, store::Store};
use anyhow::Result;
use nodestrap_core::apply::failure::{AfterFailure, StartFailure, may_be_outage, on_failure};
use nodestrap_core::apply::{Wait, changes::Changes, proposal::Proposal, units, verdict::Step};
use nodestrap_core::config::Config;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::Plan;
use nodestrap_core::state::hold;
use nodestrap_core::state::{Entry, Generation, Outcome, State};

pub struct Switch<'a> {
    pub wait: Wait,
    pub progress: &'a Progress,
    /// None under `--root`, where files are written and nothing is started.
    pub systemd: Option<&'a Systemd>,
    pub config: &'a Config,
    pub plan: &'a Plan,
    pub is_in_warm_pool: bool,
}

impl Switch<'_> {
    /// Writes, starts and verifies a proposal. Returns why kubelet was not started, if it is not meant to run yet.
    pub async fn run(&self, store: &mut Store, proposal: Proposal) -> Result<Option<Finding>> {
        let is_new = proposal.is_new(&store.state);
        let Proposal { mut generation, changes, .. } = proposal;
        // Asked before any file changes, so that a failure can be judged against how kubelet did before.
        let was_healthy = is_new && self.is_kubelet_healthy(&store.state, &generation).await?;

        store.begin(&changes)?;
        log_writes(&changes);
        self.progress.reach(Step::Files);

        let error = match self.start(store, &changes).await {
            Ok(()) => {
                generation.outcome = self.outcome_of_start();
                self.keep(store, generation, &changes, is_new).await?;
                return Ok(self.reason_not_to_start().map(|code| code.found(code.meaning())));
            }
            Err(error) => error,
        };
        let Some(systemd) = self.systemd else { return Err(self.undo(store, error).await) };
        // An error that is not a unit's own, such as a lost connection to systemd, says nothing about the config.
        if !error.is::<UnitFailure>() {
            return Err(self.undo(store, error).await);
        }

        generation.outcome = Outcome::Failed;
        generation.reason = Some(report::describe(&error));
        let cause = report::finding_in(&error, Code::ApplyFailed);
        let mut api_findings = Vec::new();
        // A kubelet that runs without being healthy may be waiting for the API server, and an outage there is no reason
        // to roll back.
        if may_be_outage(&cause) {
            api_findings = crate::doctor::api::check(&store.root, &self.plan.runtime, follow::PLUGIN_LIMIT).await;
        }
        let failure = StartFailure { generation: &generation, is_new, was_healthy, api_findings: &api_findings };
        let finding = match on_failure(&store.state, &failure) {
            AfterFailure::RollBack(rollback) => {
                let failed = history::FailedChange { generation: &generation, changes: &changes, cause: &cause };
                let finding =
                    history::roll_back_failure(store, systemd, &self.config.apply, &failed, &rollback).await?;
                self.progress.clear();
                return Err(finding.into());
            }
            AfterFailure::KeepAndRetry => cause,
            AfterFailure::KeepAndReport(outage) => outage,
        };
        // The failed generation stays, so kubelet is noted among the units that `reset` will stop.
        store.state.started.insert(paths::KUBELET.into());
        self.keep(store, generation, &changes, is_new).await?;
        Err(finding.into())
    }

    /// Whether kubelet works on the files that are in place before `generation` is written.
    async fn is_kubelet_healthy(&self, state: &State, generation: &Generation) -> Result<bool> {
        let Some(systemd) = self.systemd else { return Ok(false) };
        // The running kubelet listens where its own generation says. On a first apply, the plan is the best guess.
        let runtime = state.current_on(&generation.machine).map_or(&self.plan.runtime, |previous| &previous.runtime);
        health::is_kubelet_healthy(systemd, runtime.healthz.as_deref()).await
    }

    /// Why kubelet is not meant to run yet, if it is not.
    fn reason_not_to_start(&self) -> Option<Code> {
        if self.is_in_warm_pool {
            return Some(Code::WarmPool);
        }
        self.plan.awaiting_join.then_some(Code::AwaitingJoin)
    }

    /// Lets kubelet run unless the machine is in a warm pool, and has the units take up the written files.
    async fn start(&self, store: &mut Store, changes: &Changes) -> Result<()> {
        holds::update(&store.root, |holds| hold::after_writing(holds, self.is_in_warm_pool))?;

        let Some(systemd) = self.systemd else { return Ok(()) };
        let startup = Startup {
            runtime: &self.plan.runtime,
            limits: &self.config.apply,
            progress: self.progress,
            starts_kubelet: self.reason_not_to_start().is_none(),
            waits: self.wait > Wait::None,
            images: Some((self.config, self.plan)),
        };
        let activation =
            Activation { restarts: &changes.restarts, reload: changes.needs_systemd_reload(), startup: Some(startup) };
        let newly_started = activate(systemd, &activation).await?;
        store.state.started.extend(newly_started.into_iter().map(String::from));
        Ok(())
    }

    /// The outcome of a generation whose start met no error.
    fn outcome_of_start(&self) -> Outcome {
        if self.is_in_warm_pool {
            Outcome::Held
        } else if self.progress.has_reached(Step::Kubelet) {
            Outcome::Good
        } else {
            Outcome::Written
        }
    }

    /// Leaves the generation's files in place, records its outcome, and tells the agent.
    async fn keep(&self, store: &mut Store, generation: Generation, changes: &Changes, is_new: bool) -> Result<()> {
        if is_new {
            store.commit(generation, changes)?;
        } else {
            store.update_current(generation)?;
        }
        let Some(systemd) = self.systemd else { return Ok(()) };
        if let Err(error) = wake_agent(systemd, is_new).await {
            tracing::warn!("{}", report::describe(&error));
        }
        Ok(())
    }

    /// Takes the written files back without recording a generation, and returns the `error` that made it necessary.
    async fn undo(&self, store: &mut Store, error: anyhow::Error) -> anyhow::Error {
        self.progress.clear();
        if let Err(undo_error) = recovery::undo_pending_change(store).await {
            tracing::warn!("the next run will finish undoing this: {}", report::describe(&undo_error));
        }
        error
    }
}

fn log_writes(changes: &Changes) {
    for change in &changes.list {
        let verb = if change.after == Entry::Absent { "removed" } else { "wrote" };
        tracing::info!("{verb} {}", change.path);
    }
}

/// Starts the agent unless it is switched off, and restarts it for a new generation, whose labels it must learn.
async fn wake_agent(systemd: &Systemd, is_new_generation: bool) -> Result<()> {
    let agent = systemd.state(paths::AGENT).await?;
    if let Some(job) = units::agent_job(&agent, is_new_generation) {
        systemd.queue(job, paths::AGENT).await?;
    }
    Ok(())
}
