//! Instance-store disks. They come back blank after a stop and start, so every decision rests on what is on them now.

use crate::host::systemd::{Job, Systemd};
use crate::clients::{files::Root, process};
use nodestrap_core::config::{Bind, Storage, Strategy};
use nodestrap_core::model::{error::describe, finding::Code, paths};
use anyhow::{Context, Result, bail};
use nix::mount::{MsFlags, mount};
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io::Read, os::unix::fs::MetadataExt, path::Path, time::Duration};
use tokio::process::Command;

const ARRAY_NAME: &str = "kubernetes";

const LABEL: &str = "nodestrap";
const LIMIT: Duration = Duration::from_secs(600);
const BINDS: [(Bind, &str); 3] =
    [(Bind::Kubelet, paths::KUBELET_DATA), (Bind::Containerd, "/var/lib/containerd"), (Bind::PodLogs, "/var/log/pods")];

/// Whether there are disks and all are blank, as after a stop and start.
pub async fn is_blank() -> bool {
    let disks = disks().await.unwrap_or_default();
    futures_util::future::join_all(disks.iter().map(|disk| require_blank(disk))).await.iter().all(Result::is_ok)
        && !disks.is_empty()
}

/// Returns whether anything was newly mounted.
pub async fn prepare(storage: &Storage, systemd: &Systemd) -> Result<bool> {
    prepare_disks(storage, systemd)
        .await
        .map_err(|error| Code::StorageFailed.found(format!("instance storage: {}", describe(&error))).into())
}

async fn run(program: &str, arguments: &[&str]) -> Result<String> {
    process::run(Command::new(program).args(arguments), LIMIT).await
}

async fn disks() -> Result<Vec<String>> {
    // At boot a disk's link may not be there yet. Without udevadm there is nothing to wait for.
    let _ = run("udevadm", &["settle", "--timeout=30"]).await;
    let links = Root::default()
        .list("/dev/disk/by-id")?
        .into_iter()
        .filter(|link| link.contains("NVMe_Instance_Storage_") && !link.contains("-part"));
    // A disk has several links. Their names hold its serial number, which unlike its device name is stable.
    let mut seen = BTreeSet::new();
    Ok(links
        .filter_map(|link| fs::canonicalize(link).ok()?.into_os_string().into_string().ok())
        .filter(|disk| seen.insert(disk.clone()))
        .collect())
}

/// What blkid finds on a device; empty only if it is blank.
async fn probe(device: &str) -> Result<BTreeMap<String, String>> {
    let output = process::output(Command::new("blkid").args(["--probe", "--output", "export", device]), LIMIT).await?;
    if !matches!(output.status.code(), Some(0 | 2)) {
        bail!("blkid cannot tell what is on {device}: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text
        .lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(key, _)| matches!(*key, "TYPE" | "PTTYPE" | "LABEL" | "UUID"))
        .map(|(key, value)| (key.into(), value.into()))
        .collect())
}

/// Refuses a disk that holds anything: a known signature, or raw data of a kind that blkid does not know.
async fn require_blank(disk: &str) -> Result<()> {
    if let Some(kind) = probe(disk).await?.into_iter().find(|(key, _)| key.ends_with("TYPE")) {
        bail!("{disk} holds data ({}), and is never formatted", kind.1);
    }
    let mut start = vec![0; 1 << 20];
    fs::File::open(disk)?.read_exact(&mut start).with_context(|| format!("cannot read {disk}"))?;
    anyhow::ensure!(
        start.iter().all(|&byte| byte == start[0]),
        "{disk} holds data of an unknown kind, and is never formatted"
    );
    Ok(())
}

async fn is_xfs(device: &str) -> Result<bool> {
    Ok(probe(device).await?.get("TYPE").is_some_and(|kind| kind == "xfs"))
}

fn is_mount_point(path: &str) -> bool {
    let device = |path: &str| fs::metadata(path).map(|metadata| metadata.dev()).ok();
    device(path).is_some_and(|own| Some(own) != device(paths::parent(path)))
}

