//! The faults that a running kubelet and containerd have logged lately, and that no other check can see.

use super::beside_checks;
use crate::host::{journal, systemd::Systemd};
use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use nodestrap_core::diagnose::logs;
use nodestrap_core::model::{finding::Finding, paths};
use std::time::Duration;

/// Longer than any cause that is read here stays in force without being logged again.
const WINDOW: SignedDuration = SignedDuration::from_mins(11);
/// journalctl's output format with times and senders.
const WITH_TIMES: &str = "short-iso";

/// Judges what the two have logged since kubelet started. A kubelet that does not run has no such faults.
pub async fn check(systemd: &Systemd, limit: Duration) -> Result<Vec<Finding>> {
    let kubelet = systemd.state(paths::KUBELET).await?;
    if !kubelet.is_active() {
        return Ok(Vec::new());
    }
    let now = Timestamp::now();
    let window_start = u64::try_from((now - WINDOW).as_microsecond()).unwrap_or_default();
    let since = window_start.max(kubelet.started);
    let log = journal::read(&[paths::KUBELET, paths::CONTAINERD], Some(since), WITH_TIMES, limit).await?;
    beside_checks(move || logs::lasting_in(&log, now)).await
}
