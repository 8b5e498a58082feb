//! What a machine's own files tell about AWS: EC2's firmware, and what the EKS image has installed.

use crate::host::files::Root;
use anyhow::Result;
use nodestrap_core::cloud::aws::eks;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{paths, version::Version};
use nodestrap_core::unit;

/// Where nodeadm, EKS's bootstrapper, looks for NodeConfig files.
pub const NODEADM_DIRECTORY: &str = "/etc/eks/nodeadm.d";
const NODEADM_UNITS: [&str; 2] = ["nodeadm-config.service", "nodeadm-run.service"];
const UNIT_DIRECTORY: &str = "/etc/systemd/system";
const NODEADM_PROGRAMS: [&str; 2] = ["/usr/bin/nodeadm", "/usr/bin/nodeadm-internal"];
/// Waits until the network interfaces that are there at boot have been given to systemd-networkd.
const BOOT_HOOK: &str = "nodeadm-boot-hook.service";
/// The EKS image starts no pod before these have ended. The second runs the scripts in user data.
pub const UNITS_BEFORE_NODE: [&str; 2] = [BOOT_HOOK, "cloud-final.service"];
/// The EKS image's udev helper gives a new network interface to systemd-networkd until this file exists, and leaves it
/// to the VPC CNI from then on.
const HAND_OVER_MARKER: &str = "/run/nodeadm/init";

/// Whether this is the EKS image, or one that is built on it: it has a part of nodeadm, or kubelet's unit expects one.
pub fn is_eks_image(root: &Root) -> bool {
    let has_nodeadm_part = |directory: &&str| {
        let has_unit = |name: &&str| root.exists(&format!("{directory}/{name}"));
        let kubelet_unit = root.value(&format!("{directory}/{}", paths::KUBELET)).unwrap_or_default();
        NODEADM_UNITS.iter().any(has_unit) || has_unit(&BOOT_HOOK) || kubelet_unit.contains(eks::ARGUMENTS_VARIABLE)
    };
    NODEADM_PROGRAMS.iter().any(|path| root.exists(path)) || unit::DIRECTORIES.iter().any(has_nodeadm_part)
}

/// Has the network interfaces that appear from now on left to the VPC CNI.
pub fn hand_over_interfaces(root: &Root) -> Result<()> {
    if root.exists(HAND_OVER_MARKER) {
        return Ok(());
    }
    root.publish(HAND_OVER_MARKER, b"")
}

/// Whether DMI says that this is EC2, or, on the older Xen instances, the hypervisor does.
pub fn has_ec2_firmware(root: &Root) -> bool {
    let names_ec2 = |field: &str| root.value(&format!("/sys/class/dmi/id/{field}")).as_deref() == Some("Amazon EC2");
    if names_ec2("sys_vendor") || names_ec2("bios_vendor") {
        return true;
    }
    root.value("/sys/hypervisor/uuid").is_some_and(|uuid| uuid.to_lowercase().starts_with("ec2"))
}

/// On Nitro instances the board's asset tag is the instance ID.
pub fn firmware_instance_id(root: &Root) -> Option<String> {
    root.value("/sys/class/dmi/id/board_asset_tag").filter(|tag| tag.starts_with("i-"))
}

/// udev names the link after the disk's NVMe model, which tells instance storage from EBS.
pub fn is_instance_store_link(link: &str) -> bool {
    link.contains("NVMe_Instance_Storage_")
}

/// The version of the program `name`, from the file that the EKS image has for it.
pub fn version_in_eks_image(root: &Root, name: &str) -> Option<Version> {
    let text = root.value(&format!("/etc/eks/{name}-version.txt"))?;
    Version::find(&text)
}

/// A finding that names nodeadm's units, if any of them would run at boot.
pub fn enabled_nodeadm(root: &Root) -> Option<Finding> {
    let enabled: Vec<&str> =
        NODEADM_UNITS.into_iter().filter(|unit| is_wanted(root, unit) && !is_masked(root, unit)).collect();
    if enabled.is_empty() {
        return None;
    }
    let units = enabled.join(" and ");
    Some(Code::NodeadmEnabled.found(format!("nodeadm would overwrite this node's files, as {units} is enabled")))
}

/// Whether another unit pulls this one in, by a link such as `systemctl enable` makes.
fn is_wanted(root: &Root, unit: &str) -> bool {
    let entries = root.list(UNIT_DIRECTORY).unwrap_or_default();
    entries
        .iter()
        .filter(|entry| entry.ends_with(".wants") || entry.ends_with(".requires"))
        .any(|directory| root.place(&format!("{directory}/{unit}")).symlink_metadata().is_ok())
}

/// A masked unit is an empty file or a link to /dev/null, and both read as empty.
fn is_masked(root: &Root, unit: &str) -> bool {
    root.text(&format!("{UNIT_DIRECTORY}/{unit}")).is_ok_and(|text| text.as_deref() == Some(""))
}
