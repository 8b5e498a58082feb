//! What one path holds: nothing, a file or a link.

use super::Contents;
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
            Self::File { contents, .. } => Some(contents.bytes()),
            _ => None,
        }
    }

    pub fn mode(&self) -> Option<u32> {
        match self {
            Self::File { mode, .. } => Some(*mode),
            _ => None,
        }
    }

    pub fn owner(&self) -> Option<(u32, u32)> {
        match self {
            Self::File { owner, .. } => *owner,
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
