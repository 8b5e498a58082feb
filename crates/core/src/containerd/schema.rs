//! The schemas of containerd's config, which its `version` key names, and translation between them.
//!
//! | Schema | Change |
//! |---|---|
//! | 1 | Plugins have short names, such as `cri` |
//! | 2 | Plugins have long names. All of CRI is in [`GRPC`] |
//! | 3 | CRI is split into [`IMAGES`] and [`RUNTIME`]; only its streaming server stays in [`GRPC`] |
//! | 4 | The socket moves from `grpc.address` into a plugin |
//!
//! A translation keeps every setting. What containerd's own migration does is in `migration.rs`.

use super::Release;
use super::key_path::{CNI, RUNTIMES, SOCKET, below, entries, get_mut, is_zero, take, text, texts};
use crate::model::json;
use serde_json::{Value, json};

pub const GRPC: &str = "io.containerd.grpc.v1.cri";
pub const IMAGES: &str = "io.containerd.cri.v1.images";
pub const RUNTIME: &str = "io.containerd.cri.v1.runtime";
pub const CRI_PLUGINS: [&str; 3] = [GRPC, IMAGES, RUNTIME];
/// The top-level lists that hold names of plugins.
pub const PLUGIN_LISTS: [&str; 2] = ["disabled_plugins", "required_plugins"];

/// Where schema 4 has the socket.
const SERVER_SOCKET: &[&str] = &["plugins", "io.containerd.server.v1.grpc", "address"];

/// The keys that stay in [`GRPC`].
const STREAMING_KEYS: [&str; 6] = [
    "disable_tcp_service",
    "enable_tls_streaming",
    "stream_idle_timeout",
    "stream_server_address",
    "stream_server_port",
    "x509_key_pair_streaming",
];

/// The keys of [`GRPC`] that go to [`IMAGES`], with their place there. All other keys go to [`RUNTIME`] as they are.
const IMAGE_KEYS: [(&[&str], &[&str]); 10] = [
    (&["sandbox_image"], &["pinned_images", "sandbox"]),
    (&["registry"], &["registry"]),
    (&["image_decryption"], &["image_decryption"]),
    (&["max_concurrent_downloads"], &["max_concurrent_downloads"]),
    (&["image_pull_progress_timeout"], &["image_pull_progress_timeout"]),
    (&["image_pull_with_sync_fs"], &["image_pull_with_sync_fs"]),
    (&["stats_collect_period"], &["stats_collect_period"]),
    (&["containerd", "snapshotter"], &["snapshotter"]),
    (&["containerd", "disable_snapshot_annotations"], &["disable_snapshot_annotations"]),
    (&["containerd", "discard_unpacked_layers"], &["discard_unpacked_layers"]),
];

/// The tables of [`GRPC`] that are embedded structs in containerd 1, with their keys.
const FLAT_KEYS: [(&str, &str); 4] = [
    (
        "containerd",
        "snapshotter default_runtime_name default_runtime untrusted_workload_runtime runtimes no_pivot \
         disable_snapshot_annotations discard_unpacked_layers ignore_blockio_not_enabled_errors \
         ignore_rdt_not_enabled_errors",
    ),
    ("cni", "bin_dir conf_dir max_conf_num setup_serially conf_template ip_pref"),
    ("image_decryption", "key_model"),
    ("x509_key_pair_streaming", "tls_cert_file tls_key_file"),
];

/// A file's `version`, or 0 if it has none.
pub fn declared(keys: &Value) -> u64 {
    keys["version"].as_u64().unwrap_or(0)
}

/// The schema that a file's CRI settings are written in, if it has any that differ between the schemas.
pub fn of_cri_settings(keys: &Value) -> Option<u64> {
    let plugins = &keys["plugins"];
    let has_old_keys = entries(plugins, &[GRPC]).iter().any(|(name, _)| !STREAMING_KEYS.contains(name));
    if has_old_keys {
        return Some(2);
    }
    let has_new_tables = !plugins[IMAGES].is_null() || !plugins[RUNTIME].is_null();
    has_new_tables.then_some(3)
}

/// The schema that a release must know to read all of a file.
pub fn needed(keys: &Value) -> u64 {
    let has_new_tables = [IMAGES, RUNTIME].iter().any(|plugin| !keys["plugins"][plugin].is_null());
    declared(keys).max(if has_new_tables { 3 } else { 0 })
}

/// Whether a plugin's name is one of schema 1.
pub fn is_short(name: &str) -> bool {
    !name.contains('.')
}

/// A plugin's name from schema 2 on.
pub fn long_name(name: &str) -> String {
    let kind = match name {
        _ if !is_short(name) => return name.to_owned(),
        "cgroups" => "monitor.v1",
        "linux" => "runtime.v1",
        "task" => "runtime.v2",
        "scheduler" => "gc.v1",
        "bolt" => "metadata.v1",
        "opt" | "restart" | "tracing" => "internal.v1",
        "otlp" => "tracing.processor.v1",
        "aufs" | "btrfs" | "devmapper" | "native" | "overlayfs" | "zfs" => "snapshotter.v1",
        _ if name.ends_with("-service") => "service.v1",
        _ => "grpc.v1",
    };
    format!("io.containerd.{kind}.{name}")
}

/// A plugin's name in schema 1. A plugin that came later keeps its long name.
fn short_name(name: &str) -> String {
    let last = name.rsplit('.').next().unwrap_or(name);
    if long_name(last) == name { last.to_owned() } else { name.to_owned() }
}

/// A file with the long name of each plugin, in its tables and in its lists.
pub fn with_long_names(keys: &Value) -> Value {
    renamed(keys, long_name)
}

