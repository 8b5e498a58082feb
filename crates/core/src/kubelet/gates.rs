//! Feature gates: which ones a version of kubelet has, which are locked, and which need another.

use super::problem::{Kind, Problem};
use super::settings::Settings;
use super::{NEWEST, rows};
use crate::model::error::nearest;
use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// Every gate of any version, by its name.
static HISTORIES: LazyLock<BTreeMap<&str, History>> =
    LazyLock::new(|| rows(include_str!("tables/gates.txt")).map(|row| (row[0], History::parse(&row[1..]))).collect());
const DEPENDENCIES: &str = include_str!("tables/gate-dependencies.txt");

/// The table of gates says nothing of older versions.
const OLDEST: u32 = 17;
/// The versions whose real programs have listed every gate for the table. Others may have gates that it lacks.
const FULLY_LISTED: RangeInclusive<u32> = 29..=34;

/// What a gate is in one version.
#[derive(Clone, Copy)]
enum State {
    /// kubelet does not have it yet, or has it no longer.
    Absent,
    /// kubelet may have it.
    Unsure,
    Known {
        stage: &'static str,
        is_on: bool,
    },
}

/// A gate's states, each with the minor version from which it holds.
struct History(Vec<(u32, State)>);

impl History {
    fn parse(changes: &[&'static str]) -> Self {
        let change = |&change: &&'static str| -> Option<(u32, State)> {
            let (minor, state) = change.split_once(':')?;
            let state = match state.split_once('-') {
                Some((stage, default)) => State::Known { stage, is_on: default == "on" },
                None if state == "gone" => State::Absent,
                None => State::Unsure,
            };
            Some((minor.parse().ok()?, state))
        };
        Self(changes.iter().filter_map(change).collect())
    }

    /// The state in this minor version, with the version in which it began. There is none before the first.
    fn at(&self, minor: u32) -> Option<(u32, State)> {
        self.0.iter().rev().find(|(since, _)| *since <= minor).copied()
    }
}

/// The gates of one kubelet, with those that its settings name.
pub struct Gates {
    minor: u32,
    given: BTreeMap<String, bool>,
}

impl Gates {
    /// `given` is a value of the field `featureGates`.
    pub fn new(minor: u32, given: &Value) -> Self {
        let entries = given.as_object().into_iter().flatten();
        let given = entries.filter_map(|(name, is_on)| Some((name.clone(), is_on.as_bool()?))).collect();
        Self { minor, given }
    }

    /// Whether kubelet is known to have this gate, and to have it on.
    pub fn is_on(&self, name: &str) -> bool {
        self.value(name) == Some(true)
    }

    /// Whether kubelet is known to have this gate, and to have it off.
    pub fn is_off(&self, name: &str) -> bool {
        self.value(name) == Some(false)
    }

    fn value(&self, name: &str) -> Option<bool> {
        let given = self.given.get(name).copied();
        match HISTORIES.get(name)?.at(self.minor)?.1 {
            State::Absent => None,
            State::Unsure => given,
            // A newer kubelet may have any default.
            State::Known { .. } if self.minor > NEWEST => given,
            State::Known { stage: "locked", is_on } => Some(is_on),
            State::Known { stage: "alpha", is_on } => given.or(self.given.get("AllAlpha").copied()).or(Some(is_on)),
            State::Known { stage: "beta", is_on } => given.or(self.given.get("AllBeta").copied()).or(Some(is_on)),
            State::Known { is_on, .. } => given.or(Some(is_on)),
        }
    }

    /// Each given gate that kubelet does not have or will not change, with the kind of problem and its reason.
    pub fn misfits(&self) -> Vec<(String, Kind, String)> {
        let misfit = |(name, is_on): (&String, &bool)| {
            let (kind, reason) = self.judge(name, *is_on)?;
            Some((name.clone(), kind, reason))
        };
        self.given.iter().filter_map(misfit).collect()
    }

    /// The misfits as problems of these settings, which gave the gates.
    pub fn check_names(&self, settings: &Settings) -> Vec<Problem> {
        let misfits = self.misfits().into_iter();
        misfits.map(|(name, kind, reason)| settings.problem(kind, &[&field(&name)], reason)).collect()
    }

    fn judge(&self, name: &str, value: bool) -> Option<(Kind, String)> {
        let minor = self.minor;
        if minor < OLDEST {
            return None;
        }
        let Some(history) = HISTORIES.get(name) else { return Some(self.judge_unlisted(name)) };
        let next_change = history.0.iter().map(|(since, _)| *since).find(|since| *since > minor);
        let reason = match (history.at(minor), next_change) {
            (None | Some((_, State::Absent)), Some(first)) => {
                format!(
                    "kubelet 1.{minor} exits on the feature gate {name}, which no version before 1.{first} has; remove it"
                )
            }
            (Some((since, State::Absent)), None) => {
                format!(
                    "kubelet 1.{minor} exits on the feature gate {name}, which is gone from 1.{since} on; remove it"
                )
            }
            (Some((_, State::Known { stage: "locked", is_on })), _) if is_on != value => {
                format!(
                    "the feature gate {name} is locked to {is_on} in kubelet 1.{minor}, which exits on {value}; remove it"
                )
            }
            _ => return None,
        };
        Some((Kind::Rule, reason))
    }

    fn judge_unlisted(&self, name: &str) -> (Kind, String) {
        let minor = self.minor;
        let near = nearest(name, HISTORIES.keys().copied()).unwrap_or_default();
        if FULLY_LISTED.contains(&minor) {
            let reason =
                format!("kubelet 1.{minor} has no feature gate {name}, and exits on it; the nearest is {near}");
            return (Kind::Rule, reason);
        }
        let reason =
            format!("nodestrap does not know the feature gate {name}; if kubelet does not either, it will exit");
        (Kind::Warning, reason)
    }

    /// The gates that are on while one that they need is off.
    pub fn check_dependencies(&self, settings: &Settings) -> Vec<Problem> {
        let mut problems = Vec::new();
        for row in rows(DEPENDENCIES) {
            let [since, name, needed] = row[..] else { continue };
            let applies = since.parse().is_ok_and(|since: u32| since <= self.minor);
            if applies && self.is_on(name) && self.is_off(needed) {
                let reason = format!(
                    "kubelet exits if the feature gate {name} is on while {needed} is off; switch both on or both off"
                );
                problems.push(settings.problem(Kind::Rule, &[&self.field_of(needed), &self.field_of(name)], reason));
            }
        }
        problems
    }

    /// The field that decides a gate: its own, or else the `AllAlpha` or `AllBeta` that covers it.
    pub fn field_of(&self, name: &str) -> String {
        let group = match HISTORIES.get(name).and_then(|history| history.at(self.minor)) {
            Some((_, State::Known { stage: "alpha", .. })) => "AllAlpha",
            Some((_, State::Known { stage: "beta", .. })) => "AllBeta",
            _ => name,
        };
        let follows_group = !self.given.contains_key(name) && self.given.contains_key(group);
        field(if follows_group { group } else { name })
    }
}

fn field(gate: &str) -> String {
    format!("featureGates.{gate}")
}

#[test]
fn every_dependency_names_gates_that_its_version_has_and_holds_by_default() {
    for row in rows(DEPENDENCIES) {
        let gates = Gates::new(row[0].parse().unwrap(), &Value::Null);
        assert!(gates.value(row[1]).is_some() && gates.value(row[2]).is_some(), "{row:?}");
    }
    for minor in FULLY_LISTED {
        assert_eq!(Gates::new(minor, &Value::Null).check_dependencies(&Settings::new()), []);
    }
}
