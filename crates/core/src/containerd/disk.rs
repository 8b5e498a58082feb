//! The files that containerd would find on a machine.

use super::Observed;
use crate::unit::service::Files;
use std::collections::{BTreeMap, BTreeSet};

/// The texts of files by their paths.
#[derive(Clone)]
pub struct Disk<'a> {
    texts: BTreeMap<&'a str, &'a str>,
    /// The files that are known not to exist. None if that holds for every file without a text.
    missing: Option<&'a BTreeSet<String>>,
}

impl<'a> Disk<'a> {
    /// A disk that has these files and no others.
    pub fn whole(files: &'a Files) -> Self {
        Self { texts: files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect(), missing: None }
    }

    /// The disk as far as the facts tell. They lack a file that this user may not read, and recorded ones lack a file
    /// that nothing named when they were recorded. Such a file is not taken to be missing.
    pub fn observed(files: &'a Files, observed: &'a Observed) -> Self {
        Self { missing: Some(&observed.missing_files), ..Self::whole(files) }
    }

    /// This disk once a file has been written to it.
    pub fn with(mut self, path: &'a str, text: &'a str) -> Self {
        self.texts.insert(path, text);
        self
    }

    pub fn text(&self, path: &str) -> Option<&'a str> {
        self.texts.get(path).copied()
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> {
        self.texts.keys().copied()
    }

    /// Whether a file is known not to exist.
    pub fn lacks(&self, path: &str) -> bool {
        self.text(path).is_none() && self.missing.is_none_or(|missing| missing.contains(path))
    }
}
