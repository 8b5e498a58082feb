//! What the facts say of containerd's config, beyond the text of the machine's own files.

use super::key_path::{CONFIG_PATH, DEFAULT_RUNTIME_NAME, MIRRORS, RUNTIMES, SANDBOX, below, entries, text};
use super::loader::File;
use super::{Disk, load_as, schema};
use crate::model::version::Version;
use crate::model::{json, paths};
use crate::unit::service::Files;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Observed {
    /// Files that the config names, and that were looked for and do not exist.
    pub missing_files: BTreeSet<String>,
    /// Whether pods run with the systemd cgroup driver under the config.toml that nodestrap has written, if it has.
    pub applied_systemd_cgroup: Option<bool>,
    /// Whether that file puts in force all the keys that nodestrap gives a new node. The node may have come to rely on them.
    pub has_applied_defaults: bool,
}

impl Observed {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes note of containerd's files as they are on disk, with a config.toml that nodestrap has written.
    pub fn note_applied(&mut self, files: &Files, version: Option<Version>) {
        // Files that someone has broken since tell nothing, and must not keep `apply` from mending them.
        let Ok(loaded) = load_as(&Disk::whole(files), paths::CONTAINERD_CONFIG, version) else { return };
        let Some(main) = loaded.files.first() else { return };
        self.applied_systemd_cgroup = Some(loaded.settings().systemd_cgroup);

        let main_keys = schema::common_form(&main.keys, loaded.release);
        let holds = |key: &Vec<&str>| {
            let written = json::get(&main_keys, key);
            !written.is_null() && *written != "" && written == json::get(&loaded.keys, key)
        };
        let is_own = |file: &File| files.get(&file.path).is_some_and(|text| text.starts_with(paths::HEADER));
        let has_own_import = loaded.files.iter().skip(1).any(is_own);
        self.has_applied_defaults = !has_own_import && default_keys(&main_keys).iter().all(holds);
    }
}

/// The keys that a new node gets, for a config in the common form.
fn default_keys(keys: &Value) -> Vec<Vec<&str>> {
    let runtime = below(RUNTIMES, &[text(keys, DEFAULT_RUNTIME_NAME)]);
    let registries = if entries(keys, MIRRORS).is_empty() { CONFIG_PATH } else { MIRRORS };
    vec![
        SANDBOX.to_vec(),
        registries.to_vec(),
        DEFAULT_RUNTIME_NAME.to_vec(),
        below(&runtime, &["runtime_type"]),
        below(&runtime, &["options", "SystemdCgroup"]),
    ]
}
