//! Runs the `exec` credential plugin of a kubeconfig, as kubectl and kubelet do.

use crate::host::{files::Root, process, variable};
use crate::report;
use anyhow::{Result, bail};
use nodestrap_core::model::kubeconfig::{Exec, PluginCredential};
use nodestrap_core::model::proxy_env::Environment;
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::process::Command;

const PLUGIN_LIMIT: Duration = Duration::from_secs(30);
/// The `PATH` that systemd gives to services.
const SERVICE_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const EXECUTABLE_BITS: u32 = 0o111;

/// Runs a plugin with `environment`, and with its own variables on top of that. `request` is what it is told.
pub async fn run(plugin: &Exec, request: &Value, root: &Root, environment: &Environment) -> Result<PluginCredential> {
    let mut command = Command::new(find_program(plugin, root, environment)?);
    command.args(plugin.args.iter().flatten());
    command.envs(environment);
    for variable in plugin.env.iter().flatten() {
        // If the variable holds a secret, that is masked in all later output.
        report::remember_variable(&variable.name, &variable.value);
        command.env(&variable.name, &variable.value);
    }
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    let output = process::run(&mut command, PLUGIN_LIMIT).await?;
    plugin.read_reply(&output)
}

/// Where the plugin's program is. A name without a slash is looked for on the client's `PATH`, which a `PATH` among
/// the plugin's own variables does not change.
fn find_program(plugin: &Exec, root: &Root, environment: &Environment) -> Result<PathBuf> {
    let command = &plugin.command;
    let is_path = command.contains('/');
    let candidates = if is_path {
        vec![PathBuf::from(command)]
    } else {
        let search_path = environment.get("PATH").cloned().or_else(|| variable("PATH"));
        let directories = std::env::split_paths(search_path.as_deref().unwrap_or(SERVICE_PATH));
        directories.filter(|directory| directory.is_absolute()).map(|directory| directory.join(command)).collect()
    };
    // A scratch root holds few programs, so the machine's own stand in for those that it lacks.
    let below_root = candidates.iter().map(|path| root.follow(path));
    let mut places = below_root.chain(candidates.iter().cloned());
    // Running a named file that is not executable gives the better error.
    let found = places.find(|path| if is_path { path.is_file() } else { is_executable(path) });
    if let Some(program) = found {
        return Ok(program);
    }
    let problem = if is_path { "does not exist" } else { "is not on PATH" };
    match &plugin.install_hint {
        Some(hint) => bail!("cannot run {command}: it {problem}; {}", hint.trim()),
        None => bail!("cannot run {command}: it {problem}"),
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & EXECUTABLE_BITS != 0)
}
