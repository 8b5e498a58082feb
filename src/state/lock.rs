//! The lock that lets only one nodestrap change the node at a time. It is an `flock` on the state's directory.

use super::tree::write_failure;
use crate::host::files::{self, Root};
use anyhow::{Context, Result};
use nodestrap_core::model::{finding::Code, paths};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const RETRY_EVERY: Duration = Duration::from_millis(50);

/// The lock is held until this is dropped, or the process ends in any way.
pub struct Lock {
    _directory: File,
}

impl Lock {
    /// Waits up to `limit` for the lock. `on_wait` is called once if another process has it.
    pub async fn take(root: &Root, limit: Duration, on_wait: impl FnOnce()) -> Result<Self> {
        let deadline = Instant::now() + limit;
        let mut on_wait = Some(on_wait);
        loop {
            let directory = open_directory(root).map_err(|error| write_failure(paths::STATE_DIR, error))?;
            match directory.try_lock() {
                // `reset` has removed the directory since it was opened, so a lock on it would keep nobody out.
                Ok(()) if directory.metadata()?.nlink() == 0 => continue,
                Ok(()) => return Ok(Self { _directory: directory }),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the state"),
                Err(TryLockError::WouldBlock) => {}
            }
            if Instant::now() >= deadline {
                let summary = format!("another nodestrap has held the lock on {} for {limit:?}", paths::STATE_DIR);
                return Err(Code::LockBusy.found(summary).into());
            }
            if let Some(on_wait) = on_wait.take() {
                on_wait();
            }
            sleep(RETRY_EVERY).await;
        }
    }
}

/// Whether another process has the lock, and so is changing the node.
pub fn is_being_changed(root: &Root) -> bool {
    let Ok(directory) = files::open_directory(&root.follow(paths::STATE_DIR)) else { return false };
    matches!(directory.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// Opens the state's directory, making it if need be. Only its owner may enter it, since the state holds keys.
pub fn open_directory(root: &Root) -> std::io::Result<File> {
    let path = root.follow(paths::STATE_DIR);
    if !path.exists() {
        let parent = path.parent().unwrap_or(&path);
        fs::DirBuilder::new().recursive(true).mode(0o755).create(parent)?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        files::sync_directory(parent)?;
    }
    let directory = files::open_directory(&path)?;
    let is_open_to_others = directory.metadata()?.permissions().mode() & 0o077 != 0;
    if is_open_to_others {
        directory.set_permissions(fs::Permissions::from_mode(0o700))?;
    }
    Ok(directory)
}
