//! nodestrap's own files on the node: the state, its lock, the hold on kubelet and the last verdict.

pub mod changes;
pub mod edited;
pub mod holds;
mod lock;
mod reserve;
pub mod store;
pub mod tree;

pub use lock::open_directory;

use crate::facts::host;
use crate::host::files::{Root, Staged, is_denied, sync_directory};
use anyhow::Result;
pub use lock::is_being_changed;
use nodestrap_core::apply::{proposal::Moment, verdict::Verdict};
use nodestrap_core::model::{json, limits, paths};
use nodestrap_core::state::{FILE, Machine, State};

/// The stored state, or an empty one if nothing has been applied.
pub fn load(root: &Root) -> Result<State> {
    match root.bytes(FILE, &limits::STATE)? {
        Some(bytes) => State::parse(&bytes),
        None => Ok(State::empty()),
    }
}

/// As `load`, for a command that only looks: none if this user may not read the state.
pub fn peek(root: &Root) -> Result<Option<State>> {
    match load(root) {
        Err(error) if is_denied(&error) => Ok(None),
        state => state.map(Some),
    }
}

/// Whether no run is changing the node, and none has left a change unfinished.
pub fn is_at_rest(root: &Root) -> bool {
    !is_being_changed(root) && load(root).is_ok_and(|state| state.pending.is_none())
}

/// Replaces the stored state in one step, and returns its size. Until `sync`, a power cut may bring the old one back.
fn replace(root: &Root, state: &State) -> Result<usize> {
    let bytes = state.to_bytes()?;
    anyhow::ensure!(bytes.len() <= limits::STATE.bytes, "the state would be {}", limits::STATE.message());
    // The state holds keys, so only its owner may read it.
    let staged = Staged::write_synced(&root.place(FILE), &bytes, 0o600, None);
    staged.and_then(Staged::rename).map_err(|error| tree::write_failure(FILE, error))?;
    Ok(bytes.len())
}

/// Waits until the replacement or the removal of the stored state is on the disk.
fn sync(root: &Root) -> Result<()> {
    sync_directory(&root.follow(paths::STATE_DIR)).map_err(|error| tree::write_failure(FILE, error))
}

/// This machine as its firmware tells it, which takes no network.
pub fn this_machine(root: &Root) -> Machine {
    Machine { instance_id: crate::cloud::firmware_instance_id(root), dmi_uuid: host::dmi_uuid(root) }
}

/// The time and the boot, for a new generation.
pub fn now(root: &Root) -> Moment {
    Moment { time: jiff::Timestamp::now(), boot_id: host::boot_id(root) }
}

/// Publishes a verdict for `status` and for other programs.
pub fn store_verdict(root: &Root, verdict: &Verdict) -> Result<()> {
    let text = json::pretty(&serde_json::json!(verdict));
    root.publish(paths::STATUS, text.as_bytes())
}

/// The last verdict, unless it cannot be read or is from an earlier boot.
pub fn load_verdict(root: &Root) -> Option<Verdict> {
    let bytes = root.bytes(paths::STATUS, &limits::HOST_FILE).ok()??;
    let verdict: Verdict = serde_json::from_slice(&bytes).ok()?;
    (verdict.boot_id == host::boot_id(root)).then_some(verdict)
}
