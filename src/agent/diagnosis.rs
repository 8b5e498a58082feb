//! Keeps the standing diagnosis on the Node. It reports, and repairs nothing.
//!
//! The checks run in a process of their own. So their work cannot hold up a drain on the agent's one thread, and their
//! memory is given back after each round.

use super::Agent;
use crate::host::process;
use crate::service::{Backoff, FailureLog};
use anyhow::{Context, Result};
use jiff::Timestamp;
use nodestrap_core::agent::diagnosis::Diagnosis;
use nodestrap_core::model::finding::Finding;
use std::time::Duration;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

/// The option with which `agent` makes one round of checks, prints the diagnosis and exits.
pub const ONE_ROUND_OPTION: &str = "diagnose-once";
/// This path leads to the running program even after an upgrade has replaced its file.
const OWN_PROGRAM: &str = "/proc/self/exe";
/// Longer than the checks' own deadlines on the busiest machine.
const ROUND_LIMIT: Duration = Duration::from_secs(200);

/// The first round waits this long for the Node to exist, so that it takes no time from a node that is joining.
const FIRST_ROUND_DELAY: Duration = Duration::from_secs(60);
/// A new problem is shown if it is still there after this long.
const CONFIRM_PAUSE: Duration = Duration::from_secs(30);
const PAUSE_WHILE_PROBLEM_STANDS: Duration = Duration::from_secs(60);
const FIRST_RETRY_PAUSE: Duration = Duration::from_secs(15);

enum Round {
    Shown,
    /// The node is being drained or changed.
    PutOff,
}

impl Agent<'_> {
    /// Diagnoses the node now and then, and when the Node's readiness changes. It ends only if it is switched off.
    pub(super) async fn keep_diagnosis(&self) {
        if !self.config.agent.diagnose {
            return;
        }
        let interval = self.config.agent.diagnose_interval.duration;
        let mut readiness = self.readiness.subscribe();
        let _ = timeout(FIRST_ROUND_DELAY.min(interval), readiness.wait_for(Option::is_some)).await;

        let failures = FailureLog::default();
        let mut backoff = Backoff::new(FIRST_RETRY_PAUSE.min(interval), interval);
        let mut last = None;
        loop {
            readiness.mark_unchanged();
            let result = self.diagnose_and_show(&mut last).await;
            let has_problem = last.as_ref().is_some_and(|diagnosis| diagnosis.problem.is_some());
            let pause = match failures.check("report the node's diagnosis", result) {
                None | Some(Round::PutOff) => backoff.next_pause(),
                Some(Round::Shown) => {
                    backoff.reset();
                    // Up to a quarter less, at random, so that the nodes of a cluster do not all ask at once.
                    let usual = interval.mul_f64(0.75 + fastrand::f64() / 4.0);
                    if has_problem { usual.min(PAUSE_WHILE_PROBLEM_STANDS) } else { usual }
                }
            };
            let _ = timeout(pause, readiness.changed()).await;
        }
    }

    /// Makes a round of checks, keeps its result in `last`, and brings the Node in line with it.
    async fn diagnose_and_show(&self, last: &mut Option<Diagnosis>) -> Result<Round> {
        let Some(mut diagnosis) = self.one_round().await? else { return Ok(Round::PutOff) };
        if diagnosis.needs_confirming(last.as_ref()) {
            sleep(CONFIRM_PAUSE.min(self.config.agent.diagnose_interval.duration)).await;
            let Some(second) = self.one_round().await? else { return Ok(Round::PutOff) };
            diagnosis = second;
        }
        let earlier_problem = last.replace(diagnosis.clone()).and_then(|earlier| earlier.problem);
        log_change(earlier_problem.as_ref(), diagnosis.problem.as_ref());
        self.metrics.set_diagnosis(&diagnosis);

        let name = &self.runtime.name;
        let node = self.kube.node(name).await?;
        if let Some(patch) = diagnosis.patch(&node, Timestamp::now()) {
            self.kube.patch_node(&format!("{name}/status"), &patch).await?;
        }
        Ok(Round::Shown)
    }

    /// None while the node is being drained or changed, since a diagnosis would only compete with that.
    async fn one_round(&self) -> Result<Option<Diagnosis>> {
        let is_draining = self.want.borrow().drain.is_some() && !self.is_drained.get();
        if is_draining {
            return Ok(None);
        }
        let mut command = Command::new(OWN_PROGRAM);
        // The agent's own arguments say where the config is, and which root and cloud are meant.
        command.args(std::env::args_os().skip(1)).arg(format!("--{ONE_ROUND_OPTION}"));
        // With this variable, the child would log straight to the journal, and the same warnings in every round.
        command.env_remove("JOURNAL_STREAM");
        let printed = process::run(&mut command, ROUND_LIMIT).await?;
        serde_json::from_str(&printed).context("the diagnosis is garbled")
    }
}

/// Tells the journal too, since a node that cannot reach the API server has no other place for its problem.
fn log_change(before: Option<&Finding>, now: Option<&Finding>) {
    match (before, now) {
        (Some(before), None) => tracing::info!("the problem {} is over", before.code.name()),
        (_, Some(now)) if before.is_none_or(|before| before.code != now.code) => {
            tracing::warn!(message_id = now.code.message_id(), nodestrap_code = now.code.name(), "{}", now.line());
        }
        _ => {}
    }
}
