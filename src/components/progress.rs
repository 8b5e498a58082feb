//! Shows how far the downloads have come: on one line of a terminal, and in `systemctl status`.

use crate::fetch::transfer::Meter;
use crate::service::supervisor;
use std::io::{IsTerminal, Write};
use std::time::Duration;

const SHOW_EVERY: Duration = Duration::from_millis(500);
/// How much longer systemd is asked to wait for the unit's start, each time that progress is shown. A download that
/// stalls ends by its own limit.
const EXTENSION: Duration = Duration::from_secs(120);
/// Takes the cursor to the start of its line, and erases the line.
const CLEAR_LINE: &str = "\r\x1b[K";
const MIB: u64 = 1024 * 1024;

pub struct Progress {
    /// Each download's name, with how far it is.
    pub meters: Vec<(String, Meter)>,
    has_terminal: bool,
}

impl Progress {
    pub fn of(names: impl Iterator<Item = String>) -> Self {
        let meters = names.map(|name| (name, Meter::default())).collect();
        Self { meters, has_terminal: std::io::stderr().is_terminal() }
    }

    pub async fn show_during<T>(&self, work: impl Future<Output = T>) -> T {
        let names: Vec<&str> = self.meters.iter().map(|(name, _)| name.as_str()).collect();
        if !names.is_empty() {
            tracing::info!("downloading {}", names.join(", "));
        }
        let showing = async {
            loop {
                tokio::time::sleep(SHOW_EVERY).await;
                self.show(&names);
            }
        };
        let result = tokio::select! {
            result = work => result,
            never = showing => never,
        };
        self.draw("");
        result
    }

    /// Logs a line, in the place of the progress on a terminal.
    pub fn say(&self, line: &str) {
        self.draw("");
        tracing::info!("{line}");
    }

    fn show(&self, names: &[&str]) {
        let received: u64 = self.meters.iter().map(|(_, meter)| meter.received.get()).sum();
        let total: Option<u64> = self.meters.iter().map(|(_, meter)| meter.total.get()).sum();
        let amount = match total {
            Some(total) => format!("{} of {} MiB", received / MIB, total / MIB),
            None => format!("{} MiB", received / MIB),
        };
        supervisor::status(&format!("Downloading {}: {amount}", names.join(", ")));
        supervisor::extend_start(EXTENSION);
        self.draw(&format!("downloaded {amount}"));
    }

    /// The cursor is left at the start of the line, so that a warning which is logged meanwhile covers it.
    fn draw(&self, line: &str) {
        if self.has_terminal {
            // Progress that cannot be shown is no reason to stop.
            let _ = write!(std::io::stderr(), "{CLEAR_LINE}{line}\r");
        }
    }
}
