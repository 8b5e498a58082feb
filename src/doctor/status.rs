//! The node's state at a glance, from what is on the machine. It asks neither the cloud nor the cluster.

use super::View;
use crate::apply::{changes, state, verdict::Verdict};
use crate::host::systemd::{Systemd, UnitState};
use crate::clients::{files::Root, kube, within};
use nodestrap_core::model::{limits, notice::Notice, paths};
use anyhow::Result;
use serde::Serialize;
use std::{collections::BTreeMap, time::Duration};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Status {
    pub node: String,
    pub instance_id: Option<String>,
    pub lifecycle: Option<String>,
    pub generation: Option<u64>,
    pub outcome: Option<state::Outcome>,
    /// None if this user may not read the state.
    pub drift: Option<Vec<String>>,
    pub units: BTreeMap<&'static str, UnitState>,
    /// None unless it is from this boot.
    pub verdict: Option<Verdict>,
    pub notices: Vec<Notice>,
    pub certificate_expires: Option<jiff::Timestamp>,
}

pub async fn read(root: &Root) -> Result<Status> {
    let readable = state::peek(root)?;
    let drift =
        readable.as_ref().map(|state| changes::drift(root, state).into_iter().map(|finding| finding.summary).collect());
    let state = readable.unwrap_or_default();
    let (runtime, current) = (View::read(root, &state)?.runtime, state.current());
    let mut units = BTreeMap::new();
    if root.is_live() {
        let ask = async {
            let systemd = Systemd::connect().await?;
            for unit in [
                paths::SERVICE,
                paths::CONTAINERD,
                paths::KUBELET,
                paths::AGENT,
                "nodestrap-proxy.service",
                "nodestrap-labeler.service",
            ] {
                units.extend(
                    Some(systemd.state(unit).await?)
                        .filter(|state| state.load != "not-found")
                        .map(|state| (unit, state)),
                );
            }
            Ok(())
        };
        within(Duration::from_secs(5), ask)
            .await
            .unwrap_or_else(|error| tracing::warn!("{}", nodestrap_core::model::error::describe(&error)));
    }
    let kubeconfig = runtime.kubeconfig.as_ref().and_then(|path| kube::load(root, path).ok());
    let notices = root
        .bytes(paths::NOTICES, &limits::HOST_FILE)
        .ok()
        .flatten()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    Ok(Status {
        node: runtime.name,
        instance_id: current.and_then(|current| current.machine.instance_id.clone()),
        lifecycle: current.and_then(|current| current.runtime.lifecycle.clone()),
        generation: state.current,
        outcome: current.map(|current| current.outcome),
        drift,
        units,
        verdict: Verdict::load(root),
        notices: notices.unwrap_or_default(),
        certificate_expires: kubeconfig
            .and_then(|config| crate::diagnose::api::client_certificate(root, &config))
            .map(|cert| cert.not_after),
    })
}
