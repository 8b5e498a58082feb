//! What every network client and server shares: HTTP, TLS, deadlines and retries.

pub mod http;
pub mod serve;
pub mod tls;

use anyhow::{Result, anyhow};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The failure of one try in `retry`. With `?`, an ordinary error becomes `Again`.
pub enum Attempt {
    /// Another try may go better.
    Again(anyhow::Error),
    /// Another try would fail in the same way.
    Final(anyhow::Error),
}

impl Attempt {
    /// The error, for a caller that does not try again.
    pub fn into_error(self) -> anyhow::Error {
        let (Self::Again(error) | Self::Final(error)) = self;
        error
    }
}

impl From<anyhow::Error> for Attempt {
    fn from(error: anyhow::Error) -> Self {
        Self::Again(error)
    }
}

/// Tries, with growing and jittered pauses, until the deadline. If the deadline cuts a try short, the error is that of
/// the try before, which says more than a timeout does.
pub async fn retry<T, F: Future<Output = Result<T, Attempt>>>(
    deadline: Instant,
    attempt: impl FnMut() -> F,
) -> Result<T> {
    retry_backing_off_if(|_| true, deadline, attempt).await
}

/// As `retry`, but the pause grows only after an error for which `backs_off` holds.
pub async fn retry_backing_off_if<T, F: Future<Output = Result<T, Attempt>>>(
    backs_off: fn(&anyhow::Error) -> bool,
    deadline: Instant,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut pause = FIRST_PAUSE;
    let mut last_error = None;
    loop {
        let Ok(result) = timeout_at(deadline, attempt()).await else {
            return Err(last_error.unwrap_or_else(|| anyhow!("no answer before the deadline")));
        };
        let error = match result {
            Ok(value) => return Ok(value),
            Err(Attempt::Final(error)) => return Err(error),
            Err(Attempt::Again(error)) => error,
        };
        let wait = jittered(pause);
        if Instant::now() + wait >= deadline {
            return Err(error);
        }
        sleep(wait).await;
        if backs_off(&error) {
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        last_error = Some(error);
    }
}

/// From half to one and a half times the pause, so that machines that failed together do not try again together.
pub fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64())
}

/// The error of `within`, by which a caller can tell silence from a refusal.
#[derive(Debug, thiserror::Error)]
#[error("no answer within {0:?}")]
pub struct NoAnswer(Duration);

/// Runs some work, and fails it with `NoAnswer` if it takes longer than `limit`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(NoAnswer(limit).into()))
}
