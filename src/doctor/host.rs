//! The machine: its disks, kernel settings and ports.

use crate::host::files::Root;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::paths;
use nix::sys::statvfs::{FsFlags, statvfs};
use std::collections::BTreeSet;

/// The files under /proc/sys that do not hold what our sysctl file asks for, each with the value wanted.
pub fn wrong_sysctls(root: &Root) -> Vec<(String, String)> {
    let text = root.value(paths::SYSCTL_FILE).unwrap_or_default();
    let mut wrong = Vec::new();
    for (key, value) in text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(" = ")) {
        let path = format!("/proc/sys/{}", key.replace('.', "/"));
        let files = match path.split_once('*') {
            Some((start, rest)) => {
                let entries = root.list(paths::parent(start)).unwrap_or_default().into_iter();
                entries.filter(|entry| entry.starts_with(start)).map(|entry| entry + rest).collect()
            }
            None => vec![path],
        };
        wrong.extend(
            files
                .into_iter()
                .filter(|file| root.value(file).as_deref() != Some(value))
                .map(|file| (file, value.to_owned())),
        );
    }
    wrong
}

pub fn kernel(root: &Root) -> Vec<Finding> {
    let wanted = root.value(paths::MODULES_FILE).unwrap_or_default();
    // A module that is built in may have no directory of its own.
    let is_loaded = |name: &str| {
        root.exists(&format!("/sys/module/{name}")) || (name == "br_netfilter" && root.exists("/proc/sys/net/bridge"))
    };
    let modules = wanted.lines().filter(|line| !line.starts_with('#') && !is_loaded(line));
    let mut sysctls = wrong_sysctls(root);
    const FORWARD: &str = "/proc/sys/net/ipv4/ip_forward";
    if !root.exists(paths::SYSCTL_FILE) && root.value(FORWARD).as_deref() == Some("0") {
        sysctls.push((FORWARD.into(), "1".into()));
    }
    let sysctls = sysctls.into_iter().map(|(path, value)| {
        Code::SysctlWrong
            .found(format!("{path} is {}, and should be {value}", root.value(&path).as_deref().unwrap_or("missing")))
    });
    modules
        .map(|name| Code::ModuleMissing.found(format!("the kernel module {name} is not loaded")))
        .chain(sysctls)
        .collect()
}

pub fn disks(root: &Root, kubelet_data: &str) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let judge = |directory: &str| {
        let disk =
            statvfs(&root.follow(directory)).ok().filter(|disk| seen.insert((disk.filesystem_id(), disk.blocks())))?;
        let percent = |free: u64, all: u64| if all > 0 { free as f64 * 100.0 / all as f64 } else { 100.0 };
        let (space, inodes) =
            (percent(disk.blocks_available(), disk.blocks()), percent(disk.files_available(), disk.files()));
        let megabytes = disk.blocks_available().saturating_mul(disk.fragment_size()) >> 20;
        Some(match () {
            () if disk.flags().contains(FsFlags::ST_RDONLY) => {
                Code::DiskFull.found(format!("{directory} is on a read-only file system"))
            }
            () if space < 2.0 && megabytes < 512 => {
                Code::DiskFull.found(format!("the disk of {directory} is full: {megabytes} MiB are free"))
            }
            () if inodes < 1.0 => {
                Code::InodesFull.found(format!("the disk of {directory} has {} inodes left", disk.files_available()))
            }
            () if space < 10.0 || inodes < 5.0 => Code::DiskLow.found(format!(
                "the disk of {directory} has {space:.0}% of its space and {inodes:.0}% of its inodes free"
            )),
            () => return None,
        })
    };
    [kubelet_data, "/var/lib/containerd", "/var/log"].into_iter().filter_map(judge).collect()
}

/// Those of kubelet's ports on which another program listens.
pub fn ports(root: &Root, ports: &[u16]) -> Vec<Finding> {
    let tables: String = ["/proc/net/tcp", "/proc/net/tcp6"]
        .iter()
        .filter_map(|path| root.value(path))
        .map(|table| table + "\n")
        .collect();
    let listeners = tables.lines().filter_map(|line| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let port = u16::from_str_radix(fields.get(1)?.rsplit(':').next()?, 16).ok()?;
        (*fields.get(3)? == "0A" && ports.contains(&port)).then_some((port, format!("socket:[{}]", fields.get(9)?)))
    });
    let holder = |socket: &str| {
        let holds = |process: &String| {
            root.list(&format!("{process}/fd")).is_ok_and(|files| {
                files.iter().any(|file| std::fs::read_link(file).is_ok_and(|target| target.as_os_str() == socket))
            })
        };
        let process = root.list("/proc").ok()?.into_iter().find(holds)?;
        Some((root.value(&format!("{process}/comm"))?, paths::file_name(&process).to_owned()))
    };
    let foreign = listeners.filter_map(|(port, socket)| {
        Some((port, holder(&socket).filter(|(name, _)| !["kubelet", "hyperkube"].contains(&name.as_str()))?))
    });
    foreign
        .map(|(port, (name, pid))| {
            Code::PortTaken.found(format!("port {port}, which kubelet needs, is held by {name} (process {pid})"))
        })
        .collect()
}
