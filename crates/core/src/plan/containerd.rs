//! containerd's config.toml: the machine's own file, then our keys, then the user's.

use super::{Planner, flags, images, kubelet::Additions, runtime_spec};
use crate::model::finding::Code;
use crate::model::{error::bad, json, paths};
use crate::unit::service::Service;
use anyhow::{Context, Result};
use serde_json::{Value, json};

const GRPC: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const BASE_SPEC: &str = "/etc/containerd/base-runtime-spec.json";

/// Where a schema keeps things.
#[derive(Clone, Copy, PartialEq)]
struct Schema {
    version: u64,
    images: &'static str,
    runtime: &'static str,
    sandbox: &'static [&'static str],
}

const V2: Schema = Schema { version: 2, images: GRPC, runtime: GRPC, sandbox: &["plugins", GRPC, "sandbox_image"] };
const V3: Schema =
    Schema { version: 3, images: IMAGES, runtime: RUNTIME, sandbox: &["plugins", IMAGES, "pinned_images", "sandbox"] };

/// The schema that a config's CRI settings are written in, if it has any.
fn schema_of(config: &Value) -> Option<Schema> {
    let plugins = &config["plugins"];
    // Schema 3 keeps only the streaming server's keys in the old table, and ignores the others there.
    let stays = |key: &String| key.contains("stream") || key == "disable_tcp_service";
    let moved = plugins[GRPC].as_object().is_some_and(|table| !table.keys().all(stays));
    if !plugins[IMAGES].is_null() || !plugins[RUNTIME].is_null() { Some(V3) } else { moved.then_some(V2) }
}

fn default_runtime(config: &Value, schema: Schema) -> String {
    config["plugins"][schema.runtime]["containerd"]["default_runtime_name"].as_str().unwrap_or("runc").into()
}

fn systemd_cgroup(config: &Value) -> Option<bool> {
    let schema = schema_of(config)?;
    config["plugins"][schema.runtime]["containerd"]["runtimes"][default_runtime(config, schema)]["options"]["SystemdCgroup"].as_bool()
}

/// The machine's own config, with the short plugin names of version 1 made long.
pub fn own_config(files: &crate::unit::service::Files) -> Result<Value> {
    let mut config =
        json::toml(files.get(paths::CONTAINERD_CONFIG).map_or("", String::as_str)).context(paths::CONTAINERD_CONFIG)?;
    let long = |name: &str| match name {
        "cri" => GRPC.to_owned(),
        "opt" | "restart" => format!("io.containerd.internal.v1.{name}"),
        "linux" => "io.containerd.runtime.v1.linux".into(),
        "scheduler" => "io.containerd.gc.v1.scheduler".into(),
        "cgroups" => "io.containerd.monitor.v1.cgroups".into(),
        _ if !name.contains('.') => format!("io.containerd.snapshotter.v1.{name}"),
        _ => name.into(),
    };
    if let Some(plugins) = config.get_mut("plugins").and_then(Value::as_object_mut) {
        *plugins = std::mem::take(plugins).into_iter().map(|(name, table)| (long(&name), table)).collect();
    }
    if let Some(disabled) = config.get_mut("disabled_plugins").and_then(Value::as_array_mut) {
        *disabled = disabled
            .iter()
            .filter_map(Value::as_str)
            .map(long)
            .filter(|name| ![GRPC, IMAGES, RUNTIME].contains(&name.as_str()))
            .map(Value::from)
            .collect();
    }
    Ok(config)
}

/// The sandbox image that a config names.
pub fn sandbox_in(config: &Value) -> Option<&str> {
    json::get(config, schema_of(config)?.sandbox).as_str()
}

