//! Makes the verdict of a run, and tells it to the journal, to systemd and to `status`.

use super::attempt::{Attempt, Conclusion};
use crate::facts::host;
use crate::host::files::Root;
use crate::service::supervisor;
use crate::{report, state};
use anyhow::Result;
use nodestrap_core::apply::verdict::Verdict;
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::state::{Generation, Outcome};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

/// How a try ended, with no secret in its finding. None if there was no config.
pub fn of_attempt(root: &Root, attempt: Attempt, result: Result<Conclusion>) -> Option<Verdict> {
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
        restarted: attempt.progress.restarted.take(),
        drained: attempt.progress.has_drained.get(),
        taken_back: attempt.progress.is_taken_back(),
    })
}

/// The verdict of a run that Ctrl-C or SIGTERM ended in the middle of a change.
pub fn of_interruption(root: &Root) -> Verdict {
    let finding = Code::RunUndone.found("the run was interrupted, and its change was undone");
    let generation = state::load(root).ok().and_then(|state| state.current);
    taken_back(root, generation, Some(finding.severity(Severity::Error)))
}

/// Replaces the last verdict, which is that of the generation that `rollback` has left for `generation`.
pub fn publish_rollback(root: &Root, generation: &Generation) {
    let mut failure = None;
    if generation.outcome == Outcome::Failed {
        let reason = generation.reason.as_deref().unwrap_or_default();
        failure = Some(Code::ApplyFailed.found(format!("generation {} does not work: {reason}", generation.number)));
    }
    let verdict = taken_back(root, Some(generation.number), failure);
    let verdict = Verdict { changed: generation.changed.clone(), ..verdict };
    // The command reports a failure itself.
    if verdict.ok {
        tracing::info!("{}", verdict.line());
    }
    store(root, &verdict);
}

fn taken_back(root: &Root, generation: Option<u64>, failure: Option<Finding>) -> Verdict {
    Verdict {
        ok: failure.is_none(),
        time: jiff::Timestamp::now(),
        boot_id: host::boot_id(root),
        generation,
        reached: None,
        steps: Vec::new(),
        changed: Vec::new(),
        finding: failure,
        restarted: Vec::new(),
        drained: false,
        taken_back: true,
    }
}

/// Writes the status file, unless this is a `--root` that a refusal has left untouched.
pub fn store(root: &Root, verdict: &Verdict) {
    if !root.is_live() && verdict.generation.is_none() {
        return;
    }
    if let Err(error) = state::store_verdict(root, verdict) {
        tracing::warn!("{}", report::describe(&error));
    }
}

/// Tells the journal and `systemctl status`. A failure also goes to the console, which a cloud shows without a login.
pub fn announce(root: &Root, verdict: &Verdict) {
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
