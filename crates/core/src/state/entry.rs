//! What one path holds: nothing, a file or a link.

use crate::model::{sha256, text};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What each of some paths holds.
pub type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Entry {
    Absent,
    File {
        contents: Contents,
        mode: u32,
        /// The user ID and the group ID. Without them, the file belongs to whoever writes it.
        owner: Option<(u32, u32)>,
    },
    Link {
        target: String,
    },
}

impl Entry {
    pub fn contents(&self) -> Option<&[u8]> {
        match self {
            Self::File { contents, .. } => Some(&contents.0),
            _ => None,
        }
    }

    pub fn mode(&self) -> Option<u32> {
        match self {
            Self::File { mode, .. } => Some(*mode),
            _ => None,
        }
    }

    /// Whether `actual`, read from the disk, is what this entry asks for. A file that names no owner accepts any.
    pub fn is_met_by(&self, actual: &Self) -> bool {
        match self {
            Self::File { owner: None, .. } => self.contents() == actual.contents() && self.mode() == actual.mode(),
            _ => self == actual,
        }
    }
}

/// A file's bytes. They are stored with their hash, so that damage to the state is noticed before they are put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredContents", into = "StoredContents")]
pub struct Contents(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
struct StoredContents {
    base64: String,
    sha256: String,
}

impl From<Contents> for StoredContents {
    fn from(contents: Contents) -> Self {
        Self { base64: text::base64(&contents.0), sha256: sha256(&contents.0) }
    }
}

impl TryFrom<StoredContents> for Contents {
    type Error = &'static str;

    fn try_from(stored: StoredContents) -> Result<Self, Self::Error> {
        match text::unbase64(stored.base64.as_bytes()) {
            Some(bytes) if sha256(&bytes) == stored.sha256 => Ok(Self(bytes)),
            _ => Err("a saved file does not match its hash"),
        }
    }
}
