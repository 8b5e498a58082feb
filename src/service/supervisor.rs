//! What a service tells systemd, and how it learns that it should stop. Outside a unit, the telling does nothing.

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

pub fn ready() {
    let _ = sd_notify::notify(&[NotifyState::Ready]);
}

/// The line in `systemctl status`.
pub fn status(line: &str) {
    let _ = sd_notify::notify(&[NotifyState::Status(&nodestrap_core::model::text::excerpt(line, 1000))]);
}

/// Feeds the watchdog from the service's one thread, so that a blocked thread is noticed.
pub fn feed_watchdog() {
    let Some(period) = sd_notify::watchdog_enabled() else { return };
    tokio::task::spawn_local(async move {
        loop {
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
            tokio::time::sleep(period / 3).await;
        }
    });
}

/// Ends at SIGTERM or SIGINT. The handlers are in place on return, which process 1 needs to get signals at all.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
    })
}
