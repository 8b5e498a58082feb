//! Facts about the machine itself.

use super::Host;
use crate::clients::{files::Root, imds, process};
use nodestrap_core::model::version::Version;
use std::{net::IpAddr, time::Duration};

pub fn read(root: &Root) -> Host {
    let from_file = root.value("/etc/hostname").filter(|_| !root.is_live());
    let is_nvidia = |device: &String| root.value(&format!("{device}/vendor")).as_deref() == Some("0x10de");
    let own_path = std::env::current_exe().ok().filter(|_| root.is_live());
    Host {
        hostname: from_file.or_else(|| nix::unistd::gethostname().ok()?.into_string().ok()).unwrap_or_default(),
        arch: arch(),
        cpus: cpus(root),
        address: address(),
        dmi_uuid: dmi_uuid(root),
        cgroup_v1: root.exists("/sys/fs/cgroup/memory") && !root.exists("/sys/fs/cgroup/cgroup.controllers"),
        swap: root.value("/proc/swaps").is_some_and(|table| table.lines().count() > 1),
        resolved_stub: root
            .value("/etc/resolv.conf")
            .is_some_and(|text| text.lines().any(|line| line.split_whitespace().eq(["nameserver", "127.0.0.53"]))),
        nvidia_gpu: root.list("/sys/bus/pci/devices").is_ok_and(|devices| devices.iter().any(is_nvidia)),
        kubelet_version: None,
        containerd_version: None,
        nodestrap: own_path.and_then(|path| Some(path.to_str()?.trim_end_matches(" (deleted)").to_owned())),
    }
}

pub fn arch() -> String {
    let machine =
        nix::sys::utsname::uname().map(|name| name.machine().to_string_lossy().into_owned()).unwrap_or_default();
    nodestrap_core::image::architecture(&machine).map_or(machine, Into::into)
}

/// The machine's logical cores, however few this process may use.
fn cpus(root: &Root) -> u32 {
    const ONLINE: &str = "/sys/devices/system/cpu/online";
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    };
    let online = root.value(ONLINE).or_else(|| Root::default().value(ONLINE)).unwrap_or_default();
    online.split(',').filter_map(count).fold(0, u32::saturating_add).max(1)
}

/// The first address that other machines could reach.
fn address() -> Option<IpAddr> {
    let addresses = nix::ifaddrs::getifaddrs().ok()?.filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|address| address.ip()).filter(|ip| !ip.is_link_local()).map(IpAddr::V4);
        v4.or(address
            .as_sockaddr_in6()
            .map(|address| address.ip())
            .filter(|ip| !ip.is_unicast_link_local())
            .map(IpAddr::V6))
    });
    addresses.filter(|address| !address.is_loopback()).min_by_key(IpAddr::is_ipv6)
}

pub fn dmi_uuid(root: &Root) -> Option<String> {
    root.value("/sys/class/dmi/id/product_uuid")
        .or_else(|| root.value("/sys/hypervisor/uuid"))
        .map(|uuid| uuid.to_lowercase())
}

pub fn boot_id(root: &Root) -> String {
    const PATH: &str = "/proc/sys/kernel/random/boot_id";
    root.value(PATH).or_else(|| Root::default().value(PATH)).unwrap_or_default()
}

/// Whether this looks like EC2, without any use of the network.
pub fn is_ec2(root: &Root) -> bool {
    imds::variable(imds::ENDPOINT_VARIABLE).is_some()
        || ["sys_vendor", "bios_vendor"]
            .iter()
            .any(|name| root.value(&format!("/sys/class/dmi/id/{name}")).as_deref() == Some("Amazon EC2"))
        || root.value("/sys/hypervisor/uuid").is_some_and(|uuid| uuid.to_lowercase().starts_with("ec2"))
}

/// A program's version: from the file that the EKS image has for it, else from `--version`.
pub async fn version(root: &Root, name: &str, program: Option<&String>) -> Option<Version> {
    if let Some(version) = root.value(&format!("/etc/eks/{name}-version.txt")).and_then(|text| Version::find(&text)) {
        return Some(version);
    }
    let mut command = tokio::process::Command::new(root.follow(program?));
    Version::find(&process::run(command.arg("--version"), Duration::from_secs(30)).await.ok()?)
}
