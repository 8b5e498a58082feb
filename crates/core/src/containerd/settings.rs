//! The settings that matter to a node, with containerd's defaults filled in.

use super::Release;
use super::key_path::{
    CNI, CONFIG_PATH, DEFAULT_RUNTIME_NAME, MIRRORS, RUNTIME_CHOICE, RUNTIMES, SANDBOX, SNAPSHOTTER, SOCKET, below,
    entries, take, text, texts,
};
use super::schema::{CRI_PLUGINS, GRPC, IMAGES, RUNTIME};
use crate::model::args::Args;
use crate::model::{json, paths};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// What `registry.config_path` is from containerd 2.2 on, unless the config sets it.
pub const DEFAULT_CONFIG_PATH: &str = "/etc/containerd/certs.d:/etc/docker/certs.d";
/// The name of the built-in runtime.
pub const RUNC: &str = "runc";
/// The type of runc, crun and NVIDIA's runtime.
pub const RUNC_TYPE: &str = "io.containerd.runc.v2";
/// The type of the runtime that containerd 1 ran without a shim of its own.
pub(super) const LEGACY_TYPE: &str = "io.containerd.runtime.v1.linux";
/// The tables in which containerd 1 also takes a runtime, by the name that it then gives to that runtime.
pub(super) const OLD_RUNTIME_TABLES: [(&str, &str); 2] =
    [("default", "default_runtime"), ("untrusted", "untrusted_workload_runtime")];

/// What containerd runs with.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    /// The config files, in the order in which they are read.
    pub files: Vec<String>,
    /// The path of the socket, without a scheme.
    pub socket: String,
    pub root: String,
    pub state: String,
    pub disabled_plugins: Vec<String>,
    /// Whether no plugin of CRI is among `disabled_plugins`.
    pub cri_enabled: bool,
    pub default_runtime: String,
    pub runtimes: BTreeMap<String, Handler>,
    /// Whether pods use the systemd cgroup driver. See [`Settings::driver_runtime`].
    pub systemd_cgroup: bool,
    /// Where the config names none, this is upstream's default. Debian's build also searches /usr/lib/cni.
    pub cni_bin_dirs: Vec<String>,
    pub cni_conf_dir: String,
    /// The directories with hosts.toml files, separated by colons. It may be empty.
    pub config_path: String,
    /// The registries in the older `registry.mirrors` table.
    pub inline_mirrors: Vec<String>,
    pub sandbox_image: String,
    pub snapshotter: String,
    pub discard_unpacked_layers: bool,
    pub max_concurrent_downloads: i64,
}

/// One of the runtimes that pods can ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Handler {
    pub runtime_type: String,
    /// None unless the runtime is of runc's type. Other types choose their cgroup driver in their own way.
    pub systemd_cgroup: Option<bool>,
    pub base_runtime_spec: Option<String>,
    /// The path of the shim, or a name that containerd looks up on its PATH. Empty if the runtime has no type.
    pub shim: String,
    /// The OCI runtime that a shim of runc's type starts, as a path or a name.
    pub program: Option<String>,
    /// Its whole table, so that two handlers are equal only if every option is.
    #[serde(skip)]
    pub table: Value,
}

impl Settings {
    /// The settings for a config in the common form.
    pub fn of(keys: &Value, release: Release) -> Self {
        let keys = with_defaults(keys, release);
        let owned = |path: &[&str]| text(&keys, path).to_owned();
        let list = |path: &[&str]| texts(&keys, path).into_iter().map(String::from).collect::<Vec<_>>();
        let cni_bin_dirs = if release.has_cni_bin_dirs() {
            list(&below(CNI, &["bin_dirs"]))
        } else {
            vec![owned(&below(CNI, &["bin_dir"]))]
        };
        let images = &keys["plugins"][IMAGES];
        let runtimes = entries(&keys, RUNTIMES).into_iter().map(|(name, table)| (name.to_owned(), Handler::of(table)));
        let mut settings = Self {
            files: Vec::new(),
            socket: text(&keys, SOCKET).trim_start_matches("unix://").to_owned(),
            root: owned(&["root"]),
            state: owned(&["state"]),
            disabled_plugins: list(&["disabled_plugins"]),
            cri_enabled: disabled_cri_plugin(&keys, release).is_none(),
            default_runtime: owned(DEFAULT_RUNTIME_NAME),
            runtimes: runtimes.collect(),
            systemd_cgroup: false,
            cni_bin_dirs,
            cni_conf_dir: owned(&below(CNI, &["conf_dir"])),
            config_path: owned(CONFIG_PATH),
            inline_mirrors: entries(&keys, MIRRORS).into_iter().map(|(name, _)| name.to_owned()).collect(),
            sandbox_image: owned(SANDBOX),
            snapshotter: owned(SNAPSHOTTER),
            discard_unpacked_layers: images["discard_unpacked_layers"] == true,
            max_concurrent_downloads: images["max_concurrent_downloads"].as_i64().unwrap_or_default(),
        };
        let is_legacy = settings.default_handler().is_some_and(|handler| handler.runtime_type == LEGACY_TYPE);
        settings.systemd_cgroup = match settings.driver_runtime() {
            _ if is_legacy => keys["plugins"][RUNTIME]["systemd_cgroup"] == true,
            Some(name) => settings.runtimes[name].systemd_cgroup == Some(true),
            // containerd 2 then goes by whether the machine runs systemd.
            None => true,
        };
        settings
    }

