//! The keys of containerd's config with their types, in the common form. They follow the `toml` tags in its source.

use super::Type::{self, *};
use crate::containerd::schema::{GRPC, IMAGES, RUNTIME};
use std::ops::RangeInclusive;

/// Keys of one type in one table.
pub struct Group {
    /// `*` stands for any name, here and in `names`.
    pub table: &'static [&'static str],
    pub kind: Type,
    /// Separated by spaces.
    pub names: &'static str,
    /// The major and minor versions that read these keys.
    pub releases: RangeInclusive<(u32, u32)>,
}

type Releases = RangeInclusive<(u32, u32)>;
const LAST: (u32, u32) = (u32::MAX, 0);
const ALL: Releases = (0, 0)..=LAST;
const ONLY_1X: Releases = (0, 0)..=(1, 7);
const ONLY_1_7: Releases = (1, 7)..=(1, 7);
const FROM_1_7: Releases = (1, 7)..=LAST;
const FROM_2_0: Releases = (2, 0)..=LAST;
const FROM_2_1: Releases = (2, 1)..=LAST;
const FROM_2_3: Releases = (2, 3)..=LAST;

const fn group(table: &'static [&'static str], releases: Releases, kind: Type, names: &'static str) -> Group {
    Group { table, kind, names, releases }
}

const STREAMING: &[&str] = &["plugins", GRPC];
const IMAGE: &[&str] = &["plugins", IMAGES];
const REGISTRY: &[&str] = &["plugins", IMAGES, "registry"];
const REGISTRY_HOST: &[&str] = &["plugins", IMAGES, "registry", "configs", "*"];
const REGISTRY_TLS: &[&str] = &["plugins", IMAGES, "registry", "configs", "*", "tls"];
const LOGIN_KEYS: &str = "username password auth identitytoken";
const RUN: &[&str] = &["plugins", RUNTIME];
const CNI: &[&str] = &["plugins", RUNTIME, "cni"];
const CHOICE: &[&str] = &["plugins", RUNTIME, "containerd"];
/// The table of one runtime.
pub const HANDLER: &[&str] = &["plugins", RUNTIME, "containerd", "runtimes", "*"];
/// The `options` of a runtime of runc's type. Other types read that table in their own way.
pub const RUNC_OPTIONS: &[&str] = &["runc options"];

const SCHEDULER: &[&str] = &["plugins", "io.containerd.gc.v1.scheduler"];
const BOLT: &[&str] = &["plugins", "io.containerd.metadata.v1.bolt"];
const NRI: &[&str] = &["plugins", "io.containerd.nri.v1.nri"];
const LINUX: &[&str] = &["plugins", "io.containerd.runtime.v1.linux"];
const OVERLAYFS: &[&str] = &["plugins", "io.containerd.snapshotter.v1.overlayfs"];
const DEVMAPPER: &[&str] = &["plugins", "io.containerd.snapshotter.v1.devmapper"];
const TRANSFER: &[&str] = &["plugins", "io.containerd.transfer.v1.local"];
const SERVER: &[&str] = &["plugins", "io.containerd.server.v1.grpc"];

