//! Reads AWS's interruption notices from instance metadata.

use super::{auto_scaling::LIFECYCLE_STATE_ITEM, imds::Imds};
use anyhow::Result;
use nodestrap_core::agent::feeds::{Feed, Pace};
use nodestrap_core::cloud::aws::notices::parse;
use nodestrap_core::model::notice::{Notice, Source};

/// Each source has a metadata item of its own.
pub const FEEDS: [Feed; 4] = [
    Feed { name: "spot", sources: &[Source::Spot], pace: Pace::Urgent },
    Feed { name: "rebalance", sources: &[Source::Rebalance], pace: Pace::Slow },
    Feed { name: "maintenance", sources: &[Source::Maintenance], pace: Pace::Slow },
    Feed { name: "auto-scaling", sources: &[Source::AutoScaling], pace: Pace::Slow },
];

/// The notices of one of the [`FEEDS`]. A garbled reply is an error: neither a notice nor proof that there is none.
pub async fn read(imds: &Imds, feed: &Feed) -> Result<Vec<Notice>> {
    let source = feed.sources[0];
    let item = metadata_item(source);
    let Some(body) = imds.get_once(&format!("meta-data/{item}")).await? else { return Ok(Vec::new()) };
    let text = String::from_utf8_lossy(&body);
    parse(source, text.trim()).ok_or_else(|| imds.garbled(item, &text))
}

fn metadata_item(source: Source) -> &'static str {
    match source {
        Source::Spot => "spot/instance-action",
        Source::Rebalance => "events/recommendations/rebalance",
        Source::Maintenance => "events/maintenance/scheduled",
        Source::AutoScaling => LIFECYCLE_STATE_ITEM,
    }
}
