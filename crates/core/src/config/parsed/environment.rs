//! The tables of environment variables: those of services, of the credential plugin, and of kubelet.

use super::values::check_unit_text;
use crate::config::{Origins, key_path::join, keys};
use crate::model::fault::Faults;
use crate::model::proxy_env::Environment;
use crate::unit::is_variable_name;
use anyhow::Result;
use std::collections::BTreeMap;

/// Gives each table of variables its config key.
pub fn tables<'a>(
    by_service: &'a BTreeMap<String, Environment>,
    exec: Option<&'a keys::Exec>,
    kubelet: &'a Environment,
) -> Vec<(String, &'a Environment)> {
    let mut tables = Vec::new();
    for (service, variables) in by_service {
        tables.push((join("environment", service), variables));
    }
    if let Some(exec) = exec {
        tables.push(("cluster.exec.env".to_owned(), &exec.env));
    }
    tables.push(("kubelet.environment".to_owned(), kubelet));
    tables
}

/// Every table of variables in a config that is not parsed yet, with its key.
fn raw_tables(raw: &keys::Config) -> Vec<(String, &Environment)> {
    let exec = raw.cluster.as_ref().and_then(|cluster| cluster.exec.as_ref());
    tables(&raw.environment, exec, &raw.kubelet.environment)
}

/// Refuses a variable, in any table, whose name or value systemd cannot pass on.
pub fn check_variables(raw: &keys::Config) -> Result<()> {
    let origins = &raw.origins;
    let mut faults = Faults::default();
    for (table_key, variables) in raw_tables(raw) {
        for (name, value) in variables {
            let key = join(&table_key, name);
            if !is_variable_name(name) {
                faults.add(origins.wrong(&key, "a variable's name takes letters, digits and `_`"));
            }
            faults.check(check_unit_text(&key, value, origins));
        }
    }
    faults.into_result()
}

/// Refuses a table of `[environment]` that is not named after a service, and two tables for one service.
pub fn check_service_names(by_service: &BTreeMap<String, Environment>, origins: &Origins) -> Result<()> {
    let mut faults = Faults::default();
    for service in by_service.keys() {
        let unit = format!("{service}.service");
        if by_service.contains_key(&unit) {
            let why = "this service also has a table without `.service`; keep one";
            faults.add(origins.wrong(&join("environment", &unit), why));
        }
        if !is_service_name(service) {
            let why = "give a service's name, such as containerd, or \"default\"";
            faults.add(origins.wrong(&join("environment", service), why));
        }
    }
    faults.into_result()
}

/// Whether a text can be the name of a systemd unit, with or without `.service`.
fn is_service_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@:".contains(c))
}
