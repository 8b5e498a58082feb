//! Reads AWS's interruption notices from instance metadata.

mod parse;

use super::imds::Imds;
use nodestrap_core::model::notice::{Notice, Source};
use anyhow::Result;

pub const LIFECYCLE_STATE: &str = "autoscaling/target-lifecycle-state";

pub fn item(source: Source) -> &'static str {
    match source {
        Source::Spot => "spot/instance-action",
        Source::Rebalance => "events/recommendations/rebalance",
        Source::Maintenance => "events/maintenance/scheduled",
        Source::AutoScaling => LIFECYCLE_STATE,
    }
}

/// The notices of one source. A garbled reply is an error: neither a notice nor proof that there is none.
pub async fn read(imds: &Imds, source: Source) -> Result<Vec<Notice>> {
    let Some(body) = imds.once(&format!("meta-data/{}", item(source))).await? else { return Ok(Vec::new()) };
    let text = String::from_utf8_lossy(&body);
    parse::parse(source, text.trim()).ok_or_else(|| imds.garbled(item(source), &text))
}
