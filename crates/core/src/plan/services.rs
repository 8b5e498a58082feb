//! The environments of systemd's services, the name servers of systemd-resolved, and the settings of our own services.

use super::Fragment;
use super::fragment::{PUBLIC, ROOT_ONLY, with_header};
use crate::config::{Config, Dns, applied::Service};
use crate::model::paths;
use crate::model::proxy_env::Environment;
use crate::model::secret::is_secret_variable;
use crate::unit::{env_file, words};
use anyhow::Result;

const RESOLVED_FILE: &str = "/etc/systemd/resolved.conf.d/40-nodestrap.conf";

/// What gives a unit its variables.
pub struct Variables {
    /// Lines for the `[Service]` section.
    pub lines: String,
    /// The file of secret variables that `lines` names, if any variable is secret.
    pub fragment: Fragment,
}

/// Plans the tables of `[environment]`. kubelet's is left out: it goes into the drop-in that holds kubelet's command.
pub fn plan_environments(config: &Config) -> Fragment {
    let mut fragment = Fragment::default();
    for (service, environment) in &config.environment {
        if environment.is_empty() {
            continue;
        }
        // A table may be named with or without `.service`.
        let unit = format!("{}.service", service.trim_end_matches(".service"));
        if service == "default" {
            fragment.append(plan_default_environment(environment));
        } else if unit != paths::KUBELET {
            let variables = plan_variables(&unit, environment);
            let text = format!("[Service]\n{}", variables.lines);
            fragment.append(variables.fragment);
            fragment.add_file(&paths::drop_in(&unit), with_header(&text), PUBLIC, &[&unit]);
        }
    }
    fragment
}

/// Plans the variables that systemd gives to every service.
fn plan_default_environment(environment: &Environment) -> Fragment {
    let mut text = String::from("[Manager]\n");
    for (name, value) in environment {
        text += &format!("DefaultEnvironment={}\n", words::assignment(name, value));
    }
    let has_secret = environment.iter().any(|(name, value)| is_secret_variable(name, value));
    let mode = if has_secret { ROOT_ONLY } else { PUBLIC };
    let path = format!("/etc/systemd/system.conf.d/{}", paths::DROP_IN_NAME);

    let mut fragment = Fragment::default();
    fragment.add_file(&path, with_header(&text), mode, &[paths::CONTAINERD, paths::KUBELET]);
    fragment
}

/// Plans a unit's variables. Any user can read `Environment=` lines through systemd, so secrets go into a file that
/// only root can read.
pub fn plan_variables(unit: &str, environment: &Environment) -> Variables {
    let mut lines = String::new();
    let mut secret_lines = String::new();
    for (name, value) in environment {
        if is_secret_variable(name, value) {
            secret_lines += &env_file::line(name, value);
        } else {
            lines += &format!("Environment={}\n", words::assignment(name, value));
        }
    }

    let mut fragment = Fragment::default();
    if !secret_lines.is_empty() {
        let path = format!("/etc/systemd/system/{unit}.d/20-nodestrap.env");
        fragment.add_file(&path, with_header(&secret_lines), ROOT_ONLY, &[unit]);
        lines += &format!("EnvironmentFile={path}\n");
    }
    Variables { lines, fragment }
}

/// Plans systemd-resolved's drop-in, if `[dns]` sets anything.
pub fn plan_dns(dns: &Dns) -> Fragment {
    let mut lines = String::new();
    if !dns.nameservers.is_empty() {
        let servers: Vec<&str> = dns.nameservers.iter().map(|server| server.text.as_str()).collect();
        lines += &format!("DNS={}\n", servers.join(" "));
    }
    if !dns.domains.is_empty() {
        lines += &format!("Domains={}\n", dns.domains.join(" "));
    }

    let mut fragment = Fragment::default();
    if !lines.is_empty() {
        fragment.add_file(RESOLVED_FILE, with_header(&format!("[Resolve]\n{lines}")), PUBLIC, &[paths::RESOLVED]);
    }
    fragment
}

/// Plans a file for each of nodestrap's own services that the config has settings for.
pub fn plan_settings(config: &Config) -> Result<Fragment> {
    let mut fragment = Fragment::default();
    for service in Service::ALL {
        let Some(settings) = service.settings(config)? else { continue };
        // A hook may hold a secret in any form. The other services hold none, and do not run as root.
        let mode = if service == Service::Agent { ROOT_ONLY } else { PUBLIC };
        fragment.add_file(&service.path(), with_header(&settings), mode, &[&service.unit()]);
    }
    Ok(fragment)
}
