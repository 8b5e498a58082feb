//! Reads AWS's interruption notices from instance metadata.

use super::{auto_scaling::LIFECYCLE_STATE_ITEM, imds::Imds};
use anyhow::Result;
use nodestrap_core::cloud::aws::notices::parse;
use nodestrap_core::model::notice::{Notice, Source};

/// The notices of one source. A garbled reply is an error: neither a notice nor proof that there is none.
pub async fn read(imds: &Imds, source: Source) -> Result<Vec<Notice>> {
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
