//! Loads `causes.toml`, whose head explains its form, and finds the rule that a message matches.

use crate::model::finding::Code;
use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The file is part of the program, and every test of a log loads it, so a fault in it cannot reach a user.
pub static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::load(include_str!("causes.toml")));

type WrittenSign = Vec<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    checked_directly: Vec<Code>,
    phrases: BTreeMap<String, Vec<String>>,
    marks: BTreeMap<Mark, Vec<WrittenSign>>,
    cause: Vec<Cause>,
}

/// What a message says about the log or about a program's run, whatever its cause.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    Ignored,
    Harmless,
    Failure,
    Fatal,
    Exited,
    Replaced,
    Started,
    Works,
    AboutKubelet,
    AboutRuntime,
}

/// One `[[cause]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Cause {
    pub code: Code,
    pub says: Option<String>,
    signs: Vec<WrittenSign>,
    #[serde(default)]
    unless: Vec<WrittenSign>,
    pub times: Option<u32>,
    #[serde(default)]
    pub several_pods: bool,
    pub over_after: Option<i64>,
    #[serde(default)]
    cleared_by: Vec<WrittenSign>,
    #[serde(default)]
    pub explains: Vec<Code>,
    pub values: Option<String>,
    pub remedy: Option<String>,
    #[serde(default)]
    pub unquoted: bool,
    #[serde(default)]
    pub only_in_log: bool,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the tests read it"))]
    example: String,
}

/// A term's place among all terms. A term is a choice of phrases, and holds if a message has any of them.
type Term = usize;

/// What it means that all the terms of a sign hold. A number is a cause's place in the file.
#[derive(Clone, Copy)]
enum Meaning {
    Mark(Mark),
    Shows(usize),
    RulesOut(usize),
    Clears(usize),
}

struct Sign {
    other_terms: Vec<Term>,
    meaning: Meaning,
}

struct Phrase {
    term: Term,
    must_start_message: bool,
}

pub struct Rules {
    pub causes: Vec<Cause>,
    /// The codes that are not taken from the log of a running node.
    pub checked_directly: Vec<Code>,
    /// Finds all phrases in one pass over a message. Its patterns are in the order of `phrases`.
    searcher: AhoCorasick,
    phrases: Vec<Phrase>,
    /// The signs that begin with each term, so that a message is tried only against those that it may match.
    signs_by_first_term: Vec<Vec<Sign>>,
}

/// Gives each distinct term its number while the file is loaded.
#[derive(Default)]
struct Index {
    terms: BTreeMap<String, Term>,
    signs_by_first_term: Vec<Vec<Sign>>,
}

impl Index {
    fn add(&mut self, signs: &[WrittenSign], meaning: Meaning) {
        for sign in signs {
            let mut terms: Vec<Term> = sign.iter().map(|term| self.number(term)).collect();
            let first = terms.remove(0);
            self.signs_by_first_term[first].push(Sign { other_terms: terms, meaning });
        }
    }

    fn number(&mut self, term: &str) -> Term {
        let next = self.terms.len();
        let number = *self.terms.entry(term.to_owned()).or_insert(next);
        self.signs_by_first_term.resize_with(self.terms.len(), Vec::new);
        number
    }
}

impl Rules {
    fn load(text: &str) -> Self {
        let file: File = toml::from_str(text).expect("causes.toml has the form of `File`");
        let mut index = Index::default();
        for (mark, signs) in &file.marks {
            index.add(signs, Meaning::Mark(*mark));
        }
        for (place, cause) in file.cause.iter().enumerate() {
            index.add(&cause.signs, Meaning::Shows(place));
            index.add(&cause.unless, Meaning::RulesOut(place));
            index.add(&cause.cleared_by, Meaning::Clears(place));
        }

        let mut patterns = Vec::new();
        let mut phrases = Vec::new();
        for (written, &term) in &index.terms {
            for phrase in phrases_of(written, &file.phrases) {
                patterns.push(phrase.trim_start_matches('^'));
                phrases.push(Phrase { term, must_start_message: phrase.starts_with('^') });
            }
        }
        let searcher = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::DFA))
            .build(patterns)
            .expect("the phrases are far fewer than the searcher's limit");
        Self {
            causes: file.cause,
            checked_directly: file.checked_directly,
            searcher,
            phrases,
            signs_by_first_term: index.signs_by_first_term,
        }
    }
}

