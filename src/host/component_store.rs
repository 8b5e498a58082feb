//! The store of components: a directory for each build, which gets its name only once it is whole and verified.

mod staging;

use super::files::{Root, is_absent, open_regular, sync_directory};
use anyhow::{Context, Result};
use nodestrap_core::components::Build;
use nodestrap_core::model::{Sha256, limits, paths};
use serde::{Deserialize, Serialize};
pub use staging::{Staging, seal};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const MANIFEST: &str = ".contents.json";
/// Starts the name of a directory that is being filled or emptied.
const HIDDEN: &str = ".unfinished-";

/// What a build's directory holds. It is written with the programs, so that damage can be told without a network.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Manifest {
    pub programs: BTreeMap<String, Program>,
    /// False if it was stored for another architecture, so that nobody could try its programs.
    pub has_run: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub size: u64,
    pub sha256: String,
}

pub enum Condition {
    Absent,
    /// With what is wrong.
    Damaged(String),
    Whole(Manifest),
}

/// The modification time of every stored program. Any write changes it, so a program that still has it and its size
/// need not be read. It is not zero, which some tools take for "unknown".
fn stamp() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(24 * 60 * 60)
}

/// The builds that have a directory in the store, whole or not.
pub fn builds(root: &Root) -> Result<Vec<Build>> {
    Ok(root.list(paths::STORE)?.iter().filter_map(|path| Build::parse(paths::file_name(path))).collect())
}

pub fn inspect(root: &Root, build: &Build) -> Condition {
    if !root.exists(&build.directory()) {
        return Condition::Absent;
    }
    let bytes = root.bytes(&build.path_of(MANIFEST), &limits::HOST_FILE).ok().flatten();
    let Some(manifest) = bytes.and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok()) else {
        return Condition::Damaged(format!("{} cannot be read", build.path_of(MANIFEST)));
    };
    for (name, program) in &manifest.programs {
        let path = build.path_of(name);
        match is_unchanged(&root.place(&path), program) {
            Ok(true) => {}
            Ok(false) => return Condition::Damaged(format!("{path} was edited")),
            Err(error) if is_absent(&error) => return Condition::Damaged(format!("{path} was removed")),
            Err(error) => return Condition::Damaged(format!("{path} cannot be read: {error}")),
        }
    }
    Condition::Whole(manifest)
}

fn is_unchanged(place: &Path, program: &Program) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(place)?;
    let is_executable = metadata.permissions().mode() & 0o100 != 0;
    if !metadata.is_file() || !is_executable || metadata.len() != program.size {
        return Ok(false);
    }
    if metadata.modified()? == stamp() {
        return Ok(true);
    }
    // Copying a disk image file by file may change the times and nothing else.
    let mut hash = Sha256::default();
    io::copy(&mut open_regular(place)?, &mut hash)?;
    Ok(hash.finish() == program.sha256)
}

/// Gives the programs of a whole build their stamp back, so that they need not be read again. It is only a saving, so
/// a failure is passed over.
pub fn restamp(root: &Root, build: &Build, manifest: &Manifest) {
    for name in manifest.programs.keys() {
        let place = root.place(&build.path_of(name));
        if fs::metadata(&place).and_then(|metadata| metadata.modified()).is_ok_and(|time| time != stamp()) {
            let _ = File::open(&place).and_then(|file| file.set_modified(stamp()));
        }
    }
}

/// Records that the programs of a stored build have now been tried.
pub fn note_trial(root: &Root, build: &Build, manifest: &Manifest) -> io::Result<()> {
    let tried = Manifest { has_run: true, ..manifest.clone() };
    staging::write_manifest(&root.follow(build.directory()), &tried)
}

/// Removes a build. It loses its name first, so that a kill cannot leave half of it under that name.
pub fn remove(root: &Root, build: &Build) -> Result<()> {
    let removed = discard(&root.place(&build.directory())).and_then(|()| sync_directory(&root.follow(paths::STORE)));
    removed.with_context(|| format!("cannot remove {}", build.directory()))
}

/// Removes what killed runs have left in the store. The caller must hold the store's lock. What cannot be removed does
/// no harm, and stays.
pub fn sweep(root: &Root) {
    for directory in unfinished(root) {
        let _ = discard(&directory);
    }
}

/// The directories that some run is filling or emptying, or was when it ended.
pub fn unfinished(root: &Root) -> Vec<PathBuf> {
    let entries = fs::read_dir(root.follow(paths::STORE)).into_iter().flatten().flatten();
    let hidden = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(HIDDEN));
    hidden.map(|entry| entry.path()).collect()
}

/// A new name beside `directory`, for it to have while it is filled or emptied.
fn hidden_beside(directory: &Path) -> PathBuf {
    directory.with_file_name(format!("{HIDDEN}{:016x}", fastrand::u64(..)))
}

/// Removes one of the store's directories with the files in it, and never anything that is mounted on it or below it:
/// nodestrap makes no subdirectories there, and the kernel refuses to rename or to unlink a mount point.
fn discard(directory: &Path) -> io::Result<()> {
    if !fs::symlink_metadata(directory)?.is_dir() {
        return fs::remove_file(directory);
    }
    let entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
    if let Some(subdirectory) = entries.iter().find(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        let name = subdirectory.file_name();
        return Err(io::Error::other(format!("it holds the directory {}, which is not nodestrap's", name.display())));
    }
    let hidden = hidden_beside(directory);
    fs::rename(directory, &hidden)?;
    for entry in entries {
        fs::remove_file(hidden.join(entry.file_name()))?;
    }
    fs::remove_dir(hidden)
}
