//! What the simulated instance says, and when.

use crate::host::files::read_text;
use anyhow::{Context, Result};
use jiff::Timestamp;
use nodestrap_core::model::{duration::Span, error::bad, json, limits};
use serde::Deserialize;
use serde_json::Value;
use std::{collections::BTreeMap, path::Path, time::Duration};

/// Values by their path below /latest/meta-data.
pub type Items = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default, rename = "step")]
    steps: Vec<Step>,
}

/// A change to the metadata items.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    /// How long after the simulator's start the change happens. None means at once.
    after: Option<Span>,
    #[serde(default)]
    set: Items,
    #[serde(default)]
    remove: Vec<String>,
}

const BUILT_IN: &str = include_str!("scenarios.toml");
/// The scenario whose steps come before those of every other, so that each needs to give only its differences.
const BASE_SCENARIO: &str = "spot";

/// The scenarios in scenarios.toml, in the order in which the help lists them.
pub const SCENARIO_NAMES: [&str; 12] = [
    "spot",
    "on-demand",
    "scheduled",
    "spot-arm64",
    "ipv6-only",
    "spot-interruption",
    "spot-stop",
    "spot-hibernate",
    "rebalance",
    "maintenance",
    "auto-scaling-termination",
    "warm-pool",
];

/// The time format of spot and rebalance notices.
const NOTICE_TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%SZ";
const MAINTENANCE_TIME_FORMAT: &str = "%-d %b %Y %H:%M:%S GMT";

impl Scenario {
    /// Loads the built-in scenario `name`, or else the file of steps at that path.
    pub fn load(name: &str) -> Result<Self> {
        let built_in = json::toml(BUILT_IN)?;
        let definition = match built_in.get(name) {
            Some(definition) => definition.clone(),
            None => read_file(name)?,
        };
        let additions = Self::deserialize(definition).map_err(|why| bad!("{name}: {why}"))?;
        let mut scenario = Self::deserialize(&built_in[BASE_SCENARIO])?;
        scenario.steps.extend(additions.steps);
        Ok(scenario)
    }

    /// The items as they are once the time `elapsed` has passed since `started`.
    pub fn items(&self, elapsed: Duration, started: Timestamp) -> Items {
        let mut items = Items::new();
        for step in &self.steps {
            let after = step.after.map_or(Duration::ZERO, |span| span.duration);
            if after > elapsed {
                continue;
            }
            for (name, value) in &step.set {
                items.insert(name.clone(), fill_in_times(value, started + after));
            }
            for name in &step.remove {
                items.remove(name);
            }
        }
        items
    }
}

fn read_file(path: &str) -> Result<Value> {
    if !Path::new(path).is_file() {
        return Err(bad!("{path:?} is neither a file nor one of the scenarios {}", SCENARIO_NAMES.join(", ")));
    }
    let text = read_text(path, &limits::CONFIG)?;
    json::toml(&text).with_context(|| path.to_owned())
}

/// Replaces marks such as `<time+2m>` and `<date+2m>` with the time that long after the step.
fn fill_in_times(value: &str, step_time: Timestamp) -> String {
    let mut value = value.to_owned();
    for (opening, format) in [("<time+", NOTICE_TIME_FORMAT), ("<date+", MAINTENANCE_TIME_FORMAT)] {
        while let Some(replaced) = replace_first_mark(&value, opening, format, step_time) {
            value = replaced;
        }
    }
    value
}

/// None if `value` has no mark that starts with `opening`, or if the first such mark holds no duration.
fn replace_first_mark(value: &str, opening: &str, format: &str, step_time: Timestamp) -> Option<String> {
    let (before, rest) = value.split_once(opening)?;
    let (offset, after) = rest.split_once('>')?;
    let time = step_time + offset.parse::<Span>().ok()?.duration;
    Some(format!("{before}{}{after}", time.strftime(format)))
}

#[test]
fn every_named_scenario_loads_and_has_its_times_filled_in() {
    assert_eq!(json::toml(BUILT_IN).unwrap().as_object().unwrap().len(), SCENARIO_NAMES.len());
    for name in SCENARIO_NAMES {
        let items = Scenario::load(name).unwrap().items(Duration::from_secs(10), Timestamp::UNIX_EPOCH);
        assert!(items.contains_key("instance-id"), "{name}");
        assert!(!items.values().any(|value| value.contains('<')), "{name}");
    }
}
