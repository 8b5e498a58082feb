//! Moves the node to a new generation: writes it, starts it, and keeps it or goes back.

use super::changes::{Changes, Proposal};
use super::units::{self, Units, Unwell};
use super::verdict::{Progress, Step};
use super::{Options, Wait, history, hold_kubelet, pull, state::Outcome, transaction::Store, tree};
use crate::host::files::Root;
use crate::host::systemd::{Job, Systemd};
use nodestrap_core::config::Config;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{error::describe, paths};
use nodestrap_core::plan::Plan;
use anyhow::Result;
use std::time::Duration;

pub struct Switch<'a> {
    pub root: &'a Root,
    pub options: &'a Options,
    pub progress: &'a Progress,
    /// None under `--root`.
    pub systemd: Option<&'a Systemd>,
    pub config: &'a Config,
    pub plan: &'a Plan,
    pub is_warming: bool,
}

impl Switch<'_> {
    /// Writes, starts and verifies. Returns what the node waits for, if kubelet is not meant to run yet.
    pub async fn run(&self, store: &mut Store, proposal: Proposal) -> Result<Option<Finding>> {
        let Self { systemd, config, plan, .. } = *self;
        let Proposal { mut generation, changes, .. } = proposal;
        let previous =
            store.state.current().filter(|current| !current.machine.differs_from(&generation.machine)).cloned();
        let is_new =
            !changes.list.is_empty() || previous.as_ref().is_none_or(|previous| previous.files != generation.files);
        // Nobody waited for it, so this is the first run that can find it broken.
        let is_untried = previous.as_ref().is_some_and(|previous| previous.outcome == Outcome::Written);
        let was_healthy = match systemd {
            Some(systemd) if is_new => {
                units::is_healthy(
                    systemd,
                    previous.as_ref().map_or(&plan.runtime, |previous| &previous.runtime).healthz.as_deref(),
                )
                .await?
            }
            _ => false,
        };
        store.begin(&changes)?;
        changes.list.iter().for_each(|change| {
            tracing::info!("{} {}", if change.after == tree::Entry::Absent { "removed" } else { "wrote" }, change.path)
        });
        self.progress.reached(Step::Files);

        let next =
            if self.is_warming { Some(Code::WarmPool) } else { plan.awaiting_join.then_some(Code::AwaitingJoin) };
        let started = async {
            hold_kubelet(self.root, next == Some(Code::WarmPool))?;
            let Some(systemd) = systemd else { return Ok(Vec::new()) };
            self.start(systemd, &changes, next.is_none()).await
        };
        let result = started.await;
        generation.outcome = match &result {
            Ok(_) if next == Some(Code::WarmPool) => Outcome::Held,
            Ok(_) if self.progress.furthest() >= Some(Step::Kubelet) => Outcome::Good,
            Ok(_) => Outcome::Written,
            Err(_) => Outcome::Failed,
        };
        generation.reason = result.as_ref().err().map(describe);
        let mut failure = None;
        match result {
            Ok(started) => store.state.started.extend(started.into_iter().map(String::from)),
            Err(error) if !error.is::<Unwell>() => {
                self.progress.take();
                store.abandon().await.unwrap_or_else(|error| {
                    tracing::warn!("the next run will finish undoing this: {}", describe(&error))
                });
                return Err(error);
            }
            Err(error) => {
                let cause = Code::ApplyFailed.or_within(&error);
                let outage = self.outage(&cause).await;
                if let Some(systemd) = systemd.filter(|_| (is_new || is_untried) && outage.is_none()) {
                    let way_back =
                        history::WayBack { previous: previous.as_ref(), was_healthy, limits: &config.apply, systemd };
                    if let Some(finding) = way_back.take(store, &generation, &changes, &cause).await? {
                        self.progress.take();
                        return Err(finding.into());
                    }
                }
                store.state.started.insert(paths::KUBELET.into());
                failure = Some(outage.unwrap_or(cause));
            }
        }
        if is_new {
            store.commit(generation, &changes)?
        } else {
            store.update_current(generation)?
        }
        if let Some(systemd) = systemd {
            wake_agent(systemd, is_new).await.unwrap_or_else(|error| tracing::warn!("{}", describe(&error)));
        }
        failure.map_or(Ok(next.map(|code| code.found(code.meaning()))), |finding| Err(finding.into()))
    }

    /// Returns the units that had not been running.
    async fn start(&self, systemd: &Systemd, changes: &Changes, runs_kubelet: bool) -> Result<Vec<&'static str>> {
        let Self { config, plan, .. } = *self;
        let reload = changes.list.iter().any(|change| change.path.starts_with("/etc/systemd/system"));
        let waits = self.options.wait > Wait::None;
        let units = Units::prepare(systemd, &plan.runtime, &config.apply, &changes.restarts, reload).await?;
        units.containerd(self.progress, waits || !plan.pulls.is_empty()).await?;
        if waits {
            // kubelet is held back for these two images only, and not for long: it can do much without a sandbox.
            let limit = config.apply.pull_timeout.0;
            pull::or_warn(
                plan.runtime.socket.as_ref(),
                config,
                plan.sandbox.as_slice(),
                limit.min(Duration::from_secs(60)),
            )
            .await;
            if let Some(image) = &plan.own_image {
                pull::own_image(image, limit).await;
            }
        }
        if runs_kubelet {
            units.kubelet(self.progress, waits).await?;
        }
        Ok(units
            .idle
            .into_iter()
            .filter(|unit| if *unit == paths::KUBELET { runs_kubelet } else { plan.runtime.socket.is_some() })
            .collect())
    }

    /// A kubelet that runs but is not well may only be waiting for its API server, which is no fault of the config.
    async fn outage(&self, cause: &Finding) -> Option<Finding> {
        if cause.code != Code::KubeletUnhealthy {
            return None;
        }
        let findings = crate::diagnose::api::check(self.root, &self.plan.runtime, super::follow::PLUGIN_LIMIT).await;
        findings
            .into_iter()
            .find(|finding| matches!(finding.code, Code::ApiUnreachable | Code::ApiDns | Code::ApiUnwell))
    }
}

/// The agent starts with the machine, maybe before there was a config; and it must learn of new labels.
async fn wake_agent(systemd: &Systemd, changed: bool) -> Result<()> {
    let agent = systemd.state(paths::AGENT).await?;
    if agent.enabled || agent.is_active() {
        systemd.queue(if changed && agent.is_active() { Job::Restart } else { Job::Start }, paths::AGENT).await?;
    }
    Ok(())
}
