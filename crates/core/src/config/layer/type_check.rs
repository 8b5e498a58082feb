//! Checks a layer against the config's keys, and puts what does not fit into the user's words.

use super::typed_reader::{Cause, Misfit, Reader};
use super::{Layer, check_size};
use crate::config::{keys, nodeconfig};
use crate::model::error::nearest;
use crate::model::fault::Fault;
use crate::model::secret;
use anyhow::Result;
use serde::Deserialize;

impl Layer {
    /// Notes each unknown key and each value of the wrong type in `faults` and `refused_keys`. It fails only if there
    /// are more of them than are worth listing, or if the layer is past a limit.
    pub fn checked(mut self) -> Result<Self> {
        // Reading spells out the whole key of every value. TOML is bounded as it is parsed, but a NodeConfig is not.
        if self.is_nodeconfig {
            check_size(&self.source, [&self.value])?;
        }
        // serde stops at the first misfit, so the layer is read again without that key until the rest fits.
        while let Some(misfit) = self.first_misfit() {
            let key = misfit.key.unwrap_or_default();
            if !self.is_missing_because_refused(&key, &misfit.cause) {
                let fault = self.fault(&key, &misfit.cause);
                self.faults.push(fault);
            }
            let is_new = self.refused_keys.insert(key);
            if self.faults.has_more() || !is_new {
                return Err(self.faults.into());
            }
        }
        Ok(self)
    }

    fn first_misfit(&self) -> Option<Misfit> {
        let reader = Reader { key: String::new(), value: &self.value, skipped: &self.refused_keys };
        keys::Config::deserialize(reader).err()
    }

    /// Whether the table at `key` lacks an entry that may be one which was refused, as when its name is misspelt.
    fn is_missing_because_refused(&self, key: &str, cause: &Cause) -> bool {
        let entries_start = format!("{key}.");
        matches!(cause, Cause::MissingKey(_)) && self.refused_keys.iter().any(|other| other.starts_with(&entries_start))
    }

    fn fault(&self, key: &str, cause: &Cause) -> Fault {
        let shown_key = if self.is_nodeconfig { nodeconfig::with_field(key) } else { key.to_owned() };
        let why = match cause {
            Cause::UnknownKey { name, known } => {
                let near = nearest(name, known.iter().copied()).unwrap_or_default();
                format!("unknown key `{shown_key}`; the nearest known key is `{near}`")
            }
            _ => format!("{shown_key}: {}", secret::redact(&cause.to_string())),
        };
        Fault::at(self.place(key), why).of_key(key)
    }
}
