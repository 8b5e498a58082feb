//! Whether systemd must read its unit files again before a change can take effect.
//!
//! A reload runs every generator and reads every unit, which would be the longest step before a new node's kubelet starts.

use super::changes::Changes;
use crate::model::paths;
use crate::state::Entry;

/// Starts the paths of unit files, and those of systemd's own settings, such as `system.conf.d`.
const SYSTEMD_PREFIX: &str = "/etc/systemd/system";
/// The units that nodestrap writes where the machine has none, each with its file.
const OWN_UNITS: [(&str, &str); 2] =
    [(paths::CONTAINERD, paths::CONTAINERD_UNIT), (paths::KUBELET, paths::KUBELET_UNIT)];

#[derive(Debug, PartialEq)]
pub enum Reload {
    Unneeded,
    /// systemd may hold an older form of something that containerd or kubelet starts with.
    BeforeStart,
    /// Only these units matter to the start, and they are new. systemd reads a new unit when it is first asked for it, so
    /// the reload, which the boot target still needs, can wait until kubelet runs.
    AfterStartOf(Vec<&'static str>),
}

impl Reload {
    pub fn of(changes: &Changes) -> Self {
        let of_systemd: Vec<_> = changes.list.iter().filter(|change| change.path.starts_with(SYSTEMD_PREFIX)).collect();
        if of_systemd.is_empty() {
            return Self::Unneeded;
        }
        let is_created =
            |file: &str| of_systemd.iter().any(|change| change.path == file && change.before == Entry::Absent);
        let new_units: Vec<&str> =
            OWN_UNITS.into_iter().filter(|(_, file)| is_created(file)).map(|(unit, _)| unit).collect();

        let boot_drop_in = paths::drop_in(paths::BOOT_TARGET);
        let can_wait = |path: &str| path == boot_drop_in || new_units.iter().any(|unit| is_file_of(unit, path));
        if of_systemd.iter().all(|change| can_wait(&change.path)) {
            Self::AfterStartOf(new_units)
        } else {
            Self::BeforeStart
        }
    }
}

/// Whether a path is that of the unit's own file, or of one of its drop-ins.
fn is_file_of(unit: &str, path: &str) -> bool {
    let unit_file = format!("{SYSTEMD_PREFIX}/{unit}");
    path == unit_file || paths::parent(path) == format!("{unit_file}.d")
}
