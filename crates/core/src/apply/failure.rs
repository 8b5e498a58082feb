//! What to do when the node does not work with a generation's files.

use crate::model::finding::{Code, Finding};
use crate::state::{Entries, Generation, Outcome, State};

/// What is known about a start that failed.
#[derive(Debug)]
pub struct StartFailure<'a> {
    /// The generation that did not come up. It is not in the state's history yet.
    pub generation: &'a Generation,
    /// Whether it differs from what was in place. If not, the run only started the current generation again.
    pub is_new: bool,
    /// Whether kubelet was healthy just before the change.
    pub was_healthy: bool,
    /// What a look at the API server found, by the login from before the change if that worked then.
    pub api_findings: &'a [Finding],
}

#[derive(Debug, PartialEq)]
pub enum AfterFailure {
    RollBack(Rollback),
    /// Nothing is known to work better here, so the files stay for diagnosis and for the next try.
    KeepAndRetry,
    /// kubelet is only waiting for its API server, which is no fault of this config.
    KeepAndReport(Finding),
}

#[derive(Debug, PartialEq)]
pub struct Rollback {
    pub to: RollbackTarget,
    /// The number of the generation that is blamed for the failure.
    pub blamed: u64,
}

#[derive(Debug, PartialEq)]
pub enum RollbackTarget {
    /// The files that were in place before this run, whoever wrote them.
    PreviousFiles,
    /// The last good generation, by number, because the previous files never worked either.
    LastGood(u64),
}

/// Whether the API server could be the cause of this failure, and so is worth a look. A kubelet that exits is not
/// waiting for anything, but one that runs without being healthy may be.
pub fn may_be_outage(cause: &Finding) -> bool {
    cause.code == Code::KubeletUnhealthy
}

/// Whether a finding says that the API server is away, and not that it turns the node down.
pub fn is_outage(finding: &Finding) -> bool {
    matches!(finding.code, Code::ApiUnreachable | Code::ApiDns | Code::ApiUnwell)
}

pub fn on_failure(state: &State, failure: &StartFailure) -> AfterFailure {
    if let Some(outage) = failure.api_findings.iter().find(|finding| is_outage(finding)) {
        return AfterFailure::KeepAndReport(outage.clone());
    }

    let failed = failure.generation;
    let previous = state.current_on(&failed.machine);
    let previous_outcome = previous.map(|previous| previous.outcome);
    // The run that wrote the current generation did not wait for kubelet, so only this run can find it broken.
    let is_first_test = previous_outcome == Some(Outcome::Written);
    if !failure.is_new && !is_first_test {
        return AfterFailure::KeepAndRetry;
    }

    // Files that worked a moment ago are good even if nodestrap did not write them, unless they are another machine's.
    let previous_worked = failure.was_healthy || previous_outcome == Some(Outcome::Good);
    let previous_is_good = previous_worked && !state.is_cloned_onto(&failed.machine);
    let (to, target) = if previous_is_good {
        (RollbackTarget::PreviousFiles, previous)
    } else if let Some(good) = state.last_good(&failed.machine) {
        (RollbackTarget::LastGood(good.number), Some(good))
    } else {
        return AfterFailure::KeepAndRetry;
    };

    // Going back to the very files that have just failed cannot help, unless edits on top of them were working.
    let repeats_target = target.is_some_and(|target| target.files == failed.files);
    if repeats_target && !failure.was_healthy {
        return AfterFailure::KeepAndRetry;
    }

    let blamed = match previous {
        Some(previous) if !previous_is_good && previous.files == failed.files => previous.number,
        _ => failed.number,
    };
    AfterFailure::RollBack(Rollback { to, blamed })
}

/// Writes into the history that `failed` was undone, and ends the pending change.
///
/// `has_recovered` says whether the node came up without it. If not, it was not the cause and may be tried again.
pub fn record_rollback(state: &mut State, failed: &Generation, rollback: &Rollback, has_recovered: bool) {
    let outcome = if has_recovered { Outcome::RolledBack } else { Outcome::Undone };
    state.pending = None;
    match state.current_mut() {
        Some(current) if current.number == rollback.blamed => {
            current.outcome = outcome;
            current.reason = failed.reason.clone();
        }
        // The credentials and checkpoints that it had saved are back in place, so it keeps none.
        _ => state.record(Generation {
            outcome,
            set_aside: Entries::new(),
            checkpoints: Entries::new(),
            ..failed.clone()
        }),
    }
}

/// Takes the blame off a generation that was marked as rolled back before the node turned out no better without it.
pub fn withdraw_blame(state: &mut State, rollback: &Rollback) {
    if let Some(blamed) = state.generations.iter_mut().find(|generation| generation.number == rollback.blamed) {
        blamed.outcome = Outcome::Undone;
    }
}

/// The finding for a rollback after which the node works again. `cause` is why the blamed generation failed.
pub fn rolled_back(rollback: &Rollback, cause: &Finding) -> Finding {
    let summary = format!("generation {} was rolled back: {}", rollback.blamed, cause.summary);
    let finding = Code::RolledBack.found(summary).remedy(&cause.remedy);
    Finding { evidence: cause.evidence.clone(), ..finding }
}

/// The finding for a rollback after which the node failed again, with `second_failure`.
pub fn no_better_after_rollback(cause: &Finding, second_failure: &str) -> Finding {
    let first_failure = cause.summary.trim_end_matches('.');
    let summary = format!("{first_failure}; the earlier files are back, but the node is not well with them either");
    Finding { summary, ..cause.clone() }.evidence(second_failure)
}
