//! What `apply` decides from the state alone, before it has a config or when it cannot get one.

use crate::config::Storage;
use crate::model::finding::Code;
use crate::state::hold::{Hold, Holds};
use crate::state::{Machine, Outcome, State};

/// What to do first in a run on a machine that has been applied before.
#[derive(Debug, Default)]
pub struct Boot {
    /// The holds to place, so that kubelet does not start on files that are not fit for it yet.
    pub holds: Holds,
    /// The instance-store disks to mount again, since mounts do not outlast a boot.
    pub storage: Option<Storage>,
}

/// `here` is this machine as its firmware tells it. `is_live` is false under `--root`, where nothing is mounted.
pub fn on_boot(state: &State, here: &Machine, is_live: bool) -> Boot {
    let mut boot = Boot::default();
    let Some(current) = state.current() else { return boot };
    if current.machine.differs_from(here) {
        boot.holds.insert(Hold::ClonedDisk);
    }
    if current.outcome == Outcome::Held {
        boot.holds.insert(Hold::WarmPool);
    }
    if is_live && let Some(storage) = &current.runtime.storage {
        boot.holds.insert(Hold::Storage);
        boot.storage = Some(storage.clone());
    }
    boot
}

/// Whether this run has mounted the instance-store disks that the config asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disks {
    Unmounted,
    Mounted,
}

/// The holds that are settled once the cloud's metadata has named this machine as `here`.
///
/// If it is the instance that the current generation was made on, the files in place may run and be gone back to,
/// even if the new config is then refused. None is settled while the generation's disks are yet to be mounted.
pub fn settled_holds(state: &State, here: &Machine, disks: Disks) -> Holds {
    let Some(current) = state.current_on(here) else { return Holds::new() };
    if current.machine.instance_id.is_none() || current.outcome == Outcome::Held {
        return Holds::new();
    }
    let awaits_disks = current.runtime.storage.is_some() && disks == Disks::Unmounted;
    if awaits_disks {
        return Holds::new();
    }
    Holds::from([Hold::ClonedDisk, Hold::WarmPool, Hold::Storage, Hold::Unexplained])
}

/// What nodestrap.service does when its first try has not applied a config.
#[derive(Debug)]
pub enum Fallback {
    /// The machine has never been a node, or waits in a warm pool.
    LeaveStopped,
    /// The machine was a node before and still is one. On a cloned disk the hold keeps kubelet from starting anyway.
    StartKubelet,
    /// The same, after mounting the instance-store disks as the current generation had them.
    MountAndStartKubelet(Storage),
}

/// `may_get_config` says that the failure was a passing one, so that a later try may still bring a config.
pub fn without_config(state: &State, here: &Machine, may_get_config: bool) -> Fallback {
    let Some(current) = state.current() else { return Fallback::LeaveStopped };
    if current.outcome == Outcome::Held {
        return Fallback::LeaveStopped;
    }
    match &current.runtime.storage {
        // Disks that came back blank wait for the config, which may lay them out anew. If none is coming, the last
        // layout counts.
        Some(storage) if !may_get_config && !current.machine.differs_from(here) => {
            Fallback::MountAndStartKubelet(storage.clone())
        }
        _ => Fallback::StartKubelet,
    }
}

/// Whether nodestrap.service tries again after this failure. It does not where only a person can remove the cause.
pub fn is_worth_retrying(failure: Code) -> bool {
    let needs_a_person = matches!(
        failure,
        Code::ConfigInvalid
            | Code::RolledBack
            | Code::GenerationRejected
            | Code::StateDamaged
            | Code::StateNewer
            | Code::NodeadmEnabled
            | Code::DrainFailed
            | Code::HashMismatch
            | Code::ComponentUnusable
    );
    !needs_a_person
}
