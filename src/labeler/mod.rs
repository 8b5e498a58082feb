//! Sets the role labels that a node may not give itself. It trusts the cloud's API, and the node's own label only on
//! a cloud whose API it does not ask, and only if it is told to.

mod lifecycles;
mod nodes;
mod watch;

use crate::cloud::Inventory;
use crate::kube::{self, Kube};
use crate::service::{self, Backoff, FailureLog, supervisor};
use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use lifecycles::Lifecycles;
use nodes::{Node, Nodes};
use nodestrap_core::{agent::retry, model::label};
use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;
use watch::Watcher;

const PATCHES_AT_ONCE: usize = 16;
/// The pause between rounds of labelling. Nodes that join within it share one call to the cloud.
const ROUND_PAUSE: Duration = Duration::from_secs(1);
const FIRST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct Labeler {
    kube: Kube,
    inventory: Box<dyn Inventory>,
    trusts_lifecycle_label: bool,
    nodes: Nodes,
}

/// How a patch of a Node's labels ended, if it did not fail.
enum Patched {
    Labelled,
    NodeIsGone,
}

impl Labeler {
    pub fn new(kube: Kube, inventory: Box<dyn Inventory>, trusts_lifecycle_label: bool) -> Self {
        Self { kube, inventory, trusts_lifecycle_label, nodes: Nodes::default() }
    }

    /// Labels the Nodes that there are now.
    pub async fn run_once(&self) -> Result<()> {
        let stop = supervisor::stop_signal()?;
        let round = async {
            self.watcher().list().await?;
            self.label_round(&mut Lifecycles::default()).await
        };
        tokio::select! {
            result = round => result,
            () = stop => bail!("stopped before every Node was labelled"),
        }
    }

    /// Labels Nodes as they come, until the service is stopped.
    pub async fn run(&self) -> Result<()> {
        let watcher = self.watcher();
        service::run_until_stopped(async {
            tokio::join!(watcher.follow(), self.keep_labelling());
            Ok(())
        })
        .await
    }

    fn watcher(&self) -> Watcher<'_> {
        Watcher {
            kube: &self.kube,
            inventory: &*self.inventory,
            trusts_lifecycle_label: self.trusts_lifecycle_label,
            nodes: &self.nodes,
        }
    }

    /// Runs one round after another, more slowly while they fail. It never returns.
    async fn keep_labelling(&self) {
        let mut lifecycles = Lifecycles::default();
        let failures = FailureLog::default();
        let mut backoff = Backoff::new(FIRST_PAUSE_AFTER_FAILURE, LONGEST_PAUSE_AFTER_FAILURE);
        let mut pause = ROUND_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let result = self.label_round(&mut lifecycles).await;
            // A failure that repeats is logged only once.
            let new_cause = failures.new_cause(&result);
            if let Some(cause) = new_cause {
                tracing::warn!("{cause}; trying again");
            }
            if result.is_ok() {
                backoff.reset();
                pause = ROUND_PAUSE;
            } else {
                pause = pause_after(&result, backoff.next_pause());
            }
        }
    }

    /// Asks the cloud about new instances, and patches each Node whose role labels are wrong. It does all that it can
    /// before it reports the first failure.
    async fn label_round(&self, lifecycles: &mut Lifecycles) -> Result<()> {
        let nodes = self.nodes.snapshot();
        let lookup = lifecycles.update(&*self.inventory, &nodes).await;

        let mut patches = Vec::new();
        for node in &nodes {
            let Some(lifecycle) = lifecycles.of(node) else { continue };
            let role = label::role_of(lifecycle);
            if !node.has_only_role(role) {
                patches.push((node, role));
            }
        }
        let results: Vec<Result<Patched>> = stream::iter(patches)
            .map(|(node, role)| self.set_role(node, role))
            .buffer_unordered(PATCHES_AT_ONCE)
            .collect()
            .await;

        let labelled = results.iter().filter(|result| matches!(result, Ok(Patched::Labelled))).count();
        if labelled > 0 {
            tracing::info!("Nodes labelled: {labelled}");
        }
        for result in results {
            result?;
        }
        lookup
    }

    /// Gives a Node the label `role`, and removes the other role labels.
    ///
    /// Every replica of the labeler sends the same patch, so they need no leader. The patch names the Node's UID, so
    /// it cannot reach another Node that has since been made under the same name.
    async fn set_role(&self, node: &Node, role: Option<&'static str>) -> Result<Patched> {
        let mut labels = BTreeMap::new();
        for (_, key) in label::ROLES {
            // A null removes the label.
            let value = if role == Some(key) { Some("true") } else { None };
            labels.insert(key, value);
        }
        let patch = json!({"metadata": {"uid": node.uid, "labels": labels}});
        let patched = match self.kube.patch_node(&node.name, &patch).await {
            Ok(()) => Patched::Labelled,
            Err(error) => {
                let is_gone = self.failed_because_gone(node, &error).await;
                if !is_gone {
                    return Err(error).with_context(|| format!("cannot label {}", node.name));
                }
                Patched::NodeIsGone
            }
        };
        // A Node that is gone is recorded too, so that no later round patches it before the watch reports its end.
        self.nodes.record_role(node, role);
        Ok(patched)
    }

    /// Whether a patch failed because its Node was deleted or replaced. An admission webhook can refuse with the same
    /// statuses, so the API server is asked as well.
    async fn failed_because_gone(&self, node: &Node, error: &anyhow::Error) -> bool {
        // A deleted Node gives 404. One made anew under the same name refuses the patch's old UID, with 409 or 422.
        let may_be_gone = matches!(kube::status_of(error), Some(404 | 409 | 422));
        may_be_gone && self.watcher().is_gone(node).await.unwrap_or(false)
    }
}

/// The `usual` pause, or a longer one if the API server has asked for that.
fn pause_after<T>(result: &Result<T>, usual: Duration) -> Duration {
    let deadline = None;
    retry::pause(usual, kube::retry_after(result), deadline, Timestamp::now())
}
