//! Looks at the node as it is and changes nothing. The rules that turn what is seen into findings are in
//! `nodestrap_core::diagnose`.

pub mod api;
pub mod bundle;
mod config;
pub mod containerd;
pub mod foresight;
pub mod host;
pub mod kubelet_setup;
mod logind;
mod replaced;
pub mod status;
mod units;

use crate::facts::{self, FactGatherer};
use crate::host::files::{Root, is_denied};
use crate::sources::ConfigLoader;
use crate::{report, state};
use anyhow::Result;
use nodestrap_core::diagnose::{KubeletSetup, registration, summary};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::plan::taints;
use nodestrap_core::state::State;
use std::time::Duration;
use tokio::time::timeout;

/// Each check is cut off after this, so that the whole of `doctor` ends within 10 s.
const CHECK_LIMIT: Duration = Duration::from_secs(8);
/// The longest wait for instance metadata or a credential plugin, though the config may allow more. It is time enough
/// to tell that the metadata service's hop limit is too low.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// The longest wait for `kubelet --version`.
const VERSION_LIMIT: Duration = Duration::from_secs(2);

/// Runs every check, the slow ones side by side. Returns the findings with the root cause first and secrets masked.
pub async fn examine(loader: &ConfigLoader, gatherer: &FactGatherer) -> Vec<Finding> {
    let root = &loader.root;
    let mut findings = Vec::new();
    let state = match state::load(root) {
        Ok(state) => state,
        Err(error) => {
            findings.push(report::finding_in(&error, Code::CheckIncomplete));
            State::default()
        }
    };
    findings.extend(state::changes::drift(root, &state));
    let kubelet = match kubelet_setup::read(root, &state) {
        Ok(kubelet) => kubelet,
        Err(error) => {
            findings.push(report::finding_in(&error, Code::CheckIncomplete));
            return summary::conclude(mask_all(findings), None);
        }
    };

    let (config_findings, unit_findings, api_findings, logind_finding) = tokio::join!(
        run_check("the config", config::check(loader, gatherer, &state)),
        units::check(root, &kubelet),
        run_check("the API server", check_api_server(root, &kubelet, &state)),
        logind::check(root, &kubelet),
    );
    // If even systemd or containerd timed out, `conclude` puts that before any timeout on the network.
    let local_timeout = unit_findings.iter().find(|finding| summary::is_timeout(finding)).cloned();
    findings.extend(config_findings);
    findings.extend(unit_findings);
    findings.extend(api_findings);
    findings.extend(host::check(root, &kubelet));
    findings.extend(logind_finding);
    summary::conclude(mask_all(findings), local_timeout.as_ref())
}

fn mask_all(findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().map(report::masked).collect()
}

/// Runs one check to its end or its deadline. If it cannot finish, a finding about `subject` says so.
async fn run_check(subject: &str, check: impl Future<Output = Result<Vec<Finding>>>) -> Vec<Finding> {
    match timeout(CHECK_LIMIT, check).await {
        Ok(Ok(findings)) => findings,
        Ok(Err(error)) if is_denied(&error) => vec![summary::incomplete(subject, &report::describe(&error))],
        Ok(Err(error)) => vec![report::finding_in(&error, Code::CheckIncomplete)],
        Err(_) => vec![summary::timed_out(subject, CHECK_LIMIT)],
    }
}

/// Tries the API server as kubelet would, with the version of the kubelet that is installed now.
async fn check_api_server(root: &Root, kubelet: &KubeletSetup, state: &State) -> Result<Vec<Finding>> {
    // A kubeconfig that this user may not read ends the check here; later it would be reported as damaged.
    for path in [&kubelet.runtime.kubeconfig, &kubelet.runtime.bootstrap_kubeconfig].into_iter().flatten() {
        root.text(path)?;
    }
    let mut runtime = kubelet.runtime.clone();
    let binary = kubelet.binary();
    let answer = timeout(VERSION_LIMIT, facts::host::version(root, "kubelet", binary.as_ref())).await;
    // Without an answer in time, the version that the last apply recorded stands.
    if let Ok(Some(installed)) = answer {
        runtime.kubelet_version = Some(installed);
    }
    let (mut findings, node) = api::check_and_get_node(root, &runtime, PATIENCE).await;
    if let Some(node) = node {
        let wanted = taints::in_force(&kubelet.args, &kubelet.settings);
        let applied = state.generations.iter().filter_map(|generation| generation.runtime.taints.clone());
        let earlier: Vec<_> = applied.flatten().collect();
        findings.extend(registration::taint_difference(&node, &wanted, &earlier));
    }
    Ok(findings)
}
