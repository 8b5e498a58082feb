//! Logs go natively to the journal under systemd, and as plain lines to standard error elsewhere.

use super::output::{RED, YELLOW};
use nodestrap_core::model::finding::{Code, Finding};
use std::io::Write;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

pub fn init() {
    let journal = is_journal().then(|| tracing_journald::layer().ok()).flatten().map(|layer| {
        let priorities = tracing_journald::PriorityMappings {
            info: tracing_journald::Priority::Informational,
            ..Default::default()
        };
        layer.with_field_prefix(None).with_syslog_identifier("nodestrap".into()).with_priority_mappings(priorities)
    });
    let plain = journal.is_none().then_some(Plain);
    // Only our own events: a library's may hold a header or a body.
    tracing_subscriber::registry()
        .with(Targets::new().with_target("nodestrap", Level::INFO))
        .with(journal)
        .with(plain)
        .init();
}

/// A unit's children inherit the variable, so it counts only if standard error really is that stream.
fn is_journal() -> bool {
    let stream = nix::sys::stat::fstat(std::io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

/// The last words of a command. The two catch-all codes have nothing to add to the error's own text.
pub fn failure(finding: &Finding) {
    match finding.code {
        code @ (Code::ConfigInvalid | Code::ApplyFailed) => {
            tracing::error!(message_id = code.message_id(), "{}", finding.summary)
        }
        _ => finding.log(),
    }
}

struct Plain;

impl<S: Subscriber> Layer<S> for Plain {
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
        let _ = anstream::stderr().write_all(line.as_bytes());
    }
}
