//! What the model finds, and where each value that has a part in it came from.

use std::fmt;

/// What gave a field its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    /// The config file or drop-in at this path.
    File(String),
    /// A flag, named without its dashes, and the file or config key in which it is written.
    Flag {
        name: String,
        origin: String,
    },
}

/// A value that has a part in a problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Such as `authorization.mode`. It is empty where the file or the flag as a whole is meant.
    pub field: String,
    pub origin: Origin,
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = &self.field;
        match &self.origin {
            Origin::Default => write!(formatter, "{field} has kubelet's default"),
            Origin::File(place) | Origin::Flag { origin: place, .. } if field.is_empty() => formatter.write_str(place),
            Origin::File(path) => write!(formatter, "{path}: {field}"),
            Origin::Flag { name, origin } => write!(formatter, "{origin}: --{name}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `--config` names a file that is not there.
    MissingFile,
    /// kubelet cannot decode a config file or a drop-in.
    BadFile,
    /// An older kubelet had the flag, and this one does not.
    RemovedFlag,
    /// kubelet cannot parse its command line for another reason.
    BadFlag,
    /// The merged settings break one of kubelet's rules.
    Rule,
    /// A file that an earlier kubelet left does not fit the settings.
    Checkpoint,
    /// kubelet starts, or may start, but perhaps not as meant.
    Warning,
}

/// A reason for kubelet to exit, or a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub kind: Kind,
    /// What is wrong and what to do, without the places.
    pub reason: String,
    pub sources: Vec<Source>,
}

impl Problem {
    /// A problem with a file or a flag as a whole.
    pub(super) fn of(origin: Origin, kind: Kind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), sources: vec![Source { field: String::new(), origin }] }
    }

    pub fn is_fatal(&self) -> bool {
        self.kind != Kind::Warning
    }

    /// The whole message: a place, the reason, and then the other places.
    ///
    /// `rename` may give other words for a source, such as the config key behind a planned file. The message starts
    /// with the first source that it renames, or else with the first that is not a default.
    pub fn describe(&self, rename: impl Fn(&Source) -> Option<String>) -> String {
        let first_renamed = self.sources.iter().position(|source| rename(source).is_some());
        let first_set = self.sources.iter().position(|source| source.origin != Origin::Default);
        let leading = first_renamed.or(first_set);

        let mut message = self.reason.clone();
        for (index, source) in self.sources.iter().enumerate() {
            let place = rename(source).unwrap_or_else(|| source.to_string());
            message = if Some(index) == leading {
                format!("{place}: {message}")
            } else if source.origin == Origin::Default {
                format!("{message}; {place}")
            } else {
                format!("{message}; see also {place}")
            };
        }
        message
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.describe(|_| None))
    }
}
