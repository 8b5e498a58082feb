//! The state as the bytes of its file. Formats 1 and 2 are read, and format 2 is written.
//!
//! The two differ in where a file's bytes lie: format 1 has them in each entry, and format 2 once, in `contents`.

use super::contents::{Contents, StoredContents, Table};
use super::{Entry, FILE, FORMAT, Machine, State};
use crate::model::finding::Code;
use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

impl State {
    /// Reads the bytes of the state file. The error holds the finding `state-damaged` or `state-newer`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        #[derive(Deserialize)]
        struct Saved {
            #[serde(default)]
            contents: Vec<Contents>,
        }

        // The format is read alone first, since a newer one may not parse as ours and is not damage.
        let Header { format } = read_part(bytes)?;
        if format > FORMAT {
            let summary = format!("{FILE} has format {format}, which is newer than this nodestrap's {FORMAT}");
            return Err(Code::StateNewer.found(summary).into());
        }
        let mut state: Self = read_part(bytes)?;
        if state.current.is_some() && state.current().is_none() {
            return Err(damaged("its current generation is missing"));
        }

        let Saved { contents: saved } = read_part(bytes)?;
        let mut table = Table::default();
        for contents in &saved {
            table.add(contents);
        }
        for contents in state.all_contents() {
            table.add(contents);
            if !table.fill(contents) {
                return Err(damaged("a saved file is missing"));
            }
        }
        state.format = FORMAT;
        Ok(state)
    }

    /// The bytes of the state file. It holds the contents that some entry names, and no others.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Whole {
            #[serde(flatten)]
            state: State,
            contents: Vec<StoredContents>,
        }

        let mut state = Self { format: FORMAT, ..self.clone() };
        let mut table = Table::default();
        for contents in state.all_contents() {
            table.add(contents);
        }
        Ok(serde_json::to_vec(&Whole { state, contents: table.into_stored() })?)
    }

    /// The contents of every file entry in the state. A field that holds entries must be listed here, or their bytes
    /// are not stored.
    fn all_contents(&mut self) -> impl Iterator<Item = &mut Contents> {
        let mut entries: Vec<&mut Entry> = self.originals.values_mut().collect();
        for generation in &mut self.generations {
            entries.extend(generation.files.values_mut().map(|file| &mut file.entry));
            entries.extend(generation.set_aside.values_mut());
            entries.extend(generation.checkpoints.values_mut());
        }
        for credentials in &mut self.older_credentials {
            entries.extend(credentials.files.values_mut());
        }
        if let Some(pending) = &mut self.pending {
            entries.extend(pending.before.values_mut());
            entries.extend(pending.written.iter_mut().flat_map(|written| written.values_mut()));
        }
        entries.into_iter().filter_map(|entry| match entry {
            Entry::File { contents, .. } => Some(contents),
            Entry::Absent | Entry::Link { .. } => None,
        })
    }
}

/// Reads those fields of the state file that `Part` has.
fn read_part<Part: DeserializeOwned>(bytes: &[u8]) -> Result<Part> {
    serde_json::from_slice(bytes).map_err(|why| damaged(&why.to_string()))
}

fn damaged(why: &str) -> anyhow::Error {
    Code::StateDamaged.found(format!("{FILE} is damaged: {why}")).into()
}

/// Whether the bytes of a state file that does not parse still name machines, and `machine` is none of them.
pub fn names_only_other_machines(bytes: &[u8], machine: &Machine) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let leading_machine = |json: &str| serde_json::Deserializer::from_str(json).into_iter().next()?.ok();
    let named: Vec<Machine> = text.split("\"machine\":").skip(1).filter_map(leading_machine).collect();
    !named.is_empty() && named.iter().all(|other| other.differs_from(machine))
}
