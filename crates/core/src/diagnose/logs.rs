//! Finds the cause in kubelet's and containerd's logs.
//!
//! Bytes become lines (`lines`), lines become events (`event`), and the rules in `logs/causes.toml` (`rules`) say what
//! each event is a sign of. `history` keeps what is still in force as the log goes by, and `conclusion` words it. A log
//! is read once, in memory that does not grow with it.

mod conclusion;
mod event;
mod history;
mod json;
mod lines;
mod prefix;
mod repeats;
mod rules;

use crate::model::error::bad;
use crate::model::finding::Finding;
use anyhow::Result;
use event::{EventReader, Program};
use history::{History, SECONDS_PER_DAY};
use jiff::Timestamp;
use std::io::Read;

/// The findings in a log, root cause first. There are none only if the log shows that the node works.
///
/// Input that is no log of kubelet or containerd is refused.
pub fn judge(log: impl Read) -> Result<Vec<Finding>> {
    let mut history = History::new();
    let mut events = EventReader::new(Program::Kubelet);
    lines::for_each(log, |line| events.read(line, |event| history.record(event)))?;
    events.finish(|event| history.record(event));
    if !history.is_about_a_node {
        return Err(bad!(
            "this is no log of kubelet or containerd; give the text that `journalctl -b -u kubelet -u containerd` prints"
        ));
    }
    Ok(conclusion::findings(&history))
}

/// Only the errors that ended containerd's and kubelet's last runs, in that order. `log` is that of `unit`.
pub fn fatal_in(unit: &str, log: &str) -> Vec<Finding> {
    conclusion::last_exits(&history_of(log, Program::named(unit)))
}

/// The faults in a running node's own log that are still in force at `now`, but for those that `doctor` looks at
/// directly. The log's times must be in UTC.
pub fn lasting_in(log: &str, now: Timestamp) -> Vec<Finding> {
    let mut history = history_of(log, Program::Kubelet);
    history.advance_clock(u32::try_from(now.as_second() % SECONDS_PER_DAY).ok(), None);
    conclusion::lasting_symptoms(&history)
}

fn history_of(log: &str, usual_program: Program) -> History {
    let mut history = History::new();
    let mut events = EventReader::new(usual_program);
    for line in log.lines() {
        events.read(line, |event| history.record(event));
    }
    events.finish(|event| history.record(event));
    history
}
