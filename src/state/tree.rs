//! Reads what a path holds, and makes paths hold something else so that it survives a power cut.

use crate::host::files::{Root, Staged, is_absent, remove_if_present, require_regular, staging_path, sync_directory};
use anyhow::{Context, Result};
use nodestrap_core::model::{finding::Code, limits, paths};
use nodestrap_core::state::{Contents, Entries, Entry};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// The part of a file's mode that chmod sets.
const PERMISSION_BITS: u32 = 0o7777;

/// What a path holds. A link at its end is not followed.
///
/// A file among the CNI plugins reads as empty. It is someone else's program, which is never compared, saved or replaced.
pub fn read(root: &Root, path: &str) -> Result<Entry> {
    if paths::parent(path) == paths::CNI_PLUGINS
        && root.place(path).symlink_metadata().is_ok_and(|found| !found.is_symlink())
    {
        return Ok(Entry::File { contents: Contents::new(""), mode: 0o755, owner: None });
    }
    read_place(&root.place(path)).with_context(|| format!("cannot read {path}"))
}

fn read_place(place: &Path) -> Result<Entry> {
    let metadata = match fs::symlink_metadata(place) {
        Err(error) if is_absent(&error) => return Ok(Entry::Absent),
        metadata => metadata?,
    };
    if metadata.is_symlink() {
        let target = fs::read_link(place)?.to_string_lossy().into_owned();
        return Ok(Entry::Link { target });
    }
    if !metadata.is_file() {
        let refusal = require_regular(metadata.file_type()).err();
        let why = refusal.map_or("it is a device, where a regular file should be".into(), |error| error.to_string());
        return Err(Code::WriteFailed.found(why).into());
    }
    let contents = Contents::new(limits::HOST_FILE.read(File::open(place)?)?);
    Ok(Entry::File { contents, mode: metadata.mode() & PERMISSION_BITS, owner: Some((metadata.uid(), metadata.gid())) })
}

/// The finding for a failed write, which tells a full or read-only disk from other causes.
pub fn write_failure(path: &str, error: io::Error) -> anyhow::Error {
    let code = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::ReadOnlyFilesystem | ErrorKind::QuotaExceeded => Code::DiskFull,
        _ => Code::WriteFailed,
    };
    code.found(format!("cannot write {path}: {error}")).into()
}

/// The directories above these paths that do not exist yet.
pub fn missing_directories<'a>(root: &Root, paths: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let mut missing = BTreeSet::new();
    for path in paths {
        let mut directory = paths::parent(path);
        while !root.exists(directory) {
            missing.insert(directory.to_owned());
            // A `--root` that does not exist yet is missing too.
            if directory == "/" {
                break;
            }
            directory = paths::parent(directory);
        }
    }
    missing
}

/// Removes those of these directories that are empty, the deepest first.
pub fn remove_empty(root: &Root, directories: &BTreeSet<String>) {
    // A directory sorts before those below it, so the reverse order has the deepest first.
    for directory in directories.iter().rev().filter(|directory| *directory != "/") {
        // This fails for a directory that still holds something, which is meant to stay.
        let _ = fs::remove_dir(root.place(directory));
    }
}

/// Makes each path hold its entry, durably.
pub fn write(root: &Root, entries: &Entries) -> Result<()> {
    let made_directories = make_directories(root, entries)?;
    write_files(root, entries)?;
    for (path, entry) in entries {
        link_or_remove(&root.place(path), entry).map_err(|error| write_failure(path, error))?;
    }

    // A new name is on the disk only once the directory that holds it has been synced.
    let changed_paths = entries.keys().chain(&made_directories);
    let parents: BTreeSet<&str> = changed_paths.map(|path| paths::parent(path)).collect();
    for directory in parents.into_iter().filter(|directory| root.follow(directory).is_dir()) {
        sync_directory(&root.follow(directory)).map_err(|error| write_failure(directory, error))?;
    }
    Ok(())
}

/// Makes the directories that the entries need, and returns them.
fn make_directories(root: &Root, entries: &Entries) -> Result<BTreeSet<String>> {
    let present = entries.iter().filter(|(_, entry)| **entry != Entry::Absent);
    let directories = missing_directories(root, present.map(|(path, _)| path.as_str()));
    directories.iter().try_for_each(|directory| make_directory(root, directory))?;
    Ok(directories)
}

/// Makes these directories so that they survive a power cut.
pub fn make_synced(root: &Root, directories: &BTreeSet<String>) -> Result<()> {
    for directory in directories {
        make_directory(root, directory)?;
        sync_directory(&root.follow(paths::parent(directory))).map_err(|error| write_failure(directory, error))?;
    }
    Ok(())
}

fn make_directory(root: &Root, directory: &str) -> Result<()> {
    let place = root.follow(directory);
    // The mode is set in a step of its own, so that the caller's umask does not change it.
    let made = fs::create_dir_all(&place).and_then(|()| fs::set_permissions(&place, PermissionsExt::from_mode(0o755)));
    made.map_err(|error| write_failure(directory, error))
}

/// Writes the regular files. All are on the disk under hidden names before the first is renamed into place, so a full
/// disk is met while nothing has changed.
fn write_files(root: &Root, entries: &Entries) -> Result<()> {
    let mut staged = Vec::new();
    for (path, entry) in entries {
        if let Entry::File { contents, mode, owner } = entry {
            let file = Staged::write_synced(&root.place(path), contents.bytes(), *mode, *owner);
            staged.push((path, file.map_err(|error| write_failure(path, error))?));
        }
    }
    for (path, file) in staged {
        file.rename().map_err(|error| write_failure(path, error))?;
    }
    Ok(())
}

/// Carries out an entry that is not a regular file, and clears a hidden file that a killed run left beside the path.
fn link_or_remove(place: &Path, entry: &Entry) -> io::Result<()> {
    let hidden = staging_path(place);
    remove_if_present(&hidden)?;
    match entry {
        Entry::Absent => remove_if_present(place),
        Entry::Link { target } => {
            std::os::unix::fs::symlink(target, &hidden)?;
            fs::rename(&hidden, place)
        }
        Entry::File { .. } => Ok(()),
    }
}