impl Planner<'_> {
    pub(super) fn runtime_endpoint(&self) -> Result<String> {
        let (users, own) = (Value::from(self.config.containerd.config.clone()), own_config(&self.facts.files)?);
        let socket = [&users, &own]
            .into_iter()
            .find_map(|config| config["grpc"]["address"].as_str().filter(|path| !path.is_empty()));
        Ok(format!("unix://{}", socket.unwrap_or(paths::CONTAINERD_SOCKET).trim_start_matches("unix://")))
    }

    /// The driver for a kubelet whose config is ours.
    pub(super) fn cgroup_driver(&self) -> Result<&'static str> {
        let systemd = match self.config.manages_containerd() {
            // Docker's default before 1.24 is cgroupfs, and that of the other runtimes is systemd.
            _ if !self.uses_containerd() => self.minor >= 24,
            true => systemd_cgroup(&self.config.containerd.config.clone().into()).unwrap_or(true),
            false => systemd_cgroup(&own_config(&self.facts.files)?).unwrap_or(false),
        };
        Ok(if systemd { "systemd" } else { "cgroupfs" })
    }

    fn schema(&mut self, own: &Value, users: &Value) -> Result<Schema> {
        let version = self.config.containerd.version.or(self.facts.host.containerd_version);
        let by_number = |config: &Value| {
            config["version"].as_u64().filter(|&number| number >= 2).map(|number| if number == 2 { V2 } else { V3 })
        };
        let by_version = version.map(|version| if version.major >= 2 { V3 } else { V2 });
        // containerd 2 still reads schema 2, so a file that has settings in it stays in it.
        let schema =
            schema_of(users).or(by_number(users)).or(schema_of(own)).or(by_version).or(by_number(own)).unwrap_or(V2);
        if schema_of(own).is_some_and(|theirs| theirs != schema) {
            let why = format!(
                "it is in schema {}, and {} is not; write both in one schema (`containerd config migrate` converts)",
                schema.version,
                paths::CONTAINERD_CONFIG
            );
            return Err(self.config.wrong("containerd.config", why));
        }
        if let Some(version) = version.filter(|version| version.major < 2 && schema == V3) {
            return Err(self.config.wrong(
                "containerd.config",
                format!("containerd {version} exits on schema 3; use the table plugins.\"{GRPC}\""),
            ));
        }
        Ok(schema)
    }

    pub(super) fn containerd(&mut self, kubelet: &Value, ours: &mut Additions) -> Result<()> {
        if !self.config.manages_containerd() {
            if self.config.images.sandbox.is_some() && self.minor >= 24 {
                self.note("images.sandbox has no effect, as nodestrap does not manage containerd; set containerd.manage = true");
            }
            let sandbox = self
                .config
                .images
                .sandbox
                .as_ref()
                .map(|_| images::sandbox(self.config, self.facts, &self.resolver, self.minor))
                .transpose()?;
            sandbox.iter().filter(|_| self.minor < 24).for_each(|image| ours.flag("pod-infra-container-image", image));
            return Ok(());
        }
        let unit = Service::merge(paths::CONTAINERD, &self.facts.files);
        if unit.masked {
            self.plan.notes.push(
                Code::UnitMasked
                    .found("containerd.service is masked")
                    .remedy("Run `systemctl unmask containerd.service` and apply again."),
            );
        } else if !unit.exists && self.uses_containerd() {
            self.plan.notes.push(
                Code::UnitMissing
                    .found("containerd.service does not exist")
                    .remedy("Install containerd, or set containerd.manage = false."),
            );
        }
        let flags = unit.args();
        if let Some(other) = flags.last("config").or(flags.last("c")).filter(|path| *path != paths::CONTAINERD_CONFIG) {
            let summary =
                format!("containerd's unit reads {other}, so nodestrap's {} has no effect", paths::CONTAINERD_CONFIG);
            self.plan.notes.push(
                Code::SettingOverridden
                    .found(summary)
                    .remedy("Point the unit at nodestrap's file, or set containerd.manage = false."),
            );
        }
        if self.facts.unreadable.contains(paths::CONTAINERD_CONFIG) {
            self.plan.uncertain.insert(paths::CONTAINERD_CONFIG.into());
        }
        let (mut config, mut users) =
            (own_config(&self.facts.files)?, Value::from(self.config.containerd.config.clone()));
        let schema = self.schema(&config, &users)?;
        config["version"] =
            config["version"].as_u64().filter(|&own| own > 3 && schema == V3).unwrap_or(schema.version).into();
        self.runtime(&mut config, schema, kubelet)?;
        let registry = &config["plugins"][schema.images]["registry"];
        let has_old_mirrors = [registry, &users["plugins"][schema.images]["registry"]]
            .iter()
            .any(|table| table["mirrors"].as_object().is_some_and(|mirrors| !mirrors.is_empty()));
        let has_mirrors = !self.config.images.mirror.is_empty();
        if has_mirrors && has_old_mirrors {
            return Err(bad!(
                "{} or containerd.config has a registry.mirrors table, which stops the CRI plugin beside hosts.toml; move those mirrors to [[images.mirror]]",
                paths::CONTAINERD_CONFIG
            ));
        }
        // One directory: from 2.1 a list of them switches every mirror off.
        if !has_old_mirrors && (has_mirrors || registry["config_path"].as_str().is_none_or(str::is_empty)) {
            json::set(&mut config, &["plugins", schema.images, "registry", "config_path"], paths::CONTAINERD_HOSTS);
        }
        let sandbox = images::sandbox(self.config, self.facts, &self.resolver, self.minor)?.to_string();
        json::set(&mut users, schema.sandbox, sandbox.clone());
        json::merge(&mut config, &users);
        // Later kubelets learn from the runtime which image to keep.
        if self.minor < 29
            && flags::accepts(self.minor, "pod-infra-container-image")
            && self.extra.last("pod-infra-container-image").is_none()
        {
            ours.flag("pod-infra-container-image", &sandbox);
        }
        self.plan.sandbox = Some(sandbox);
        let text = toml::to_string(&config).map_err(|error| self.config.wrong("containerd.config", error))?;
        self.add(
            paths::CONTAINERD_CONFIG,
            format!("{}{text}", paths::HEADER),
            if crate::model::secret::redact(&text) == text { 0o644 } else { 0o600 },
            &[paths::CONTAINERD],
        )
    }

    fn runtime(&mut self, config: &mut Value, schema: Schema, kubelet: &Value) -> Result<()> {
        let settings = &self.config.containerd;
        let driver = self.given("cgroup-driver").or(kubelet["cgroupDriver"].as_str()).map(|driver| driver == "systemd");
        let users = systemd_cgroup(&settings.config.clone().into());
        if driver.zip(users).is_some_and(|(kubelet, containerd)| kubelet != containerd) {
            return Err(self.config.wrong("containerd.config", "SystemdCgroup disagrees with kubelet's cgroupDriver, so pods would keep restarting; remove one of the two"));
        }
        // A kubelet that names no driver uses cgroupfs. One whose config is yet to come from kubeadm will use systemd.
        let is_to_come =
            !self.unit.exists || self.given("config").is_some_and(|path| !self.facts.files.contains_key(path));
        let mut runtime =
            json!({"options": {"SystemdCgroup": driver.or(systemd_cgroup(config)).unwrap_or(is_to_come)}});
        if self.config.is_eks() {
            let (images, cri) = (&["plugins", schema.images][..], &["plugins", schema.runtime][..]);
            let layers = if schema == V2 {
                &["containerd", "discard_unpacked_layers"][..]
            } else {
                &["discard_unpacked_layers"]
            };
            json::set(config, &[images, layers].concat(), true);
            json::set(config, &[cri, &["enable_cdi"]].concat(), self.minor >= 32);
            if config["plugins"][schema.runtime]["cni"].is_null() {
                json::set(
                    config,
                    &[cri, &["cni"]].concat(),
                    json!({"bin_dir": "/opt/cni/bin", "conf_dir": "/etc/cni/net.d"}),
                );
            }
        }
        if self.config.is_eks() || !settings.base_runtime_spec.is_empty() {
            let mut spec = runtime_spec::base();
            json::merge(&mut spec, &settings.base_runtime_spec.clone().into());
            self.add(BASE_SPEC, json::pretty(&spec), 0o644, &[paths::CONTAINERD])?;
            runtime["base_runtime_spec"] = BASE_SPEC.into();
        }
        let mut name = default_runtime(config, schema);
        if settings.nvidia.unwrap_or(self.config.is_eks()) && self.facts.programs.contains(paths::NVIDIA_RUNTIME) {
            name = "nvidia".into();
            runtime["options"]["BinaryName"] = paths::NVIDIA_RUNTIME.into();
        }
        if let Some(chosen) =
            Value::from(settings.config.clone())["plugins"][schema.runtime]["containerd"]["default_runtime_name"]
                .as_str()
                .filter(|chosen| *chosen != name)
        {
            name = chosen.into();
            runtime["options"].as_object_mut().map(|options| options.remove("BinaryName"));
        }
        // A runtime's table replaces the built-in one, so it must name its type.
        if config["plugins"][schema.runtime]["containerd"]["runtimes"][&name]["runtime_type"].is_null() {
            runtime["runtime_type"] = "io.containerd.runc.v2".into();
        }
        json::merge(
            config,
            &json!({"plugins": {schema.runtime: {"containerd": {"default_runtime_name": name, "runtimes": {&name: runtime}}}}}),
        );
        Ok(())
    }
}
