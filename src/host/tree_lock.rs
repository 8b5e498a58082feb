//! The lock that lets only one nodestrap at a time replace a user's own files, or change the store of components.
//!
//! For a user's files it is an `flock` on the top directory of each file system that holds one of them. So two
//! runs meet however their paths overlap, any number of files takes only a few descriptors, and no lock file is left
//! among them.

use anyhow::{Context, Result};
use nodestrap_core::model::finding::Code;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const RETRY_EVERY: Duration = Duration::from_millis(50);

/// The lock is held until this is dropped, or the process ends in any way.
pub struct TreeLock {
    _directories: Vec<File>,
}

impl TreeLock {
    /// Waits up to `limit` for the lock on these files, whose paths must be absolute and free of links.
    pub async fn take(files: &[PathBuf], limit: Duration) -> Result<Self> {
        let deadline = Instant::now() + limit;
        let parents: BTreeSet<&Path> = files.iter().filter_map(|file| file.parent()).collect();
        // Every run locks in the order of this map, so that no two can wait for each other. A directory is known by its
        // device and inode, since a second lock through another path would wait for the first.
        let tops: BTreeMap<(u64, u64), File> = parents.into_iter().filter_map(open_top_directory).collect();
        for directory in tops.values() {
            wait_for(directory, deadline, limit).await?;
        }
        Ok(Self { _directories: tops.into_values().collect() })
    }

    /// Waits up to `limit` for a lock on one directory that is nodestrap's own, and so overlaps with no other.
    pub async fn on_directory(path: &Path, limit: Duration) -> Result<Self> {
        let directory =
            super::files::open_directory(path).with_context(|| format!("cannot open {}", path.display()))?;
        wait_for(&directory, Instant::now() + limit, limit).await?;
        Ok(Self { _directories: vec![directory] })
    }
}

/// The highest directory at or above this one that is on the same file system and can be opened, with its device and
/// inode.
fn open_top_directory(directory: &Path) -> Option<((u64, u64), File)> {
    let device = directory.metadata().ok()?.dev();
    let is_on_device = |ancestor: &&Path| ancestor.metadata().is_ok_and(|metadata| metadata.dev() == device);
    let upwards: Vec<&Path> = directory.ancestors().take_while(is_on_device).collect();
    let top = upwards.into_iter().rev().find_map(|ancestor| File::open(ancestor).ok())?;
    let inode = top.metadata().ok()?.ino();
    Some(((device, inode), top))
}

async fn wait_for(directory: &File, deadline: Instant, limit: Duration) -> Result<()> {
    let mut has_said_so = false;
    loop {
        match directory.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the files"),
            Err(TryLockError::WouldBlock) => {}
        }
        if Instant::now() >= deadline {
            let summary = format!("another nodestrap has been replacing files on this file system for {limit:?}");
            return Err(Code::LockBusy.found(summary).into());
        }
        if !has_said_so {
            tracing::info!("waiting for another nodestrap that is replacing files");
            has_said_so = true;
        }
        sleep(RETRY_EVERY).await;
    }
}
