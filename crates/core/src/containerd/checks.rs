//! The rules that the daemon and its CRI plugin apply to a config that has been decoded.

use super::key_path::{
    CNI, CONFIG_PATH, DEFAULT_RUNTIME_NAME, MIRRORS, REGISTRY_CONFIGS, RUNTIME_CHOICE, RUNTIMES, SNAPSHOTTER, below,
    entries, text, texts,
};
use super::schema::{GRPC, IMAGES, RUNTIME};
use super::settings::{LEGACY_TYPE, disabled_cri_plugin};
use super::{Disk, Release, imports, runtime_table, with_defaults};
use crate::model::json;
use regex_lite::Regex;
use serde_json::Value;

const LOG_LEVELS: [&str; 8] = ["trace", "debug", "info", "warn", "warning", "error", "fatal", "panic"];
/// The snapshotters that some build of containerd has built in.
const SNAPSHOTTERS: [&str; 8] = ["overlayfs", "native", "btrfs", "devmapper", "zfs", "aufs", "blockfile", "erofs"];
const DURATION_REMEDY: &str = "write one such as \"1m30s\"";

/// What a fault in the config leads to, from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Exits,
    /// The daemon runs, but kubelet cannot use it.
    LosesCri,
    /// Pods of the default runtime do not start.
    FailsPods,
    /// Pods that ask for another runtime do not start.
    FailsSomePods,
}

impl Effect {
    pub fn in_words(self, release: Release) -> String {
        match self {
            Self::Exits => format!("{release} exits"),
            Self::LosesCri => format!("{release} runs without its CRI plugin"),
            Self::FailsPods => "no pod can start".into(),
            Self::FailsSomePods => "pods of that runtime cannot start".into(),
        }
    }
}

/// A setting that containerd refuses.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub effect: Effect,
    key: Vec<String>,
    /// What is wrong, as the rest of a sentence whose subject is the key.
    pub fault: String,
    pub remedy: String,
}

impl Problem {
    pub(super) fn new(effect: Effect, key: &[&str], fault: &str, remedy: &str) -> Self {
        let key = key.iter().map(|name| name.to_string()).collect();
        Self { effect, key, fault: fault.to_owned(), remedy: remedy.to_owned() }
    }

    /// The key in the common form. For a list of plugins, the plugin's name follows that of the list.
    pub fn key(&self) -> Vec<&str> {
        self.key.iter().map(String::as_str).collect()
    }
}

/// Whether Go's `time.ParseDuration` takes this text.
pub(super) fn is_duration(text: &str) -> bool {
    const FORM: &str = r"^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$";
    Regex::new(FORM).is_ok_and(|form| form.is_match(text))
}

/// All that a release refuses in a config in the common form.
pub(super) fn find(written: &Value, release: Release, disk: &Disk) -> Vec<Problem> {
    let keys = with_defaults(written, release);
    let mut checker = Checker { written, keys: &keys, release, problems: Vec::new() };
    checker.daemon();
    if let Some(plugin) = disabled_cri_plugin(&keys, release) {
        checker.loses_cri(&["disabled_plugins", plugin], &format!("names {plugin}"), "take that name out");
        return checker.problems;
    }
    checker.registries();
    checker.snapshotter();
    checker.streaming();
    checker.durations();
    checker.runtime_choice();
    for (name, table) in entries(&keys, RUNTIMES) {
        checker.runtime(name, table);
        checker.base_spec(name, table, disk);
    }
    checker.problems
}

struct Checker<'a> {
    /// The config without defaults, and with them.
    written: &'a Value,
    keys: &'a Value,
    release: Release,
    problems: Vec<Problem>,
}

