//! The decisions of the two services that run on a node: the agent's, and the proxy's allow-list.

mod diagnosis;
mod node;
mod pods;
mod policy;
mod rehearsal;
mod report;
mod retry;
mod roster;
mod route;

use jiff::Timestamp;
use nodestrap_core::model::notice::{Notice, Source};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A notice that names no time.
fn notice(source: Source) -> Notice {
    Notice::new(source, "1", "terminate")
}

/// A notice of something that happens at `second`.
fn notice_for(source: Source, second: i64) -> Notice {
    Notice { time: Some(at(second)), ..notice(source) }
}
