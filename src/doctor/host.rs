//! Looks at the machine: its disks, kernel settings and ports.

use super::Depth;
use crate::host::files::Root;
use nix::sys::statvfs::{FsFlags, statvfs};
use nodestrap_core::diagnose::KubeletSetup;
use nodestrap_core::diagnose::host::{self as rules, DiskUsage, Process, Sysctl};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nodestrap_core::plan::runtime::host_refusals;
use std::collections::BTreeSet;

const IP_FORWARD: &str = "/proc/sys/net/ipv4/ip_forward";
const TCP_TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];

/// What on this machine stops kubelet from starting or from running pods.
pub fn check(root: &Root, kubelet: &KubeletSetup, depth: Depth) -> Vec<Finding> {
    // A kubelet of unknown version is taken for an old one, since newer ones refuse to start on more hosts.
    let minor = kubelet.runtime.kubelet_version.map_or(0, |version| version.minor);
    let mut findings = host_refusals(&kubelet.facts.host, &kubelet.args, &kubelet.settings, minor);
    if root.exists(paths::HOLD) {
        findings.push(Code::KubeletHeld.found(format!("kubelet is held back by {}", paths::HOLD)));
    }
    if root.is_live() {
        findings.extend(check_disks(root, kubelet.data_directory(), depth));
        findings.extend(check_kernel(root));
        findings.extend(check_ports(root, &kubelet.ports()));
    }
    findings
}

/// Checks each file system that the node writes to, once, under the name of the first directory that lies on it.
fn check_disks(root: &Root, kubelet_data: &str, depth: Depth) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut seen = BTreeSet::new();
    for directory in [kubelet_data, "/var/lib/containerd", "/var/log"] {
        let place = root.follow(directory);
        let Ok(disk) = statvfs(&place) else { continue };
        // Some file systems all give the ID 0, so the size helps to tell them apart.
        let is_new = seen.insert((disk.filesystem_id(), disk.blocks()));
        if !is_new {
            continue;
        }
        // The agent's unit shows it every directory outside /var/lib as read-only.
        let is_shown_truly = depth == Depth::Full || place.starts_with("/var/lib");
        let usage = DiskUsage {
            is_read_only: is_shown_truly && disk.flags().contains(FsFlags::ST_RDONLY),
            block_size: disk.fragment_size(),
            blocks: disk.blocks(),
            free_blocks: disk.blocks_available(),
            inodes: disk.files(),
            free_inodes: disk.files_available(),
        };
        findings.extend(rules::disk_problem(directory, &usage));
    }
    findings
}

/// Checks that the modules and sysctls which nodestrap has asked for are in force.
fn check_kernel(root: &Root) -> Vec<Finding> {
    let modules_file = root.value(paths::MODULES_FILE).unwrap_or_default();
    let mut findings = rules::missing_modules(&modules_file, |path| root.exists(path));

    // Pods need forwarding also on a node whose sysctls nodestrap does not set.
    if !root.exists(paths::SYSCTL_FILE) && root.value(IP_FORWARD).as_deref() == Some("0") {
        let forwarding = Sysctl { path: IP_FORWARD.to_owned(), value: "1".to_owned() };
        let remedy = "Put `net.ipv4.ip_forward = 1` in a file in /etc/sysctl.d, and run `sysctl --system`.";
        findings.push(rules::wrong_sysctl(&forwarding, Some("0")).remedy(remedy));
    }
    for sysctl in &unmet_sysctls(root) {
        let actual = root.value(&sysctl.path);
        findings.push(rules::wrong_sysctl(sysctl, actual.as_deref()));
    }
    findings
}

/// The files under /proc/sys that do not hold what nodestrap's sysctl file asks for, each with the value wanted.
pub fn wrong_sysctls(root: &Root) -> Vec<(String, String)> {
    unmet_sysctls(root).into_iter().map(|sysctl| (sysctl.path, sysctl.value)).collect()
}

/// The settings in nodestrap's sysctl file that the kernel does not have, with each `*` expanded.
fn unmet_sysctls(root: &Root) -> Vec<Sysctl> {
    let sysctl_file = root.value(paths::SYSCTL_FILE).unwrap_or_default();
    let mut unmet = Vec::new();
    for wanted in rules::wanted_sysctls(&sysctl_file) {
        for path in expand_star(root, &wanted.path) {
            if root.value(&path).as_ref() != Some(&wanted.value) {
                unmet.push(Sysctl { path, value: wanted.value.clone() });
            }
        }
    }
    unmet
}

/// The paths that a pattern such as `/proc/sys/net/ipv4/conf/*/rp_filter` stands for.
fn expand_star(root: &Root, pattern: &str) -> Vec<String> {
    let Some((before, after)) = pattern.split_once('*') else { return vec![pattern.to_owned()] };
    let entries = root.list(paths::parent(before)).unwrap_or_default();
    entries.into_iter().filter(|entry| entry.starts_with(before)).map(|entry| entry + after).collect()
}

/// Reports those of kubelet's ports on which another program listens.
fn check_ports(root: &Root, ports: &[u16]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for path in TCP_TABLES {
        let table = root.value(path).unwrap_or_default();
        for listener in rules::listeners_on(ports, &table) {
            if let Some(holder) = socket_holder(root, &listener.inode) {
                findings.extend(rules::port_conflict(listener.port, &holder));
            }
        }
    }
    findings
}

/// The first process that has the socket with this inode open, of those that this user may look into.
fn socket_holder(root: &Root, inode: &str) -> Option<Process> {
    let socket = format!("socket:[{inode}]");
    let is_socket = |link: &String| std::fs::read_link(link).is_ok_and(|target| target.as_os_str() == socket.as_str());
    let holds_socket = |process: &String| {
        let descriptors = root.list(&format!("{process}/fd")).unwrap_or_default();
        descriptors.iter().any(is_socket)
    };
    let directory = root.list("/proc").ok()?.into_iter().find(holds_socket)?;
    let name = root.value(&format!("{directory}/comm"))?;
    let cgroups = root.value(&format!("{directory}/cgroup")).unwrap_or_default();
    Some(Process { pid: paths::file_name(&directory).to_owned(), name, cgroups })
}