fn renamed(keys: &Value, rename: fn(&str) -> String) -> Value {
    let mut result = keys.clone();
    if keys["plugins"].is_object() {
        result["plugins"] = json!({});
        for (name, table) in entries(keys, &["plugins"]) {
            json::merge(&mut result["plugins"][rename(name)], table);
        }
    }
    for list in PLUGIN_LISTS {
        for item in result.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Value::String(name) = item {
                *name = rename(name);
            }
        }
    }
    result
}

/// The same settings in the tables of `schema`. The `version` key is left as it is.
pub fn translate(keys: &Value, schema: u64, release: Release) -> Value {
    let mut keys = with_long_names(keys);
    nest_flat_keys(&mut keys, release);
    if schema <= 2 {
        join_cri_tables(&mut keys);
    } else {
        let moved = take_old_cri_keys(&mut keys, release);
        json::merge(&mut keys, &moved);
    }
    if schema >= 4 {
        move_socket_to_plugin(&mut keys);
    }
    if schema <= 1 { renamed(&keys, short_name) } else { keys }
}

/// Moves keys that containerd 1 reads from [`GRPC`] itself into the tables that they belong in. It reads them there only
/// while their table is absent, so adding any key to that table would lose them.
pub fn nest_flat_keys(keys: &mut Value, release: Release) {
    for (table, names) in FLAT_KEYS {
        if !release.is_1x() || !keys["plugins"][GRPC][table].is_null() {
            continue;
        }
        for name in names.split(' ') {
            if let Some(value) = take(keys, &["plugins", GRPC, name]) {
                json::set(keys, &["plugins", GRPC, table, name], value);
            }
        }
    }
}

/// The same settings in the common form.
pub fn common_form(keys: &Value, release: Release) -> Value {
    let mut keys = translate(keys, 3, release);
    use_current_names(&mut keys, release);
    keys
}

/// Takes the keys that schema 3 has elsewhere out of [`GRPC`], and returns a config that has them in their new places.
pub(super) fn take_old_cri_keys(keys: &mut Value, release: Release) -> Value {
    let mut moved = json!({});
    for (old, new) in IMAGE_KEYS {
        if let Some(value) = take(keys, &below(&["plugins", GRPC], old)) {
            json::set(&mut moved, &below(&["plugins", IMAGES], new), value);
        }
    }
    let names: Vec<String> = entries(keys, &["plugins", GRPC]).into_iter().map(|(name, _)| name.to_owned()).collect();
    for name in names.iter().filter(|name| !STREAMING_KEYS.contains(&name.as_str())) {
        let value = take(keys, &["plugins", GRPC, name]);
        json::set(&mut moved, &["plugins", RUNTIME, name], value);
    }
    if release.has_cni_bin_dirs()
        && let Some(directory) = take(&mut moved, &below(CNI, &["bin_dir"]))
    {
        json::set(&mut moved, &below(CNI, &["bin_dirs"]), json!([directory]));
    }
    if !release.is_1x() {
        rename_sandbox_mode(&mut moved);
    }
    moved
}

/// Moves the keys of schema 3 into [`GRPC`]. Those that schema 2 has no place for stay, as containerd 2 reads them there.
fn join_cri_tables(keys: &mut Value) {
    let mut old_table = take(keys, &["plugins", RUNTIME]).unwrap_or_default();
    for (old, new) in IMAGE_KEYS {
        if let Some(value) = take(keys, &below(&["plugins", IMAGES], new)) {
            json::set(&mut old_table, old, value);
        }
    }
    if !old_table.is_null() {
        json::merge(keys, &json!({"plugins": {GRPC: old_table}}));
    }
}

/// Moves `grpc.address` to where schema 4 has the socket, unless that names one already.
pub(super) fn move_socket_to_plugin(keys: &mut Value) {
    if !text(keys, SOCKET).is_empty() && text(keys, SERVER_SOCKET).is_empty() {
        let socket = take(keys, SOCKET);
        json::set(keys, SERVER_SOCKET, socket);
    }
}

/// Where this release reads a setting under two names, keeps the one that the common form uses.
pub(super) fn use_current_names(keys: &mut Value, release: Release) {
    if release.newest_schema() >= 4 && !text(keys, SERVER_SOCKET).is_empty() {
        let socket = take(keys, SERVER_SOCKET);
        json::set(keys, SOCKET, socket);
    }
    if !release.is_1x() {
        rename_sandbox_mode(keys);
    }
    if release.has_cni_bin_dirs() {
        use_bin_dirs(keys);
    }
}

fn rename_sandbox_mode(keys: &mut Value) {
    let runtimes = get_mut(keys, RUNTIMES).and_then(Value::as_object_mut);
    for runtime in runtimes.into_iter().flat_map(|runtimes| runtimes.values_mut()).filter_map(Value::as_object_mut) {
        if let Some(mode) = runtime.remove("sandbox_mode") {
            runtime.entry("sandboxer").or_insert(mode);
        }
    }
}

/// `bin_dir` takes the place of a `bin_dirs` that is the default. Beside any other, both stay, and CRI does not load.
fn use_bin_dirs(keys: &mut Value) {
    let one = below(CNI, &["bin_dir"]);
    let several = below(CNI, &["bin_dirs"]);
    let Some(directory) = json::get(keys, &one).as_str().map(str::to_owned) else { return };
    // Debian's build has a default of its own.
    let is_default = matches!(texts(keys, &several)[..], ["/opt/cni/bin"] | ["/usr/lib/cni", "/opt/cni/bin"]);
    if directory.is_empty() {
        take(keys, &one);
    } else if is_default || is_zero(json::get(keys, &several)) {
        take(keys, &one);
        json::set(keys, &several, json!([directory]));
    }
}
