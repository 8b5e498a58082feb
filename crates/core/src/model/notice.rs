//! A cloud's word that this machine is about to change or go.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Where notices come from. Each source is asked, and can fail, by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The cloud takes a spot instance back.
    Spot,
    /// A spot instance is at raised risk of being taken back.
    Rebalance,
    /// The cloud has scheduled a reboot, a stop or a retirement.
    Maintenance,
    /// The instance's scaling group is removing it.
    AutoScaling,
}

impl Source {
    pub const ALL: [Self; 4] = [Self::Spot, Self::Rebalance, Self::Maintenance, Self::AutoScaling];

    pub fn name(self) -> &'static str {
        match self {
            Self::Spot => "spot",
            Self::Rebalance => "rebalance",
            Self::Maintenance => "maintenance",
            Self::AutoScaling => "auto-scaling",
        }
    }

    /// The reason on Events and on the Node's condition.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Spot => "SpotInterruption",
            Self::Rebalance => "RebalanceRecommendation",
            Self::Maintenance => "ScheduledMaintenance",
            Self::AutoScaling => "AutoScalingTermination",
        }
    }
}

/// The event of a scaling group that keeps the instance for later. A cloud says the same of an instance that it has
/// just launched into its warm pool, so this is an interruption only for one that has been in service.
pub const WARM_POOL_EVENT: &str = "warm-pool";

/// Starts the ID of a notice that `nodestrap rehearse` made up.
const REHEARSAL_PREFIX: &str = "rehearsal-";

/// One announced interruption, in the same form for every cloud.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Notice {
    pub source: Source,
    /// The same on every sighting of this notice, and different for the next one.
    pub id: String,
    /// The cloud's word for what will happen, such as `terminate` or `system-reboot`.
    pub event: String,
    /// When it happens, if the cloud says.
    pub time: Option<Timestamp>,
    /// When a maintenance window closes.
    pub until: Option<Timestamp>,
}

impl Notice {
    /// This notice as part of a rehearsal. `run` tells one rehearsal from the next, so that hooks run in each.
    pub fn rehearsed(self, run: u32) -> Self {
        Self { id: format!("{REHEARSAL_PREFIX}{run}-{}", self.id), ..self }
    }

    /// Whether the machine goes within minutes. The other notices come hours or days ahead, or may come to nothing.
    pub fn ends_the_machine(&self) -> bool {
        matches!(self.source, Source::Spot | Source::AutoScaling)
    }

    pub fn is_rehearsal(&self) -> bool {
        self.id.starts_with(REHEARSAL_PREFIX)
    }
}

impl std::fmt::Display for Notice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} notice: {}", self.source.name(), self.event)?;
        if let Some(time) = self.time {
            write!(formatter, " at {time:.0}")?;
        }
        if self.is_rehearsal() {
            write!(formatter, " (rehearsal)")?;
        }
        Ok(())
    }
}
