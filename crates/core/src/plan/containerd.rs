//! containerd's config.toml: the machine's own file, then nodestrap's keys, then the user's.

mod default_runtime;
mod runtime_spec;
mod schema;

use super::fragment::{PUBLIC, ROOT_ONLY, with_header};
use super::version::WITHOUT_DOCKERSHIM;
use super::{Fragment, Inputs, flags, images};
use crate::cloud::ContainerdDefaults;
use crate::config::Config;
use crate::model::error::bad;
use crate::model::finding::{Code, Finding};
use crate::model::secret::Secrets;
use crate::model::{json, paths};
use crate::unit::service::Service;
use anyhow::Result;
use schema::Schema;
pub use schema::{machine_config, sandbox_in};
use serde_json::Value;

const CONFIG_KEY: &str = "containerd.config";
const SANDBOX_FLAG: &str = "pod-infra-container-image";
/// The first kubelet that learns from the runtime which sandbox image to spare from garbage collection.
const PINNED_IMAGES_SINCE: u32 = 29;

pub struct Containerd {
    pub fragment: Fragment,
    /// The sandbox image in the planned config, if there is such a config.
    pub sandbox: Option<String>,
}

/// Plans containerd. `kubelet_settings` is the KubeletConfiguration that it must agree with. If one of `secrets` ends
/// up in the file, only root may read it.
pub fn plan(inputs: &Inputs, kubelet_settings: &Value, secrets: &Secrets) -> Result<Containerd> {
    let Inputs { config, facts, minor, .. } = *inputs;
    if !config.manages_containerd() {
        return Ok(Containerd { fragment: plan_unmanaged(inputs)?, sandbox: None });
    }
    let mut fragment = Fragment { notes: check_unit(inputs), ..Fragment::default() };
    // The planned file builds on the machine's, so it is only a guess where this user may not read the machine's.
    if facts.unreadable.contains(paths::CONTAINERD_CONFIG) {
        fragment.uncertain.push(paths::CONTAINERD_CONFIG.into());
    }

    let mut planned = machine_config(&facts.files)?;
    let mut user_keys = user_config(config);
    let schema = Schema::choose(inputs, &planned, &user_keys)?;
    planned["version"] = schema.version_for(&planned).into();

    let runtime = default_runtime::plan(inputs, schema, &planned, kubelet_settings)?;
    fragment.append(runtime.fragment);
    if let Some(managed) = config.managed_cluster() {
        set_managed_defaults(&mut planned, schema, managed.containerd_defaults(minor));
    }
    json::merge(&mut planned, &runtime.keys);
    if needs_hosts_directory(config, schema, &planned, &user_keys)? {
        // One directory: from containerd 2.1 a list of them switches every mirror off.
        json::set(&mut planned, &["plugins", schema.images, "registry", "config_path"], paths::CONTAINERD_HOSTS);
    }

    // The resolved name replaces even the user's own, so that the rules of `[images]` hold for that name too.
    let sandbox = images::sandbox(config, facts, &inputs.resolver, minor)?.to_string();
    json::set(&mut user_keys, schema.sandbox, sandbox.clone());
    json::merge(&mut planned, &user_keys);
    let needs_flag_to_spare_sandbox = minor < PINNED_IMAGES_SINCE && flags::accepts(minor, SANDBOX_FLAG);
    let user_gives_flag = inputs.user_args.last(SANDBOX_FLAG).is_some();
    if needs_flag_to_spare_sandbox && !user_gives_flag {
        fragment.add_flag(SANDBOX_FLAG, &sandbox);
    }

    let text = toml::to_string(&planned).map_err(|error| config.wrong(CONFIG_KEY, error))?;
    let holds_secret = secrets.redact(&text) != text;
    let mode = if holds_secret { ROOT_ONLY } else { PUBLIC };
    fragment.add_file(paths::CONTAINERD_CONFIG, with_header(&text), mode, &[paths::CONTAINERD]);
    Ok(Containerd { fragment, sandbox: Some(sandbox) })
}

/// Where containerd's config is not nodestrap's, `images.sandbox` can reach only a kubelet that drives Docker itself.
fn plan_unmanaged(inputs: &Inputs) -> Result<Fragment> {
    let mut fragment = Fragment::default();
    if inputs.config.images.sandbox.is_none() {
        return Ok(fragment);
    }
    let sandbox = images::sandbox(inputs.config, inputs.facts, &inputs.resolver, inputs.minor)?;
    if inputs.minor < WITHOUT_DOCKERSHIM {
        fragment.add_flag(SANDBOX_FLAG, sandbox);
    } else {
        fragment.add_note(
            "images.sandbox has no effect, as nodestrap does not manage containerd; set containerd.manage = true",
        );
    }
    Ok(fragment)
}

