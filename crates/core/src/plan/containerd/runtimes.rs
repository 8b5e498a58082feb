//! The OCI runtimes that containerd runs pods with: which is the default, their cgroup driver and the base spec.

use super::base::Base;
use super::driver::{self, Driver};
use super::runtime_spec;
use crate::cloud::ContainerdDefaults;
use crate::containerd::key_path::{DEFAULT_RUNTIME_NAME, RUNTIMES, below, text};
use crate::containerd::{RUNC, RUNC_TYPE, Settings, runtime_table};
use crate::model::finding::{Code, Severity};
use crate::model::{json, paths};
use crate::plan::fragment::PUBLIC;
use crate::plan::{Fragment, Inputs};
use serde_json::Value;

const BASE_SPEC_FILE: &str = "/etc/containerd/base-runtime-spec.json";
const NVIDIA: &str = "nvidia";

/// Adds the keys for the runtimes to `own`, and returns the base spec's file and the notes. With `spells_out`, the
/// default runtime's name and driver are written even where they are containerd's defaults.
pub fn plan(
    inputs: &Inputs,
    base: &Base,
    managed: Option<&ContainerdDefaults>,
    driver: &Driver,
    spells_out: bool,
    own: &mut Value,
) -> Fragment {
    let wants_nvidia =
        inputs.config.containerd.nvidia.unwrap_or(managed.is_some_and(|defaults| defaults.prefers_nvidia));
    if wants_nvidia && inputs.facts.programs.contains(paths::NVIDIA_RUNTIME) {
        prefer_nvidia(base, own);
    }
    let default_name = Settings::of(&base.merged_with(own), base.release).default_runtime;
    let default_table = runtime_table(&base.loaded.keys, &default_name, base.release);
    if spells_out && default_table.starts_with(RUNTIMES) {
        json::set(own, DEFAULT_RUNTIME_NAME, default_name.as_str());
    }
    // A managed cluster's own bootstrapper puts NVIDIA's runtime in the place of runc, and so does nodestrap.
    let has_runc_table = json::get(&base.asked(), RUNTIMES).get(RUNC).is_some();
    let leaves_runc_out = managed.is_some() && default_name == NVIDIA && !has_runc_table;
    if !leaves_runc_out {
        keep_runc(base, &default_name, own);
    }
    add_missing_type(base, &default_name, own);
    // The applied file names the type even where an import does too. Leaving it out would restart containerd.
    let type_key = below(&default_table, &["runtime_type"]);
    let type_on_machine = text(&base.loaded.keys, &type_key);
    if inputs.facts.containerd.has_applied_defaults && !type_on_machine.is_empty() {
        json::set(own, &type_key, type_on_machine);
    }

    let mut fragment = set_drivers(base, driver, spells_out, leaves_runc_out, own);
    let additions = &inputs.config.containerd.base_runtime_spec;
    let is_defined = Settings::of(&base.merged_with(own), base.release).default_handler().is_some();
    if is_defined && (managed.is_some_and(|defaults| defaults.has_base_runtime_spec) || !additions.is_empty()) {
        let mut spec = runtime_spec::base();
        json::merge(&mut spec, &Value::from(additions.clone()));
        fragment.add_file(BASE_SPEC_FILE, json::pretty(&spec), PUBLIC, &[paths::CONTAINERD]);
        json::set(own, &below(&default_table, &["base_runtime_spec"]), BASE_SPEC_FILE);
    }
    // The keys above may have begun a table for runc.
    if !leaves_runc_out {
        keep_runc(base, &default_name, own);
    }
    fragment
}

/// Makes NVIDIA's runtime the default, unless the user has chosen another.
fn prefer_nvidia(base: &Base, own: &mut Value) {
    if matches!(text(&base.user_settings(), DEFAULT_RUNTIME_NAME), "" | NVIDIA) {
        json::set(own, DEFAULT_RUNTIME_NAME, NVIDIA);
        json::set(own, &below(RUNTIMES, &[NVIDIA, "options", "BinaryName"]), paths::NVIDIA_RUNTIME);
    }
}

/// In containerd 1 a `runtimes` table takes the place of the built-in one. So runc is written with its type wherever it
/// has a table, is the default, or would go only because of a table that the machine did not have.
fn keep_runc(base: &Base, default_name: &str, own: &mut Value) {
    let merged = base.merged_with(own);
    let runc = json::get(&merged, RUNTIMES).get(RUNC);
    let has_table = !json::get(&merged, RUNTIMES).is_null();
    let was_built_in = json::get(&base.loaded.keys, RUNTIMES).is_null();
    let needs_type = if base.release.is_1x() {
        runc.is_some() || (has_table && (was_built_in || default_name == RUNC))
    } else {
        json::get(own, RUNTIMES).get(RUNC).is_some()
    };
    if needs_type && runc.is_none_or(|runc| text(runc, &["runtime_type"]).is_empty()) {
        json::set(own, &below(RUNTIMES, &[RUNC, "runtime_type"]), RUNC_TYPE);
    }
}

/// Gives runc's type to a default runtime that has none but names a program, as only that type has such an option.
fn add_missing_type(base: &Base, default_name: &str, own: &mut Value) {
    let merged = base.merged_with(own);
    let table = below(RUNTIMES, &[default_name]);
    let runtime = json::get(&merged, &table);
    if text(runtime, &["runtime_type"]).is_empty() && !text(runtime, &["options", "BinaryName"]).is_empty() {
        json::set(own, &below(&table, &["runtime_type"]), RUNC_TYPE);
    }
}

/// Sets `SystemdCgroup` for each runtime of runc's type, and warns of those that are left with another driver.
fn set_drivers(base: &Base, driver: &Driver, spells_out: bool, leaves_runc_out: bool, own: &mut Value) -> Fragment {
    let merged = base.merged_with(own);
    let planned = Settings::of(&merged, base.release);
    let running = base.running();
    let user_settings = base.user_settings();

    let mut fragment = Fragment::default();
    for (name, handler) in &planned.runtimes {
        let Some(unchanged) = handler.systemd_cgroup else { continue };
        if leaves_runc_out && name == RUNC {
            continue;
        }
        let key = driver::key(base, &merged, name);
        let before = running.runtimes.get(name).and_then(|handler| handler.systemd_cgroup);
        let kept = if driver.reaches_all_runtimes { None } else { before };
        let by_user = json::get(&user_settings, &key).as_bool();
        let is_systemd = by_user.or(kept).unwrap_or(driver.is_systemd);

        let written = json::get(&merged, &key);
        let is_malformed = !written.is_null() && !written.is_boolean();
        if is_systemd != unchanged || (spells_out && (is_malformed || *name == planned.default_runtime)) {
            json::set(own, &key, is_systemd);
        }
        if is_systemd != driver.is_systemd {
            let summary = format!(
                "containerd's runtime {name} has SystemdCgroup = {is_systemd}, but the node uses the cgroup driver {}, \
                 so its pods will keep restarting",
                driver::name(driver.is_systemd)
            );
            fragment.notes.push(Code::CgroupDriver.found(summary).severity(Severity::Warning));
        }
    }
    fragment
}
