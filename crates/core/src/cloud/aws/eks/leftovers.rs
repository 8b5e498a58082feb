//! What nodeadm has left on a node that it set up before nodestrap took over.
//!
//! nodeadm removes nothing and marks none of its files. They are its output for an older config, and not the machine's
//! own settings, so nothing of them may reach the plan.

use super::{ARGUMENTS_VARIABLE, STOCK_ENVIRONMENT, soci};
use crate::cloud::{MachineFile, MachinePlan};
use crate::config::Config;
use crate::facts::Facts;
use crate::model::paths;

/// Where nodeadm puts the user's kubelet config: today, and in its earlier releases.
const KUBELET_DROP_INS: [&str; 2] =
    ["/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf", "/etc/kubernetes/kubelet/config.json.d/00-nodeadm.conf"];
const EMPTY_KUBELET_DROP_IN: &str =
    "{\"apiVersion\": \"kubelet.config.k8s.io/v1beta1\", \"kind\": \"KubeletConfiguration\"}\n";

/// Whether nodeadm has written kubelet's arguments. The facts hold that file as it was before nodestrap emptied it, so
/// the answer stays the same in later runs.
fn has_nodeadm_run(facts: &Facts) -> bool {
    let Some(environment) = facts.files.get(STOCK_ENVIRONMENT) else { return false };
    let mut values = environment.lines().filter_map(|line| line.strip_prefix(ARGUMENTS_VARIABLE)?.strip_prefix('='));
    values.any(|value| !value.trim_matches(['"', '\'', ' ']).is_empty())
}

/// The files into which nodeadm writes the config's `[environment]`, each with the units that read it. A file of that
/// name for any other service may be the user's own.
pub fn environment_files(config: &Config) -> Vec<(String, Vec<String>)> {
    let mut files = Vec::new();
    for service in config.environment.keys() {
        if service == "default" {
            let units = vec![paths::CONTAINERD.into(), paths::KUBELET.into()];
            files.push(("/etc/systemd/system.conf.d/environment.conf".into(), units));
        } else {
            let unit = format!("{}.service", service.trim_end_matches(".service"));
            files.push((format!("/etc/systemd/system/{unit}.d/environment.conf"), vec![unit]));
        }
    }
    files
}

/// nodeadm's files that would count beside nodestrap's, each as it is once it has been emptied.
fn emptied_files(config: &Config, facts: &Facts) -> Vec<MachineFile> {
    let mut files = Vec::new();
    for (path, restarts) in environment_files(config) {
        files.push(MachineFile { path, contents: paths::HEADER.into(), restarts });
    }
    if !soci::is_used(config, facts) {
        let restarts = vec![paths::CONTAINERD.into()];
        files.push(MachineFile { path: soci::CONTAINERD_DROP_IN.into(), contents: paths::HEADER.into(), restarts });
    }
    for path in KUBELET_DROP_INS {
        let restarts = vec![paths::KUBELET.into()];
        files.push(MachineFile { path: path.into(), contents: EMPTY_KUBELET_DROP_IN.into(), restarts });
    }
    files.retain(|file| facts.files.contains_key(&file.path));
    files
}

/// The facts as they would be on a fresh image. None if they are that already.
pub fn without_leftovers(config: &Config, facts: &Facts) -> Option<Facts> {
    if !has_nodeadm_run(facts) {
        return None;
    }
    let mut fresh = facts.clone();
    if config.manages_containerd() {
        fresh.files.remove(paths::CONTAINERD_CONFIG);
    }
    fresh.files.extend(emptied_files(config, facts).into_iter().map(|file| (file.path, file.contents)));
    Some(fresh)
}

/// Adds the emptied files. They are kept and not removed, so that `reset` can give them back to nodeadm.
pub fn plan(plan: &mut MachinePlan, config: &Config, facts: &Facts) {
    if has_nodeadm_run(facts) {
        plan.files.extend(emptied_files(config, facts));
    }
}

/// Whether kubelet's drop-in directory holds a file that is not nodeadm's, such as one from a script in user data.
pub fn has_users_kubelet_drop_in(facts: &Facts) -> bool {
    let directory = format!("{}/", paths::KUBELET_CONFIG_DIR);
    let is_drop_in = |path: &str| path.starts_with(&directory) && path.ends_with(".conf");
    facts.files.keys().any(|path| is_drop_in(path) && !KUBELET_DROP_INS.contains(&path.as_str()))
}
