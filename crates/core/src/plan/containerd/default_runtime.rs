//! The OCI runtime that containerd runs pods with: which one, its cgroup driver and its base spec.

use super::schema::{Schema, systemd_cgroup};
use super::{CONFIG_KEY, runtime_spec, user_config};
use crate::model::{json, paths};
use crate::plan::fragment::PUBLIC;
use crate::plan::{Fragment, Inputs};
use anyhow::Result;
use serde_json::{Value, json};

const BASE_SPEC_FILE: &str = "/etc/containerd/base-runtime-spec.json";
const NVIDIA: &str = "nvidia";

pub struct DefaultRuntime {
    /// The keys to merge into containerd's config.
    pub keys: Value,
    /// The base spec's file, if the keys name one.
    pub fragment: Fragment,
}

/// Plans the default runtime. `kubelet_settings` is the KubeletConfiguration that it must agree with.
pub fn plan(inputs: &Inputs, schema: Schema, machine_keys: &Value, kubelet_settings: &Value) -> Result<DefaultRuntime> {
    let settings = &inputs.config.containerd;
    let user_keys = user_config(inputs.config);
    let managed = inputs.config.managed_cluster().map(|managed| managed.containerd_defaults(inputs.minor));

    let is_systemd = uses_systemd_cgroups(inputs, machine_keys, &user_keys, kubelet_settings)?;
    let mut runtime = json!({"options": {"SystemdCgroup": is_systemd}});

    let mut fragment = Fragment::default();
    let wants_base_spec = managed.as_ref().is_some_and(|defaults| defaults.has_base_runtime_spec);
    if wants_base_spec || !settings.base_runtime_spec.is_empty() {
        let mut spec = runtime_spec::base();
        json::merge(&mut spec, &Value::from(settings.base_runtime_spec.clone()));
        fragment.add_file(BASE_SPEC_FILE, json::pretty(&spec), PUBLIC, &[paths::CONTAINERD]);
        runtime["base_runtime_spec"] = BASE_SPEC_FILE.into();
    }

    let wants_nvidia = settings.nvidia.unwrap_or(managed.is_some_and(|defaults| defaults.prefers_nvidia));
    let offers_nvidia = wants_nvidia && inputs.facts.programs.contains(paths::NVIDIA_RUNTIME);
    let name = match schema.runtime_table(&user_keys)["default_runtime_name"].as_str() {
        Some(chosen) => chosen,
        None if offers_nvidia => NVIDIA,
        None => schema.default_runtime_name(machine_keys),
    };
    if offers_nvidia && name == NVIDIA {
        runtime["options"]["BinaryName"] = paths::NVIDIA_RUNTIME.into();
    }
    // A runtime's table replaces the built-in one, so it must name its type.
    if schema.runtime_table(machine_keys)["runtimes"][name]["runtime_type"].is_null() {
        runtime["runtime_type"] = "io.containerd.runc.v2".into();
    }

    let table = json!({"default_runtime_name": name, "runtimes": {name: runtime}});
    let keys = json!({"plugins": {schema.runtime: {"containerd": table}}});
    Ok(DefaultRuntime { keys, fragment })
}

/// Whether the runtime is to use the systemd cgroup driver. Pods keep restarting if its driver is not kubelet's.
fn uses_systemd_cgroups(
    inputs: &Inputs,
    machine_keys: &Value,
    user_keys: &Value,
    kubelet_settings: &Value,
) -> Result<bool> {
    if let Some(driver) = inputs.given_flag("cgroup-driver").or(kubelet_settings["cgroupDriver"].as_str()) {
        let is_systemd = driver == "systemd";
        if systemd_cgroup(user_keys).is_some_and(|by_user| by_user != is_systemd) {
            let why = "SystemdCgroup disagrees with kubelet's cgroupDriver, so pods would keep restarting; remove one \
                       of the two";
            return Err(inputs.config.wrong(CONFIG_KEY, why));
        }
        return Ok(is_systemd);
    }
    // A kubelet that names no driver uses cgroupfs. One whose config is yet to come from kubeadm will use systemd;
    // a missing unit or config file is taken as the sign of that.
    let lacks_config_file = inputs.given_flag("config").is_some_and(|path| !inputs.facts.files.contains_key(path));
    let awaits_kubeadm = !inputs.unit.exists || lacks_config_file;
    Ok(systemd_cgroup(machine_keys).unwrap_or(awaits_kubeadm))
}
