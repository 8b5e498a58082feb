//! The one table of which flags each version of kubelet has.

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
    added("config", 10, "use flags in kubelet.args"),
    added("topology-manager-policy", 16, "remove it"),
    added("containerd-namespace kernel-memcg-notification logging-format", 19, "remove it"),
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

/// Flags with a value that no version in the table's range has removed.
const LASTING: &str = "\
    address allowed-unsafe-sysctls application-metrics-count-limit authentication-token-webhook-cache-ttl \
    authorization-mode authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl \
    boot-id-file bootstrap-kubeconfig cert-dir cgroup-driver cgroup-root client-ca-file cloud-provider cluster-dns \
    cluster-domain container-hints container-log-max-files container-log-max-size container-runtime-endpoint \
    containerd cpu-cfs-quota-period cpu-manager-policy cpu-manager-reconcile-period enforce-node-allocatable \
    event-burst event-qps event-storage-age-limit event-storage-event-limit eviction-hard \
    eviction-max-pod-grace-period eviction-minimum-reclaim eviction-pressure-transition-period eviction-soft \
    eviction-soft-grace-period experimental-mounter-path feature-gates file-check-frequency \
    global-housekeeping-interval hairpin-mode healthz-bind-address healthz-port hostname-override \
    housekeeping-interval http-check-frequency image-gc-high-threshold image-gc-low-threshold image-service-endpoint \
    kube-api-burst kube-api-content-type kube-api-qps kube-reserved kube-reserved-cgroup kubeconfig kubelet-cgroups \
    lock-file log-flush-frequency machine-id-file manifest-url manifest-url-header max-open-files max-pods \
    maximum-dead-containers maximum-dead-containers-per-container minimum-container-ttl-duration \
    minimum-image-ttl-duration node-ip node-labels node-status-max-images node-status-update-frequency oom-score-adj \
    pod-cidr pod-manifest-path pod-max-pids pods-per-core port provider-id qos-reserved read-only-port \
    register-with-taints registry-burst registry-qps reserved-cpus resolv-conf root-dir runtime-cgroups \
    runtime-request-timeout storage-driver-buffer-duration storage-driver-db storage-driver-host \
    storage-driver-password storage-driver-table storage-driver-user streaming-connection-idle-timeout \
    sync-frequency system-cgroups system-reserved system-reserved-cgroup tls-cert-file tls-cipher-suites \
    tls-min-version tls-private-key-file v vmodule volume-plugin-dir volume-stats-agg-period";

/// The lifetime of a flag that not every supported kubelet has.
pub fn lifetime(flag: &str) -> Option<&'static Lifetime> {
    LIFETIMES.iter().find(|lifetime| lifetime.flags.split(' ').any(|name| name == flag))
}

/// The flags that take a value, and that every supported kubelet has.
pub fn lasting_flags() -> impl Iterator<Item = &'static str> {
    LASTING.split_whitespace()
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
