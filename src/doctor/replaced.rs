//! Finds a kubelet or containerd whose program has been replaced on disk while it runs.

use crate::host::{process, systemd::Systemd};
use anyhow::Result;
use nodestrap_core::apply::restarts::ReplacedProgram;
use nodestrap_core::model::{paths, version::Version};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use tokio::process::Command;

const BLOCK_BYTES: usize = 1 << 16;

/// The replaced programs, as far as this user may see them. Only these are run, for up to `limit`, for their versions.
pub async fn find(systemd: &Systemd, limit: Duration) -> Result<Vec<ReplacedProgram>> {
    let (containerd, kubelet) =
        tokio::try_join!(of_unit(systemd, paths::CONTAINERD, limit), of_unit(systemd, paths::KUBELET, limit))?;
    Ok(containerd.into_iter().chain(kubelet).collect())
}

async fn of_unit(systemd: &Systemd, unit: &'static str, limit: Duration) -> Result<Option<ReplacedProgram>> {
    let pid = systemd.state(unit).await?.pid;
    let Some(path) = started_as(pid) else { return Ok(None) };
    // The unit's process may be a shell or a container engine, whose upgrade is no reason for a restart.
    if !paths::file_name(&path).contains(unit.trim_end_matches(".service")) {
        return Ok(None);
    }
    // The kernel keeps a running program readable at the first of these. The second starts from the process's own root.
    let running = format!("/proc/{pid}/exe");
    let on_disk = format!("/proc/{pid}/root{path}");
    if !differ(&running, &on_disk).unwrap_or(false) {
        return Ok(None);
    }
    let (running, on_disk) = tokio::join!(version_of(&running, limit), version_of(&on_disk, limit));
    Ok(Some(ReplacedProgram { unit, path, running, on_disk }))
}

/// The path by which a process was started. Unlike its `exe`, that has no link resolved, which may since lead elsewhere.
fn started_as(pid: u32) -> Option<String> {
    let command_line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let first_word = String::from_utf8_lossy(command_line.split(|&byte| byte == 0).next()?);
    if first_word.starts_with('/') {
        return Some(first_word.into_owned());
    }
    let program = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    Some(program.to_str()?.trim_end_matches(" (deleted)").to_owned())
}

/// Whether two files have different contents. Installing the same package again makes a new file with the same ones.
fn differ(first: &str, second: &str) -> io::Result<bool> {
    let first_metadata = fs::metadata(first)?;
    let second_metadata = fs::metadata(second)?;
    if first_metadata.dev() == second_metadata.dev() && first_metadata.ino() == second_metadata.ino() {
        return Ok(false);
    }
    if first_metadata.len() != second_metadata.len() {
        return Ok(true);
    }

    let mut first_reader = BufReader::with_capacity(BLOCK_BYTES, File::open(first)?);
    let mut second_file = File::open(second)?;
    let mut buffer = vec![0; BLOCK_BYTES];
    loop {
        let first_block = first_reader.fill_buf()?;
        let length = first_block.len();
        if length == 0 {
            return Ok(false);
        }
        second_file.read_exact(&mut buffer[..length])?;
        if first_block != &buffer[..length] {
            return Ok(true);
        }
        first_reader.consume(length);
    }
}

async fn version_of(program: &str, limit: Duration) -> Option<Version> {
    let output = process::run(Command::new(program).arg("--version"), limit).await.ok()?;
    Version::find(&output)
}

#[test]
fn only_other_contents_make_another_program() {
    let scratch = tempfile::tempdir().unwrap();
    let file_with = |name: &str, last_bytes: &[u8]| {
        let path = scratch.path().join(name);
        fs::write(&path, [&vec![7; BLOCK_BYTES * 2][..], last_bytes].concat()).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let running = file_with("running", b"1");
    assert!(!differ(&running, &running).unwrap());
    assert!(!differ(&running, &file_with("installed-again", b"1")).unwrap());
    assert!(differ(&running, &file_with("of-the-same-size", b"2")).unwrap());
    assert!(differ(&running, &file_with("longer", b"11")).unwrap());
}
