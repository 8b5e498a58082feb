//! One thin module for each outside system.

pub mod aws;
pub mod credential_providers;
pub mod cri;
pub mod discovery;
pub mod ec2;
pub mod files;
pub mod http;
pub mod imds;
pub mod journal;
pub mod kube;
pub mod memory;
pub mod notices;
pub mod process;
pub mod reach;
pub mod registry;
pub mod serve;
pub mod supervisor;
pub mod systemd;
pub mod tls;

use anyhow::{Result, anyhow};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// One try's failure.
pub enum Attempt {
    /// Another try may go better.
    Again(anyhow::Error),
    Final(anyhow::Error),
}

impl From<anyhow::Error> for Attempt {
    fn from(error: anyhow::Error) -> Self {
        Self::Again(error)
    }
}

/// Tries, with growing and jittered pauses, until the deadline. The error is the last real cause.
pub async fn retry<T, F: Future<Output = Result<T, Attempt>>>(
    deadline: Instant,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let (mut pause, mut last) = (Duration::from_millis(50), None);
    loop {
        let error = match timeout_at(deadline, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(Attempt::Final(error))) => return Err(error),
            Ok(Err(Attempt::Again(error))) => error,
            Err(_) => return Err(last.unwrap_or_else(|| anyhow!("no answer before the deadline"))),
        };
        let wait = pause.mul_f64(0.5 + fastrand::f64());
        if Instant::now() + wait >= deadline {
            return Err(error);
        }
        sleep(wait).await;
        (pause, last) = ((pause * 2).min(Duration::from_secs(2)), Some(error));
    }
}

/// Gives some work a deadline.
pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}")))
}
