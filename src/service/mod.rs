//! What the long-running commands share: signals and readiness, back-off, logging on change, and metrics.

mod backoff;
mod failure_log;
pub mod metrics;
pub mod supervisor;

pub use backoff::Backoff;
pub use failure_log::FailureLog;

use anyhow::Result;

/// Tells systemd that the service is ready, then does the work until it ends or a stop signal comes.
///
/// A service that is ready only after some set-up, as the proxy is, calls the functions of [`supervisor`] itself.
pub async fn run_until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    let stop = supervisor::stop_signal()?;
    supervisor::ready();
    supervisor::feed_watchdog();
    tokio::select! {
        result = work => result,
        () = stop => Ok(()),
    }
}
