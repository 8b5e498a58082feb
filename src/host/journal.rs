//! Reads the journal through journalctl, since the journal's own files have no stable format.

use super::process;
use anyhow::Result;
use std::time::Duration;

const MOST_LINES: u32 = 3000;
const MICROS_PER_SECOND: u64 = 1_000_000;

/// The last lines of some units in this boot, in one of journalctl's formats and in UTC. `since` is in microseconds since 1970.
pub async fn read(units: &[&str], since: Option<u64>, format: &str, limit: Duration) -> Result<String> {
    let mut command = tokio::process::Command::new("journalctl");
    command.args(["--boot", "--no-pager", "--quiet", "--all", "--utc"]);
    command.arg(format!("--lines={MOST_LINES}"));
    command.args(["--output", format]);
    for unit in units {
        command.arg(format!("--unit={unit}"));
    }
    if let Some(micros) = since {
        command.arg(format!("--since=@{}.{:06}", micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND));
    }
    process::run(&mut command, limit).await
}