    /// These settings under the flags of containerd's command line, which win over its files.
    pub fn with_flags(mut self, args: &Args) -> Self {
        if let Some(address) = args.last("address").or(args.last("a")) {
            self.socket = address.trim_start_matches("unix://").to_owned();
        }
        if let Some(root) = args.last("root") {
            self.root = root.to_owned();
        }
        if let Some(state) = args.last("state") {
            self.state = state.to_owned();
        }
        self
    }

    /// The runtime of pods that ask for none.
    pub fn default_handler(&self) -> Option<&Handler> {
        self.runtimes.get(&self.default_runtime)
    }

    /// The runtime whose cgroup driver counts as containerd's: the default one if it is of runc's type, else the first
    /// such runtime by name.
    pub fn driver_runtime(&self) -> Option<&str> {
        let default = self.runtimes.get_key_value(&self.default_runtime);
        let mut candidates = default.into_iter().chain(&self.runtimes);
        candidates.find(|(_, handler)| handler.systemd_cgroup.is_some()).map(|(name, _)| name.as_str())
    }
}

impl Handler {
    fn of(table: &Value) -> Self {
        let if_set = |path: &[&str]| Some(text(table, path)).filter(|text| !text.is_empty()).map(String::from);
        let runtime_type = text(table, &["runtime_type"]);
        let is_runc = matches!(runtime_type, RUNC_TYPE | "io.containerd.runc.v1");
        Self {
            table: table.clone(),
            runtime_type: runtime_type.to_owned(),
            systemd_cgroup: is_runc.then(|| table["options"]["SystemdCgroup"] == true),
            base_runtime_spec: if_set(&["base_runtime_spec"]),
            shim: if_set(&["runtime_path"]).unwrap_or_else(|| shim_of(runtime_type)),
            program: is_runc.then(|| if_set(&["options", "BinaryName"]).unwrap_or_else(|| RUNC.into())),
        }
    }
}

/// The shim for a runtime's type. `io.containerd.kata.v2` has `containerd-shim-kata-v2`, and a path is the shim itself.
fn shim_of(runtime_type: &str) -> String {
    let parts: Vec<&str> = runtime_type.split('.').collect();
    match parts[..] {
        _ if runtime_type == LEGACY_TYPE => "containerd-shim".into(),
        [.., name, version] if !runtime_type.starts_with('/') => format!("containerd-shim-{name}-{version}"),
        _ => runtime_type.to_owned(),
    }
}

/// The plugin that CRI needs and that a config in the common form disables, if there is one.
pub(super) fn disabled_cri_plugin(keys: &Value, release: Release) -> Option<&str> {
    let is_needed = |name: &&str| if release.is_1x() { *name == GRPC } else { CRI_PLUGINS.contains(name) };
    texts(keys, &["disabled_plugins"]).into_iter().find(is_needed)
}

/// The table in which a config in the common form defines the runtime `name`, or would.
pub fn runtime_table<'a>(keys: &Value, name: &'a str, release: Release) -> Vec<&'a str> {
    for (given_name, old_table) in OLD_RUNTIME_TABLES {
        let table = below(RUNTIME_CHOICE, &[old_table]);
        if release.is_1x() && name == given_name && !text(keys, &below(&table, &["runtime_type"])).is_empty() {
            return table;
        }
    }
    below(RUNTIMES, &[name])
}

/// A config in the common form, with the defaults of the keys that [`Settings`] tells.
pub fn with_defaults(keys: &Value, release: Release) -> Value {
    let mut all = defaults(release);
    // In containerd 1, a `runtimes` table takes the place of the built-in one.
    if release.is_1x() && !json::get(keys, RUNTIMES).is_null() {
        take(&mut all, RUNTIMES);
    }
    json::merge(&mut all, keys);
    let gets_default_config_path = if release.forces_config_path() {
        json::get(keys, CONFIG_PATH).is_null()
    } else {
        release.series() >= (2, 2) && text(keys, CONFIG_PATH).is_empty() && entries(keys, MIRRORS).is_empty()
    };
    if gets_default_config_path {
        json::set(&mut all, CONFIG_PATH, DEFAULT_CONFIG_PATH);
    }

    for (name, old_table) in OLD_RUNTIME_TABLES {
        let table = runtime_table(keys, name, release);
        if table.last() == Some(&old_table) {
            json::set(&mut all, &below(RUNTIMES, &[name]), json::get(keys, &table).clone());
            if name == "default" {
                json::set(&mut all, DEFAULT_RUNTIME_NAME, name);
            }
        }
    }
    all
}

fn defaults(release: Release) -> Value {
    let mut cni = json!({"conf_dir": "/etc/cni/net.d"});
    if release.has_cni_bin_dirs() {
        cni["bin_dirs"] = json!(["/opt/cni/bin"]);
    } else {
        cni["bin_dir"] = "/opt/cni/bin".into();
    }
    json!({
        "root": "/var/lib/containerd",
        "state": "/run/containerd",
        "grpc": {"address": paths::CONTAINERD_SOCKET},
        "plugins": {
            IMAGES: {
                "snapshotter": "overlayfs",
                "discard_unpacked_layers": false,
                "max_concurrent_downloads": 3,
                "pinned_images": {"sandbox": release.sandbox_image()},
            },
            RUNTIME: {
                "cni": cni,
                "containerd": {"default_runtime_name": RUNC, "runtimes": {RUNC: {"runtime_type": RUNC_TYPE}}},
            },
        },
    })
}
