//! Lists the runtime's pods, and stops them without kubelet.

use super::Cri;
use super::sandbox::SandboxId;
use crate::net::within;
use anyhow::{Context, Result};
use futures_util::future::join_all;
use prost::Message;
use std::time::Duration;

const LIST_LIMIT: Duration = Duration::from_secs(30);
/// How long a container gets to end by itself. It is Kubernetes' default for a pod.
const GRACE: Duration = Duration::from_secs(30);
/// How long the runtime may take beyond that.
const STOP_LIMIT: Duration = Duration::from_secs(90);

#[derive(Message)]
struct Sandboxes {
    #[prost(message, repeated, tag = "1")]
    items: Vec<SandboxId>,
}

#[derive(Message)]
struct Container {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    sandbox_id: String,
}

#[derive(Message)]
struct Containers {
    #[prost(message, repeated, tag = "1")]
    items: Vec<Container>,
}

#[derive(Message)]
struct StopRequest {
    #[prost(string, tag = "1")]
    container_id: String,
    #[prost(uint64, tag = "2")]
    grace_seconds: u64,
}

/// A sandbox with its containers, running or not.
pub struct Pod {
    sandbox: String,
    containers: Vec<String>,
}

impl Pod {
    /// The IDs of its sandbox and its containers.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        [&self.sandbox].into_iter().chain(&self.containers)
    }
}

impl Cri {
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        let sandboxes: Sandboxes = within(LIST_LIMIT, self.call("RuntimeService/ListPodSandbox", ())).await?;
        let containers: Containers = within(LIST_LIMIT, self.call("RuntimeService/ListContainers", ())).await?;
        let with_containers = |sandbox: SandboxId| {
            let own = containers.items.iter().filter(|container| container.sandbox_id == sandbox.id);
            Pod { containers: own.map(|container| container.id.clone()).collect(), sandbox: sandbox.id }
        };
        Ok(sandboxes.items.into_iter().map(with_containers).collect())
    }

    /// Gives the pod's containers time to end, and then removes them with their sandbox.
    pub async fn remove_pod(&self, pod: &Pod) -> Result<()> {
        let stop = |id: &String| {
            let request = StopRequest { container_id: id.clone(), grace_seconds: GRACE.as_secs() };
            within(GRACE + STOP_LIMIT, self.call::<()>("RuntimeService/StopContainer", request))
        };
        // Stopping the sandbox kills a container that has not ended, so only that step's failure counts.
        join_all(pod.containers.iter().map(stop)).await;
        let removed = within(STOP_LIMIT, self.remove_sandbox(SandboxId { id: pod.sandbox.clone() })).await;
        removed.with_context(|| format!("cannot remove the sandbox {}", pod.sandbox))
    }
}
