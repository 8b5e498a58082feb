//! Reads Compute Engine's notices from its metadata server.

use super::server::Server;
use crate::cloud::metadata::QUOTED_LENGTH;
use crate::net::Attempt;
use anyhow::{Context, Result};
use nodestrap_core::agent::feeds::{Feed, Pace};
use nodestrap_core::cloud::gce::notices;
use nodestrap_core::model::notice::{Notice, Source};
use nodestrap_core::model::text::excerpt;
use reqwest::StatusCode;

const PREEMPTION: Feed = Feed { name: "spot", sources: &[Source::Spot], pace: Pace::LongPoll };
/// The server warns of a live migration only if this very key has been read since the last one.
const MAINTENANCE: Feed = Feed { name: "maintenance", sources: &[Source::Maintenance], pace: Pace::LongPoll };
const UPCOMING: Feed = Feed { name: "upcoming-maintenance", sources: &[Source::Maintenance], pace: Pace::Slow };
const SHUTDOWN: Feed = Feed { name: "graceful-shutdown", sources: &[Source::AutoScaling], pace: Pace::Slow };
pub const FEEDS: [Feed; 4] = [PREEMPTION, MAINTENANCE, UPCOMING, SHUTDOWN];

/// The notices of one of the [`FEEDS`].
pub async fn read(server: &Server, feed: &Feed) -> Result<Vec<Notice>> {
    match *feed {
        PREEMPTION => long_poll(server, "instance/preempted", notices::preemption).await,
        MAINTENANCE => long_poll(server, "instance/maintenance-event", notices::maintenance_event).await,
        UPCOMING => upcoming_maintenance(server).await,
        _ => graceful_shutdown(server).await,
    }
}

async fn long_poll(server: &Server, key: &'static str, parse: fn(&str) -> Option<Vec<Notice>>) -> Result<Vec<Notice>> {
    let value = server.next_value(key).await.map_err(Attempt::into_error)?;
    // Every instance has these keys, so a 404 does not show that there is no notice.
    parsed(key, &value.with_context(|| format!("{key} is missing"))?, parse)
}

async fn upcoming_maintenance(server: &Server) -> Result<Vec<Notice>> {
    const KEY: &str = "instance/upcoming-maintenance?alt=json";
    const POLICY: &str = "instance/scheduling/on-host-maintenance";
    let reply = server.ask(KEY).await.map_err(Attempt::into_error)?;
    let is_unavailable = reply.status == StatusCode::SERVICE_UNAVAILABLE;
    if is_unavailable && notices::tells_of_no_maintenance(&String::from_utf8_lossy(&reply.body)) {
        return Ok(Vec::new());
    }
    let Some(value) = reply.value(KEY).map_err(Attempt::into_error)? else { return Ok(Vec::new()) };
    let Some(notice) = parsed(KEY, &value, notices::upcoming_maintenance)?.pop() else { return Ok(Vec::new()) };

    let policy = value_of(server, POLICY).await?.with_context(|| format!("{POLICY} is missing"))?;
    Ok(vec![parsed(POLICY, &policy, |policy| notices::under_policy(notice, policy))?])
}

async fn graceful_shutdown(server: &Server) -> Result<Vec<Notice>> {
    const KEY: &str = "instance/shutdown-details/?recursive=true";
    let Some(value) = value_of(server, KEY).await? else { return Ok(Vec::new()) };
    parsed(KEY, &value, notices::graceful_shutdown)
}

async fn value_of(server: &Server, key: &str) -> Result<Option<Vec<u8>>> {
    server.ask(key).await.and_then(|reply| reply.value(key)).map_err(Attempt::into_error)
}

fn parsed<T>(key: &str, value: &[u8], parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
    let text = String::from_utf8_lossy(value);
    parse(text.trim()).with_context(|| format!("{key} is garbled: {:?}", excerpt(&text, QUOTED_LENGTH)))
}
