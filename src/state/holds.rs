//! The one place that writes the hold file, which keeps kubelet from starting for as long as it lists a reason.

use crate::host::files::{Root, remove_if_present};
use anyhow::Result;
use nodestrap_core::model::{limits, paths};
use nodestrap_core::state::hold::{self, Hold, Holds};

/// The reasons that hold kubelet. There are none if it may start.
pub fn in_force(root: &Root) -> Result<Holds> {
    Ok(match root.bytes(paths::HOLD, &limits::HOST_FILE)? {
        Some(bytes) => hold::parse(&String::from_utf8_lossy(&bytes)),
        None => Holds::new(),
    })
}

/// Adds reasons to those that hold kubelet.
pub fn place(root: &Root, reasons: impl IntoIterator<Item = Hold>) -> Result<()> {
    update(root, |mut holds| {
        holds.extend(reasons);
        holds
    })
}

/// Takes reasons away. kubelet stays held while any other remains.
pub fn lift(root: &Root, reasons: impl IntoIterator<Item = Hold>) -> Result<()> {
    update(root, |mut holds| {
        for reason in reasons {
            holds.remove(&reason);
        }
        holds
    })
}

/// Replaces the reasons in force with what `change` makes of them.
pub fn update(root: &Root, change: impl FnOnce(Holds) -> Holds) -> Result<()> {
    let before = in_force(root)?;
    let after = change(before.clone());
    if after == before {
        return Ok(());
    }
    if after.is_empty() {
        return Ok(remove_if_present(&root.place(paths::HOLD))?);
    }
    root.publish(paths::HOLD, hold::render(&after).as_bytes())
}

#[test]
fn kubelet_is_held_until_the_last_reason_is_lifted() {
    let scratch = tempfile::tempdir().unwrap();
    let root = Root(Some(scratch.path().into()));
    place(&root, [Hold::ClonedDisk, Hold::Storage]).unwrap();
    lift(&root, [Hold::Storage]).unwrap();
    assert_eq!(root.value(paths::HOLD).unwrap(), "cloned-disk");
    lift(&root, [Hold::ClonedDisk]).unwrap();
    assert!(!root.exists(paths::HOLD));
}
