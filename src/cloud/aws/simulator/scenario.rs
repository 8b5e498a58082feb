//! What the simulated instance says, and when.

use crate::host::files::read_text;
use nodestrap_core::model::{duration::Span, error::bad, json, limits};
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Values by their path below /latest/meta-data.
pub type Items = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default)]
    step: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    after: Option<Span>,
    #[serde(default)]
    set: Items,
    #[serde(default)]
    remove: Vec<String>,
}

const BUILT_IN: &str = include_str!("scenarios.toml");

pub const NAMES: [&str; 12] = [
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

impl Scenario {
    /// A built-in scenario or a file of steps. Either starts from the scenario `spot`.
    pub fn load(name: &str) -> Result<Self> {
        let all = json::toml(BUILT_IN)?;
        let own = match &all[name] {
            serde_json::Value::Null if std::path::Path::new(name).is_file() => {
                json::toml(&read_text(name, &limits::CONFIG)?).with_context(|| name.to_owned())?
            }
            serde_json::Value::Null => {
                return Err(bad!("{name:?} is neither a file nor one of the scenarios {}", NAMES.join(", ")));
            }
            built_in => built_in.clone(),
        };
        let mut scenario = Self::deserialize(&all["spot"])?;
        scenario.step.extend(Self::deserialize(own).map_err(|why| bad!("{name}: {why}"))?.step);
        Ok(scenario)
    }

    pub fn items(&self, elapsed: Duration, started: Timestamp) -> Items {
        let mut items = Items::new();
        for step in &self.step {
            let after = step.after.map_or(Duration::ZERO, |span| span.0);
            if after <= elapsed {
                items.extend(step.set.iter().map(|(name, value)| (name.clone(), with_times(value, started + after))));
                items.retain(|name, _| !step.remove.contains(name));
            }
        }
        items
    }
}

/// Replaces `<time+2m>` and `<date+2m>` with that long after the step, in the formats of notices and of maintenance.
fn with_times(value: &str, step: Timestamp) -> String {
    let mut value = value.to_owned();
    for (mark, format) in [("<time+", "%Y-%m-%dT%H:%M:%SZ"), ("<date+", "%-d %b %Y %H:%M:%S GMT")] {
        while let Some((before, span, rest)) = value.split_once(mark).and_then(|(before, rest)| {
            let (span, rest) = rest.split_once('>')?;
            Some((before, span.parse::<Span>().ok()?, rest))
        }) {
            value = format!("{before}{}{rest}", (step + span.0).strftime(format));
        }
    }
    value
}

pub fn item_or_listing(items: &Items, name: &str) -> Option<String> {
    let directory = if name.is_empty() || name.ends_with('/') { name.to_owned() } else { format!("{name}/") };
    let entries: BTreeSet<&str> =
        items.keys().filter_map(|path| path.strip_prefix(&directory)?.split_inclusive('/').next()).collect();
    items.get(name).cloned().or_else(|| (!entries.is_empty()).then(|| Vec::from_iter(entries).join("\n")))
}

pub fn identity(items: &Items) -> String {
    // Graviton families have a g right after their generation.
    let is_arm = items.get("instance-type").is_some_and(|name| {
        name.trim_start_matches(char::is_alphabetic).trim_start_matches(char::is_numeric).starts_with('g')
    });
    json::pretty(&serde_json::json!({
        "accountId": "123456789012",
        "architecture": if is_arm { "arm64" } else { "x86_64" },
        "availabilityZone": items.get("placement/availability-zone"),
        "imageId": items.get("ami-id"),
        "instanceId": items.get("instance-id"),
        "instanceType": items.get("instance-type"),
        "privateIp": items.get("local-ipv4"),
        "region": items.get("placement/region"),
        "version": "2017-09-30",
    }))
}

#[test]
fn every_named_scenario_loads_and_has_its_times_filled_in() {
    assert_eq!(json::toml(BUILT_IN).unwrap().as_object().unwrap().len(), NAMES.len());
    for name in NAMES {
        let items = Scenario::load(name).unwrap().items(Duration::from_secs(10), Timestamp::UNIX_EPOCH);
        assert!(items.contains_key("instance-id") && !items.values().any(|value| value.contains('<')), "{name}");
    }
}
