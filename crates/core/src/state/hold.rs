//! The reasons for which kubelet is kept from starting.
//!
//! kubelet's drop-in has a condition that fails while the hold file exists. The file lists the reasons, one to a line,
//! and goes only with the last of them, so that settling one reason cannot start a kubelet that another still holds.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// The disk comes from another machine, and kubelet would join with that machine's credentials.
    ClonedDisk,
    /// The instance waits in a warm pool, and must not join until it enters service.
    WarmPool,
    /// The instance-store disks that kubelet's directories belong on are not mounted yet.
    Storage,
    /// A change is being undone, so the files are part old and part new.
    Undoing,
    /// The reason is not on record: the first release's hold file is empty, and a pending change notes only that
    /// kubelet was held.
    Unexplained,
}

impl Hold {
    const ALL: [Self; 5] = [Self::ClonedDisk, Self::WarmPool, Self::Storage, Self::Undoing, Self::Unexplained];

    fn name(self) -> &'static str {
        match self {
            Self::ClonedDisk => "cloned-disk",
            Self::WarmPool => "warm-pool",
            Self::Storage => "storage",
            Self::Undoing => "undoing",
            Self::Unexplained => "unexplained",
        }
    }
}

pub type Holds = BTreeSet<Hold>;

/// The reasons in a hold file that exists. There is at least one, whatever the file says, since it does hold kubelet.
pub fn parse(text: &str) -> Holds {
    let reason = |line: &str| Hold::ALL.into_iter().find(|hold| hold.name() == line).unwrap_or(Hold::Unexplained);
    let mut holds: Holds = text.lines().map(reason).collect();
    if holds.is_empty() {
        holds.insert(Hold::Unexplained);
    }
    holds
}

/// The text of the hold file.
pub fn render(holds: &Holds) -> String {
    holds.iter().map(|hold| format!("{}\n", hold.name())).collect()
}

/// The holds that remain once a plan for this machine has been written whole, on disks that are mounted.
pub fn after_writing(mut holds: Holds, is_in_warm_pool: bool) -> Holds {
    if is_in_warm_pool {
        holds.insert(Hold::WarmPool);
    }
    holds.retain(|hold| match hold {
        Hold::WarmPool => is_in_warm_pool,
        Hold::ClonedDisk | Hold::Storage | Hold::Undoing | Hold::Unexplained => false,
    });
    holds
}
