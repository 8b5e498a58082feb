//! Looks at the node as it is and changes nothing. The rules that turn what is seen into findings are in
//! `nodestrap_core::diagnose`.

pub mod api;
pub mod bundle;
mod config;
pub mod containerd;
pub mod cost;
pub mod foresight;
pub mod host;
pub mod kubelet_setup;
mod logind;
pub mod recent_log;
mod replaced;
mod services;
mod shim;
pub mod status;
mod units;

use crate::facts::{self, FactGatherer};
use crate::host::files::{Root, is_denied};
use crate::sources::ConfigLoader;
use crate::{report, state};
use anyhow::Result;
use nodestrap_core::agent::diagnosis::Diagnosis;
use nodestrap_core::diagnose::{
    KubeletSetup,
    patience::{Patience, was_held_up},
    registration, summary,
};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::plan::taints;
use nodestrap_core::state::{RELEASE, State};
use std::cell::OnceCell;
use tokio::time::timeout;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Full,
    /// Only the checks that the agent can afford every few minutes and make under its confinement. No plan is made,
    /// and no program is asked for its version.
    Cheap,
}

/// The deadlines that suit this machine as it is loaded now.
pub fn patience_for(root: &Root) -> Patience {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Patience::under_load(&root.value("/proc/loadavg").unwrap_or_default(), cores)
}

/// One round of the agent's standing diagnosis. None while a change is under way, as the node is then meant to be down.
pub async fn diagnose(loader: &ConfigLoader, gatherer: &FactGatherer, patience: Patience) -> Option<Diagnosis> {
    if state::is_being_changed(&loader.root) {
        return None;
    }
    let findings = examine(loader, gatherer, Depth::Cheap, patience).await;
    let state = state::load(&loader.root).unwrap_or_default();
    Some(Diagnosis {
        drift: findings.iter().filter(|finding| finding.code == Code::Drift).count(),
        problem: findings.into_iter().find(Finding::is_error),
        nodestrap_version: RELEASE.to_owned(),
        generation: state.current,
        config_hash: state.current().and_then(|generation| generation.config_hash.clone()),
    })
}

/// Runs the checks, the slow ones side by side. Returns the findings with the root cause first and secrets masked.
pub async fn examine(loader: &ConfigLoader, gatherer: &FactGatherer, depth: Depth, patience: Patience) -> Vec<Finding> {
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

    let planned_sandbox = OnceCell::new();
    let check_config =
        || run_check("the config", patience, config::check(loader, gatherer, &state, depth, &planned_sandbox));
    let check_api = || run_check("the API server", patience, check_api_server(root, &kubelet, &state, depth, patience));
    let (mut config_findings, unit_findings, mut api_findings, service_findings, logind_finding) = tokio::join!(
        check_config(),
        units::check(root, &kubelet, patience),
        check_api(),
        run_check("nodestrap's services", patience, services::check(loader, &state)),
        logind::check(root, &kubelet),
    );
    // The checks share one thread. If that was too busy to listen, a service that seemed silent is asked again, alone.
    if was_held_up(&root.value("/proc/thread-self/schedstat").unwrap_or_default()) {
        if config_findings.iter().any(summary::may_be_timeout) {
            config_findings = check_config().await;
        }
        if api_findings.iter().any(summary::may_be_timeout) {
            api_findings = check_api().await;
        }
    }
    // If even systemd or containerd timed out, `conclude` puts that before any timeout on the network.
    let local_timeout = unit_findings.iter().find(|finding| summary::is_timeout(finding)).cloned();
    findings.extend(config_findings);
    findings.extend(unit_findings);
    findings.extend(api_findings);
    findings.extend(service_findings);
    findings.extend(host::check(root, &kubelet, depth));
    findings.extend(logind_finding);
    if depth == Depth::Cheap {
        // Without a plan, only the last verdict tells that kubelet is meant to be waiting.
        findings.extend(status::unsettled_wait(root, &kubelet.runtime));
    }
    if state.current.is_none()
        && let Some(image) = planned_sandbox.get()
    {
        summary::drop_replaced_sandbox(&mut findings, image);
    }
    summary::conclude(mask_all(findings), local_timeout.as_ref())
}

fn mask_all(findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().map(report::masked).collect()
}

/// Judges a log on another thread. On a slow machine that takes long enough to let the deadlines of the other checks
/// pass, and they would then blame services that had answered in time.
async fn beside_checks(judge: impl FnOnce() -> Vec<Finding> + Send + 'static) -> Result<Vec<Finding>> {
    Ok(tokio::task::spawn_blocking(judge).await?)
}

/// Runs one check to its end or its deadline. If it cannot finish, a finding about `subject` says so.
async fn run_check(
    subject: &str,
    patience: Patience,
    check: impl Future<Output = Result<Vec<Finding>>>,
) -> Vec<Finding> {
    match timeout(patience.check, check).await {
        Ok(Ok(findings)) => findings,
        Ok(Err(error)) if is_denied(&error) => vec![summary::incomplete(subject, &report::describe(&error))],
        Ok(Err(error)) => vec![report::finding_in(&error, Code::CheckIncomplete)],
        Err(_) => vec![summary::timed_out(subject, patience.check)],
    }
}

/// Tries the API server as kubelet would, with the version of the kubelet that is installed now.
async fn check_api_server(
    root: &Root,
    kubelet: &KubeletSetup,
    state: &State,
    depth: Depth,
    patience: Patience,
) -> Result<Vec<Finding>> {
    // A kubeconfig that this user may not read ends the check here; later it would be reported as damaged.
    for path in [&kubelet.runtime.kubeconfig, &kubelet.runtime.bootstrap_kubeconfig].into_iter().flatten() {
        root.text(path)?;
    }
    let mut runtime = kubelet.runtime.clone();
    if depth == Depth::Full {
        let binary = kubelet.binary();
        let answer = timeout(patience.version(), facts::host::version(root, "kubelet", binary.as_ref())).await;
        // Without an answer in time, the version that the last apply recorded stands.
        if let Ok(Some(installed)) = answer {
            runtime.kubelet_version = Some(installed);
        }
    }
    let limits = api::Limits { plugin: patience.answer(), request: patience.answer() };
    let (mut findings, node) = api::check_and_get_node(root, &runtime, limits).await;
    if let Some(node) = node {
        findings.extend(registration::pressure(&node));
        let wanted = taints::in_force(&kubelet.args, &kubelet.settings);
        let applied = state.generations.iter().filter_map(|generation| generation.runtime.taints.clone());
        let earlier: Vec<_> = applied.flatten().collect();
        findings.extend(registration::taint_difference(&node, &wanted, &earlier));
    }
    Ok(findings)
}
