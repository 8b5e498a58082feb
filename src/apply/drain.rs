//! The drain before a change that running pods would not survive, and the cordon that goes with it.
//!
//! A file says that this node may be cordoned for a change. It is on the disk before the cordon is made and goes only
//! after that is lifted, so that whatever run comes next lifts the cordon of one that was cut short.

use super::baseline::own_login;
use crate::host::files::{Root, Staged, remove_if_present};
use crate::host::systemd::Systemd;
use crate::kube::{self, Kube, MANAGER, Source, drain};
use crate::net::{Attempt, retry};
use crate::service::supervisor;
use crate::state::{self, store::Store, tree::write_failure};
use crate::{doctor, report};
use anyhow::{Context, Result};
use nodestrap_core::agent::{node::NodePatch, upgrade_cordon};
use nodestrap_core::apply::upgrade::Upgrade;
use nodestrap_core::kube::Node;
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{duration::Span, limits, notice::Notice, paths};
use nodestrap_core::plan::Runtime;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const CORDON_LIMIT: Duration = Duration::from_secs(15);
/// Longer, since giving up leaves a working node out of service.
const UNCORDON_LIMIT: Duration = Duration::from_secs(30);
const NOTICE_POLL: Duration = Duration::from_millis(250);
const NOT_FOUND: u16 = 404;

/// The Node could not be cordoned, so no pod was touched.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotCordoned(#[source] pub Finding);

/// Drains the node if the upgrade needs that, and returns whether it did. `runtime` is how kubelet runs now.
///
/// After an error the node may still be cordoned, until [`uncordon`] or [`uncordon_after_failure`].
pub async fn if_needed(
    root: &Root,
    systemd: &Systemd,
    upgrade: &Upgrade,
    runtime: &Runtime,
    limit: Span,
) -> Result<bool> {
    if !upgrade.drains && !upgrade.switches_program {
        return Ok(false);
    }
    // At boot no container runs yet. And without its kubelet no pod can end, so a drain would only wait.
    if !systemd.state(paths::KUBELET).await?.is_active() {
        return Ok(false);
    }
    if let Some(notice) = notice_of_the_end(root) {
        return Err(interrupted_by(&notice).into());
    }
    let (true, Some(kube)) = (upgrade.drains, client(root, runtime)) else { return Ok(false) };

    let name = &runtime.name;
    let cordoned = patch_node(&kube, name, CORDON_LIMIT, |node| {
        let patch = upgrade_cordon::claim(node, MANAGER);
        if patch.is_some() {
            remember_cordon(root, runtime)?;
        }
        Ok(patch)
    });
    match cordoned.await {
        Err(error) if kube::status_of(&error) == Some(NOT_FOUND) => return Ok(false),
        Err(error) => {
            let summary = format!("the Node {name} cannot be cordoned for its drain: {}", report::describe(&error));
            return Err(NotCordoned(Code::DrainFailed.found(summary)).into());
        }
        Ok(_) => {}
    }

    tracing::info!("draining the Node {name}, for up to {limit}");
    supervisor::status(&format!("Draining the Node {name}"));
    supervisor::extend_start(limit.duration * 2);
    let remaining = tokio::select! {
        biased;
        notice = await_notice(root) => return Err(interrupted_by(&notice).into()),
        remaining = drain::evict_all(&kube, name, limit.duration) => remaining,
    };
    let remaining = remaining.map_err(|error| Code::DrainFailed.found(report::describe(&error)))?;
    if !remaining.is_empty() {
        let pods: Vec<String> = remaining.iter().map(ToString::to_string).collect();
        let summary = format!("these pods are still on the Node after {limit}: {}", pods.join(", "));
        return Err(Code::DrainFailed.found(summary).into());
    }
    Ok(true)
}