/// All of the top level and of CRI, and the common keys of other plugins.
pub static GROUPS: &[Group] = &[
    // The daemon.
    group(&[], ALL, Integer, "version oom_score"),
    group(&[], ALL, Text, "root state temp"),
    group(&[], ONLY_1X, Text, "plugin_dir"),
    group(&[], ALL, Texts, "imports disabled_plugins required_plugins"),
    group(&[], ALL, Table, "grpc ttrpc debug metrics cgroup plugins proxy_plugins stream_processors timeouts"),
    group(&["grpc"], ALL, Text, "address tcp_address tcp_tls_ca tcp_tls_cert tcp_tls_key"),
    group(&["grpc"], ALL, Integer, "uid gid max_recv_message_size max_send_message_size"),
    group(&["ttrpc"], ALL, Text, "address"),
    group(&["ttrpc"], ALL, Integer, "uid gid"),
    group(&["debug"], ALL, Text, "address level format"),
    group(&["debug"], ALL, Integer, "uid gid"),
    group(&["metrics"], ALL, Text, "address"),
    group(&["metrics"], ALL, Switch, "grpc_histogram"),
    group(&["cgroup"], ALL, Text, "path"),
    group(&["timeouts"], ALL, Text, "*"),
    group(&["proxy_plugins"], ALL, Table, "*"),
    group(&["proxy_plugins", "*"], ALL, Text, "type address platform"),
    group(&["proxy_plugins", "*"], ALL, Table, "exports"),
    group(&["proxy_plugins", "*"], ALL, Texts, "capabilities"),
    group(&["proxy_plugins", "*", "exports"], FROM_1_7, Text, "*"),
    group(&["stream_processors"], ALL, Table, "*"),
    group(&["stream_processors", "*"], ALL, Text, "returns path"),
    group(&["stream_processors", "*"], ALL, Texts, "accepts args env"),
    // CRI's streaming server.
    group(STREAMING, ALL, Switch, "disable_tcp_service enable_tls_streaming"),
    group(STREAMING, ALL, Text, "stream_server_address stream_server_port stream_idle_timeout"),
    group(STREAMING, ALL, Table, "x509_key_pair_streaming"),
    group(&["plugins", GRPC, "x509_key_pair_streaming"], ALL, Text, "tls_cert_file tls_key_file"),
    // CRI's images.
    group(IMAGE, ALL, Text, "snapshotter"),
    group(IMAGE, ALL, Switch, "disable_snapshot_annotations discard_unpacked_layers"),
    group(IMAGE, ALL, Integer, "max_concurrent_downloads stats_collect_period"),
    group(IMAGE, ALL, Table, "pinned_images registry image_decryption"),
    group(IMAGE, FROM_1_7, Text, "image_pull_progress_timeout"),
    group(IMAGE, FROM_1_7, Switch, "image_pull_with_sync_fs"),
    group(IMAGE, FROM_2_0, Table, "runtime_platforms"),
    group(IMAGE, FROM_2_1, Switch, "use_local_image_pull"),
    group(IMAGE, FROM_2_1, Integer, "concurrent_layer_fetch_buffer"),
    group(&["plugins", IMAGES, "pinned_images"], ALL, Text, "*"),
    group(&["plugins", IMAGES, "image_decryption"], ALL, Text, "key_model"),
    group(&["plugins", IMAGES, "runtime_platforms"], FROM_2_0, Table, "*"),
    group(&["plugins", IMAGES, "runtime_platforms", "*"], FROM_2_0, Text, "platform snapshotter"),
    group(REGISTRY, ALL, Text, "config_path"),
    group(REGISTRY, ALL, Table, "mirrors configs auths headers"),
    group(&["plugins", IMAGES, "registry", "headers"], ALL, Texts, "*"),
    group(&["plugins", IMAGES, "registry", "mirrors"], ALL, Table, "*"),
    group(&["plugins", IMAGES, "registry", "mirrors", "*"], ALL, Texts, "endpoint"),
    group(&["plugins", IMAGES, "registry", "auths"], ALL, Table, "*"),
    group(&["plugins", IMAGES, "registry", "auths", "*"], ALL, Text, LOGIN_KEYS),
    group(&["plugins", IMAGES, "registry", "configs"], ALL, Table, "*"),
    group(&["plugins", IMAGES, "registry", "configs", "*", "auth"], ALL, Text, LOGIN_KEYS),
    group(REGISTRY_HOST, ALL, Table, "auth"),
    group(REGISTRY_HOST, ONLY_1X, Table, "tls"),
    group(REGISTRY_TLS, ONLY_1X, Text, "ca_file cert_file key_file"),
    group(REGISTRY_TLS, ONLY_1X, Switch, "insecure_skip_verify"),
    // CRI's runtimes.
    group(RUN, ALL, Table, "containerd cni"),
    group(RUN, ALL, Integer, "selinux_category_range max_container_log_line_size"),
    group(RUN, ALL, Text, "unset_seccomp_profile"),
    group(RUN, ALL, Switch, "enable_selinux disable_apparmor restrict_oom_score_adj disable_proc_mount"),
    group(RUN, ALL, Switch, "tolerate_missing_hugetlb_controller disable_hugetlb_controller"),
    group(RUN, ALL, Switch, "device_ownership_from_security_context ignore_image_defined_volumes"),
    group(RUN, ALL, Switch, "netns_mounts_under_state_dir enable_unprivileged_ports enable_unprivileged_icmp"),
    group(RUN, ONLY_1X, Switch, "systemd_cgroup disable_cgroup"),
    group(RUN, FROM_1_7, Switch, "enable_cdi"),
    group(RUN, FROM_1_7, Text, "drain_exec_sync_io_timeout"),
    group(RUN, FROM_1_7, Texts, "cdi_spec_dirs ignore_deprecation_warnings"),
    group(CNI, ALL, Text, "bin_dir conf_dir conf_template ip_pref"),
    group(CNI, ALL, Integer, "max_conf_num"),
    group(CNI, FROM_1_7, Switch, "setup_serially"),
    group(CNI, FROM_2_0, Switch, "use_internal_loopback"),
    group(CNI, FROM_2_1, Texts, "bin_dirs"),
    group(CHOICE, ALL, Text, "default_runtime_name"),
    group(CHOICE, ALL, Table, "runtimes"),
    group(CHOICE, ALL, Switch, "ignore_rdt_not_enabled_errors"),
    group(CHOICE, ONLY_1X, Switch, "no_pivot"),
    group(CHOICE, ONLY_1X, Table, "default_runtime untrusted_workload_runtime"),
    group(CHOICE, FROM_1_7, Switch, "ignore_blockio_not_enabled_errors"),
    group(&["plugins", RUNTIME, "containerd", "runtimes"], ALL, Table, "*"),
    group(HANDLER, ALL, Text, "runtime_type runtime_path base_runtime_spec cni_conf_dir"),
    group(HANDLER, ALL, Texts, "pod_annotations container_annotations"),
    group(HANDLER, ALL, Switch, "privileged_without_host_devices"),
    group(HANDLER, ALL, Integer, "cni_max_conf_num"),
    group(HANDLER, ALL, Table, "options"),
    group(HANDLER, ONLY_1X, Text, "runtime_engine runtime_root"),
    group(HANDLER, ONLY_1_7, Text, "sandbox_mode"),
    group(HANDLER, FROM_1_7, Text, "snapshotter"),
    group(HANDLER, FROM_1_7, Switch, "privileged_without_host_devices_all_devices_allowed"),
    group(HANDLER, FROM_2_0, Text, "sandboxer io_type"),
    group(HANDLER, FROM_2_1, Switch, "cgroup_writable"),
    group(RUNC_OPTIONS, ALL, Switch, "SystemdCgroup NoPivotRoot NoNewKeyring"),
    group(RUNC_OPTIONS, ALL, Text, "BinaryName Root ShimCgroup CriuPath CriuImagePath CriuWorkPath"),
    group(RUNC_OPTIONS, ALL, Integer, "IoUid IoGid"),
    // Other plugins.
    group(SCHEDULER, ALL, Fraction, "pause_threshold"),
    group(SCHEDULER, ALL, Integer, "deletion_threshold mutation_threshold"),
    group(SCHEDULER, ALL, Duration, "schedule_delay startup_delay"),
    group(BOLT, ALL, Text, "content_sharing_policy"),
    group(BOLT, FROM_2_1, Switch, "no_sync"),
    group(NRI, FROM_1_7, Switch, "disable disable_connections"),
    group(NRI, FROM_1_7, Text, "socket_path plugin_path plugin_config_path"),
    group(NRI, FROM_1_7, Duration, "plugin_registration_timeout plugin_request_timeout"),
    group(LINUX, ONLY_1X, Text, "runtime runtime_root shim"),
    group(LINUX, ONLY_1X, Switch, "no_shim shim_debug"),
    group(OVERLAYFS, ALL, Text, "root_path"),
    group(OVERLAYFS, ALL, Switch, "upperdir_label"),
    group(OVERLAYFS, FROM_1_7, Switch, "sync_remove"),
    group(OVERLAYFS, FROM_1_7, Texts, "mount_options"),
    group(DEVMAPPER, ALL, Text, "root_path pool_name base_image_size fs_type fs_options"),
    group(DEVMAPPER, ALL, Switch, "async_remove discard_blocks"),
    group(TRANSFER, FROM_1_7, Text, "config_path"),
    group(TRANSFER, FROM_1_7, Integer, "max_concurrent_downloads max_concurrent_uploaded_layers"),
    group(SERVER, FROM_2_3, Text, "address"),
    group(SERVER, FROM_2_3, Integer, "uid gid max_recv_message_size max_send_message_size"),
    group(&["plugins", "io.containerd.internal.v1.opt"], ALL, Text, "path"),
    group(&["plugins", "io.containerd.internal.v1.restart"], ONLY_1X, Duration, "interval"),
    group(&["plugins", "io.containerd.monitor.container.v1.restart"], FROM_2_0, Duration, "interval"),
    group(&["plugins", "io.containerd.monitor.v1.cgroups"], ONLY_1X, Switch, "no_prometheus"),
    group(&["plugins", "io.containerd.monitor.task.v1.cgroups"], FROM_2_0, Switch, "no_prometheus"),
    group(&["plugins", "io.containerd.runtime.v2.task"], ALL, Texts, "platforms"),
    group(&["plugins", "io.containerd.service.v1.diff-service"], ALL, Texts, "default"),
    group(&["plugins", "io.containerd.snapshotter.v1.native"], ALL, Text, "root_path"),
];
