//! The flags that not every supported kubelet has, each with what to do without it.

/// The minor versions of kubelet that have some flags.
pub struct Lifetime {
    /// The flags' names, with spaces between them.
    flags: &'static str,
    /// The first version that has them.
    pub added_in: u32,
    /// The first version that no longer has them.
    pub removed_in: u32,
    /// What to do where kubelet lacks them.
    pub remedy: &'static str,
}

/// Flags that the oldest kubelets had, and that this minor version removed.
const fn removed(flags: &'static str, minor: u32, remedy: &'static str) -> Lifetime {
    Lifetime { flags, added_in: 0, removed_in: minor, remedy }
}

/// Flags that came in this minor version, and are still there.
const fn added(flags: &'static str, minor: u32, remedy: &'static str) -> Lifetime {
    Lifetime { flags, added_in: minor, removed_in: u32::MAX, remedy }
}

const LIFETIMES: &[Lifetime] = &[
    removed("network-plugin-dir", 9, "remove it"),
    removed("require-kubeconfig", 10, "remove it"),
    removed("cadvisor-port", 12, "remove it"),
    removed(
        "allow-privileged host-network-sources host-pid-sources host-ipc-sources",
        15,
        "remove it; admission control decides this",
    ),
    removed("containerized", 16, "remove it"),
    removed("bootstrap-checkpoint-path", 19, "remove it"),
    removed("enable-cadvisor-json-endpoints", 21, "remove it"),
    removed("chaos-chance redirect-container-streaming", 22, "remove it"),
    removed("experimental-bootstrap-kubeconfig", 23, "use --bootstrap-kubeconfig"),
    removed("seccomp-profile-root", 23, "put the profiles in the directory seccomp below --root-dir"),
    removed(
        "network-plugin network-plugin-mtu non-masquerade-cidr cni-bin-dir cni-conf-dir cni-cache-dir",
        24,
        "remove it; containerd sets up the network",
    ),
    removed(
        "docker docker-endpoint docker-env-metadata-whitelist docker-only docker-root docker-tls docker-tls-ca \
         docker-tls-cert docker-tls-key dynamic-config-dir experimental-check-node-capabilities-before-mount \
         image-pull-progress-deadline really-crash-for-testing",
        24,
        "remove it",
    ),
    Lifetime { flags: "experimental-logging-sanitization", added_in: 20, removed_in: 24, remedy: "remove it" },
    removed("experimental-kernel-memcg-notification", 25, "use --kernel-memcg-notification"),
    Lifetime { flags: "one-output", added_in: 20, removed_in: 26, remedy: "remove it; kubelet logs to the journal" },
    removed(
        "logtostderr alsologtostderr log-dir log-file log-file-max-size stderrthreshold add-dir-header \
         log-backtrace-at skip-headers skip-log-headers",
        26,
        "remove it; kubelet logs to the journal",
    ),
    removed("container-runtime", 27, "remove it; --container-runtime-endpoint alone chooses the runtime"),
    removed("master-service-namespace", 27, "remove it"),
    removed("azure-container-registry-config", 30, "use an image credential provider"),
    removed("keep-terminated-pod-volumes iptables-drop-bit iptables-masquerade-bit", 31, "remove it"),
    removed("cloud-config", 34, "remove it; the cloud controller manager takes it"),
    removed("register-schedulable", 34, "use a taint in node.taints"),
    removed("pod-infra-container-image", 35, "set images.sandbox"),
    Lifetime { flags: "containerd-namespace", added_in: 19, removed_in: 37, remedy: "remove it" },
    removed(
        "application-metrics-count-limit boot-id-file container-hints containerd enable-load-reader \
         event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage \
         machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password \
         storage-driver-secure storage-driver-table storage-driver-user",
        37,
        "remove it",
    ),
    added("config", 10, "use flags in kubelet.args"),
    added("topology-manager-policy", 16, "remove it"),
    added("kernel-memcg-notification logging-format", 19, "remove it"),
    added("image-credential-provider-config image-credential-provider-bin-dir topology-manager-scope", 20, "remove it"),
    added("memory-manager-policy reserved-memory", 21, "remove it"),
    added("cpu-manager-policy-options seccomp-default", 22, "remove it"),
    added("log-json-info-buffer-size log-json-split-stream", 23, "remove it"),
    added("local-storage-capacity-isolation", 25, "remove it"),
    added("topology-manager-policy-options", 26, "remove it"),
    added("config-dir", 28, "use kubelet.config"),
    added("log-text-info-buffer-size log-text-split-stream", 30, "remove it"),
    added("fail-cgroupv1", 31, "remove it"),
];

/// The lifetime of a flag that not every supported kubelet has.
pub fn lifetime(flag: &str) -> Option<&'static Lifetime> {
    LIFETIMES.iter().find(|lifetime| lifetime.flags.split(' ').any(|name| name == flag))
}

/// Built-in values of `--cloud-provider` that went before the rest, each with the minor version that removed it.
const PROVIDERS_REMOVED_EARLY: [(&str, u32); 1] = [("aws", 27)];
/// The first kubelet that has no built-in cloud provider at all.
const ALL_PROVIDERS_REMOVED_IN: u32 = 31;

/// Whether this minor version of kubelet accepts a value of `--cloud-provider`.
pub fn has_cloud_provider(minor: u32, provider: &str) -> bool {
    if matches!(provider, "" | "external") {
        return true;
    }
    let removed_early = PROVIDERS_REMOVED_EARLY.iter().find(|(name, _)| *name == provider);
    minor < removed_early.map_or(ALL_PROVIDERS_REMOVED_IN, |(_, removed_in)| *removed_in)
}
