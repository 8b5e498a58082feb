//! Makes the node match the plan. Afterwards it runs the new config or the last good one.

pub mod changes;
mod credentials;
mod follow;
pub mod history;
pub mod preview;
pub mod pull;
mod run;
pub mod state;
mod storage;
mod switch;
mod transaction;
pub mod tree;
mod units;
pub mod verdict;

use crate::host::files::{Root, remove_if_present};
use crate::clients::{supervisor, systemd::Job, systemd::Systemd};
use crate::facts::host;
use crate::inputs::Inputs;
use nodestrap_core::model::finding::{Code, Severity};
use nodestrap_core::model::{error::describe, paths};
use anyhow::Result;
use run::Run;
use state::{Machine, Outcome, State};
use std::time::Duration;
use transaction::Store;
use verdict::{Progress, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum Wait {
    None,
    Healthy,
    Registered,
    Ready,
}

pub struct Options {
    pub wait: Wait,
    pub force: bool,
    /// Run as the unit: keep trying, and leave alone what the operator has rolled back.
    pub boot: bool,
}

/// Applies, and announces the verdict. None if there is no config.
pub async fn apply(inputs: &Inputs, options: &Options) -> Option<Verdict> {
    let (root, mut pause, mut last) = (&inputs.root, Duration::from_secs(2), None::<Code>);
    loop {
        let mut run = Run {
            inputs,
            root,
            options,
            progress: Progress::new(last.is_none()),
            generation: None,
            changed: Vec::new(),
            next: None,
        };
        let result = run.attempt().await;
        if options.boot && last.is_none() && !result.as_ref().is_ok_and(|applied| *applied) {
            start_what_is_in_place(root, result.as_ref().err().is_none_or(nodestrap_core::model::error::is_bad_input))
                .await
                .unwrap_or_else(|error| tracing::warn!("cannot start kubelet: {}", describe(&error)));
        }
        supervisor::ready();
        let (ok, finding) = match result {
            Ok(false) => return None,
            Ok(true) => (true, run.next),
            Err(error) => (false, Some(Code::ApplyFailed.or_within(&error).severity(Severity::Error))),
        };
        let (reached, steps) = (run.progress.furthest(), run.progress.take());
        let verdict = Verdict {
            ok,
            time: jiff::Timestamp::now(),
            boot_id: host::boot_id(root),
            generation: run.generation,
            reached,
            steps,
            changed: run.changed,
            finding,
        };
        let code = verdict.finding.as_ref().filter(|_| !ok).map(|finding| finding.code);
        if code.is_none() || code != last {
            verdict.announce(root);
        }
        // A scratch root that a refusal has left untouched gets no status file either.
        if root.is_live() || verdict.generation.is_some() {
            verdict.store(root);
        }
        let is_final = matches!(
            code,
            None | Some(
                Code::ConfigInvalid
                    | Code::RolledBack
                    | Code::GenerationRejected
                    | Code::StateDamaged
                    | Code::StateNewer
                    | Code::NodeadmEnabled
            )
        );
        if is_final || !options.boot {
            return Some(verdict);
        }
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        (pause, last) = ((pause * 2).min(Duration::from_secs(60)), code);
    }
}

/// When the unit cannot apply, a machine that was a node before is still one. The hold keeps a clone from starting.
async fn start_what_is_in_place(root: &Root, has_bad_config: bool) -> Result<()> {
    let state = State::load(root)?;
    let Some(current) = state.current().filter(|current| root.is_live() && current.outcome != Outcome::Held) else {
        return Ok(());
    };
    let systemd = Systemd::connect().await?;
    // No later try will bring a config for disks that came back blank, so the last one counts.
    let here = Machine::without_metadata(root);
    if let Some(storage) =
        current.runtime.storage.as_ref().filter(|_| !current.machine.differs_from(&here) && has_bad_config)
    {
        let _lock = Store::open(root, Duration::from_secs(60)).await?;
        if storage::prepare(storage, &systemd).await? {
            hold_kubelet(root, false)?;
        }
    }
    systemd.queue(Job::Start, paths::KUBELET).await.map(drop)
}

fn hold_kubelet(root: &Root, held: bool) -> Result<()> {
    if held { root.publish(paths::HOLD, b"") } else { Ok(remove_if_present(&root.place(paths::HOLD))?) }
}
