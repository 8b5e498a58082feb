//! Makes the node match the plan. Afterwards it runs the new config or the last good one.
//!
//! The decisions are in `nodestrap_core::apply`; this module observes the node and carries them out.

mod activate;
mod attempt;
mod follow;
mod health;
pub mod history;
mod progress;
mod recovery;
mod storage;
mod switch;

use crate::facts::{FactGatherer, host};
use crate::host::files::Root;
use crate::service::{Backoff, supervisor};
use crate::sources::ConfigLoader;
use crate::{report, state};
use anyhow::Result;
use attempt::{Attempt, Conclusion};
use nodestrap_core::apply::{Wait, boot, verdict::Verdict};
use nodestrap_core::model::error::is_bad_input;
use nodestrap_core::model::finding::{Code, Severity};
use progress::Progress;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

const FIRST_RETRY_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(60);

pub struct Options {
    pub wait: Wait,
    /// Apply a config even though it was rolled back before.
    pub force: bool,
    /// Run as nodestrap.service does: keep trying, and leave alone what the operator has rolled back.
    pub boot: bool,
}

/// Applies the config, and announces and stores the verdict. None if there is no config.
pub async fn apply(loader: &ConfigLoader, gatherer: &FactGatherer, options: &Options) -> Option<Verdict> {
    let root = &loader.root;
    let mut backoff = Backoff::new(FIRST_RETRY_PAUSE, LONGEST_RETRY_PAUSE);
    let mut last_failure: Option<Code> = None;
    loop {
        let is_first_try = last_failure.is_none();
        let progress = if is_first_try { Progress::logged() } else { Progress::silent() };
        let mut attempt = Attempt::new(loader, gatherer, options, progress);
        let result = attempt.run().await;
        if options.boot && is_first_try {
            keep_node_running(root, &result).await;
        }
        // kubelet's unit is ordered after ours, so even a failed try must let it go ahead.
        supervisor::ready();

        let verdict = verdict_of(root, attempt, result)?;
        let failure = verdict.failure_code();
        let is_repeat = failure.is_some() && failure == last_failure;
        if !is_repeat {
            announce(root, &verdict);
        }
        // A `--root` that a refusal has left untouched gets no status file either.
        let has_status_file = root.is_live() || verdict.generation.is_some();
        if has_status_file {
            let stored = state::store_verdict(root, &verdict);
            if let Err(error) = stored {
                tracing::warn!("{}", report::describe(&error));
            }
        }

        let tries_again = options.boot && failure.is_some_and(boot::is_worth_retrying);
        if !tries_again {
            return Some(verdict);
        }
        last_failure = failure;
        tokio::time::sleep(backoff.jittered_pause()).await;
    }
}

/// Starts kubelet on the files in place if the try has applied nothing, so that a node outlives a bad config.
async fn keep_node_running(root: &Root, result: &Result<Conclusion>) {
    let may_get_config = match result {
        Ok(Conclusion::Applied { .. }) => return,
        Ok(Conclusion::NoConfig) => false,
        Err(error) => !is_bad_input(error),
    };
    if let Err(error) = recovery::start_files_in_place(root, may_get_config).await {
        tracing::warn!("cannot start kubelet: {}", report::describe(&error));
    }
}

/// How a try ended, with no secret in its finding. None if there was no config.
fn verdict_of(root: &Root, attempt: Attempt, result: Result<Conclusion>) -> Option<Verdict> {
    let ok = result.is_ok();
    let finding = match result {
        Ok(Conclusion::NoConfig) => return None,
        Ok(Conclusion::Applied { waiting_for }) => waiting_for.map(report::masked),
        Err(error) => Some(report::finding_in(&error, Code::ApplyFailed).severity(Severity::Error)),
    };
    Some(Verdict {
        ok,
        time: jiff::Timestamp::now(),
        boot_id: host::boot_id(root),
        generation: attempt.generation,
        reached: attempt.progress.furthest(),
        steps: attempt.progress.steps(),
        changed: attempt.changed,
        finding,
    })
}

/// Tells the journal and `systemctl status`. A failure also goes to the console, which a cloud shows without a login.
fn announce(root: &Root, verdict: &Verdict) {
    let line = verdict.line();
    supervisor::status(&line);
    let code = verdict.failure_code().unwrap_or(Code::Applied);
    let message_id = code.message_id();
    if verdict.ok {
        tracing::info!(message_id, nodestrap_code = code.name(), "{line}");
        return;
    }
    tracing::error!(message_id, nodestrap_code = code.name(), "{line}");
    if root.is_live() {
        // The journal has the line already, so a machine without a usable console loses nothing.
        let _ = write_to_console(&line);
    }
}

fn write_to_console(line: &str) -> std::io::Result<()> {
    // The console must neither become this process's terminal nor block it.
    let flags = nix::libc::O_NOCTTY | nix::libc::O_NONBLOCK;
    let mut console = std::fs::OpenOptions::new().append(true).custom_flags(flags).open("/dev/console")?;
    console.write_all(format!("nodestrap: {line}\r\n").as_bytes())
}
