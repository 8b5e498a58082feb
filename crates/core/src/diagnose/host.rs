//! The machine: its disks, kernel settings and ports.

use crate::model::finding::{Code, Finding};
use crate::model::paths;

/// A disk is full when its free space is below both this share and `FULL_SPACE_MEBIBYTES`, since 2% of a large
/// disk is still room to work in.
const FULL_SPACE_PERCENT: f64 = 2.0;
const FULL_SPACE_MEBIBYTES: u64 = 512;
const FULL_INODES_PERCENT: f64 = 1.0;
/// With less free space or fewer free inodes than this, kubelet's default thresholds start to evict pods.
const LOW_SPACE_PERCENT: f64 = 10.0;
const LOW_INODES_PERCENT: f64 = 5.0;
const MEBIBYTE: u64 = 1 << 20;

/// The places of a socket's local address, state and inode among the columns of /proc/net/tcp.
const ADDRESS_COLUMN: usize = 1;
const STATE_COLUMN: usize = 3;
const INODE_COLUMN: usize = 9;
const TCP_LISTEN: &str = "0A";

/// What `statvfs` tells of a file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiskUsage {
    pub is_read_only: bool,
    pub block_size: u64,
    pub blocks: u64,
    pub free_blocks: u64,
    pub inodes: u64,
    pub free_inodes: u64,
}

/// The worst that can be said of the file system which holds `directory`.
pub fn disk_problem(directory: &str, disk: &DiskUsage) -> Option<Finding> {
    let space = percent_free(disk.free_blocks, disk.blocks);
    let inodes = percent_free(disk.free_inodes, disk.inodes);
    let mebibytes = disk.free_blocks.saturating_mul(disk.block_size) / MEBIBYTE;
    if disk.is_read_only {
        Some(Code::DiskFull.found(format!("{directory} is on a read-only file system")))
    } else if space < FULL_SPACE_PERCENT && mebibytes < FULL_SPACE_MEBIBYTES {
        Some(Code::DiskFull.found(format!("the disk of {directory} is full: {mebibytes} MiB are free")))
    } else if inodes < FULL_INODES_PERCENT {
        Some(Code::InodesFull.found(format!("the disk of {directory} has {} inodes left", disk.free_inodes)))
    } else if space < LOW_SPACE_PERCENT || inodes < LOW_INODES_PERCENT {
        let summary =
            format!("the disk of {directory} has {space:.0}% of its space and {inodes:.0}% of its inodes free");
        Some(Code::DiskLow.found(summary))
    } else {
        None
    }
}

/// A file system with no fixed number of blocks or inodes gives a total of 0, and counts as all free.
fn percent_free(free: u64, total: u64) -> f64 {
    if total == 0 { 100.0 } else { free as f64 * 100.0 / total as f64 }
}

/// A kernel setting as a sysctl.d file asks for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Sysctl {
    /// Its file under /proc/sys. One `*` may stand for the end of a directory's name.
    pub path: String,
    pub value: String,
}

/// The settings in the sysctl.d file that nodestrap writes.
pub fn wanted_sysctls(sysctl_file: &str) -> Vec<Sysctl> {
    sysctl_file
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(" = "))
        .map(|(key, value)| Sysctl { path: format!("/proc/sys/{}", key.replace('.', "/")), value: value.to_owned() })
        .collect()
}

/// The finding for a setting whose file holds `actual` in place of the wanted value, or does not exist.
pub fn wrong_sysctl(wanted: &Sysctl, actual: Option<&str>) -> Finding {
    let actual = actual.unwrap_or("missing");
    Code::SysctlWrong.found(format!("{} is {actual}, and should be {}", wanted.path, wanted.value))
}

/// Reports each module of a modules-load.d file that is not loaded. `exists` tells whether a path does.
pub fn missing_modules(modules_file: &str, exists: impl Fn(&str) -> bool) -> Vec<Finding> {
    let is_loaded = |name: &str| {
        // When br_netfilter is built into the kernel it may have no directory in /sys/module, but has its settings.
        exists(&format!("/sys/module/{name}")) || (name == "br_netfilter" && exists("/proc/sys/net/bridge"))
    };
    modules_file
        .lines()
        .filter(|line| !line.starts_with('#') && !is_loaded(line))
        .map(|name| Code::ModuleMissing.found(format!("the kernel module {name} is not loaded")))
        .collect()
}

/// A listening TCP socket.
#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub port: u16,
    /// The socket's inode, by which the process that holds it can be found.
    pub inode: String,
}

/// The sockets in the text of /proc/net/tcp or /proc/net/tcp6 that listen on one of `ports`.
pub fn listeners_on(ports: &[u16], tcp_table: &str) -> Vec<Listener> {
    tcp_table.lines().filter_map(parse_listener).filter(|listener| ports.contains(&listener.port)).collect()
}

fn parse_listener(row: &str) -> Option<Listener> {
    let columns: Vec<&str> = row.split_whitespace().collect();
    if *columns.get(STATE_COLUMN)? != TCP_LISTEN {
        return None;
    }
    let hex_port = columns.get(ADDRESS_COLUMN)?.rsplit(':').next()?;
    let port = u16::from_str_radix(hex_port, 16).ok()?;
    let inode = columns.get(INODE_COLUMN)?.to_string();
    Some(Listener { port, inode })
}

/// A running process, as /proc names it.
#[derive(Clone, Debug)]
pub struct Process {
    pub pid: String,
    pub name: String,
    /// The text of its `cgroup` file.
    pub cgroups: String,
}

/// Reports one of kubelet's ports, unless the process that listens on it is kubelet. That is one in kubelet's unit,
/// whatever its program is called, or one with kubelet's name, as in a container. Old releases run as `hyperkube`.
pub fn port_conflict(port: u16, holder: &Process) -> Option<Finding> {
    let Process { pid, name, cgroups } = holder;
    let is_in_kubelet_unit = cgroups.split(['/', '\n']).any(|group| group == paths::KUBELET);
    if is_in_kubelet_unit || name.starts_with("kubelet") || name == "hyperkube" {
        return None;
    }
    Some(Code::PortTaken.found(format!("port {port}, which kubelet needs, is held by {name} (process {pid})")))
}
