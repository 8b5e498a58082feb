//! The RAID array over the instance-store disks, through mdadm. Each function here takes at least one disk.

use super::{disks, run_tool};
use crate::host::files::Root;
use anyhow::Result;
use nodestrap_core::model::paths;

const ARRAY_NAME: &str = "kubernetes";

/// The array's device: the running one, or else one assembled from the disks, or else a new one on blank disks.
pub async fn find_or_make(disks: &[String], level: &str) -> Result<String> {
    let device = format!("/dev/md/{ARRAY_NAME}");
    let mut are_all_members = true;
    for disk in disks {
        are_all_members &= is_member(disk).await?;
    }
    if !are_all_members {
        create(&device, disks, level).await?;
        return Ok(device);
    }
    // udev may have assembled the array already, under any name.
    if let Some(array) = running_array(disks)? {
        return Ok(format!("/dev/{}", paths::file_name(&array)));
    }
    let mut arguments = vec!["--assemble", "--config=none", &device];
    arguments.extend(disks.iter().map(String::as_str));
    run_tool("mdadm", &arguments).await?;
    Ok(device)
}

/// Whether a disk belongs to an array of our name. mdadm labels a member `HOST:NAME`.
async fn is_member(disk: &str) -> Result<bool> {
    let found = disks::probe(disk).await?;
    let is_raid_member = found.get("TYPE").is_some_and(|kind| kind == "linux_raid_member");
    let has_our_name = found.get("LABEL").is_some_and(|label| label.rsplit(':').next() == Some(ARRAY_NAME));
    Ok(is_raid_member && has_our_name)
}

/// The sysfs directory of the running array that the disks belong to, if there is one.
fn running_array(disks: &[String]) -> Result<Option<String>> {
    let holders = Root::default().list(&format!("/sys/block/{}/holders", paths::file_name(&disks[0])))?;
    Ok(holders.into_iter().next())
}

async fn create(device: &str, disks: &[String], level: &str) -> Result<()> {
    for disk in disks {
        disks::require_blank(disk).await?;
    }
    tracing::info!("making a RAID {level} array of {}", disks.join(", "));
    let level = format!("--level={level}");
    let count = format!("--raid-devices={}", disks.len());
    let mut arguments = vec!["--create", device, "--config=none", "--run", "--force"];
    // Blank disks need no first sync, and the array must assemble again under any host name.
    arguments.extend(["--assume-clean", "--homehost=any"]);
    arguments.extend(["--name", ARRAY_NAME, &level, &count]);
    arguments.extend(disks.iter().map(String::as_str));
    run_tool("mdadm", &arguments).await?;
    Ok(())
}

/// Warns if the running array has another level than the config asks for. It holds data, so it is not made anew.
pub fn warn_of_other_level(disks: &[String], level: &str) -> Result<()> {
    let Some(array) = running_array(disks)? else { return Ok(()) };
    if let Some(actual) = Root::default().value(&format!("{array}/md/level"))
        && actual != format!("raid{level}")
    {
        tracing::warn!(
            "the array stays {actual}, as it holds data; it becomes raid{level} once the disks are blank, after a stop and start"
        );
    }
    Ok(())
}
