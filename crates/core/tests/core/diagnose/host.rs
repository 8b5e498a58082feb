use super::code;
use nodestrap_core::diagnose::host::{self, DiskUsage, Listener, Process, Sysctl};
use nodestrap_core::model::finding::Code;

/// A disk of 1000 MiB and 1000 inodes.
fn small_disk(free_mebibytes: u64, free_inodes: u64) -> DiskUsage {
    let free_blocks = free_mebibytes;
    DiskUsage { is_read_only: false, block_size: 1 << 20, blocks: 1000, free_blocks, inodes: 1000, free_inodes }
}

fn judge(disk: DiskUsage) -> Option<Code> {
    code(host::disk_problem("/var/log", &disk))
}

#[test]
fn a_disk_is_low_below_a_tenth_of_its_space_and_full_below_a_fiftieth() {
    assert_eq!(judge(small_disk(100, 1000)), None);
    assert_eq!(judge(small_disk(99, 1000)), Some(Code::DiskLow));
    assert_eq!(judge(small_disk(20, 1000)), Some(Code::DiskLow));
    assert_eq!(judge(small_disk(19, 1000)), Some(Code::DiskFull));
}

#[test]
fn a_large_disk_with_512_mebibytes_free_is_not_full() {
    assert_eq!(judge(DiskUsage { blocks: 1_000_000, ..small_disk(512, 1000) }), Some(Code::DiskLow));
    assert_eq!(judge(DiskUsage { blocks: 1_000_000, ..small_disk(511, 1000) }), Some(Code::DiskFull));
}

#[test]
fn inodes_are_low_below_a_twentieth_and_used_up_below_a_hundredth() {
    assert_eq!(judge(small_disk(1000, 50)), None);
    assert_eq!(judge(small_disk(1000, 49)), Some(Code::DiskLow));
    assert_eq!(judge(small_disk(1000, 10)), Some(Code::DiskLow));
    assert_eq!(judge(small_disk(1000, 9)), Some(Code::InodesFull));
    assert_eq!(judge(DiskUsage { inodes: 0, ..small_disk(1000, 0) }), None);
}

#[test]
fn a_disk_s_summary_names_its_worst_trouble() {
    let summary = |disk: DiskUsage| host::disk_problem("/data", &disk).unwrap().summary;
    let read_only = DiskUsage { is_read_only: true, ..small_disk(1000, 1000) };
    assert_eq!(judge(read_only), Some(Code::DiskFull));
    assert_eq!(summary(read_only), "/data is on a read-only file system");
    assert_eq!(summary(small_disk(3, 0)), "the disk of /data is full: 3 MiB are free");
    assert_eq!(summary(small_disk(50, 4)), "the disk of /data has 4 inodes left");
    assert_eq!(summary(small_disk(50, 700)), "the disk of /data has 5% of its space and 70% of its inodes free");
}

#[test]
fn sysctls_are_read_as_paths_and_reported_with_both_values() {
    let wanted = host::wanted_sysctls("# a = b\n\nnet.ipv4.ip_forward = 1\n");
    assert_eq!(wanted, [Sysctl { path: "/proc/sys/net/ipv4/ip_forward".to_owned(), value: "1".to_owned() }]);
    let wrong = host::wrong_sysctl(&wanted[0], Some("0"));
    assert_eq!(wrong.code, Code::SysctlWrong);
    assert_eq!(wrong.summary, "/proc/sys/net/ipv4/ip_forward is 0, and should be 1");
    assert!(host::wrong_sysctl(&wanted[0], None).summary.contains("is missing"));
}

#[test]
fn only_br_netfilter_is_also_known_by_its_settings() {
    let missing = |existing: &str| -> Vec<String> {
        let findings = host::missing_modules("# comment\noverlay\nbr_netfilter\n", |path| path == existing);
        findings.into_iter().map(|finding| finding.summary).collect()
    };
    assert_eq!(missing("/sys/module/overlay"), ["the kernel module br_netfilter is not loaded"]);
    assert_eq!(missing("/proc/sys/net/bridge"), ["the kernel module overlay is not loaded"]);
}

#[test]
fn only_listening_sockets_on_the_given_ports_count() {
    let table = "\
  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 00000000:280A 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 111 1
   1: 0100007F:2808 0100007F:9000 01 00000000:00000000 00:00000000 00000000     0        0 222 1
   2: 00000000:0016 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 333 1
";
    assert_eq!(host::listeners_on(&[10250, 10248], table), [Listener { port: 10250, inode: "111".to_owned() }]);
}

#[test]
fn kubelet_itself_may_hold_its_port() {
    let conflict_in = |unit: &str, name: &str| {
        let cgroups = format!("0::/system.slice/{unit}\n");
        host::port_conflict(10250, &Process { pid: "7".to_owned(), name: name.to_owned(), cgroups })
    };
    let conflict = |name: &str| conflict_in("other-kubelet.service", name);
    assert_eq!(conflict_in("kubelet.service", "node-agent-1.34"), None);
    assert_eq!(conflict("kubelet"), None);
    assert_eq!(conflict("hyperkube"), None);
    assert_eq!(code(conflict("nginx")), Some(Code::PortTaken));
    assert_eq!(conflict("nginx").unwrap().summary, "port 10250, which kubelet needs, is held by nginx (process 7)");
}
