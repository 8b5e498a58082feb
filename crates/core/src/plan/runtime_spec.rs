//! The OCI runtime spec that every container starts from: containerd's defaults, with a bounded number of open files.

use serde_json::{Value, json};

pub fn base() -> Value {
    let capabilities: Vec<String> = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
        .split(' ')
        .map(|name| format!("CAP_{name}"))
        .collect();
    let mount = |destination: &str, kind: &str, options: &str| json!({"destination": destination, "type": kind, "source": kind, "options": options.split(',').collect::<Vec<_>>()});
    let in_proc = |names: &str| names.split(' ').map(|name| format!("/proc/{name}")).collect::<Vec<_>>();
    let mut masked = in_proc("acpi asound kcore keys latency_stats sched_debug scsi timer_list timer_stats");
    masked.push("/sys/firmware".into());
    let namespaces = ["ipc", "mount", "network", "pid", "uts"].map(|kind| json!({"type": kind}));
    json!({
        "ociVersion": "1.1.0",
        "root": {"path": "rootfs"},
        "process": {
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "noNewPrivileges": true,
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 65536, "hard": 1048576}],
        },
        "mounts": [
            mount("/proc", "proc", "nosuid,noexec,nodev"),
            mount("/dev", "tmpfs", "nosuid,strictatime,mode=755,size=65536k"),
            mount("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
            mount("/dev/mqueue", "mqueue", "nosuid,noexec,nodev"),
            mount("/sys", "sysfs", "nosuid,noexec,nodev,ro"),
        ],
        "linux": {
            "namespaces": namespaces,
            "maskedPaths": masked,
            "readonlyPaths": in_proc("bus fs irq sys sysrq-trigger"),
            "resources": {"devices": [{"allow": false, "access": "rwm"}]},
        },
    })
}
