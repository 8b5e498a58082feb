//! The table of feature gates, from real kubelets and, for the other versions, from `published-gates.txt`.

use super::{MADE_BY, Survey};
use anyhow::{Context, Result};
use nodestrap_core::kubelet::NEWEST;
use std::collections::{BTreeMap, BTreeSet};

const PUBLISHED: &str = include_str!("published-gates.txt");
const GONE: &str = "gone";
const UNSURE: &str = "unsure";
const LEGEND: &str = "\
# Each gate's states, with the minor version from which each holds. A state is a stage (alpha, beta, stable or locked)
# with its default, or else `gone`, or `unsure` where kubelet may or may not have the gate.
";

/// Gates' states in one version, by their names.
type States<'a> = BTreeMap<&'a str, String>;

pub fn render(surveys: &[Survey]) -> Result<String> {
    let surveyed: BTreeMap<u32, States> = surveys.iter().map(|survey| (survey.minor, states_in(survey))).collect();
    let published = published()?;
    let names: BTreeSet<&str> = surveyed.values().chain(published.values()).flat_map(States::keys).copied().collect();

    let mut table = format!("{MADE_BY}\n{LEGEND}");
    for name in names {
        table += name;
        let mut previous = GONE;
        for minor in surveys[0].minor..=NEWEST {
            let state = state_of(name, minor, &surveyed, &published);
            if state != previous {
                table += &format!(" {minor}:{state}");
            }
            previous = state;
        }
        table += "\n";
    }
    Ok(table)
}

/// A gate's state in a version: what is published since the last survey, or else what the surveys around it agree on.
fn state_of<'a>(
    name: &str,
    minor: u32,
    surveyed: &'a BTreeMap<u32, States<'a>>,
    published: &'a BTreeMap<u32, States<'a>>,
) -> &'a str {
    let state_in = |states: &'a States<'a>| states.get(name).map_or(GONE, String::as_str);
    let Some((&last_surveyed, before)) = surveyed.range(..=minor).next_back() else { return GONE };
    if let Some(state) = published.range(last_surveyed..=minor).rev().find_map(|(_, states)| states.get(name)) {
        return state;
    }
    match surveyed.range(minor..).next() {
        Some((_, after)) if state_in(after) != state_in(before) => UNSURE,
        _ => state_in(before),
    }
}

fn states_in(survey: &Survey) -> States<'_> {
    let mut states: States = survey.mentioned.lines().map(|name| (name, UNSURE.to_owned())).collect();
    let from_help = survey.help.lines().filter_map(gate_in_help);
    let from_metrics = survey.metrics.lines().filter_map(gate_in_metrics);
    for (name, stage, is_on) in from_help.chain(from_metrics) {
        let stage = match stage {
            "ALPHA" => "alpha",
            "BETA" => "beta",
            _ if survey.locked.contains(&format!("cannot set feature gate {name} to")) => "locked",
            _ => "stable",
        };
        states.insert(name, format!("{stage}-{}", if is_on { "on" } else { "off" }));
    }
    states
}

/// The name, stage and default in a line such as `NodeSwap=true|false (BETA - default=true)`.
fn gate_in_help(line: &str) -> Option<(&str, &str, bool)> {
    let (name, rest) = line.trim().split_once("=true|false (")?;
    let (stage, default) = rest.split_once(" - default=")?;
    Some((name, stage, default.starts_with("true")))
}

/// The same in a line such as `kubernetes_feature_enabled{name="NodeSwap",stage="BETA"} 1`.
fn gate_in_metrics(line: &str) -> Option<(&str, &str, bool)> {
    let parts: Vec<&str> = line.split('"').collect();
    let [_, name, _, stage, value] = parts[..] else { return None };
    Some((name, stage, value.ends_with('1')))
}

/// The published changes of state, by minor version.
fn published() -> Result<BTreeMap<u32, States<'static>>> {
    let mut changes: BTreeMap<u32, States> = BTreeMap::new();
    for line in PUBLISHED.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        let Some(change) = words.next() else { continue };
        let (minor, state) = change.split_once(':').with_context(|| format!("{change} is not VERSION:STATE"))?;
        changes.entry(minor.parse()?).or_default().extend(words.map(|name| (name, state.to_owned())));
    }
    Ok(changes)
}

#[test]
fn between_two_surveys_that_differ_a_gate_is_unsure_unless_its_state_is_published() {
    let states = |state: &str| States::from([("A", state.to_owned()), ("B", state.to_owned())]);
    let surveyed = BTreeMap::from([(20, states("alpha-off")), (23, states("beta-on"))]);
    let published = BTreeMap::from([(21, States::from([("B", "beta-off".to_owned())]))]);
    let history = |name| [20, 21, 22, 23, 24].map(|minor| state_of(name, minor, &surveyed, &published));
    assert_eq!(history("A"), ["alpha-off", "unsure", "unsure", "beta-on", "beta-on"]);
    assert_eq!(history("B"), ["alpha-off", "beta-off", "beta-off", "beta-on", "beta-on"]);
    assert_eq!(history("C"), [GONE; 5]);
}
