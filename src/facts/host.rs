//! Facts about the machine itself.

use crate::cloud;
use crate::host::{files::Root, process};
use anyhow::{Context, Result};
use nix::sys::socket::SockaddrStorage;
use nodestrap_core::facts::Host;
use nodestrap_core::image;
use nodestrap_core::model::version::Version;
use std::{net::IpAddr, time::Duration};

const NVIDIA_PCI_VENDOR: &str = "0x10de";
const RESOLVED_STUB_ADDRESS: &str = "127.0.0.53";
const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

/// Everything but the versions of kubelet and containerd, which depend on the programs that the config chooses.
pub fn read(root: &Root) -> Host {
    let addresses = interface_addresses();
    Host {
        hostname: hostname(root).unwrap_or_default(),
        arch: arch(),
        cpus: cpus(root),
        // IPv4 comes before IPv6.
        address: addresses.iter().copied().filter(is_reachable).min_by_key(IpAddr::is_ipv6),
        // A tree given with `--root` may be meant for another machine.
        addresses: if root.is_live() { addresses } else { Vec::new() },
        dmi_uuid: dmi_uuid(root),
        cgroup_v1: uses_cgroup_v1(root),
        swap: has_swap(root),
        resolved_stub: uses_resolved_stub(root),
        nvidia_gpu: has_nvidia_device(root),
        kubelet_version: None,
        containerd_version: None,
        nodestrap: own_path(root),
    }
}

/// The kernel's host name. A tree given with `--root` has no kernel of its own, so there its /etc/hostname comes first.
pub fn hostname(root: &Root) -> Option<String> {
    if !root.is_live()
        && let Some(name) = root.value("/etc/hostname")
    {
        return Some(name);
    }
    nix::unistd::gethostname().ok()?.into_string().ok()
}

/// The architecture as container images name it, or as the kernel does if images have no name for it.
pub fn arch() -> String {
    let Ok(system) = nix::sys::utsname::uname() else { return String::new() };
    let machine = system.machine().to_string_lossy();
    image::architecture(&machine).unwrap_or(&machine).to_owned()
}

/// The machine's logical cores, however few this process may use.
fn cpus(root: &Root) -> u32 {
    // The file lists ranges of core numbers, such as `0-3,8`.
    let online = kernel_value(root, "/sys/devices/system/cpu/online");
    let count = online.split(',').filter_map(range_length).fold(0, u32::saturating_add);
    count.max(1)
}

/// How many numbers a range such as `0-3` or `8` holds.
fn range_length(range: &str) -> Option<u32> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let first: u32 = first.parse().ok()?;
    let last: u32 = last.parse().ok()?;
    last.checked_sub(first)?.checked_add(1)
}

/// A file of /proc or /sys: the root's own if it has one, else the running kernel's.
fn kernel_value(root: &Root, path: &str) -> String {
    let running_machine = Root::default();
    root.value(path).or_else(|| running_machine.value(path)).unwrap_or_default()
}

/// Whether the running machine has IPv6 and no default route for IPv4. A container bridge may give it an IPv4 address all
/// the same.
pub fn is_ipv6_only() -> bool {
    let routes = Root::default().value("/proc/net/route").unwrap_or_default();
    let has_default_route = routes.lines().any(|route| route.split_whitespace().nth(1) == Some("00000000"));
    !has_default_route && interface_addresses().iter().any(|address| address.is_ipv6() && is_reachable(address))
}

fn interface_addresses() -> Vec<IpAddr> {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    interfaces.filter_map(|interface| ip_address(&interface.address?)).collect()
}

fn ip_address(address: &SockaddrStorage) -> Option<IpAddr> {
    if let Some(ipv4) = address.as_sockaddr_in() {
        return Some(IpAddr::V4(ipv4.ip()));
    }
    address.as_sockaddr_in6().map(|ipv6| IpAddr::V6(ipv6.ip()))
}

/// Whether other machines could reach this address.
fn is_reachable(address: &IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_link_local && !address.is_loopback()
}

/// cgroup v1 mounts a directory for each controller, and only v2 has `cgroup.controllers` at its top.
fn uses_cgroup_v1(root: &Root) -> bool {
    root.exists("/sys/fs/cgroup/memory") && !root.exists("/sys/fs/cgroup/cgroup.controllers")
}

/// /proc/swaps has a heading, and then a line for each swap area in use.
fn has_swap(root: &Root) -> bool {
    root.value("/proc/swaps").is_some_and(|table| table.lines().count() > 1)
}

/// Whether DNS queries go to systemd-resolved's listener on loopback, which pods cannot reach.
fn uses_resolved_stub(root: &Root) -> bool {
    let resolv_conf = root.value("/etc/resolv.conf").unwrap_or_default();
    resolv_conf.lines().any(|line| line.split_whitespace().eq(["nameserver", RESOLVED_STUB_ADDRESS]))
}

fn has_nvidia_device(root: &Root) -> bool {
    let devices = root.list("/sys/bus/pci/devices").unwrap_or_default();
    devices.iter().any(|device| root.value(&format!("{device}/vendor")).as_deref() == Some(NVIDIA_PCI_VENDOR))
}

/// The path of this program. None with `--root`, since the path need not exist in that tree.
fn own_path(root: &Root) -> Option<String> {
    if !root.is_live() {
        return None;
    }
    let path = std::env::current_exe().ok()?;
    // The kernel adds this ending once an upgrade has replaced the running program's file.
    Some(path.to_str()?.trim_end_matches(" (deleted)").to_owned())
}

/// The machine's ID from its firmware, or on Xen from the hypervisor, in lower case.
pub fn dmi_uuid(root: &Root) -> Option<String> {
    let uuid = root.value("/sys/class/dmi/id/product_uuid").or_else(|| root.value("/sys/hypervisor/uuid"))?;
    Some(uuid.to_lowercase())
}

/// An ID that changes with every boot.
pub fn boot_id(root: &Root) -> String {
    kernel_value(root, "/proc/sys/kernel/random/boot_id")
}

/// As `ask_version`, for a caller who has no use for the cause of a failure.
pub async fn version(root: &Root, name: &str, program: Option<&String>) -> Option<Version> {
    ask_version(root, name, program).await.ok().flatten()
}

/// The version of the program `name`: from the machine image's record of it, else by running `program --version`.
/// None if there is neither a record nor a program.
pub async fn ask_version(root: &Root, name: &str, program: Option<&String>) -> Result<Option<Version>> {
    if let Some(version) = cloud::version_in_image(root, name) {
        return Ok(Some(version));
    }
    let Some(program) = program else { return Ok(None) };
    let mut command = tokio::process::Command::new(root.follow(program));
    let output = process::run(command.arg("--version"), VERSION_TIMEOUT).await?;
    let version = Version::find(&output).with_context(|| format!("{program} printed no version"))?;
    Ok(Some(version))
}