impl Checker<'_> {
    fn exits(&mut self, key: &[&str], fault: &str, remedy: &str) {
        self.problems.push(Problem::new(Effect::Exits, key, fault, remedy));
    }

    fn loses_cri(&mut self, key: &[&str], fault: &str, remedy: &str) {
        self.problems.push(Problem::new(Effect::LosesCri, key, fault, remedy));
    }

    fn daemon(&mut self) {
        let keys = self.keys;
        if keys["root"] == keys["state"] {
            self.exits(&["state"], "is the same directory as root", "give each its own");
        }
        let level = text(keys, &["debug", "level"]).to_lowercase();
        if !level.is_empty() && !LOG_LEVELS.contains(&level.as_str()) {
            self.exits(&["debug", "level"], "is no log level", &format!("use one of {}", LOG_LEVELS.join(", ")));
        }
        if !matches!(text(keys, &["debug", "format"]), "" | "text" | "json") {
            self.exits(&["debug", "format"], "is no log format", "use text or json");
        }
        for (name, value) in entries(keys, &["timeouts"]) {
            if !value.as_str().is_some_and(is_duration) {
                self.exits(&["timeouts", name], "is no duration", DURATION_REMEDY);
            }
        }
        let disabled = texts(keys, &["disabled_plugins"]);
        for plugin in texts(keys, &["required_plugins"]) {
            let is_of_later_release = self.release.is_1x() && [IMAGES, RUNTIME].contains(&plugin);
            if disabled.contains(&plugin) || is_of_later_release {
                let fault = format!("names {plugin}, which is disabled or absent");
                self.exits(&["required_plugins", plugin], &fault, "take that name out");
            }
        }
        // CRI keeps its data in this plugin.
        let policy = ["plugins", "io.containerd.metadata.v1.bolt", "content_sharing_policy"];
        if !matches!(text(keys, &policy), "" | "shared" | "isolated") {
            self.loses_cri(&policy, "is no policy", "use shared or isolated");
        }
    }

    fn registries(&mut self) {
        let keys = self.keys;
        if text(keys, CONFIG_PATH).is_empty() {
            return;
        }
        if !entries(keys, MIRRORS).is_empty() {
            let fault = if text(self.written, CONFIG_PATH).is_empty() {
                "stands beside this release's default config_path"
            } else {
                "stands beside config_path, which hosts.toml files need"
            };
            self.loses_cri(MIRRORS, fault, "move those mirrors to [[images.mirror]], or to hosts.toml files");
        }
        for (registry, table) in entries(keys, REGISTRY_CONFIGS) {
            if self.release.is_1x() && table["tls"].is_object() {
                let key = below(REGISTRY_CONFIGS, &[registry, "tls"]);
                let remedy = "move those settings to the registry's hosts.toml";
                self.loses_cri(&key, "stands beside config_path, which hosts.toml files need", remedy);
            }
        }
    }

    fn snapshotter(&mut self) {
        let keys = self.keys;
        let name = text(keys, SNAPSHOTTER);
        let plugin = format!("io.containerd.snapshotter.v1.{name}");
        let is_proxy =
            matches!(text(keys, &["proxy_plugins", name, "type"]), "snapshot" | "io.containerd.snapshotter.v1");
        // containerd 1 takes an empty name for its default.
        let is_built_in = SNAPSHOTTERS.contains(&name) || (name.is_empty() && self.release.is_1x());
        if texts(keys, &["disabled_plugins"]).contains(&plugin.as_str()) {
            let fault = format!("names {plugin}, the snapshotter in use");
            self.loses_cri(&["disabled_plugins", &plugin], &fault, "take that name out");
        } else if !is_built_in && !is_proxy && !self.release.is_newer_than_known() {
            let fault = format!("is {name:?}, which is neither built in nor a proxy plugin");
            self.loses_cri(
                SNAPSHOTTER,
                &fault,
                "correct the name, or add it to proxy_plugins with type = \"snapshot\"",
            );
        }
    }

    fn streaming(&mut self) {
        let table = ["plugins", GRPC, "x509_key_pair_streaming"];
        let has_certificate = !text(self.keys, &below(&table, &["tls_cert_file"])).is_empty();
        let has_key = !text(self.keys, &below(&table, &["tls_key_file"])).is_empty();
        if has_certificate != has_key {
            self.loses_cri(&table, "has only one of tls_cert_file and tls_key_file", "set both, or neither");
        } else if has_key && self.keys["plugins"][GRPC]["enable_tls_streaming"] != true {
            self.loses_cri(&table, "is set without enable_tls_streaming", "set that to true");
        }
    }

    fn durations(&mut self) {
        let mut keys = vec![["plugins", GRPC, "stream_idle_timeout"]];
        if self.release.series() >= (1, 7) {
            keys.push(["plugins", IMAGES, "image_pull_progress_timeout"]);
            keys.push(["plugins", RUNTIME, "drain_exec_sync_io_timeout"]);
        }
        for key in keys {
            let value = text(self.keys, &key);
            if !value.is_empty() && !is_duration(value) {
                self.loses_cri(&key, "is no duration", DURATION_REMEDY);
            }
        }
    }

    fn runtime_choice(&mut self) {
        let keys = self.keys;
        let name = text(keys, DEFAULT_RUNTIME_NAME);
        let default = json::get(keys, &below(RUNTIMES, &[name]));
        if name.is_empty() || default.is_null() {
            let fault = format!("is {name:?}, and no runtime has that name");
            self.loses_cri(DEFAULT_RUNTIME_NAME, &fault, "define that runtime with its runtime_type, or name another");
        }
        // The common form keeps `bin_dir` only where `bin_dirs` could not give way to it.
        let bin_dir = below(CNI, &["bin_dir"]);
        if self.release.has_cni_bin_dirs() && !text(self.written, &bin_dir).is_empty() {
            self.loses_cri(&bin_dir, "stands beside bin_dirs", "list its directory there, and take it out");
        }
        if !self.release.is_1x() {
            return;
        }

        let only_for_legacy_runtime = [
            (vec!["plugins", RUNTIME, "systemd_cgroup"], "take it out; a runtime's options have SystemdCgroup instead"),
            (below(RUNTIME_CHOICE, &["no_pivot"]), "take it out; a runtime's options have NoPivotRoot instead"),
        ];
        for (key, remedy) in only_for_legacy_runtime {
            if *json::get(keys, &key) == true && default["runtime_type"] != LEGACY_TYPE {
                self.loses_cri(&key, &format!("works only for {LEGACY_TYPE}"), remedy);
            }
        }
        let in_runtimes = below(RUNTIMES, &["untrusted"]);
        let table = runtime_table(self.written, "untrusted", self.release);
        if table != in_runtimes && !json::get(self.written, &in_runtimes).is_null() {
            self.loses_cri(&table, "stands beside a runtime named untrusted", "keep one of the two");
        }
    }

    fn runtime(&mut self, name: &str, table: &Value) {
        let path = runtime_table(self.written, name, self.release);
        let runtime_type = text(table, &["runtime_type"]);
        if runtime_type.is_empty() {
            let is_default = name == text(self.keys, DEFAULT_RUNTIME_NAME);
            let effect = if is_default { Effect::FailsPods } else { Effect::FailsSomePods };
            let remedy = "add it, such as \"io.containerd.runc.v2\"";
            self.problems.push(Problem::new(effect, &path, "has no runtime_type", remedy));
        }
        for (key, option) in [("runtime_engine", "BinaryName"), ("runtime_root", "Root")] {
            if self.release.is_1x() && !text(table, &[key]).is_empty() && runtime_type != LEGACY_TYPE {
                let remedy = format!("take it out; a runtime's options have {option} instead");
                self.loses_cri(&below(&path, &[key]), &format!("works only for {LEGACY_TYPE}"), &remedy);
            }
        }
        let all_devices = "privileged_without_host_devices_all_devices_allowed";
        let lacks_its_switch = table[all_devices] == true && table["privileged_without_host_devices"] != true;
        if lacks_its_switch && self.release.series() >= (1, 7) {
            let fault = "is set without privileged_without_host_devices";
            self.loses_cri(&below(&path, &[all_devices]), fault, "set that to true");
        }
        let is_known_io_type = matches!(text(table, &["io_type"]), "" | "fifo" | "streaming");
        if !is_known_io_type && !self.release.is_1x() && !self.release.is_newer_than_known() {
            self.loses_cri(&below(&path, &["io_type"]), "is no kind of I/O", "use fifo or streaming");
        }
    }

    fn base_spec(&mut self, name: &str, table: &Value, disk: &Disk) {
        let written = text(table, &["base_runtime_spec"]);
        if written.is_empty() {
            return;
        }
        let key = below(&runtime_table(self.written, name, self.release), &["base_runtime_spec"]);
        let file = imports::absolute("/", written);
        // Go's decoder stops after the first value, whatever follows it.
        let starts_with_object = |text: &str| {
            let first = serde_json::Deserializer::from_str(text).into_iter::<Value>().next();
            first.is_some_and(|value| value.is_ok_and(|value| value.is_object()))
        };
        if disk.lacks(&file) {
            self.loses_cri(&key, &format!("names {file}, which does not exist"), "create it, or correct the path");
        } else if disk.text(&file).is_some_and(|text| !starts_with_object(text)) {
            self.loses_cri(&key, &format!("names {file}, which is not JSON"), "`ctr oci spec` prints a valid one");
        }
    }
}
