//! Replaces a file in one step, so that no reader ever sees half of it.

use super::{remove_if_present, sync_directory};
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The hidden name under which a file is written first. systemd and kubelet both pass over names with a leading dot.
pub fn staging_path(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    target.with_file_name(format!(".{name}.nodestrap-new"))
}

/// New contents beside their target, removed again unless they are renamed into place.
pub struct Staged {
    /// None once the contents are on the disk and the file is closed.
    file: Option<File>,
    target: PathBuf,
    renamed: bool,
}

impl Staged {
    /// Writes the contents under the staging name. `owner` is a user ID and a group ID.
    pub fn write(target: &Path, contents: &[u8], mode: u32, owner: Option<(u32, u32)>) -> io::Result<Self> {
        let path = staging_path(target);
        remove_if_present(&path)?;
        // The contents may be secret, so nobody else can open the file until it has its owner and mode.
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        // This exists from here on, so that a failure below removes the file.
        let mut staged = Self { file: None, target: target.into(), renamed: false };
        file.write_all(contents)?;
        if let Some((user, group)) = owner {
            std::os::unix::fs::fchown(&file, Some(user), Some(group))?;
        }
        file.set_permissions(Permissions::from_mode(mode))?;
        staged.file = Some(file);
        Ok(staged)
    }

    /// As `write`, and then waits for the disk and closes the file, so that any number can await their rename.
    pub fn write_synced(target: &Path, contents: &[u8], mode: u32, owner: Option<(u32, u32)>) -> io::Result<Self> {
        let mut staged = Self::write(target, contents, mode, owner)?;
        staged.sync()?;
        staged.file = None;
        Ok(staged)
    }

    /// Waits until the contents are on the disk.
    pub fn sync(&self) -> io::Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_all)
    }

    /// Puts the file in place, without waiting for the disk.
    pub fn rename(mut self) -> io::Result<()> {
        fs::rename(staging_path(&self.target), &self.target)?;
        self.renamed = true;
        Ok(())
    }

    /// Puts the file in place so that it survives a power cut.
    pub fn commit(self) -> io::Result<()> {
        // The parent of a bare file name is the empty path, which cannot be opened.
        let directory = match self.target.parent() {
            Some(parent) if parent != Path::new("") => parent.to_owned(),
            _ => PathBuf::from("."),
        };
        self.sync()?;
        self.rename()?;
        // The rename is a change to the directory, which has to reach the disk too.
        sync_directory(&directory)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.renamed {
            let _ = fs::remove_file(staging_path(&self.target));
        }
    }
}
