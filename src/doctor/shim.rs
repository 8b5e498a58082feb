//! Finds a running containerd that would start a shim of another release, as after half an upgrade.

use crate::host::process;
use nodestrap_core::components::SHIM;
use nodestrap_core::diagnose::programs::shim_mismatch;
use nodestrap_core::model::{finding::Finding, version::Version};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::process::Command;

/// Files whose times are this close come from one package or archive.
const SAME_BUILD_WITHIN: Duration = Duration::from_secs(600);

/// `pid` is containerd's. None also if this user may not look at that process.
pub async fn check(pid: u32, limit: Duration) -> Option<Finding> {
    let daemon = PathBuf::from(format!("/proc/{pid}/exe"));
    let directory = fs::read_link(&daemon).ok()?.parent()?.to_owned();
    let shim = search_path(pid)?
        .into_iter()
        .chain([directory.clone()])
        .map(|each| each.join(SHIM))
        .find(|path| path.is_file())?;
    if shim.parent() == Some(&directory) && are_of_one_time(&daemon, &shim) {
        return None;
    }
    let (of_daemon, of_shim) = tokio::join!(version_of(&daemon, "--version", limit), version_of(&shim, "-v", limit));
    shim_mismatch(of_daemon?, &shim.to_string_lossy(), of_shim?)
}

/// The directories of a process's PATH, in which containerd looks for a shim before it looks beside itself.
fn search_path(pid: u32) -> Option<Vec<PathBuf>> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let path = environment.split(|&byte| byte == 0).find_map(|variable| variable.strip_prefix(b"PATH="));
    Some(
        std::env::split_paths(std::ffi::OsStr::from_bytes(path.unwrap_or_default()))
            .filter(|each| each.is_absolute())
            .collect(),
    )
}

fn are_of_one_time(first: &Path, second: &Path) -> bool {
    let time_of = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    let Some((first, second)) = time_of(first).zip(time_of(second)) else { return false };
    first.duration_since(second).unwrap_or_else(|earlier| earlier.duration()) < SAME_BUILD_WITHIN
}

async fn version_of(program: &Path, flag: &str, limit: Duration) -> Option<Version> {
    Version::find(&process::run(Command::new(program).arg(flag), limit).await.ok()?)
}
