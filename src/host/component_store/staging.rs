//! A build's directory while it is being filled, under a hidden name and closed to everyone but its owner.

use super::{MANIFEST, Manifest, discard, hidden_beside, stamp};
use crate::host::files::{Root, Staged, is_absent, sync_directory};
use nodestrap_core::components::Build;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The name of the file that is being downloaded. No program's name starts with a dot.
const DOWNLOAD: &str = ".download";

/// The directory is removed again unless it is committed.
pub struct Staging {
    pub directory: PathBuf,
    target: PathBuf,
}

impl Staging {
    pub fn begin(root: &Root, build: &Build) -> io::Result<Self> {
        let target = root.place(&build.directory());
        let directory = hidden_beside(&target);
        fs::DirBuilder::new().mode(0o700).create(&directory)?;
        Ok(Self { directory, target })
    }

    /// Where to put bytes whose hash is not known yet.
    pub fn download(&self) -> PathBuf {
        self.directory.join(DOWNLOAD)
    }

    /// Waits until the programs are on the disk. This may take long, so it takes no `self` and can run on any thread.
    pub fn sync_programs(directory: &Path, manifest: &Manifest) -> io::Result<()> {
        manifest.programs.keys().try_for_each(|name| File::open(directory.join(name))?.sync_all())
    }

    /// Gives the directory its name, in the place of a damaged one if there is that. Its programs must be synced.
    pub fn commit(self, manifest: &Manifest) -> io::Result<()> {
        write_manifest(&self.directory, manifest)?;
        fs::set_permissions(&self.directory, Permissions::from_mode(0o755))?;
        match discard(&self.target) {
            Err(error) if !is_absent(&error) => return Err(error),
            _ => {}
        }
        fs::rename(&self.directory, &self.target)?;
        sync_directory(self.target.parent().unwrap_or(&self.target))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // After a commit there is nothing under this name. What cannot be removed now is swept by the next run.
        let _ = discard(&self.directory);
    }
}

/// Makes a verified file a stored program. Whatever mode an archive gave it, it is neither set-user-ID nor writable by
/// others.
pub fn seal(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o755))?;
    file.set_modified(stamp())
}

pub(super) fn write_manifest(directory: &Path, manifest: &Manifest) -> io::Result<()> {
    let owner = None;
    Staged::write(&directory.join(MANIFEST), &serde_json::to_vec(manifest)?, 0o644, owner)?.commit()
}
