//! kubelet's command line: the flags that a version has, their values, and the fields that they set.

mod lifetimes;
mod value;

use super::fields::FIELDS;
use super::problem::{Kind, Origin, Problem};
use super::rows;
use super::settings::Settings;
use crate::model::args::{self, Args, Flag};
use crate::model::error::nearest;
use crate::model::json;
use serde_json::{Value, json};

const FLAGS: &str = include_str!("../tables/flags.txt");
/// An unknown flag name of at most this length is never taken for a misspelling: too many names are one letter from it.
const SHORT_NAME: usize = 5;
const GATES_FLAG: &str = "feature-gates";

/// A word of kubelet's command line.
#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    /// The file or config key that it comes from, which starts each message about it.
    pub origin: String,
}

impl Word {
    pub fn new(text: &str, origin: &str) -> Self {
        Self { text: text.to_owned(), origin: origin.to_owned() }
    }
}

/// Whether this minor version of kubelet has a flag. One that no table lists is taken to be there.
pub fn accepts(minor: u32, flag: &str) -> bool {
    lifetimes::lifetime(flag).is_none_or(|lifetime| (lifetime.added_in..lifetime.removed_in).contains(&minor))
}

/// A flag that kubelet takes.
pub(super) struct Given {
    name: String,
    pub value: Value,
    pub origin: Origin,
}

/// A command line, read.
pub struct CommandLine {
    given: Vec<Given>,
    pub problems: Vec<Problem>,
}

impl CommandLine {
    /// The last flag of this name.
    pub(super) fn last(&self, name: &str) -> Option<&Given> {
        self.given.iter().rfind(|flag| flag.name == name)
    }

    /// The gates of all `--feature-gates` together.
    pub(super) fn feature_gates(&self) -> Value {
        let mut gates = json!({});
        for flag in self.given.iter().filter(|flag| flag.name == GATES_FLAG) {
            json::merge(&mut gates, &flag.value);
        }
        gates
    }

    /// The gates of `--feature-gates` that this minor version of kubelet does not have, or will not change.
    pub fn check_gates(&self, minor: u32) -> Vec<Problem> {
        let mut settings = Settings::new();
        self.lay_over(&mut settings);
        super::Gates::new(minor, settings.get("featureGates")).check_names(&settings)
    }

    /// Sets the field of each flag that has one. A flag replaces what the files say, except that gates merge.
    /// A repeated flag adds to a list or a map, except that only the last list of taints counts.
    pub(super) fn lay_over(&self, settings: &mut Settings) {
        for flag in &self.given {
            let Some(field) = FIELDS.values().find(|field| field.flag == flag.name) else { continue };
            let is_repeated = matches!(settings.origin(field.path), Origin::Flag { .. });
            match &flag.value {
                Value::Null => {}
                Value::Object(_) if is_repeated || flag.name == GATES_FLAG => {
                    settings.patch(&json!({field.path: flag.value}), &flag.origin);
                }
                Value::Array(items) if is_repeated && flag.name != "register-with-taints" => {
                    let all = [json::items(settings.get(field.path)), items.as_slice()].concat();
                    settings.set(field.path, Value::Array(all), &flag.origin);
                }
                value => settings.set(field.path, value.clone(), &flag.origin),
            }
        }
    }
}

/// Reads a command line without its program. `minor` is kubelet's minor version, where it is known.
pub fn read(words: &[Word], minor: Option<u32>) -> CommandLine {
    let parsed = Args::parse(words.iter().map(|word| word.text.clone()));
    let origin = |name: &str, index: usize| Origin::Flag { name: name.to_owned(), origin: words[index].origin.clone() };

    let mut line = CommandLine { given: Vec::new(), problems: Vec::new() };
    for &index in &parsed.stray {
        let reason =
            "kubelet exits on a word that is not a flag or a flag's value; write --name=value, one in each item";
        line.problems.push(Problem::of(origin("", index), Kind::BadFlag, reason));
    }
    for flag in &parsed.flags {
        let flag = spell_out_verbosity(flag);
        let origin = origin(&flag.name, flag.index);
        match read_flag(&flag, &words[flag.index].text, minor) {
            Ok(value) => line.given.push(Given { name: flag.name, value, origin }),
            Err((kind, reason)) => line.problems.push(Problem::of(origin, kind, reason)),
        }
    }
    line
}