/// Lifts the cordon that this run or an earlier one made for a change. The caller must hold the state's lock.
pub async fn uncordon(root: &Root) -> Result<()> {
    if !root.is_live() {
        return Ok(());
    }
    let Some(bytes) = root.bytes(paths::CORDONED, &limits::HOST_FILE)? else { return Ok(()) };
    let runtime: Runtime = serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", paths::CORDONED))?;
    let name = &runtime.name;
    if let Some(kube) = client(root, &runtime) {
        match patch_node(&kube, name, UNCORDON_LIMIT, |node| Ok(upgrade_cordon::release(node, MANAGER))).await {
            Ok(Some(false)) => tracing::info!("uncordoned {name}"),
            Ok(_) => tracing::info!("the cordon of {name}, if it has one, is not this change's to lift"),
            // The change has made this machine another Node, or its Node has been deleted.
            Err(error) if kube::status_of(&error) == Some(NOT_FOUND) || is_renamed(root, name) => {
                tracing::warn!("cannot uncordon {name}: {}", report::describe(&error))
            }
            Err(error) => {
                let summary = format!("the Node {name} is still cordoned: {}", report::describe(&error));
                return Err(Code::CordonLeft.found(summary).into());
            }
        }
    }
    remove_if_present(&root.place(paths::CORDONED)).map_err(|error| write_failure(paths::CORDONED, error))
}

/// As [`uncordon`], for a run that has failed and no longer holds the lock. The failure is its result, so this only warns.
pub async fn uncordon_after_failure(root: &Root) {
    // While kubelet is held, the credentials on the disk may be another machine's.
    if !root.is_live() || !root.exists(paths::CORDONED) || root.exists(paths::HOLD) {
        return;
    }
    // Another run that has the lock lifts the cordon itself. Files that are half switched must be put back first.
    let Ok(store) = Store::open(root, Duration::ZERO).await else { return };
    if store.state.pending.is_none()
        && let Err(error) = uncordon(root).await
    {
        tracing::warn!("{}", report::finding_in(&error, Code::CordonLeft).line());
    }
}

fn is_renamed(root: &Root, old_name: &str) -> bool {
    state::load(root).is_ok_and(|state| state.current().is_some_and(|current| current.runtime.name != old_name))
}

fn remember_cordon(root: &Root, runtime: &Runtime) -> Result<()> {
    let owner = None;
    let staged = Staged::write(&root.place(paths::CORDONED), &serde_json::to_vec(runtime)?, 0o600, owner);
    staged.and_then(Staged::commit).map_err(|error| write_failure(paths::CORDONED, error))
}

/// A client with kubelet's own login. None if kubelet has not joined.
fn client(root: &Root, runtime: &Runtime) -> Option<Kube> {
    own_login(root, runtime)?;
    Some(Kube::as_kubelet(Source::File(runtime.kubeconfig.clone()?), root, &runtime.proxies))
}

/// Reads the Node and sends the patch that `decide` makes for it, again and again if the Node changes in between or the
/// API server is away. Returns whether the patch cordoned the Node or uncordoned it, if it did either.
async fn patch_node(
    kube: &Kube,
    name: &str,
    limit: Duration,
    decide: impl Fn(&Node) -> Result<Option<NodePatch>>,
) -> Result<Option<bool>> {
    let judge = |error| if is_final(&error) { Attempt::Final(error) } else { Attempt::Again(error) };
    retry(Instant::now() + limit, || async {
        let node = kube.node(name).await.map_err(judge)?;
        let Some(patch) = decide(&node).map_err(Attempt::Final)? else { return Ok(None) };
        kube.patch_node(name, &patch.to_json()).await.map_err(judge)?;
        Ok(patch.unschedulable)
    })
    .await
}

fn is_final(error: &anyhow::Error) -> bool {
    matches!(kube::status_of(error), Some(401 | 403 | NOT_FOUND))
}

/// The agent's word that the machine is about to go, which leaves no time and no reason for an upgrade.
fn notice_of_the_end(root: &Root) -> Option<Notice> {
    doctor::status::published_notices(root)?.into_iter().find(Notice::ends_the_machine)
}

async fn await_notice(root: &Root) -> Notice {
    loop {
        if let Some(notice) = notice_of_the_end(root) {
            return notice;
        }
        sleep(NOTICE_POLL).await;
    }
}

fn interrupted_by(notice: &Notice) -> Finding {
    Code::UpgradeInterrupted.found(format!("the change is given up for the cloud's {notice}"))
}
