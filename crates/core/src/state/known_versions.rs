//! The versions that the machine's own kubelet and containerd have told, so that a boot need not run them to ask again.

use crate::model::version::Version;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A smaller file is a script or a launcher, whose answer may change while it does not.
const SMALLEST_PROGRAM_BYTES: u64 = 16 << 20;
/// An image that is built to be reproducible gives every file a time in the first year after 1970, whatever it holds.
const EARLIEST_REAL_TIME_NANOS: i64 = 365 * 24 * 60 * 60 * 1_000_000_000;

/// By the program's name, "kubelet" or "containerd".
pub type KnownVersions = BTreeMap<String, KnownVersion>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownVersion {
    pub version: Version,
    pub file: ProgramFile,
}

/// What tells a program's file from any that has taken its place, without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ProgramFile {
    /// With all links followed.
    pub path: String,
    pub size: u64,
    pub inode: u64,
    /// The inode's change time. Unlike the modification time, no package manager can set it back.
    pub changed_nanos: i64,
}

impl ProgramFile {
    /// Whether this file will tell the same version for as long as it looks the same. `name` is the program that it
    /// stands for; a file of another name, such as snap's launcher, only starts that program.
    pub fn keeps_its_answer(&self, name: &str) -> bool {
        let is_the_program = crate::model::paths::file_name(&self.path).starts_with(name);
        is_the_program && self.size >= SMALLEST_PROGRAM_BYTES && self.changed_nanos >= EARLIEST_REAL_TIME_NANOS
    }
}
