//! What the simulated instance says, and when.

use crate::cloud::{aws, azure, gce};
use crate::host::files::read_text;
use anyhow::{Context, Result};
use jiff::Timestamp;
use nodestrap_core::config::Provider;
use nodestrap_core::model::{duration::Span, error::bad, json, limits};
use serde::Deserialize;
use serde_json::Value;
use std::{collections::BTreeMap, path::Path, time::Duration};

/// Values by their path in the cloud's metadata.
pub type Items = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// "auto" stands for AWS.
    #[serde(default)]
    pub cloud: Provider,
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

/// One cloud's scenarios.
pub struct BuiltIn {
    /// TOML, with a table for each.
    pub text: &'static str,
    /// In the order in which the help lists them. The steps of the first come before those of every other scenario of
    /// this cloud, so that each needs to give only its differences.
    pub names: &'static [&'static str],
}

const BUILT_IN: [(Provider, &BuiltIn); 3] = [
    (Provider::Aws, &aws::simulator::SCENARIOS),
    (Provider::Azure, &azure::simulator::SCENARIOS),
    (Provider::Gce, &gce::simulator::SCENARIOS),
];

pub fn scenario_names() -> Vec<&'static str> {
    BUILT_IN.iter().flat_map(|(_, built_in)| built_in.names).copied().collect()
}

const NOTICE_TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%SZ";
const MAINTENANCE_TIME_FORMAT: &str = "%-d %b %Y %H:%M:%S GMT";
const HTTP_TIME_FORMAT: &str = "%a, %d %b %Y %H:%M:%S GMT";

impl Scenario {
    /// Loads the built-in scenario `name`, or else the file of steps at that path.
    pub fn load(name: &str) -> Result<Self> {
        let additions = match BUILT_IN.iter().find(|(_, built_in)| built_in.names.contains(&name)) {
            Some((cloud, built_in)) => Self { cloud: *cloud, ..Self::deserialize(&json::toml(built_in.text)?[name])? },
            None => Self::deserialize(read_file(name)?).map_err(|why| bad!("{name}: {why}"))?,
        };
        let cloud = if additions.cloud == Provider::Auto { Provider::Aws } else { additions.cloud };
        let Some((_, built_in)) = BUILT_IN.iter().find(|(provider, _)| *provider == cloud) else {
            return Err(bad!("{name}: cloud must be aws, azure or gce"));
        };
        let mut scenario = Self { cloud, ..Self::deserialize(&json::toml(built_in.text)?[built_in.names[0]])? };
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
        return Err(bad!("{path:?} is neither a file nor one of the scenarios {}", scenario_names().join(", ")));
    }
    let text = read_text(path, &limits::CONFIG)?;
    json::toml(&text).with_context(|| path.to_owned())
}

/// Replaces marks such as `<time+2m>` and `<date+2m>` with the time that long after the step.
fn fill_in_times(value: &str, step_time: Timestamp) -> String {
    let mut value = value.to_owned();
    for (opening, format) in
        [("<time+", NOTICE_TIME_FORMAT), ("<date+", MAINTENANCE_TIME_FORMAT), ("<http-date+", HTTP_TIME_FORMAT)]
    {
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
    for (_, built_in) in BUILT_IN {
        assert_eq!(json::toml(built_in.text).unwrap().as_object().unwrap().len(), built_in.names.len());
    }
    for name in scenario_names() {
        let items = Scenario::load(name).unwrap().items(Duration::from_secs(10), Timestamp::UNIX_EPOCH);
        assert!(["instance-id", "compute/vmId", "instance/id"].iter().any(|id| items.contains_key(*id)), "{name}");
        assert!(!items.values().any(|value| value.contains('<')), "{name}");
    }
}
