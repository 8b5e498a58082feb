//! Takes back a change with which the node does not work, and sees whether that helps.

use super::baseline::Baseline;
use super::{history, pods, progress::Progress};
use crate::host::{files::Root, systemd::Systemd};
use crate::report;
use crate::state::store::Store;
use anyhow::{Context, Result};
use jiff::Timestamp;
use nodestrap_core::apply::changes::Changes;
use nodestrap_core::apply::failure::{self, Rollback, RollbackTarget};
use nodestrap_core::config::Apply;
use nodestrap_core::model::{finding::Finding, paths};
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::Generation;

/// A pending change with which the node does not work.
pub struct FailedChange<'a> {
    pub generation: &'a Generation,
    pub changes: &'a Changes,
    pub baseline: &'a Baseline,
    pub cause: &'a Finding,
    /// The config's `[apply]` table, for its timeouts and its health checks.
    pub limits: &'a Apply,
}

impl FailedChange<'_> {
    /// Undoes the change as `rollback` says, and returns the finding that tells how that went.
    pub async fn roll_back(&self, store: &mut Store, systemd: &Systemd, rollback: &Rollback) -> Result<Finding> {
        tracing::warn!("generation {} does not work, so it is rolled back", rollback.blamed);
        pods::restore_files(store, systemd).await?;
        let recovery = match rollback.to {
            RollbackTarget::PreviousFiles => self.return_to_previous_files(store, systemd, rollback).await?,
            RollbackTarget::LastGood(number) => self.return_to_generation(store, systemd, rollback, number).await?,
        };
        Ok(match recovery {
            None => failure::rolled_back(rollback, self.cause),
            Some(error) => failure::no_better_after_rollback(self.cause, &report::describe(&error)),
        })
    }

    /// Returns why the node is no better afterwards, if it is not.
    async fn return_to_previous_files(
        &self,
        store: &mut Store,
        systemd: &Systemd,
        rollback: &Rollback,
    ) -> Result<Option<anyhow::Error>> {
        // Files from before the first apply have no generation. If they were not read either, the failed one is the
        // best guess at where to check on kubelet.
        let previous = store.state.current_on(&self.generation.machine).unwrap_or(self.generation);
        let runtime = self.baseline.runtime.as_ref().unwrap_or(&previous.runtime);
        let restarted_at = Timestamp::now();
        let recovered = async {
            history::restart(systemd, runtime, self.limits, &self.changes.restarts).await?;
            self.prove_recovery(&store.root, runtime, restarted_at).await
        };
        let second_failure = recovered.await.err();
        let has_recovered = second_failure.is_none();
        failure::record_rollback(&mut store.state, self.generation, rollback, has_recovered);
        store.save()?;
        Ok(second_failure)
    }

    /// Returns why the node is no better afterwards, if it is not.
    async fn return_to_generation(
        &self,
        store: &mut Store,
        systemd: &Systemd,
        rollback: &Rollback,
        number: u64,
    ) -> Result<Option<anyhow::Error>> {
        let target = store.state.generation(number).cloned().context("the last good generation is missing")?;
        // The failure is recorded first, since going to the target is a change of its own.
        let has_recovered = true;
        failure::record_rollback(&mut store.state, self.generation, rollback, has_recovered);
        store.save()?;

        let restarted_at = Timestamp::now();
        let recovered = async {
            history::return_to(store, &target, Some(systemd), self.limits, &self.changes.restarts).await?;
            self.prove_recovery(&store.root, &target.runtime, restarted_at).await
        };
        let second_failure = recovered.await.err();
        if second_failure.is_some() {
            failure::withdraw_blame(&mut store.state, rollback);
            store.save()?;
        }
        Ok(second_failure)
    }

    /// Requires of the earlier files what was required of the change.
    async fn prove_recovery(&self, root: &Root, runtime: &Runtime, restarted_at: Timestamp) -> Result<()> {
        let limit = self.limits.health_timeout.duration;
        let progress = Progress::logged();
        if self.changes.restarts.contains(paths::KUBELET) || self.changes.running_before.is_some() {
            progress.kubelet_started_at.set(Some(restarted_at));
        }
        let proof = &self.baseline.proof;
        proof.of_runtime(root, runtime, limit).await?;
        Ok(proof.of_cluster(root, runtime, &progress, limit).await?)
    }
}
