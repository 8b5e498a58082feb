//! Reads the journal through journalctl; its files have no stable format.

use super::process;
use anyhow::Result;
use std::time::Duration;

/// The last lines of some units in this boot, optionally from a time in microseconds, in one of journalctl's formats.
pub async fn read(units: &[&str], since: Option<u64>, format: &str) -> Result<String> {
    let mut command = tokio::process::Command::new("journalctl");
    command.args(["--boot", "--no-pager", "--quiet", "--all", "--lines=3000", "--output", format]);
    command.args(units.iter().map(|unit| format!("--unit={unit}")));
    command.args(since.map(|micros| format!("--since=@{}.{:06}", micros / 1_000_000, micros % 1_000_000)));
    process::run(&mut command, Duration::from_secs(7)).await
}
