//! Makes the node match the plan. Afterwards it runs the new config or the last good one.
//!
//! The decisions are in `nodestrap_core::apply`; this module observes the node and carries them out.

mod activate;
mod attempt;
mod baseline;
mod boot_order;
mod drain;
mod follow;
mod health;
pub mod history;
mod pods;
mod progress;
mod proof;
pub mod recovery;
pub mod reset;
mod storage;
mod switch;
mod switch_back;
mod verdict;

use crate::facts::FactGatherer;
use crate::host::files::Root;
use crate::report;
use crate::service::{Backoff, supervisor};
use crate::sources::ConfigLoader;
use anyhow::Result;
use attempt::{Attempt, Conclusion};
use nodestrap_core::apply::{Wait, boot, verdict::Verdict};
use nodestrap_core::model::finding::Code;
use progress::Progress;
use recovery::Interrupted;
use std::time::Duration;

const FIRST_RETRY_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(60);

pub struct Options {
    pub wait: Wait,
    /// Apply a config even though it was rolled back before, or leads to an API server that does not take the node.
    pub force: bool,
    /// Run as nodestrap.service does: keep trying, and leave alone what the operator has rolled back.
    pub boot: bool,
}

pub enum Ending {
    NoConfig,
    /// nodestrap.service was stopped while no change was under way.
    Stopped,
    Verdict(Box<Verdict>),
}

/// Applies the config, and announces and stores the verdict. Ctrl-C or SIGTERM undoes a change that has begun.
pub async fn apply(loader: &ConfigLoader, gatherer: &FactGatherer, options: &Options) -> Result<Ending> {
    let root = &loader.root;
    let error = match recovery::until_interrupted(root, try_until_settled(loader, gatherer, options)).await {
        Ok(Some(verdict)) => return Ok(Ending::Verdict(Box::new(verdict))),
        Ok(None) => return Ok(Ending::NoConfig),
        Err(error) => error,
    };
    match error.downcast_ref::<Interrupted>() {
        Some(Interrupted { has_undone: true }) => {
            let verdict = verdict::of_interruption(root);
            verdict::announce(root, &verdict);
            verdict::store(root, &verdict);
            Ok(Ending::Verdict(Box::new(verdict)))
        }
        Some(_) if options.boot => Ok(Ending::Stopped),
        _ => Err(error),
    }
}

/// Tries once; or, as nodestrap.service, until another try is of no use. None if there is no config.
async fn try_until_settled(loader: &ConfigLoader, gatherer: &FactGatherer, options: &Options) -> Option<Verdict> {
    let root = &loader.root;
    if options.boot {
        boot_order::wait_for_scripts(loader).await;
    }
    let mut backoff = Backoff::new(FIRST_RETRY_PAUSE, LONGEST_RETRY_PAUSE);
    let mut last_failure: Option<Code> = None;
    loop {
        let is_first_try = last_failure.is_none();
        let progress = if is_first_try { Progress::logged() } else { Progress::silent() };
        let mut attempt = Attempt::new(loader, gatherer, options, progress);
        let result = attempt.run().await;
        let has_applied = matches!(result, Ok(Conclusion::Applied { .. }));
        let verdict = verdict::of_attempt(root, attempt, result);
        let failure = verdict.as_ref().and_then(Verdict::failure_code);
        let tries_again = options.boot && failure.is_some_and(boot::is_worth_retrying);

        // The last try counts too, since blank disks wait for a config for as long as one may come.
        if options.boot && !has_applied && (is_first_try || !tries_again) {
            keep_node_running(root, tries_again).await;
        }
        // kubelet's unit is ordered after ours, so even a failed try must let it go ahead.
        supervisor::ready();
        if !has_applied && failure != Some(Code::CordonLeft) {
            drain::uncordon_after_failure(root).await;
        }

        let verdict = verdict?;
        let is_repeat = failure.is_some() && failure == last_failure;
        if !is_repeat {
            verdict::announce(root, &verdict);
        }
        verdict::store(root, &verdict);
        if !tries_again {
            return Some(verdict);
        }
        last_failure = failure;
        tokio::time::sleep(backoff.jittered_pause()).await;
    }
}

/// Starts kubelet on the files in place after a try that has applied nothing, so that a node outlives a bad config.
async fn keep_node_running(root: &Root, may_get_config: bool) {
    if let Err(error) = recovery::start_files_in_place(root, may_get_config).await {
        tracing::warn!("cannot start kubelet: {}", report::describe(&error));
    }
}
