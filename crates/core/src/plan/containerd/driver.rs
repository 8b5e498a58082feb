//! The cgroup driver. Pods keep restarting if kubelet's is not the runtime's, and break if it changes under them.

use super::base::Base;
use super::{CONFIG_KEY, is_new_node};
use crate::containerd::key_path::below;
use crate::containerd::{Settings, runtime_table};
use crate::model::finding::{Code, Finding, Severity};
use crate::model::json;
use crate::plan::Inputs;
use anyhow::Result;
use serde_json::Value;

const FLAG: &str = "cgroup-driver";
/// From this kubelet on, it takes the cgroup driver from containerd 2, whatever its own config says.
const FOLLOWS_RUNTIME_SINCE: u32 = 31;

/// The driver that a plan settles on.
pub struct Driver {
    pub is_systemd: bool,
    /// Whether the machine's own runtimes are given this driver too. If not, each keeps the one that it has.
    pub reaches_all_runtimes: bool,
    pub notes: Vec<Finding>,
}

pub fn name(is_systemd: bool) -> &'static str {
    if is_systemd { "systemd" } else { "cgroupfs" }
}

/// The `SystemdCgroup` key of a runtime, in a config in the common form.
pub fn key<'a>(base: &Base, keys: &Value, runtime: &'a str) -> Vec<&'a str> {
    below(&runtime_table(keys, runtime, base.release), &["options", "SystemdCgroup"])
}

/// What `containerd.config` says for the runtime whose driver counts as containerd's.
pub fn of_user(base: &Base) -> Option<bool> {
    let asked = base.asked();
    let settings = Settings::of(&asked, base.release);
    // The plan gives a default runtime that lacks a type that of runc.
    let lacks_type = settings.default_handler().is_some_and(|handler| handler.runtime_type.is_empty());
    let runtime = if lacks_type { settings.default_runtime.as_str() } else { settings.driver_runtime()? };
    json::get(&base.user_settings(), &key(base, &asked, runtime)).as_bool()
}

/// Chooses the driver. `kubelet_settings` is the KubeletConfiguration that it must agree with.
pub fn choose(inputs: &Inputs, base: &Base, kubelet_settings: &Value) -> Result<Driver> {
    let config = inputs.config;
    let of_kubelet =
        inputs.given_flag(FLAG).or(kubelet_settings["cgroupDriver"].as_str()).map(|name| name == "systemd");
    let by_user = of_user(base);
    let is_kubelet_s_from_user =
        inputs.user_args.last(FLAG).is_some() || config.kubelet.config.contains_key("cgroupDriver");
    let is_new = is_new_node(inputs) && (inputs.awaits_kubeadm || !inputs.prepares_join());
    let kubelet_follows = follows_runtime(inputs, kubelet_settings);

    // A kubelet that names no driver uses cgroupfs.
    let binding = if is_new || is_kubelet_s_from_user {
        of_kubelet
    } else if kubelet_follows || (of_kubelet.is_none() && !is_kubelet_known(inputs)) {
        None
    } else {
        Some(of_kubelet.unwrap_or(false))
    };
    if let (Some(by_user), Some(binding)) = (by_user, binding)
        && by_user != binding
    {
        let why = format!(
            "SystemdCgroup disagrees with kubelet's cgroupDriver, which is {}, so pods would keep restarting; make the \
             two agree",
            name(binding)
        );
        return Err(config.wrong(CONFIG_KEY, why));
    }
    if is_new {
        let is_systemd = by_user.or(binding).unwrap_or(true);
        return Ok(Driver { is_systemd, reaches_all_runtimes: true, notes: Vec::new() });
    }

    let of_machine = base.running().systemd_cgroup;
    let running = inputs.facts.containerd.applied_systemd_cgroup.unwrap_or(of_machine);
    // Going back to the machine's own driver undoes a change of nodestrap's, and so needs no further request.
    let may_follow_kubelet =
        is_kubelet_s_from_user || config.containerd.manage == Some(true) || binding == Some(of_machine);
    let to_follow = if may_follow_kubelet { binding } else { None };
    let is_systemd = by_user.or(to_follow).unwrap_or(running);

    let mut notes = Vec::new();
    if is_systemd != running {
        let summary =
            format!("SystemdCgroup changes the cgroup driver to {}, which breaks running pods", name(is_systemd));
        let note = Code::DrainNeeded.found(summary).remedy("Drain the node first, and reboot it afterwards.");
        notes.push(note.severity(Severity::Warning));
    }
    if binding.is_some_and(|binding| binding != is_systemd) {
        notes.push(mismatch(is_systemd));
    }
    Ok(Driver { is_systemd, reaches_all_runtimes: is_systemd != of_machine || by_user.is_some(), notes })
}

/// The warning that containerd keeps a driver which is not kubelet's.
fn mismatch(is_systemd: bool) -> Finding {
    let summary = format!(
        "kubelet uses the cgroup driver {}, but containerd has SystemdCgroup = {is_systemd}; it is left so, as a change \
         breaks running pods",
        name(!is_systemd)
    );
    let remedy = "Set containerd.manage = true to have containerd follow kubelet, for which `apply` drains the node.";
    Code::CgroupDriver.found(summary).remedy(remedy).severity(Severity::Warning)
}

/// Whether kubelet asks containerd for the driver.
fn follows_runtime(inputs: &Inputs, kubelet_settings: &Value) -> bool {
    const GATE: &str = "KubeletCgroupDriverFromCRI";
    let is_off_by_flag =
        inputs.args_with(&[]).all("feature-gates").any(|gates| gates.contains(&format!("{GATE}=false")));
    let is_off = is_off_by_flag || kubelet_settings["featureGates"][GATE] == false;
    let containerd_tells = inputs.containerd_version.is_some_and(|version| version.major >= 2);
    containerd_tells && inputs.minor >= FOLLOWS_RUNTIME_SINCE && !is_off
}

/// Whether all of kubelet's flags and its config file are known, so that one which is not seen is not set.
fn is_kubelet_known(inputs: &Inputs) -> bool {
    let is_config_unreadable = inputs.given_flag("config").is_some_and(|path| inputs.facts.unreadable.contains(path));
    inputs.unit_args_reach_kubelet() && !inputs.is_unit_incomplete() && !is_config_unreadable
}
