//! Reads what a path holds, and makes paths hold something else.

use super::state::Entries;
use crate::host::files::{Root, Staged, is_absent, remove_if_present, staging_path};
use nodestrap_core::model::{finding::Code, limits, paths, sha256, text};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Entry {
    Absent,
    /// Without an owner, it belongs to whoever writes it.
    File {
        contents: Contents,
        mode: u32,
        owner: Option<(u32, u32)>,
    },
    Link {
        target: String,
    },
}

/// Bytes that are stored with their hash, so that damage is noticed before they are put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Contents(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
struct Stored {
    base64: String,
    sha256: String,
}

impl From<Contents> for Stored {
    fn from(contents: Contents) -> Self {
        Self { base64: text::base64(&contents.0), sha256: sha256(&contents.0) }
    }
}

impl TryFrom<Stored> for Contents {
    type Error = &'static str;
    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        let bytes = text::unbase64(stored.base64.as_bytes()).filter(|bytes| sha256(bytes) == stored.sha256);
        bytes.map(Self).ok_or("a saved file does not match its hash")
    }
}

impl Entry {
    pub fn read(root: &Root, path: &str) -> Result<Self> {
        let place = root.place(path);
        let read = || match fs::symlink_metadata(&place) {
            Err(error) if is_absent(&error) => Ok(Self::Absent),
            Err(error) => Err(error.into()),
            Ok(metadata) if metadata.is_symlink() => {
                Ok(Self::Link { target: fs::read_link(&place)?.to_string_lossy().into_owned() })
            }
            Ok(metadata) if metadata.is_file() => Ok(Self::File {
                contents: Contents(limits::HOST_FILE.read(File::open(&place)?)?),
                mode: metadata.mode() & 0o7777,
                owner: Some((metadata.uid(), metadata.gid())),
            }),
            Ok(_) => anyhow::bail!(
                Code::WriteFailed.found("it is a directory or a special file, where a regular file should be")
            ),
        };
        read().with_context(|| format!("cannot read {path}"))
    }

    pub fn contents(&self) -> Option<&[u8]> {
        if let Self::File { contents, .. } = self { Some(&contents.0) } else { None }
    }

    pub fn mode(&self) -> Option<u32> {
        if let Self::File { mode, .. } = self { Some(*mode) } else { None }
    }

    /// Whether what is on the disk is what this asks for.
    pub fn is_met_by(&self, actual: &Self) -> bool {
        match self {
            Self::File { owner: None, .. } => (self.contents(), self.mode()) == (actual.contents(), actual.mode()),
            _ => self == actual,
        }
    }
}

pub fn write_failure(path: &str, error: io::Error) -> anyhow::Error {
    let is_disk =
        matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::ReadOnlyFilesystem | ErrorKind::QuotaExceeded);
    let code = if is_disk { Code::DiskFull } else { Code::WriteFailed };
    code.found(format!("cannot write {path}: {error}")).into()
}

/// The directories above these paths that do not exist yet.
pub fn missing_directories<'a>(root: &Root, paths: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let above = |path| {
        std::iter::successors(Some(paths::parent(path)), |&directory| {
            (directory != "/").then(|| paths::parent(directory))
        })
    };
    paths
        .into_iter()
        .flat_map(|path| above(path).take_while(|directory| !root.exists(directory)))
        .map(Into::into)
        .collect()
}

/// Removes those of these directories that are empty, and returns the others.
pub fn remove_empty(root: &Root, directories: &BTreeSet<String>) -> BTreeSet<String> {
    let stays = |directory: &&String| {
        *directory != "/" && fs::remove_dir(root.place(directory)).is_err_and(|error| !is_absent(&error))
    };
    directories.iter().rev().filter(stays).cloned().collect()
}

/// Makes each path hold its entry, durably. All contents are on the disk before the first of them is renamed into
/// place, so a full disk is met while nothing has changed.
pub fn write(root: &Root, entries: &Entries) -> Result<()> {
    let failed = |path: &str| {
        let path = path.to_owned();
        move |error| write_failure(&path, error)
    };
    let present = entries.iter().filter(|(_, entry)| **entry != Entry::Absent).map(|(path, _)| path.as_str());
    let made = missing_directories(root, present);
    for directory in &made {
        let place = root.follow(directory);
        fs::create_dir_all(&place)
            .and_then(|()| fs::set_permissions(&place, fs::Permissions::from_mode(0o755)))
            .map_err(failed(directory))?;
    }
    let mut staged = Vec::new();
    for (path, entry) in entries {
        if let Entry::File { contents, mode, owner } = entry {
            staged.push((path, Staged::write(&root.place(path), &contents.0, *mode, *owner).map_err(failed(path))?));
        }
    }
    staged.iter().try_for_each(|(path, file)| file.sync().map_err(failed(path)))?;
    staged.into_iter().try_for_each(|(path, file)| file.rename().map_err(failed(path)))?;
    for (path, entry) in entries {
        let (place, beside) = (root.place(path), staging_path(&root.place(path)));
        let change = || match entry {
            Entry::Absent => remove_if_present(&place),
            Entry::Link { target } => {
                std::os::unix::fs::symlink(target, &beside).and_then(|()| fs::rename(&beside, &place))
            }
            Entry::File { .. } => Ok(()),
        };
        remove_if_present(&beside).and_then(|()| change()).map_err(failed(path))?;
    }
    let touched: BTreeSet<&str> = entries
        .keys()
        .chain(&made)
        .map(|path| paths::parent(path))
        .filter(|directory| root.exists(directory))
        .collect();
    touched.into_iter().try_for_each(|directory| {
        File::open(root.follow(directory)).and_then(|file| file.sync_all()).map_err(failed(directory))
    })
}
