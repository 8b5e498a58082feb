//! Starts a build's programs once, before anything relies on them.

use super::install::store_failure;
use crate::host::component_store::{self, Manifest};
use crate::host::{files::Root, process};
use crate::{facts, report};
use anyhow::Result;
use futures_util::future::join_all;
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use nodestrap_core::components::Wanted;
use nodestrap_core::components::fitness::{self, HEADER_BYTES, Trial};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;
use tokio::process::Command;

/// Several programs may start at once, on a machine that is also unpacking others.
const TRIAL_LIMIT: Duration = Duration::from_secs(120);
const BUSY_RETRIES: u32 = 20;
const BUSY_PAUSE: Duration = Duration::from_millis(50);

/// Whether this machine can be expected to run the build. It cannot while it fills a `--root` for another architecture.
pub fn is_possible(wanted: &Wanted) -> bool {
    wanted.arch == facts::host::arch()
}

/// Fails if the programs in `directory` cannot work on this machine.
pub async fn run(directory: &Path, wanted: &Wanted, manifest: &Manifest) -> Result<()> {
    if !is_possible(wanted) {
        return Ok(());
    }
    let programs = fitness::trials(wanted.build.component, manifest.programs.keys().map(String::as_str));
    let trials = join_all(programs.iter().map(async |(name, flag)| start(&directory.join(name), flag).await)).await;
    for ((name, _), trial) in programs.iter().zip(&trials) {
        fitness::judge(&wanted.build, name, trial, &wanted.arch)?;
    }
    Ok(())
}

/// As `run`, for a build that is in the store. Its programs are started only if they never have been.
pub async fn of_stored(root: &Root, wanted: &Wanted, manifest: &Manifest) -> Result<()> {
    if !is_possible(wanted) {
        return Ok(());
    }
    let directory = root.follow(wanted.build.directory());
    // The store may have been filled while an image was built, with other mount options than it has now.
    let is_forbidden = |name: &String| access(&directory.join(name), AccessFlags::X_OK) == Err(Errno::EACCES);
    if manifest.programs.keys().take(1).any(is_forbidden) {
        return Err(fitness::noexec(&wanted.build).into());
    }
    if !manifest.has_run {
        run(&directory, wanted, manifest).await?;
        component_store::note_trial(root, &wanted.build, manifest).map_err(store_failure)?;
    }
    Ok(())
}

async fn start(program: &Path, flag: &str) -> Trial {
    let mut retries = 0;
    loop {
        let error = match process::output(Command::new(program).arg(flag), TRIAL_LIMIT).await {
            Ok(ended) => {
                let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
                return Trial::Ended { is_success: ended.status.success(), status: ended.status.to_string(), output };
            }
            Err(error) => error,
        };
        let errno = error.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error).map(Errno::from_raw);
        match errno {
            // A child that was started while the file was being written holds it open for a moment.
            Some(Errno::ETXTBSY) if retries < BUSY_RETRIES => retries += 1,
            Some(Errno::ENOEXEC) => return Trial::UnknownFormat { built_for: fitness::built_for(&header_of(program)) },
            Some(Errno::EACCES) => return Trial::Forbidden,
            Some(Errno::ENOENT) => return Trial::NoLoader,
            _ => return Trial::Failed(report::describe(&error)),
        }
        tokio::time::sleep(BUSY_PAUSE).await;
    }
}

/// The start of a file, or as much of it as can be read.
fn header_of(program: &Path) -> Vec<u8> {
    let mut header = Vec::new();
    let _ = File::open(program).and_then(|file| file.take(HEADER_BYTES as u64).read_to_end(&mut header));
    header
}
