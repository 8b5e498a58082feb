//! Keeps what someone else made of a file of nodestrap's, before that is overwritten.

use super::tree;
use crate::host::files::Root;
use crate::report;
use anyhow::Result;
use nodestrap_core::model::finding::Code;
use nodestrap_core::state::{Entries, Entry};

pub const DIRECTORY: &str = "/var/lib/nodestrap/edited";
/// How much of a copy's SHA-256 names its directory, which keeps different edits of one file apart.
const HASH_DIGITS: usize = 12;

/// Reports that someone has made `path` hold `edited`, and copies their version away if it is a file.
pub fn keep(root: &Root, path: &str, edited: &Entry) -> Result<()> {
    let finding = match edited {
        // A removed file leaves no edit to move into the config, so the finding has no remedy.
        Entry::Absent => Code::Drift.found(format!("{path} was removed")).remedy(""),
        Entry::Link { target } => Code::Drift.found(format!("{path} was replaced by a link to {target}")).remedy(""),
        Entry::File { contents, .. } => {
            let copy_path = format!("{DIRECTORY}/{}{path}", &contents.sha256()[..HASH_DIGITS]);
            let copy = Entry::File { contents: contents.clone(), mode: 0o600, owner: None };
            tree::write(root, &Entries::from([(copy_path.clone(), copy)]))?;
            let finding = Code::Drift.found(format!("{path} was edited; a copy is kept at {copy_path}"));
            finding.remedy("If you want that edit, put it into nodestrap's config.")
        }
    };
    report::log(&finding);
    Ok(())
}
