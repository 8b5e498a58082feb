//! Which variables the services end up with. Finds those of `[environment]` that will not reach their service, or will reach more than it.

use crate::config::Config;
use crate::facts::Facts;
use crate::model::finding::{Code, Finding};
use crate::model::paths;
use crate::model::proxy_env::Environment;
use crate::model::secret::is_secret_variable;
use crate::unit::manager;
use crate::unit::service::{Files, Service, Setting};
use std::collections::BTreeMap;

/// The table whose variables systemd gives to every service.
const DEFAULT_TABLE: &str = "default";

/// The unit that a table of `[environment]` is for. None for the table that is for all of them.
pub fn unit_of(table: &str) -> Option<String> {
    if table == DEFAULT_TABLE {
        return None;
    }
    // A table may be named with or without `.service`.
    Some(format!("{}.service", table.trim_end_matches(".service")))
}

/// The variables that kubelet is to have: those for all services, under its unit's, under those that the config gives it.
pub fn of_kubelet(config: &Config, facts: &Facts) -> Environment {
    let mut environment = config.environment.get(DEFAULT_TABLE).cloned().unwrap_or_default();
    environment.extend(Service::merge_on_host(paths::KUBELET, &facts.files, &facts.host.hostname).variables());
    for (table, variables) in &config.environment {
        if unit_of(table).is_some_and(|unit| unit == paths::KUBELET) {
            environment.extend(variables.clone());
        }
    }
    environment.extend(config.kubelet.environment.clone());
    environment
}

/// The warnings about `[environment]`. `files` are the machine's, with the planned ones laid over them.
/// kubelet's own table is left out, as it is compared together with the rest of kubelet's drop-in.
pub(super) fn check(config: &Config, files: &Files) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (table, wanted) in &config.environment {
        match unit_of(table) {
            None => findings.extend(check_default(wanted, files)),
            Some(unit) if unit == paths::KUBELET => {}
            Some(unit) => {
                let in_force = Service::merge(&unit, files).environment;
                findings.extend(overridden(table, wanted, &in_force, &unit));
            }
        }
    }
    findings
}

fn check_default(wanted: &Environment, files: &Files) -> Vec<Finding> {
    let mut findings = overridden(DEFAULT_TABLE, wanted, &manager::default_environment(files), "all services");
    // A service's own variable beats the default. That is meant if the config sets both, and a surprise otherwise.
    for unit in [paths::CONTAINERD, paths::KUBELET] {
        let mut in_force = Service::merge(unit, files).environment;
        in_force.retain(|_, setting| !files[&setting.file].starts_with(paths::HEADER));
        let set_twice: Environment =
            wanted.clone().into_iter().filter(|(name, _)| in_force.contains_key(name)).collect();
        findings.extend(overridden(DEFAULT_TABLE, &set_twice, &in_force, unit));
    }
    for (name, value) in wanted {
        if is_secret_variable(name, value) {
            let summary = format!(
                "{name} in environment.default holds a secret, which every service gets and `systemctl show` prints \
                 for any user"
            );
            let remedy = "Set it only for the services that need it, such as containerd and kubelet.";
            findings.push(Code::PlanNote.found(summary).remedy(remedy));
        }
    }
    findings
}

/// A finding for each variable of the config's `table` that has another value, or none, for its `receiver`.
fn overridden(table: &str, wanted: &Environment, in_force: &BTreeMap<String, Setting>, receiver: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, value) in wanted {
        let cause = match in_force.get(name) {
            Some(winner) if winner.value == *value => continue,
            Some(winner) => format!("is set by {}", winner.file),
            None => "is cleared by an empty assignment in a later drop-in".to_owned(),
        };
        let summary = format!("for {receiver}, {name} {cause}, which wins over environment.{table}");
        findings.push(Code::SettingOverridden.found(summary));
    }
    findings
}
