//! Finds the arguments on which kubelet would exit, before it is given them.

use crate::config::Config;
pub use crate::kubelet::flags::{Word, accepts};
use crate::kubelet::{Kind, flags};
use crate::model::error::bad;
use crate::model::finding::{Code, Finding};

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

/// Returns the warnings about these words, or the first thing that would make kubelet exit.
/// `minor` is kubelet's minor version, where it is known.
pub fn check(words: &[Word], minor: Option<u32>) -> Result<Vec<Finding>, Refusal> {
    let (refusals, notes) = check_all(words, minor);
    refusals.into_iter().next().map_or(Ok(notes), Err)
}

/// Everything in these words that would make kubelet exit, and the warnings.
pub fn check_all(words: &[Word], minor: Option<u32>) -> (Vec<Refusal>, Vec<Finding>) {
    let command_line = flags::read(words, minor);
    let gate_problems = minor.map(|minor| command_line.check_gates(minor)).unwrap_or_default();
    let mut refusals = Vec::new();
    let mut notes = Vec::new();
    for problem in command_line.problems.iter().chain(&gate_problems) {
        match problem.kind {
            Kind::Warning => notes.push(Code::PlanNote.found(problem.to_string())),
            Kind::RemovedFlag => refusals.push(Refusal::RemovedFlag(problem.to_string())),
            _ => refusals.push(Refusal::Invalid(problem.to_string())),
        }
    }
    (refusals, notes)
}
