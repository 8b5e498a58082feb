//! Disk space that is held while a change is pending.
//!
//! Image pulls and logs may fill the disk while the units are watched. Committing the change and undoing it both write,
//! so without this space neither might be possible.

use crate::host::files::Root;
use nodestrap_core::model::paths;
use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

/// Room for the partly filled blocks of small files, and for a failure's reason.
const MARGIN: usize = 256 * 1024;

/// A file without a name, so that its space is freed however the process ends.
#[derive(Default)]
pub struct Reserve(Cell<Option<File>>);

impl Reserve {
    /// Holds space for a new state and for the old files, which a state of `state_size` bytes contains.
    ///
    /// It holds none if the disk has too little or the file system cannot, since the change may well end without it.
    pub fn take(root: &Root, state_size: usize) -> Self {
        let allocate = || {
            let directory = root.follow(paths::STATE_DIR);
            let file =
                File::options().write(true).custom_flags(nix::libc::O_TMPFILE).mode(0o600).open(directory).ok()?;
            let size = (2 * state_size + MARGIN).try_into().ok()?;
            nix::fcntl::posix_fallocate(&file, 0, size).ok()?;
            Some(file)
        };
        Self(Cell::new(allocate()))
    }

    /// Frees the space for the writes that follow.
    pub fn release(&self) {
        self.0.set(None);
    }
}
