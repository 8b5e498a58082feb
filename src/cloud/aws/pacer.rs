//! Retries calls to AWS's APIs with the pauses of the AWS SDKs.

use anyhow::{Result, anyhow};
use nodestrap_core::cloud::aws::backoff::{self, Setback};
use std::{cell::Cell, time::Duration};
use tokio::time::{Instant, sleep_until, timeout_at};

/// The failure of one call.
pub struct Failure {
    pub error: anyhow::Error,
    /// None if another try would fail in the same way.
    pub setback: Option<Setback>,
}

/// Paces a series of calls. It remembers failures beyond one `retry`, so that a caller which starts again after its
/// deadline, as nodestrap.service does, goes on with the long pauses that it had reached.
#[derive(Default)]
pub struct Pacer {
    failures_in_a_row: Cell<u32>,
    /// The end of the pause after the last failure.
    next_call: Cell<Option<Instant>>,
}

impl Pacer {
    /// Calls until that succeeds, cannot succeed, or the next pause would end more than `limit` after the first call.
    /// If the limit cuts a call short, the error is that of the call before, which says more than a timeout does.
    pub async fn retry<T, F>(&self, limit: Duration, mut call: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        if let Some(next_call) = self.next_call.get() {
            sleep_until(next_call).await;
        }
        let deadline = Instant::now() + limit;
        let mut last_error = None;
        loop {
            let Ok(outcome) = timeout_at(deadline, call()).await else {
                return Err(last_error.unwrap_or_else(|| anyhow!("no answer within {limit:?}")));
            };
            let failure = match outcome {
                Ok(value) => {
                    self.failures_in_a_row.set(0);
                    return Ok(value);
                }
                Err(failure) => failure,
            };
            let Some(setback) = failure.setback else { return Err(failure.error) };
            let next_call = self.note_failure(setback);
            if next_call >= deadline {
                return Err(failure.error);
            }
            sleep_until(next_call).await;
            last_error = Some(failure.error);
        }
    }

    /// Counts a failure, and returns when the next call may be made.
    fn note_failure(&self, setback: Setback) -> Instant {
        let earlier_failures = self.failures_in_a_row.get();
        let next_call = Instant::now() + backoff::pause(earlier_failures, setback, fastrand::f64());
        self.failures_in_a_row.set(earlier_failures.saturating_add(1));
        self.next_call.set(Some(next_call));
        next_call
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn fail(pacer: &Pacer, setback: Option<Setback>) {
        let call = || async move { Err::<(), _>(Failure { error: anyhow!("refused"), setback }) };
        // The limit is shorter than any pause, so there is one call.
        let error = pacer.retry(Duration::from_millis(100), call).await.unwrap_err();
        assert_eq!(error.to_string(), "refused");
    }

    #[tokio::test]
    async fn a_pause_that_outlasts_the_limit_is_kept_for_the_next_series() {
        let pacer = Pacer::default();
        pacer.failures_in_a_row.set(4);
        let start = Instant::now();
        fail(&pacer, Some(Setback::Throttled)).await;
        assert_eq!(pacer.failures_in_a_row.get(), 5);
        assert!(pacer.next_call.get().unwrap() >= start + Duration::from_secs(15));
    }

    #[tokio::test]
    async fn a_refusal_for_good_causes_no_pause() {
        let pacer = Pacer::default();
        fail(&pacer, None).await;
        assert_eq!(pacer.next_call.get(), None);
    }
}
