//! Finds the instance-store disks, and tells what is on them.

use super::{TOOL_TIMEOUT, run_tool};
use crate::host::{files::Root, process};
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use std::{fs, io::Read};
use tokio::process::Command;

/// So much of a disk's start must be one byte repeated for it to count as blank.
const BLANK_BYTES: usize = 1 << 20;
/// blkid's exit status for a device on which it recognises nothing.
const BLKID_FOUND_NOTHING: i32 = 2;

/// The device paths of the instance-store disks, in the order of their serial numbers, which a reboot does not change.
pub async fn find() -> Result<Vec<String>> {
    // At boot udev may not have made a disk's link yet. Where there is no udevadm, there is nothing to wait for.
    let _ = run_tool("udevadm", &["settle", "--timeout=30"]).await;
    let mut disks = Vec::new();
    for link in Root::default().list("/dev/disk/by-id")? {
        let is_partition = link.contains("-part");
        if !crate::cloud::is_instance_store_link(&link) || is_partition {
            continue;
        }
        let Ok(device) = fs::canonicalize(link) else { continue };
        let device = device.to_string_lossy().into_owned();
        // udev makes several links to each disk.
        if !disks.contains(&device) {
            disks.push(device);
        }
    }
    Ok(disks)
}

/// The `TYPE`, `PTTYPE`, `LABEL` and `UUID` that blkid finds on a device. It is empty only if blkid recognises nothing.
pub async fn probe(device: &str) -> Result<BTreeMap<String, String>> {
    let mut blkid = Command::new("blkid");
    let output = process::output(blkid.args(["--probe", "--output", "export", device]), TOOL_TIMEOUT).await?;
    if !matches!(output.status.code(), Some(0 | BLKID_FOUND_NOTHING)) {
        bail!("blkid cannot tell what is on {device}: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let of_contents = pairs.filter(|(key, _)| matches!(*key, "TYPE" | "PTTYPE" | "LABEL" | "UUID"));
    Ok(of_contents.map(|(key, value)| (key.into(), value.into())).collect())
}

pub async fn is_xfs(device: &str) -> Result<bool> {
    Ok(probe(device).await?.get("TYPE").is_some_and(|kind| kind == "xfs"))
}

/// Refuses a disk that holds anything: a partition table, a file system, or raw data that blkid does not know.
pub async fn require_blank(disk: &str) -> Result<()> {
    let found = probe(disk).await?;
    if let Some(kind) = found.get("PTTYPE").or(found.get("TYPE")) {
        bail!("{disk} holds data ({kind}), and is never formatted");
    }
    let mut start = vec![0; BLANK_BYTES];
    fs::File::open(disk)?.read_exact(&mut start).with_context(|| format!("cannot read {disk}"))?;
    let is_uniform = start.iter().all(|&byte| byte == start[0]);
    anyhow::ensure!(is_uniform, "{disk} holds data of an unknown kind, and is never formatted");
    Ok(())
}
