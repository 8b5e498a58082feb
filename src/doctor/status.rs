//! The node's state at a glance, from what is on the machine. It asks neither the cloud nor the cluster.

use super::{api, foresight::Running, kubelet_setup};
use crate::host::files::Root;
use crate::host::systemd::{Systemd, UnitState};
use crate::net::within;
use crate::{kube, report, state};
use anyhow::Result;
use jiff::Timestamp;
use nodestrap_core::apply::{restarts::ReplacedProgram, verdict::Verdict};
use nodestrap_core::model::{
    finding::{Code, Finding},
    limits,
    notice::Notice,
    paths,
};
use nodestrap_core::plan::Runtime;
use nodestrap_core::state::{Outcome, State};
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;

const SYSTEMD_LIMIT: Duration = Duration::from_secs(5);
const UNITS: [&str; 6] = [
    paths::SERVICE,
    paths::CONTAINERD,
    paths::KUBELET,
    paths::AGENT,
    "nodestrap-proxy.service",
    "nodestrap-labeler.service",
];

/// What `nodestrap status` prints.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Status {
    pub node: String,
    pub instance_id: Option<String>,
    pub lifecycle: Option<String>,
    pub generation: Option<u64>,
    pub outcome: Option<Outcome>,
    /// How the files and programs differ from what was applied. None if this user may not read the state.
    pub drift: Option<Vec<String>>,
    pub replaced_programs: Vec<ReplacedProgram>,
    pub units: BTreeMap<&'static str, UnitState>,
    /// How the last apply ended. None unless it is from this boot.
    pub verdict: Option<Verdict>,
    pub notices: Vec<Notice>,
    /// When kubelet's client certificate ends.
    pub certificate_expires: Option<Timestamp>,
}

pub async fn read(root: &Root) -> Result<Status> {
    // None if this user may not read the state file. The rest of the status is still shown then.
    let readable_state = state::peek(root)?;
    let mut drift = readable_state.as_ref().map(|state| describe_drift(root, state));
    let state = readable_state.unwrap_or_default();
    let current = state.current();
    let runtime = kubelet_setup::read(root, &state)?.runtime;
    let units = if root.is_live() { unit_states().await } else { BTreeMap::new() };
    // No unit is known under `--root`, or if systemd does not answer.
    let running = if units.is_empty() { Running::default() } else { Running::read_if_possible(root).await };
    let replaced_programs: Vec<_> = running.replaced_for(&runtime).cloned().collect();
    if let Some(drift) = &mut drift {
        drift.extend(replaced_programs.iter().map(|program| program.finding().summary));
    }
    let verdict = state::load_verdict(root).map(|verdict| without_settled_wait(root, verdict, &runtime));
    let certificate_expires = certificate_expiry(root, &runtime);
    Ok(Status {
        node: runtime.name,
        instance_id: current.and_then(|generation| generation.machine.instance_id.clone()),
        lifecycle: current.and_then(|generation| generation.runtime.lifecycle.clone()),
        generation: state.current,
        outcome: current.map(|generation| generation.outcome),
        drift,
        replaced_programs,
        units,
        verdict,
        notices: published_notices(root).unwrap_or_default(),
        certificate_expires,
    })
}

/// The verdict without its call for `kubeadm join`, once that has given kubelet a kubeconfig.
fn without_settled_wait(root: &Root, mut verdict: Verdict, runtime: &Runtime) -> Verdict {
    let has_joined = runtime.kubeconfig.as_ref().is_some_and(|path| root.exists(path));
    verdict.finding.take_if(|finding| finding.code == Code::AwaitingJoin && has_joined);
    verdict
}

/// What this boot's last `apply` left kubelet waiting for, if that is a join that has not come or a warm pool.
pub(super) fn unsettled_wait(root: &Root, runtime: &Runtime) -> Option<Finding> {
    let verdict = without_settled_wait(root, state::load_verdict(root)?, runtime);
    verdict.finding.filter(|finding| matches!(finding.code, Code::AwaitingJoin | Code::WarmPool))
}

fn describe_drift(root: &Root, state: &State) -> Vec<String> {
    let findings = state::changes::drift(root, state);
    findings.into_iter().map(|finding| report::masked(finding).summary).collect()
}

/// The state of each of the node's units that is installed. If systemd stops answering, the states read until then.
async fn unit_states() -> BTreeMap<&'static str, UnitState> {
    let mut states = BTreeMap::new();
    let ask_systemd = async {
        let systemd = Systemd::connect().await?;
        for unit in UNITS {
            let state = systemd.state(unit).await?;
            if state.load != "not-found" {
                states.insert(unit, state);
            }
        }
        anyhow::Ok(())
    };
    let outcome = within(SYSTEMD_LIMIT, ask_systemd).await;
    if let Err(error) = outcome {
        tracing::warn!("{}", report::describe(&error));
    }
    states
}

fn certificate_expiry(root: &Root, runtime: &Runtime) -> Option<Timestamp> {
    let kubeconfig = kube::load(root, runtime.kubeconfig.as_ref()?).ok()?;
    let certificate = api::client_certificate(root, &kubeconfig)?;
    Some(certificate.not_after)
}

/// The cloud's notices, from the file that the agent keeps them in.
pub fn published_notices(root: &Root) -> Option<Vec<Notice>> {
    let bytes = root.bytes(paths::NOTICES, &limits::HOST_FILE).ok().flatten()?;
    serde_json::from_slice(&bytes).ok()
}
