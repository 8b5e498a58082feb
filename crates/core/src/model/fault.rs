//! Mistakes in the user's input, collected so that one run can report them all.

use super::error::describe;
use super::secret::Secrets;
use std::fmt;

/// The most faults that are kept. An input with more is not worth reading to its end.
pub const MOST_FAULTS: usize = 100;

/// Where in the user's input something stands. It is shown as `config.toml:3`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// What messages call the source, such as a file's path.
    pub source: String,
    /// The line's number, from 1. A value from the command line has none.
    pub line: Option<usize>,
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}", self.source),
            None => formatter.write_str(&self.source),
        }
    }
}

/// One mistake in the user's input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The whole message, which names the place and the key itself.
    pub message: String,
    pub place: Option<Place>,
    /// The config key that is wrong, written as `a.b[0].c`.
    pub key: Option<String>,
}

impl Fault {
    /// A fault at a place, whose message starts with that place.
    pub fn at(place: Place, why: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {why}"), place: Some(place), key: None }
    }

    /// The same fault, as one of this config key.
    pub fn of_key(self, key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..self }
    }

    fn source(&self) -> Option<&str> {
        self.place.as_ref().map(|place| place.source.as_str())
    }

    /// The fault as an error that ends in exit status 2.
    pub fn into_error(self) -> anyhow::Error {
        Faults { list: vec![self], has_more: false }.into()
    }
}

/// The faults found so far, each once. As an error it is bad input, and its text holds them all.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    list: Vec<Fault>,
    has_more: bool,
}

impl Faults {
    /// The value of a check that passed. The error of one that failed is kept, so that the caller can go on.
    pub fn check<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    /// Keeps an error as a fault, or as several if it holds several.
    pub fn add(&mut self, error: anyhow::Error) {
        match Self::within(&error) {
            Some(faults) => self.append(&faults),
            None => self.push(Fault { message: describe(&error), place: None, key: None }),
        }
    }

    /// The faults among an error's causes, if it has a list of them. The context around that goes before each.
    pub fn within(error: &anyhow::Error) -> Option<Self> {
        let mut context = String::new();
        for cause in error.chain() {
            if let Some(faults) = cause.downcast_ref::<Self>() {
                let mut faults = faults.clone();
                for fault in &mut faults.list {
                    fault.message.insert_str(0, &context);
                }
                return Some(faults);
            }
            context += &format!("{cause}: ");
        }
        None
    }

    pub fn push(&mut self, fault: Fault) {
        if self.list.contains(&fault) {
            return;
        }
        if self.list.len() < MOST_FAULTS {
            self.list.push(fault);
        } else {
            self.has_more = true;
        }
    }

    pub fn append(&mut self, other: &Self) {
        self.has_more |= other.has_more;
        for fault in &other.list {
            self.push(fault.clone());
        }
    }

    pub fn retain(&mut self, keep: impl FnMut(&Fault) -> bool) {
        self.list.retain(keep);
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Fault> {
        self.list.iter_mut()
    }

    pub fn list(&self) -> &[Fault] {
        &self.list
    }

    /// The faults by source and line. Sources keep the order in which their first faults were found.
    pub fn in_reading_order(&self) -> Vec<&Fault> {
        let rank_of_source = |fault: &Fault| self.list.iter().position(|first| first.source() == fault.source());
        let mut ordered: Vec<&Fault> = self.list.iter().collect();
        ordered.sort_by_key(|fault| (rank_of_source(fault), fault.place.as_ref().and_then(|place| place.line)));
        ordered
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Whether faults beyond [`MOST_FAULTS`] were found and left out.
    pub fn has_more(&self) -> bool {
        self.has_more
    }

    /// Takes these secrets out of every message.
    pub fn mask(&mut self, secrets: &Secrets) {
        for fault in &mut self.list {
            fault.message = secrets.redact(&fault.message);
        }
    }

    /// One error that holds all the faults, if there are any.
    pub fn into_result(self) -> anyhow::Result<()> {
        if self.is_empty() { Ok(()) } else { Err(self.into()) }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages: Vec<&str> = self.list.iter().map(|fault| fault.message.as_str()).collect();
        formatter.write_str(&messages.join(". Also, "))
    }
}

impl std::error::Error for Faults {}
