//! A cloud's word that this machine is about to change or go.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Where notices come from. Each source has its own action in `[agent]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The cloud takes a spot instance back.
    Spot,
    /// A spot instance is at raised risk of being taken back.
    Rebalance,
    /// The cloud has scheduled a reboot, a stop or a retirement.
    Maintenance,
    /// The instance's scaling group is removing it, or its owner is stopping it and the cloud waits for the node.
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
    /// How long after its first sighting it happens, where the cloud names no time but keeps to one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead_seconds: Option<u32>,
    #[serde(default, skip_serializing_if = "Impact::stops")]
    pub impact: Impact,
}

/// What an event does to the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    #[default]
    Stops,
    /// A restart has begun, and may have ended too. No pod should come to the node, but none should be made to leave.
    MayBeOver,
    /// The machine is at most paused, as for a live migration.
    RunsOn,
}

impl Impact {
    fn stops(&self) -> bool {
        *self == Self::Stops
    }
}

impl Notice {
    /// A notice that the machine will stop, at a time that is not known.
    pub fn new(source: Source, id: &str, event: &str) -> Self {
        Self {
            source,
            id: id.into(),
            event: event.into(),
            time: None,
            until: None,
            lead_seconds: None,
            impact: Impact::Stops,
        }
    }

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
