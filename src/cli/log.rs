//! Logs go natively to the journal under systemd, and as plain lines to standard error elsewhere.

use super::output::{RED, YELLOW};
use crate::report;
use nodestrap_core::model::finding::{Code, Finding};
use std::io::Write;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

/// Chooses where this process logs to.
pub fn init() {
    let journal = journal_layer();
    let standard_error = journal.is_none().then_some(StandardError);
    // A library's events may hold a request's header or body, so only nodestrap's own are logged.
    let own_events = Targets::new().with_target("nodestrap", Level::INFO);
    tracing_subscriber::registry().with(own_events).with(journal).with(standard_error).init();
}

/// None unless systemd has connected standard error to the journal, and the journal's socket can be reached.
fn journal_layer() -> Option<tracing_journald::Layer> {
    if !is_standard_error_the_journal() {
        return None;
    }
    let priorities = PriorityMappings { info: Priority::Informational, ..Default::default() };
    let layer = tracing_journald::layer().ok()?;
    Some(layer.with_field_prefix(None).with_syslog_identifier("nodestrap".into()).with_priority_mappings(priorities))
}

/// systemd puts the device and inode of the journal's stream in JOURNAL_STREAM. A unit's children inherit the
/// variable even when their output is redirected, so it counts only if standard error really is that stream.
fn is_standard_error_the_journal() -> bool {
    let Ok(stat) = nix::sys::stat::fstat(std::io::stderr()) else { return false };
    let stream = format!("{}:{}", stat.st_dev, stat.st_ino);
    std::env::var("JOURNAL_STREAM") == Ok(stream)
}

/// Logs why a command failed. The remedies of the two catch-all codes add nothing to the error's own text, and are
/// left out.
pub fn failure(finding: &Finding) {
    if matches!(finding.code, Code::ConfigInvalid | Code::ApplyFailed) {
        tracing::error!(message_id = finding.code.message_id(), "{}", finding.summary);
    } else {
        report::log(finding);
    }
}

/// Writes each event's message as a line, after `error:` or `warning:` where that applies.
struct StandardError;

impl<S: Subscriber> Layer<S> for StandardError {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = match *event.metadata().level() {
            Level::ERROR => format!("{RED}error:{RED:#} "),
            Level::WARN => format!("{YELLOW}warning:{YELLOW:#} "),
            _ => String::new(),
        };
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            if field.name() == "message" {
                line += &format!("{value:?}\n");
            }
        });
        // There is nowhere left to report that standard error cannot be written.
        let _ = anstream::stderr().write_all(line.as_bytes());
    }
}
