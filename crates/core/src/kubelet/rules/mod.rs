//! kubelet's rules on its merged settings: those of its validation, and those of the parts that it then starts.

mod arguments;
mod eviction;
mod features;
mod managers;
mod pairs;
mod reservations;
mod values;

use super::flags::CommandLine;
use super::gates::Gates;
use super::problem::{Kind, Problem};
use super::settings::Settings;
use super::{NEWEST, syntax};
use crate::model::json;
pub use reservations::check_cpu_count;

/// Every rule that these settings, and the command line that is a part of them, break.
pub fn check(settings: &Settings, line: &CommandLine, minor: u32) -> Vec<Problem> {
    let gates = Gates::new(minor, settings.get("featureGates"));
    let problems = [gates.check_names(settings), gates.check_dependencies(settings)].concat();
    let mut judge = Judge { settings, gates: &gates, minor, problems };
    arguments::check(&mut judge, line);
    values::check(&mut judge);
    pairs::check(&mut judge);
    features::check(&mut judge);
    reservations::check(&mut judge);
    eviction::check(&mut judge);
    managers::check(&mut judge);
    judge.problems
}

/// What a rule reads, and where it leaves its problems. An unset field reads as zero, as it does in kubelet.
struct Judge<'a> {
    settings: &'a Settings,
    gates: &'a Gates,
    minor: u32,
    problems: Vec<Problem>,
}

impl<'a> Judge<'a> {
    fn text(&self, field: &str) -> &'a str {
        self.settings.get(field).as_str().unwrap_or_default()
    }

    fn number(&self, field: &str) -> i64 {
        self.settings.get(field).as_i64().unwrap_or_default()
    }

    fn is_true(&self, field: &str) -> bool {
        self.settings.get(field).as_bool().unwrap_or_default()
    }

    /// In nanoseconds.
    fn duration(&self, field: &str) -> i64 {
        syntax::duration(self.text(field)).unwrap_or_default()
    }

    /// The items of a list of texts.
    fn texts(&self, field: &str) -> Vec<&'a str> {
        json::items(self.settings.get(field)).iter().filter_map(|item| item.as_str()).collect()
    }

    /// The keys and values of a map of texts.
    fn entries(&self, field: &str) -> Vec<(&'a str, &'a str)> {
        let entries = self.settings.get(field).as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default())).collect()
    }

    /// Notes that kubelet exits, and that these fields have a part in it.
    fn refuse(&mut self, fields: &[&str], reason: impl Into<String>) {
        self.problems.push(self.settings.problem(Kind::Rule, fields, reason));
    }

    /// Refuses a name that is not among the known ones. A kubelet that is newer than the tables may know more.
    fn require_known(&mut self, field: &str, name: &str, known: &[&str]) {
        if known.contains(&name) {
            return;
        }
        let choices = known.join(", ");
        if self.minor > NEWEST {
            let reason = format!("kubelet 1.{NEWEST} exits on {name:?}, and this one may; it knows {choices}");
            self.problems.push(self.settings.problem(Kind::Warning, &[field], reason));
        } else {
            self.refuse(&[field], format!("kubelet exits on {name:?}; use one of {choices}"));
        }
    }
}
