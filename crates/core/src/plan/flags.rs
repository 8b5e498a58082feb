//! Finds the arguments on which kubelet would exit, before it is given them.

mod table;

use super::node;
use crate::config::Config;
use crate::model::args::{self, Args, Flag};
use crate::model::error::{bad, nearest};
use crate::model::finding::{Code, Finding};
use crate::model::label::Taint;
use anyhow::Result;

/// An unknown flag name of at most this length is never taken for a misspelling: too many names are one letter from it.
const SHORT_NAME: usize = 5;

/// A word of kubelet's command line.
pub struct Word {
    pub text: String,
    /// The file or config key that it comes from, which starts each message about it.
    origin: String,
}

impl Word {
    pub fn new(text: &str, origin: &str) -> Self {
        Self { text: text.to_owned(), origin: origin.to_owned() }
    }
}

/// Why kubelet would exit on its arguments, with the message for the user.
pub enum Refusal {
    /// An older kubelet had the flag, and this one does not.
    RemovedFlag(String),
    /// Anything else.
    Invalid(String),
}

impl Refusal {
    /// The refusal as bad input.
    pub fn into_error(self) -> anyhow::Error {
        let (Self::RemovedFlag(message) | Self::Invalid(message)) = self;
        bad!("{message}")
    }
}

/// The words of `kubelet.args`.
pub fn user_words(config: &Config) -> Vec<Word> {
    let numbered = config.kubelet.args.iter().enumerate();
    numbered.map(|(index, text)| Word::new(text, &config.at(&format!("kubelet.args[{index}]")))).collect()
}

/// Whether this minor version of kubelet has a flag. One that the table does not list is taken to be there.
pub fn accepts(minor: u32, flag: &str) -> bool {
    table::lifetime(flag).is_none_or(|lifetime| (lifetime.added_in..lifetime.removed_in).contains(&minor))
}

/// Returns the warnings about these words, or the first thing that would make kubelet exit.
/// `minor` is kubelet's minor version, where it is known.
pub fn check(words: &[Word], minor: Option<u32>) -> Result<Vec<Finding>, Refusal> {
    let parsed = Args::parse(words.iter().map(|word| word.text.clone()));
    if let Some(&index) = parsed.stray.first() {
        return Err(Refusal::Invalid(format!(
            "{}: kubelet exits on a word that is not a flag or a flag's value; write --name=value, one in each item",
            words[index].origin
        )));
    }
    let mut notes = Vec::new();
    for flag in &parsed.flags {
        notes.extend(check_flag(flag, &words[flag.index], minor)?);
    }
    Ok(notes)
}

/// Checks one flag, which was written as `word`. Returns a warning if the flag is not known.
fn check_flag(flag: &Flag, word: &Word, minor: Option<u32>) -> Result<Option<Finding>, Refusal> {
    let name = flag.name.as_str();
    let origin = &word.origin;
    let invalid = |why: &str| Refusal::Invalid(format!("{origin}: {why}"));
    if name.contains(char::is_whitespace) {
        return Err(invalid("this is one argument with a space in its name; write --name=value, one in each item"));
    }
    if !word.text.starts_with("--") {
        // kubelet's one short flag is the verbosity, as in `-v 2` or `-v2`.
        if name.trim_end_matches(|c: char| c.is_ascii_digit()) == "v" {
            return Ok(None);
        }
        return Err(invalid(&format!("kubelet exits on -{name}; write --{name}")));
    }

    if let Some(lifetime) = table::lifetime(name) {
        if let Some(minor) = minor {
            check_lifetime(name, origin, lifetime, minor)?;
        }
    } else if args::is_switch(name) {
        // A switch needs no value, so there is nothing more to check.
        return Ok(None);
    } else if table::lasting_flags().any(|known| known == name) {
        if flag.value.is_none() {
            return Err(invalid(&format!("--{name} needs a value")));
        }
    } else if let Some(meant) = likely_meant(name) {
        return Err(invalid(&format!("kubelet has no flag --{name}, and exits on it; the nearest is --{meant}")));
    } else {
        // kubelet has many rare and hidden flags, so one that the table lacks may still be right.
        let text =
            format!("{origin}: nodestrap does not know the flag --{name}; if kubelet does not either, it will exit");
        return Ok(Some(Code::PlanNote.found(text)));
    }

    check_value(name, flag.value.as_deref().unwrap_or_default(), minor).map_err(|why| invalid(&why))?;
    Ok(None)
}

/// Refuses a flag that this minor version of kubelet no longer has, or does not have yet.
fn check_lifetime(name: &str, origin: &str, lifetime: &table::Lifetime, minor: u32) -> Result<(), Refusal> {
    let table::Lifetime { added_in, removed_in, remedy, .. } = *lifetime;
    if minor >= removed_in {
        return Err(Refusal::RemovedFlag(format!(
            "{origin}: --{name} was removed in kubelet 1.{removed_in}, and 1.{minor} exits on it; {remedy}"
        )));
    }
    if minor < added_in {
        return Err(Refusal::Invalid(format!(
            "{origin}: --{name} came in kubelet 1.{added_in}, and 1.{minor} exits on it; {remedy}"
        )));
    }
    Ok(())
}

/// The known flag of which this unknown name is a misspelling by one letter.
fn likely_meant(name: &str) -> Option<&'static str> {
    let near = nearest(name, table::lasting_flags())?;
    let is_misspelt = name.len() > SHORT_NAME && strsim::damerau_levenshtein(&name.to_lowercase(), near) <= 1;
    is_misspelt.then_some(near)
}

/// Says why kubelet would exit on a flag's value, for the flags whose values nodestrap understands.
fn check_value(name: &str, value: &str, minor: Option<u32>) -> Result<(), String> {
    match name {
        "node-labels" => {
            for label in args::items(value) {
                let (key, value) = label.split_once('=').unwrap_or((label, ""));
                node::check_label(key.trim(), value.trim(), minor)?;
            }
        }
        "register-with-taints" => {
            for taint in args::items(value) {
                taint.parse::<Taint>()?;
            }
        }
        "cloud-provider" if minor.is_some_and(|minor| !table::has_cloud_provider(minor, value)) => {
            return Err(format!(
                "this kubelet has no cloud provider {value:?}, and exits on it; use --cloud-provider=external with a \
                 cloud controller manager"
            ));
        }
        _ => {}
    }
    Ok(())
}

#[test]
fn flags_are_judged_by_version() {
    let passes = |line: &str, minor| {
        let words: Vec<Word> = line.split(' ').map(|text| Word::new(text, "kubelet.args")).collect();
        check(&words, Some(minor)).is_ok()
    };
    for (line, last) in [
        ("--pod-infra-container-image=x", 34),
        ("--container_runtime remote", 26),
        ("--node-labels=node-role.kubernetes.io/a", 15),
        ("--cloud-provider=aws", 26),
        ("--docker-only --docker_root /x", 23),
        ("--iptables-masquerade-bit=14", 30),
    ] {
        assert!(passes(line, last) && !passes(line, last + 1), "{line}");
    }
    assert!(passes("-v 2 -v4 --fail-swap-on=false --max-pods 9", 34));
    for line in
        ["--fail-swap-on false", "stray", "--max-pods", "--node-label=a=b", "--register-with-taints=a=b", "-max-pods=3"]
    {
        assert!(!passes(line, 34), "{line}");
    }
}
