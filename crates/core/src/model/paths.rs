//! Paths and unit names, as the node sees them.

// Units.
pub const KUBELET: &str = "kubelet.service";
pub const CONTAINERD: &str = "containerd.service";
pub const AGENT: &str = "nodestrap-agent.service";
pub const SERVICE: &str = "nodestrap.service";
pub const MODULES: &str = "systemd-modules-load.service";
pub const SYSCTL: &str = "systemd-sysctl.service";
pub const LOGIND: &str = "systemd-logind.service";
pub const RESOLVED: &str = "systemd-resolved.service";
/// The target that starts kubelet at every boot.
pub const BOOT_TARGET: &str = "multi-user.target";
pub const SOCI: &str = "soci-snapshotter.service";

// kubelet's files.
pub const DROP_IN_NAME: &str = "20-nodestrap.conf";
pub const KUBELET_UNIT: &str = "/etc/systemd/system/kubelet.service";
pub const KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet/config.json";
pub const KUBELET_CONFIG_DIR: &str = "/etc/kubernetes/kubelet/config.json.d";
pub const KUBELET_DATA: &str = "/var/lib/kubelet";
pub const KUBELET_CERTS: &str = "/var/lib/kubelet/pki";
pub const KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
pub const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
pub const CA: &str = "/etc/kubernetes/pki/ca.crt";
pub const WRAPPER: &str = "/usr/lib/coreos/kubelet-wrapper";

// The container runtime's files, and the kernel's settings.
pub const CONTAINERD_UNIT: &str = "/etc/systemd/system/containerd.service";
pub const CONTAINERD_STATE: &str = "/run/containerd";
pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
pub const CONTAINERD_HOSTS: &str = "/etc/containerd/certs.d";
pub const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
pub const NVIDIA_RUNTIME: &str = "/usr/bin/nvidia-container-runtime";
pub const SOCI_DATA: &str = "/var/lib/soci-snapshotter-grpc";
pub const SYSCTL_FILE: &str = "/etc/sysctl.d/99-nodestrap.conf";
pub const MODULES_FILE: &str = "/etc/modules-load.d/nodestrap.conf";

// The components' programs.
pub const OPT: &str = "/opt/nodestrap";
/// Holds a directory for each stored version of a component.
pub const STORE: &str = "/opt/nodestrap/store";
/// Holds the links to the current generation's programs, but for the CNI plugins.
pub const PROGRAMS: &str = "/opt/nodestrap/bin";
pub const CNI_PLUGINS: &str = "/opt/cni/bin";

// nodestrap's own files.
pub const STATE_DIR: &str = "/var/lib/nodestrap";
/// Exists from before a change cordons the Node until that cordon is lifted.
pub const CORDONED: &str = "/var/lib/nodestrap/cordoned.json";
pub const AGENT_MEMORY: &str = "/var/lib/nodestrap/agent.json";
/// The directory of the services' settings. It is outside `STATE_DIR`, since not every service runs as root.
pub const APPLIED_SETTINGS: &str = "/etc/nodestrap/applied";
pub const STATUS: &str = "/run/nodestrap/status.json";
pub const NOTICES: &str = "/run/nodestrap/notices.json";
/// While this exists kubelet does not start. It is under /run, so it cannot outlast a boot.
pub const HOLD: &str = "/run/nodestrap/hold";

/// The first line of each file that nodestrap writes, if the file can hold a comment.
pub const HEADER: &str = "# Written by nodestrap. Edits are replaced by the next `nodestrap apply`.\n";

/// The path of nodestrap's drop-in for a unit.
pub fn drop_in(unit: &str) -> String {
    format!("/etc/systemd/system/{unit}.d/{DROP_IN_NAME}")
}

/// The link that kubelet keeps to its newest "client" or "server" certificate.
pub fn current_certificate(directory: &str, role: &str) -> String {
    format!("{directory}/kubelet-{role}-current.pem")
}

/// What follows the last `/`.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The directory of a path. It is `/` for a path that names no other.
pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((directory, _name)) if !directory.is_empty() => directory,
        _ => "/",
    }
}
