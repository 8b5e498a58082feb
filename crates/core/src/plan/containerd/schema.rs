//! The versions of containerd's config format, and how to read a config in any of them.

use super::CONFIG_KEY;
use crate::model::{json, paths};
use crate::plan::Inputs;
use crate::unit::service::Files;
use anyhow::{Context, Result};
use serde_json::Value;

/// The one CRI plugin of schema 2.
const GRPC: &str = "io.containerd.grpc.v1.cri";
/// The two plugins that schema 3 splits it into.
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";

/// Where a version of the format keeps things.
#[derive(Clone, Copy, PartialEq)]
pub struct Schema {
    version: u64,
    /// The plugin whose table holds the settings for images and registries.
    pub images: &'static str,
    /// The plugin whose table holds the settings for running containers.
    pub runtime: &'static str,
    /// The paths of two keys that moved.
    pub sandbox: &'static [&'static str],
    pub discard_unpacked_layers: &'static [&'static str],
}

const V2: Schema = Schema {
    version: 2,
    images: GRPC,
    runtime: GRPC,
    sandbox: &["plugins", GRPC, "sandbox_image"],
    discard_unpacked_layers: &["plugins", GRPC, "containerd", "discard_unpacked_layers"],
};

const V3: Schema = Schema {
    version: 3,
    images: IMAGES,
    runtime: RUNTIME,
    sandbox: &["plugins", IMAGES, "pinned_images", "sandbox"],
    discard_unpacked_layers: &["plugins", IMAGES, "discard_unpacked_layers"],
};

impl Schema {
    /// The schema to write. Fails if the machine's file is in another schema, or if this containerd cannot read the
    /// chosen one.
    pub fn choose(inputs: &Inputs, machine_keys: &Value, user_keys: &Value) -> Result<Self> {
        let config = inputs.config;
        let version = config.containerd.version.or(inputs.facts.host.containerd_version);
        let native_to_containerd = version.map(|version| if version.major >= 2 { V3 } else { V2 });
        let of_machine = Self::of_settings(machine_keys);
        // The user's keys decide first. The machine's settings come before the installed version, because containerd 2
        // still reads schema 2, and so settings in schema 2 can stay as they are.
        let schema = Self::of_settings(user_keys)
            .or(Self::declared(user_keys))
            .or(of_machine)
            .or(native_to_containerd)
            .or(Self::declared(machine_keys))
            .unwrap_or(V2);

        if of_machine.is_some_and(|of_machine| of_machine != schema) {
            let why = format!(
                "it is in schema {}, and {} is not; write both in one schema (`containerd config migrate` converts)",
                schema.version,
                paths::CONTAINERD_CONFIG
            );
            return Err(config.wrong(CONFIG_KEY, why));
        }
        if schema == V3
            && let Some(version) = version
            && version.major < 2
        {
            let why = format!("containerd {version} exits on schema 3; use the table plugins.\"{GRPC}\"");
            return Err(config.wrong(CONFIG_KEY, why));
        }
        Ok(schema)
    }

    /// The schema that a config's CRI settings are written in, if it has any.
    fn of_settings(keys: &Value) -> Option<Self> {
        let plugins = &keys["plugins"];
        if !plugins[IMAGES].is_null() || !plugins[RUNTIME].is_null() {
            return Some(V3);
        }
        // Schema 3 keeps only the streaming server's keys in the old table, and ignores the others there.
        let is_in_both_schemas = |key: &String| key.contains("stream") || key == "disable_tcp_service";
        let old_table = plugins[GRPC].as_object()?;
        if old_table.keys().all(is_in_both_schemas) { None } else { Some(V2) }
    }

    /// The schema that a config's `version` key names. None below 2, as nodestrap never writes schema 1.
    fn declared(keys: &Value) -> Option<Self> {
        match keys["version"].as_u64()? {
            0 | 1 => None,
            2 => Some(V2),
            _ => Some(V3),
        }
    }

    /// The value to write as `version`. A version above 3 in the machine's file is kept, since such versions have the
    /// CRI keys where schema 3 has them.
    pub fn version_for(self, machine_keys: &Value) -> u64 {
        match machine_keys["version"].as_u64() {
            Some(declared) if self == V3 => declared.max(V3.version),
            _ => self.version,
        }
    }

    /// The table of a config that holds `default_runtime_name` and `runtimes`.
    pub fn runtime_table(self, keys: &Value) -> &Value {
        &keys["plugins"][self.runtime]["containerd"]
    }

    /// The runtime that pods get under a config unless they ask for another.
    pub fn default_runtime_name(self, keys: &Value) -> &str {
        self.runtime_table(keys)["default_runtime_name"].as_str().unwrap_or("runc")
    }
}

/// Whether a config's default runtime uses the systemd cgroup driver, if the config says.
pub fn systemd_cgroup(keys: &Value) -> Option<bool> {
    let schema = Schema::of_settings(keys)?;
    let name = schema.default_runtime_name(keys);
    schema.runtime_table(keys)["runtimes"][name]["options"]["SystemdCgroup"].as_bool()
}

/// The sandbox image that a config of containerd names.
pub fn sandbox_in(keys: &Value) -> Option<&str> {
    json::get(keys, Schema::of_settings(keys)?.sandbox).as_str()
}

/// The machine's own config.toml, with the short plugin names of schema 1 made long, and CRI not disabled.
pub fn machine_config(files: &Files) -> Result<Value> {
    let text = files.get(paths::CONTAINERD_CONFIG).map_or("", String::as_str);
    let mut keys = json::toml(text).context(paths::CONTAINERD_CONFIG)?;
    if let Some(plugins) = keys.get_mut("plugins").and_then(Value::as_object_mut) {
        let as_written = std::mem::take(plugins);
        *plugins = as_written.into_iter().map(|(name, table)| (long_plugin_name(&name), table)).collect();
    }
    // Docker's package of containerd disables the CRI plugin, without which kubelet cannot use it.
    if let Some(disabled) = keys.get_mut("disabled_plugins").and_then(Value::as_array_mut) {
        *disabled = disabled
            .iter()
            .filter_map(Value::as_str)
            .map(long_plugin_name)
            .filter(|name| ![GRPC, IMAGES, RUNTIME].contains(&name.as_str()))
            .map(Value::from)
            .collect();
    }
    Ok(keys)
}

/// A plugin's name from schema 2 on.
fn long_plugin_name(name: &str) -> String {
    match name {
        "cri" => GRPC.into(),
        "opt" | "restart" => format!("io.containerd.internal.v1.{name}"),
        "linux" => "io.containerd.runtime.v1.linux".into(),
        "scheduler" => "io.containerd.gc.v1.scheduler".into(),
        "cgroups" => "io.containerd.monitor.v1.cgroups".into(),
        // A name with dots is long already. Any other short name is taken for a snapshotter's, such as `overlayfs`.
        _ if name.contains('.') => name.into(),
        _ => format!("io.containerd.snapshotter.v1.{name}"),
    }
}
