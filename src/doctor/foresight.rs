//! What only the running machine can add to a proposal, for `plan` and `apply` alike: the programs that would be missing,
//! and the restarts that the files alone do not decide.

use super::containerd::{current_unit, is_program, unmet_needs};
use super::replaced;
use crate::facts::containerd_files;
use crate::host::{files::Root, systemd::Systemd};
use anyhow::Result;
use nodestrap_core::apply::proposal::Proposal;
use nodestrap_core::apply::restarts::{self, ReplacedProgram};
use nodestrap_core::containerd::{self, Settings};
use nodestrap_core::diagnose::programs::{self, Needs};
use nodestrap_core::facts::Facts;
use nodestrap_core::model::finding::{Code, Finding, Severity};
use nodestrap_core::model::{paths, version::Version};
use nodestrap_core::plan::{Plan, Runtime};
use nodestrap_core::state::State;
use nodestrap_core::unit::service::Service;
use std::{fs, time::Duration};

const VERSION_LIMIT: Duration = Duration::from_secs(30);

/// What the node's units run.
#[derive(Default)]
pub struct Running {
    replaced: Vec<ReplacedProgram>,
    has_agent: bool,
}

impl Running {
    /// `systemd` is none under `--root`, where nothing runs.
    pub async fn read(systemd: Option<&Systemd>) -> Result<Self> {
        let Some(systemd) = systemd else { return Ok(Self::default()) };
        let (replaced, agent) = tokio::try_join!(replaced::find(systemd, VERSION_LIMIT), systemd.state(paths::AGENT))?;
        Ok(Self { replaced, has_agent: agent.is_active() })
    }

    /// For a command that only looks, and so works on a machine without systemd too.
    pub async fn read_if_possible(root: &Root) -> Self {
        let systemd = if root.is_live() { Systemd::connect().await.ok() } else { None };
        Self::read(systemd.as_ref()).await.unwrap_or_default()
    }

    /// The version of this unit's running program, if that has been replaced on disk.
    pub fn replaced_version(&self, unit: &str) -> Option<Version> {
        self.replaced.iter().find(|program| program.unit == unit)?.running
    }

    /// The replaced programs that matter to a kubelet that runs as `runtime` says.
    pub fn replaced_for(&self, runtime: &Runtime) -> impl Iterator<Item = &ReplacedProgram> {
        let uses_containerd = runtime.socket.is_some();
        self.replaced.iter().filter(move |program| program.unit == paths::KUBELET || uses_containerd)
    }
}

/// Adds notes and restarts to the proposal of `plan`. It does nothing under `--root`.
pub fn add_to(proposal: &mut Proposal, root: &Root, state: &State, facts: &Facts, plan: &Plan, running: &Running) {
    if !root.is_live() {
        return;
    }
    if running.has_agent && restarts::is_for_labels_alone(proposal, state) {
        proposal.changes.restarts.remove(paths::KUBELET);
    }
    for program in running.replaced_for(&plan.runtime) {
        proposal.changes.restarts.insert(program.unit.into());
        proposal.notes.push(program.note_for_apply(facts));
    }
    if plan.runtime.socket.is_some() {
        let is_node_already = state.current.is_some() || facts.credentials.kubeconfig;
        proposal.notes.extend(missing_programs(root, facts, plan, is_node_already));
    }
}

/// containerd's settings by the files on disk. None if they do not load.
pub fn containerd_settings(root: &Root, plan: &Plan) -> Option<Settings> {
    let files = containerd_files::current(root).ok()?;
    containerd::in_force(&files, plan.runtime.containerd_version).ok()
}

/// The programs that containerd would lack with this plan.
fn missing_programs(root: &Root, facts: &Facts, plan: &Plan, is_node_already: bool) -> Vec<Finding> {
    let planned_unit = Service::merge(paths::CONTAINERD, &plan.laid_over(&facts.files));
    let is_installed = |path: &str| is_program(root, path);
    let will_be_installed = |path: &str| {
        let is_planned = plan.links.iter().any(|(link, planned)| link == path || planned.target == path);
        // The links of a component that the config has lost are about to go.
        let is_our_link = fs::read_link(root.place(path)).is_ok_and(|target| target.starts_with(paths::STORE));
        is_planned || (is_installed(path) && !is_our_link)
    };
    if let Some(finding) = programs::missing_containerd(&planned_unit, &will_be_installed) {
        return vec![finding];
    }

    let Some(planned) = &plan.containerd else { return Vec::new() };
    let after = unmet_needs(root, &Needs::configured(planned), &planned_unit, &will_be_installed);
    if after.is_empty() {
        return after;
    }
    let before = match (containerd_settings(root, plan), current_unit(root)) {
        // A machine without containerd lacks everything, which does not excuse a plan that leaves it lacking.
        (Some(settings), Ok(unit)) if unit.exists => {
            unmet_needs(root, &Needs::configured(&settings), &unit, &is_installed)
        }
        _ => Vec::new(),
    };
    let mut findings = programs::blame_change(&before, after);
    for finding in &mut findings {
        // The cluster's network add-on brings its plugins only once the node has joined.
        if finding.code == Code::CniPluginMissing && !is_node_already {
            finding.severity = Severity::Warning;
        }
    }
    findings
}