/// The flag as it is, except that `-v2` becomes `-v=2`.
fn spell_out_verbosity(flag: &Flag) -> Flag {
    match flag.name.strip_prefix('v') {
        Some(level) if level.parse::<u32>().is_ok() => {
            Flag { name: "v".to_owned(), value: Some(level.to_owned()), index: flag.index }
        }
        _ => flag.clone(),
    }
}

/// The value of one flag, which was written as `word`, or else what is wrong with it.
fn read_flag(flag: &Flag, word: &str, minor: Option<u32>) -> Result<Value, (Kind, String)> {
    let name = flag.name.as_str();
    let bad = |reason: String| (Kind::BadFlag, reason);
    if name.contains(char::is_whitespace) {
        return Err(bad("this is one argument with a space in its name; write --name=value, one in each item".into()));
    }
    // kubelet's one short flag is the verbosity.
    if (!word.starts_with("--") && name != "v") || word.starts_with("---") {
        let dashes = &word[..word.len() - word.trim_start_matches('-').len()];
        return Err(bad(format!("kubelet exits on {dashes}{name}; write --{name}")));
    }

    let lifetime = lifetimes::lifetime(name);
    if let (Some(lifetime), Some(minor)) = (lifetime, minor) {
        check_lifetime(name, lifetime, minor)?;
    }
    let form = match form_of(name) {
        Some(form) => form,
        None if args::is_switch(name) => "switch",
        None if lifetime.is_some() => "text",
        None => return Err(judge_unknown(name)),
    };
    let text = match flag.value.as_deref() {
        Some(text) => text,
        None if form == "switch" => "true",
        None => return Err(bad(format!("--{name} needs a value"))),
    };
    value::parse(name, form, text, minor).map_err(bad)
}

/// The form of a flag's value, as `tables/flags.txt` names it.
fn form_of(name: &str) -> Option<&'static str> {
    let row = FLAGS.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
    row.split_whitespace().next()
}

/// Refuses a flag that this minor version of kubelet no longer has, or does not have yet.
fn check_lifetime(name: &str, lifetime: &lifetimes::Lifetime, minor: u32) -> Result<(), (Kind, String)> {
    let lifetimes::Lifetime { added_in, removed_in, remedy, .. } = *lifetime;
    if minor >= removed_in {
        let reason = format!("--{name} was removed in kubelet 1.{removed_in}, and 1.{minor} exits on it; {remedy}");
        return Err((Kind::RemovedFlag, reason));
    }
    if minor < added_in {
        let reason = format!("--{name} came in kubelet 1.{added_in}, and 1.{minor} exits on it; {remedy}");
        return Err((Kind::BadFlag, reason));
    }
    Ok(())
}

/// Refuses a name that is one letter from a known flag's. Any other gets a warning: it may be a hidden flag, or one
/// of a vendor's build or of a wrapper.
fn judge_unknown(name: &str) -> (Kind, String) {
    let near = nearest(name, rows(FLAGS).map(|row| row[0])).unwrap_or_default();
    if name.len() > SHORT_NAME && strsim::damerau_levenshtein(&name.to_lowercase(), near) <= 1 {
        return (Kind::BadFlag, format!("kubelet has no flag --{name}, and exits on it; the nearest is --{near}"));
    }
    (Kind::Warning, format!("nodestrap does not know the flag --{name}; if kubelet does not either, it will exit"))
}

#[test]
fn the_lists_kept_by_hand_agree_with_the_help_of_real_kubelets() {
    for row in rows(FLAGS) {
        let [name, form, first, last] = row[..] else { panic!("{row:?}") };
        assert_eq!(args::is_switch(name), form == "switch", "{name}");
        assert!(accepts(first.parse().unwrap(), name) && accepts(last.parse().unwrap(), name), "{name}");
    }
    for field in FIELDS.values().filter(|field| field.flag != "-") {
        assert!(form_of(field.flag).is_some(), "{}", field.flag);
    }
}