/// The phrases of a term such as `a|b|@name`, where `@name` stands for a list in `[phrases]`.
fn phrases_of<'a>(term: &'a str, lists: &'a BTreeMap<String, Vec<String>>) -> Vec<&'a str> {
    let expand = |choice: &'a str| match choice.strip_prefix('@') {
        Some(name) => lists[name].iter().map(String::as_str).collect(),
        None => vec![choice],
    };
    term.split('|').flat_map(expand).collect()
}

/// What the rules say of one message. It is used again for the next, so that reading a message allocates nothing.
pub struct Reading {
    marks: Vec<Mark>,
    /// The causes of which the message is a sign, in the file's order.
    pub shows: Vec<usize>,
    /// The causes that the message shows to be over.
    pub clears: Vec<usize>,
    ruled_out: Vec<usize>,
    holding_terms: Vec<Term>,
    does_term_hold: Vec<bool>,
}

impl Reading {
    pub fn new() -> Self {
        Self {
            marks: Vec::new(),
            shows: Vec::new(),
            clears: Vec::new(),
            ruled_out: Vec::new(),
            holding_terms: Vec::new(),
            does_term_hold: vec![false; RULES.signs_by_first_term.len()],
        }
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.marks.contains(&mark)
    }

    pub fn read(&mut self, message: &str) {
        let rules = &*RULES;
        self.forget();
        for found in rules.searcher.find_overlapping_iter(message) {
            let phrase = &rules.phrases[found.pattern().as_usize()];
            let is_in_place = !phrase.must_start_message || found.start() == 0;
            if is_in_place && !self.does_term_hold[phrase.term] {
                self.does_term_hold[phrase.term] = true;
                self.holding_terms.push(phrase.term);
            }
        }

        let candidates = self.holding_terms.iter().flat_map(|&term| &rules.signs_by_first_term[term]);
        for sign in candidates.filter(|sign| sign.other_terms.iter().all(|&term| self.does_term_hold[term])) {
            match sign.meaning {
                Meaning::Mark(mark) => self.marks.push(mark),
                Meaning::Shows(cause) => self.shows.push(cause),
                Meaning::RulesOut(cause) => self.ruled_out.push(cause),
                Meaning::Clears(cause) => self.clears.push(cause),
            }
        }
        self.shows.retain(|cause| !self.ruled_out.contains(cause));
        self.shows.sort_unstable();
    }

    fn forget(&mut self) {
        for term in self.holding_terms.drain(..) {
            self.does_term_hold[term] = false;
        }
        self.marks.clear();
        self.shows.clear();
        self.clears.clear();
        self.ruled_out.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::logs::judge;

    #[test]
    fn each_cause_is_found_in_its_example_and_its_remedy_is_filled_in() {
        let mut wrong = Vec::new();
        for cause in &RULES.causes {
            let line = |number: u32| cause.example.replace("POD", &format!("web-{number}")) + "\n";
            let log: String = (0..cause.times.unwrap_or(1)).map(line).collect();
            let findings = judge(log.as_bytes()).unwrap_or_default();
            let is_right = findings.first().is_some_and(|first| {
                let has_own_remedy = first.remedy != cause.code.remedy() && !first.remedy.contains('$');
                let is_confirmed = first.severity == cause.code.severity();
                first.code == cause.code && is_confirmed && has_own_remedy == cause.remedy.is_some()
            });
            if !is_right {
                wrong.push(format!("{}: {:?}", cause.example, findings.first()));
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn a_cause_that_does_not_end_a_run_has_words_of_its_own() {
        for cause in &RULES.causes {
            assert_eq!(cause.says.is_some(), cause.times.is_some(), "{}", cause.example);
        }
    }
}
