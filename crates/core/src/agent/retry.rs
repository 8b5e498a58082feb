//! What to do when the API server refuses a request: how long to wait, and whether to delete a pod instead.

use super::policy::Deadline;
use jiff::{SignedDuration, Timestamp};
use std::time::Duration;

/// The longest `Retry-After` that is obeyed, so that one wrong header cannot switch the agent off.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(300);
/// A machine that still runs this long after its deadline is not about to go, so nothing is urgent any more.
const OVERDUE: SignedDuration = SignedDuration::from_secs(60);

/// The pause before another try. It is the `usual` one, or what the server has `asked` for by `Retry-After` if that is
/// longer. But the server gets no more than half of the time left to a hard deadline, so that a few tries still fit.
pub fn pause(usual: Duration, asked: Option<Duration>, deadline: Option<Deadline>, now: Timestamp) -> Duration {
    let mut granted = asked.unwrap_or_default().min(LONGEST_ASKED_PAUSE);
    if let Some(Deadline { at, is_hard: true }) = deadline
        && now.duration_since(at) < OVERDUE
    {
        let time_left = Duration::try_from(at.duration_since(now)).unwrap_or_default();
        granted = granted.min(time_left / 2);
    }
    granted.max(usual)
}

/// Whether this HTTP status, as the answer to an eviction, may last for as long as the pod runs, while a deletion
/// would succeed. That holds for a PodDisruptionBudget (429, or 403 if its status is unsound), for several of them
/// (500), for a namespace that is being deleted (403), and for RBAC and admission rules (400, 403 and 422).
pub fn is_eviction_forbidden(status: u16) -> bool {
    matches!(status, 400 | 403 | 422 | 429 | 500)
}
