//! What a service tells systemd, and how it learns that it should stop. Outside a unit, the telling does nothing.

use anyhow::Result;
use nodestrap_core::model::text::excerpt;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

/// The most characters of a status line that systemd is sent.
const LONGEST_STATUS: usize = 1000;
/// Several pings fit in one watchdog period, so that a late one does not get the service killed.
const PINGS_PER_PERIOD: u32 = 3;

/// Tells systemd that start-up is over, which lets the units that are ordered after this one start.
pub fn ready() {
    notify(NotifyState::Ready);
}

/// Sets the line that `systemctl status` shows.
pub fn status(line: &str) {
    notify(NotifyState::Status(&excerpt(line, LONGEST_STATUS)));
}

/// Asks systemd to wait at least this much longer for the end of start-up.
pub fn extend_start(by: std::time::Duration) {
    notify(NotifyState::Custom(&format!("EXTEND_TIMEOUT_USEC={}", by.as_micros())));
}

/// Feeds the unit's watchdog, if it has one, from the service's only thread, so that systemd notices if that blocks.
pub fn feed_watchdog() {
    let Some(period) = sd_notify::watchdog_enabled() else { return };
    tokio::task::spawn_local(async move {
        loop {
            notify(NotifyState::Watchdog);
            tokio::time::sleep(period / PINGS_PER_PERIOD).await;
        }
    });
}

/// Returns a future that ends at SIGTERM or SIGINT. The handlers are in place as soon as this function returns, which
/// matters in a container: process 1 gets no signal for which it has no handler.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        notify(NotifyState::Stopping);
    })
}

fn notify(state: NotifyState<'_>) {
    // The service's work is worth doing even if systemd cannot be told of it.
    let _ = sd_notify::notify(&[state]);
}
