//! What the facts say of containerd's config, beyond the text of the machine's own files.

use super::key_path::{CONFIG_PATH, DEFAULT_RUNTIME_NAME, MIRRORS, RUNTIMES, SANDBOX, below, entries, text};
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
    /// Whether that file has all the keys that nodestrap gives a new node. The node may have come to rely on them.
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
        self.has_applied_defaults = has_defaults(&main_keys) && has_defaults(&loaded.keys);
    }
}

/// Whether a config in the common form names a sandbox image, its registries, and a default runtime with its driver.
fn has_defaults(keys: &Value) -> bool {
    let driver = below(RUNTIMES, &[text(keys, DEFAULT_RUNTIME_NAME), "options", "SystemdCgroup"]);
    let names_registries = !text(keys, CONFIG_PATH).is_empty() || !entries(keys, MIRRORS).is_empty();
    names_registries && !text(keys, SANDBOX).is_empty() && json::get(keys, &driver).is_boolean()
}
