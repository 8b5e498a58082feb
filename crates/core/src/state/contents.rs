//! A file's bytes, which are known by their hash so that equal ones can be kept once, in memory and in the state file.

use crate::model::{sha256, text};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A file's bytes. A clone shares them.
///
/// Only the hash is serialized. The bytes go into the state file's [`Table`], and come back from it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "StoredContents", into = "StoredContents")]
pub struct Contents {
    sha256: String,
    /// None only while a state file is being read, until [`Table::fill`] has looked the hash up.
    bytes: Option<Arc<Vec<u8>>>,
}

impl Contents {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self { sha256: sha256(&bytes), bytes: Some(Arc::new(bytes)) }
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.as_deref().map_or(&[], Vec::as_slice)
    }

    /// The SHA-256 of the bytes, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }
}

impl PartialEq for Contents {
    fn eq(&self, other: &Self) -> bool {
        self.sha256 == other.sha256
    }
}

impl std::fmt::Debug for Contents {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        String::from_utf8_lossy(self.bytes()).fmt(formatter)
    }
}

/// Contents in the state file. The bytes are there in the table, and in each entry of format 1.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredContents {
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
    sha256: String,
}

impl From<Contents> for StoredContents {
    fn from(contents: Contents) -> Self {
        Self { base64: None, sha256: contents.sha256 }
    }
}

impl TryFrom<StoredContents> for Contents {
    type Error = &'static str;

    /// The hash is checked, so that damage to the state is noticed before the bytes are put back.
    fn try_from(stored: StoredContents) -> Result<Self, Self::Error> {
        let Some(base64) = stored.base64 else { return Ok(Self { sha256: stored.sha256, bytes: None }) };
        match text::unbase64(base64.as_bytes()).map(Self::new) {
            Some(contents) if contents.sha256 == stored.sha256 => Ok(contents),
            _ => Err("a saved file does not match its hash"),
        }
    }
}

/// One copy of each of the different contents that a state holds, by hash.
#[derive(Default)]
pub(super) struct Table(BTreeMap<String, Arc<Vec<u8>>>);

impl Table {
    pub fn add(&mut self, contents: &Contents) {
        if let Some(bytes) = &contents.bytes {
            self.0.entry(contents.sha256.clone()).or_insert_with(|| Arc::clone(bytes));
        }
    }

    /// Gives `contents` the table's copy of its bytes. Returns whether the table has one.
    pub fn fill(&self, contents: &mut Contents) -> bool {
        contents.bytes = self.0.get(&contents.sha256).cloned();
        contents.bytes.is_some()
    }

    pub fn into_stored(self) -> Vec<StoredContents> {
        let with_bytes =
            |(sha256, bytes): (String, Arc<Vec<u8>>)| StoredContents { base64: Some(text::base64(&bytes)), sha256 };
        self.0.into_iter().map(with_bytes).collect()
    }
}