async fn prepare_disks(storage: &Storage, systemd: &Systemd) -> Result<bool> {
    let (disks, base) = (disks().await?, storage.mount_path.trim_end_matches('/'));
    let level = match storage.strategy {
        _ if disks.is_empty() => return Ok(false),
        Some(Strategy::Raid0) => "0",
        Some(Strategy::Raid10) if disks.len() < 4 => {
            bail!("RAID 10 needs 4 disks, and this instance has {}; use raid0", disks.len())
        }
        Some(Strategy::Raid10) => "10",
        _ => {
            // All are looked at before the first is formatted.
            for disk in &disks {
                if !is_xfs(disk).await? {
                    require_blank(disk).await?;
                }
            }
            let mut mounted = false;
            for (disk, number) in disks.iter().zip(1..) {
                mounted |= mount_device(disk, &format!("{base}/{number}")).await?;
            }
            return Ok(mounted);
        }
    };
    let top = format!("{base}/0");
    let mut mounted = !is_mount_point(&top) && mount_device(&array(&disks, level).await?, &top).await?;
    let root = Root::default();
    let holders = root.list(&format!("/sys/block/{}/holders", paths::file_name(&disks[0])))?;
    if let Some(other) = holders
        .first()
        .and_then(|array| root.value(&format!("{array}/md/level")))
        .filter(|found| *found != format!("raid{level}"))
    {
        tracing::warn!(
            "the array stays {other}, as it holds data; it becomes raid{level} once the disks are blank, after a stop and start"
        );
    }
    for (_, directory) in
        BINDS.iter().filter(|(bind, directory)| !storage.disabled_mounts.contains(bind) && !is_mount_point(directory))
    {
        // A running unit would go on writing beneath the mount. One that only waits to start keeps its job.
        for unit in [paths::KUBELET, paths::CONTAINERD] {
            if systemd.state(unit).await?.active != "inactive" {
                systemd.run(Job::Stop, unit, Duration::from_secs(90)).await?;
            }
        }
        bind(directory, &format!("{top}/{}", paths::file_name(directory))).await?;
        mounted = true;
    }
    Ok(mounted)
}

/// The array's device: the running one, else assembled from the disks, else made on blank ones.
async fn array(disks: &[String], level: &str) -> Result<String> {
    let (device, mut members) = (format!("/dev/md/{ARRAY_NAME}"), 0);
    for disk in disks {
        let found = probe(disk).await?;
        let is_ours = found.get("LABEL").is_some_and(|label| label.rsplit(':').next() == Some(ARRAY_NAME));
        members += usize::from(is_ours && found.get("TYPE").is_some_and(|kind| kind == "linux_raid_member"));
    }
    let disk_names = disks.iter().map(String::as_str);
    if members == disks.len() {
        // udev may have assembled it already, under any name.
        if let Some(holder) =
            Root::default().list(&format!("/sys/block/{}/holders", paths::file_name(&disks[0])))?.first()
        {
            return Ok(format!("/dev/{}", paths::file_name(holder)));
        }
        run("mdadm", &["--assemble", "--config=none", &device].into_iter().chain(disk_names).collect::<Vec<_>>())
            .await?;
        return Ok(device);
    }
    for disk in disks {
        require_blank(disk).await?;
    }
    tracing::info!("making a RAID {level} array of {}", disks.join(", "));
    let (level, count) = (format!("--level={level}"), format!("--raid-devices={}", disks.len()));
    let create = [
        "--create",
        &device,
        "--config=none",
        "--run",
        "--force",
        "--assume-clean",
        "--homehost=any",
        "--name",
        ARRAY_NAME,
        &level,
        &count,
    ];
    run("mdadm", &create.into_iter().chain(disk_names).collect::<Vec<_>>()).await?;
    Ok(device)
}

/// Mounts a device, after formatting it if it is blank. Returns whether it was not mounted before.
async fn mount_device(device: &str, directory: &str) -> Result<bool> {
    if is_mount_point(directory) {
        return Ok(false);
    }
    if !is_xfs(device).await? {
        anyhow::ensure!(probe(device).await?.is_empty(), "{device} holds data, and is never formatted");
        run("mkfs.xfs", &["-q", "-K", "-L", LABEL, device]).await?;
    }
    fs::create_dir_all(directory)?;
    mount(Some(device), directory, Some("xfs"), MsFlags::MS_NOATIME, None::<&str>)
        .with_context(|| format!("cannot mount {device} on {directory}"))?;
    Ok(true)
}

/// Moves a directory onto the array. The copy gets its name only when it is whole.
async fn bind(directory: &str, on_array: &str) -> Result<()> {
    fs::create_dir_all(directory)?;
    if Root::default().value("/proc/self/mounts").is_some_and(|mounts| mounts.contains(&format!(" {directory}/"))) {
        tracing::warn!(
            "running pods have volumes below {directory}, which moves to the array; drain or reboot this node"
        );
    }
    if !Path::new(on_array).exists() {
        let partial = format!("{on_array}.partial");
        let _ = fs::remove_dir_all(&partial);
        run("cp", &["--archive", "--one-file-system", "--no-target-directory", directory, &partial]).await?;
        nix::unistd::syncfs(fs::File::open(&partial)?)?;
        fs::rename(partial, on_array)?;
    }
    mount(Some(on_array), directory, None::<&str>, MsFlags::MS_BIND, None::<&str>)
        .with_context(|| format!("cannot mount {on_array} on {directory}"))
}
