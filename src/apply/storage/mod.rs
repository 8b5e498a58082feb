//! Mounts instance-store disks, and moves kubelet's and containerd's directories onto them.
//!
//! These disks come back blank after a stop and start, so every decision rests on what is on them now.

mod disks;
mod raid;

use crate::host::systemd::{Job, Systemd};
use crate::host::{files::Root, process};
use crate::report;
use anyhow::{Context, Result, bail};
use nix::mount::{MsFlags, mount};
use nodestrap_core::config::{Bind, Storage, Strategy};
use nodestrap_core::model::{finding::Code, paths};
use std::{fs, os::unix::fs::MetadataExt, path::Path, time::Duration};
use tokio::process::Command;

const FILE_SYSTEM_LABEL: &str = "nodestrap";
/// How long a disk tool may take.
const TOOL_TIMEOUT: Duration = Duration::from_secs(600);
const STOP_TIMEOUT: Duration = Duration::from_secs(90);

/// A directory that moves onto an array.
struct MovedDirectory {
    /// Its name in `storage.disabled-mounts`.
    name: Bind,
    path: &'static str,
    /// The units that must stop first, since they would go on writing to the directory that a mount hides.
    writers: &'static [&'static str],
}

const NODE_UNITS: &[&str] = &[paths::KUBELET, paths::CONTAINERD];
const MOVED_DIRECTORIES: [MovedDirectory; 4] = [
    MovedDirectory { name: Bind::Kubelet, path: paths::KUBELET_DATA, writers: NODE_UNITS },
    MovedDirectory { name: Bind::Containerd, path: "/var/lib/containerd", writers: NODE_UNITS },
    MovedDirectory { name: Bind::PodLogs, path: "/var/log/pods", writers: NODE_UNITS },
    MovedDirectory { name: Bind::Soci, path: paths::SOCI_DATA, writers: &[paths::SOCI] },
];

/// Whether there are instance-store disks and all are blank, as after a stop and start.
pub async fn are_disks_blank() -> bool {
    let disks = disks::find().await.unwrap_or_default();
    let checks = futures_util::future::join_all(disks.iter().map(|disk| disks::require_blank(disk))).await;
    !disks.is_empty() && checks.iter().all(Result::is_ok)
}

/// Lays the disks out as `storage` says, and leaves alone what is done already. Returns whether it mounted anything.
pub async fn prepare(storage: &Storage, systemd: &Systemd) -> Result<bool> {
    let prepared = lay_out(storage, systemd).await;
    prepared
        .map_err(|error| Code::StorageFailed.found(format!("instance storage: {}", report::describe(&error))).into())
}

async fn lay_out(storage: &Storage, systemd: &Systemd) -> Result<bool> {
    let disks = disks::find().await?;
    if disks.is_empty() {
        return Ok(false);
    }
    let mount_path = storage.mount_path.trim_end_matches('/');
    let raid_level = match storage.strategy {
        Some(Strategy::Raid0) => "0",
        Some(Strategy::Raid10) if disks.len() < 4 => {
            bail!("RAID 10 needs 4 disks, and this instance has {}; use raid0", disks.len())
        }
        Some(Strategy::Raid10) => "10",
        Some(Strategy::Mount) | None => return mount_each(&disks, mount_path).await,
    };

    let array_directory = format!("{mount_path}/0");
    let mut has_mounted = false;
    if !is_mount_point(&array_directory) {
        let array = raid::find_or_make(&disks, raid_level).await?;
        has_mounted = format_and_mount(&array, &array_directory).await?;
    }
    raid::warn_of_other_level(&disks, raid_level)?;
    for MovedDirectory { name, path: directory, writers } in MOVED_DIRECTORIES {
        if storage.disabled_mounts.contains(&name) || is_mount_point(directory) {
            continue;
        }
        if name == Bind::Soci && !systemd.state(paths::SOCI).await?.is_loaded() {
            continue;
        }
        stop_units(systemd, writers).await?;
        move_onto_array(directory, &format!("{array_directory}/{}", paths::file_name(directory))).await?;
        has_mounted = true;
    }
    Ok(has_mounted)
}

/// Mounts each disk by itself, at 1, 2 and so on below `mount_path`. Returns whether any was not mounted before.
async fn mount_each(disks: &[String], mount_path: &str) -> Result<bool> {
    // All disks are checked before the first is formatted, so that a refusal changes nothing.
    for disk in disks {
        if !disks::is_xfs(disk).await? {
            disks::require_blank(disk).await?;
        }
    }
    let mut has_mounted = false;
    for (disk, number) in disks.iter().zip(1..) {
        has_mounted |= format_and_mount(disk, &format!("{mount_path}/{number}")).await?;
    }
    Ok(has_mounted)
}

/// Mounts a device, after formatting it if it is blank. Returns whether it was not mounted before.
async fn format_and_mount(device: &str, directory: &str) -> Result<bool> {
    if is_mount_point(directory) {
        return Ok(false);
    }
    if !disks::is_xfs(device).await? {
        let found = disks::probe(device).await?;
        anyhow::ensure!(found.is_empty(), "{device} holds data, and is never formatted");
        // Quietly (-q), without discarding the device's blocks first (-K), and with a label (-L).
        run_tool("mkfs.xfs", &["-q", "-K", "-L", FILE_SYSTEM_LABEL, device]).await?;
    }
    fs::create_dir_all(directory)?;
    mount(Some(device), directory, Some("xfs"), MsFlags::MS_NOATIME, None::<&str>)
        .with_context(|| format!("cannot mount {device} on {directory}"))?;
    Ok(true)
}

/// Stops those of these units that run, in this order.
async fn stop_units(systemd: &Systemd, units: &[&str]) -> Result<()> {
    for unit in units {
        // Stopping an inactive unit would cancel the start job that it may have queued at boot.
        let state = systemd.state(unit).await?;
        if !state.is_inactive() {
            systemd.run(Job::Stop, unit, STOP_TIMEOUT).await?;
        }
    }
    Ok(())
}

/// Copies a directory to `on_array` unless a copy is there already, and mounts the copy over it.
async fn move_onto_array(directory: &str, on_array: &str) -> Result<()> {
    fs::create_dir_all(directory)?;
    let mount_table = Root::default().value("/proc/self/mounts").unwrap_or_default();
    // In each line of the table, the mount point follows a space.
    let has_mounts_below = mount_table.contains(&format!(" {directory}/"));
    if has_mounts_below {
        tracing::warn!(
            "running pods have volumes below {directory}, which moves to the array; drain or reboot this node"
        );
    }
    if !Path::new(on_array).exists() {
        // The copy gets its name only when it is whole, so one that was cut short is made again.
        let partial = format!("{on_array}.partial");
        let _ = fs::remove_dir_all(&partial);
        run_tool("cp", &["--archive", "--one-file-system", "--no-target-directory", directory, &partial]).await?;
        nix::unistd::syncfs(fs::File::open(&partial)?)?;
        fs::rename(partial, on_array)?;
    }
    mount(Some(on_array), directory, None::<&str>, MsFlags::MS_BIND, None::<&str>)
        .with_context(|| format!("cannot mount {on_array} on {directory}"))
}

/// Whether a directory is on another device than its parent.
fn is_mount_point(path: &str) -> bool {
    let device_of = |path: &str| fs::metadata(path).map(|metadata| metadata.dev()).ok();
    let device = device_of(path);
    device.is_some() && device != device_of(paths::parent(path))
}

async fn run_tool(program: &str, arguments: &[&str]) -> Result<String> {
    process::run(Command::new(program).args(arguments), TOOL_TIMEOUT).await
}