/// What would keep containerd's unit from running with the planned config.
fn check_unit(inputs: &Inputs) -> Vec<Finding> {
    let unit = Service::merge(paths::CONTAINERD, &inputs.facts.files);
    let mut findings = Vec::new();
    if unit.masked {
        let finding = Code::UnitMasked.found("containerd.service is masked");
        findings.push(finding.remedy("Run `systemctl unmask containerd.service` and apply again."));
    } else if !unit.exists && inputs.uses_containerd() {
        let finding = Code::UnitMissing.found("containerd.service does not exist");
        findings.push(finding.remedy("Install containerd, or set containerd.manage = false."));
    }

    let args = unit.args();
    // `-c` is containerd's short form of `--config`.
    if let Some(path) = args.last("config").or(args.last("c"))
        && path != paths::CONTAINERD_CONFIG
    {
        let summary =
            format!("containerd's unit reads {path}, so nodestrap's {} has no effect", paths::CONTAINERD_CONFIG);
        let finding = Code::SettingOverridden.found(summary);
        findings.push(finding.remedy("Point the unit at nodestrap's file, or set containerd.manage = false."));
    }
    findings
}

/// Writes a managed cluster's settings where this schema keeps them.
fn set_managed_defaults(planned: &mut Value, schema: Schema, defaults: ContainerdDefaults) {
    json::set(planned, schema.discard_unpacked_layers, defaults.discard_unpacked_layers);
    json::set(planned, &["plugins", schema.runtime, "enable_cdi"], defaults.enable_cdi);
    if planned["plugins"][schema.runtime]["cni"].is_null() {
        json::set(planned, &["plugins", schema.runtime, "cni"], defaults.cni);
    }
}

/// Whether `config_path` is to name nodestrap's directory of hosts.toml files. containerd does not accept that key
/// beside the older `registry.mirrors` table. Without `[[images.mirror]]`, a directory that the machine names is kept.
fn needs_hosts_directory(config: &Config, schema: Schema, machine_keys: &Value, user_keys: &Value) -> Result<bool> {
    let machine_registry = &machine_keys["plugins"][schema.images]["registry"];
    let user_registry = &user_keys["plugins"][schema.images]["registry"];
    let lists_mirrors = |registry: &Value| registry["mirrors"].as_object().is_some_and(|mirrors| !mirrors.is_empty());
    let has_mirrors_table = lists_mirrors(machine_registry) || lists_mirrors(user_registry);

    if config.images.mirror.is_empty() {
        let has_directory = machine_registry["config_path"].as_str().is_some_and(|path| !path.is_empty());
        return Ok(!has_mirrors_table && !has_directory);
    }
    if has_mirrors_table {
        return Err(bad!(
            "{} or containerd.config has a registry.mirrors table, which stops the CRI plugin beside hosts.toml; move \
             those mirrors to [[images.mirror]]",
            paths::CONTAINERD_CONFIG
        ));
    }
    Ok(true)
}

/// The keys of `[containerd.config]`.
pub fn user_config(config: &Config) -> Value {
    Value::from(config.containerd.config.clone())
}

/// The URL of containerd's socket, as kubelet takes it.
pub fn endpoint(inputs: &Inputs) -> Result<String> {
    fn address(keys: &Value) -> Option<&str> {
        keys["grpc"]["address"].as_str().filter(|path| !path.is_empty())
    }
    let user_keys = user_config(inputs.config);
    let machine_keys = machine_config(&inputs.facts.files)?;
    let socket = address(&user_keys).or(address(&machine_keys)).unwrap_or(paths::CONTAINERD_SOCKET);
    // The address may have the scheme already, and must not get it twice.
    Ok(format!("unix://{}", socket.trim_start_matches("unix://")))
}

/// The cgroup driver for a kubelet whose config is nodestrap's. It must be the one that the runtime uses.
pub fn cgroup_driver(inputs: &Inputs) -> Result<&'static str> {
    let is_systemd = if !inputs.uses_containerd() {
        // Docker's default before 1.24 is cgroupfs, and that of the other runtimes is systemd.
        inputs.minor >= WITHOUT_DOCKERSHIM
    } else if inputs.config.manages_containerd() {
        // nodestrap makes containerd's config follow kubelet, so only the user's keys can rule out systemd.
        schema::systemd_cgroup(&user_config(inputs.config)).unwrap_or(true)
    } else {
        // containerd uses cgroupfs unless its config says otherwise.
        schema::systemd_cgroup(&machine_config(&inputs.facts.files)?).unwrap_or(false)
    };
    Ok(if is_systemd { "systemd" } else { "cgroupfs" })
}
