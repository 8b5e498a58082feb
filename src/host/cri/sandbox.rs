//! Starts a pod's sandbox and removes it again, which shows that the shim, the runtime, the snapshotter and the sandbox
//! image work together.

use super::Cri;
use crate::net::within;
use crate::report;
use anyhow::Result;
use prost::Message;
use std::time::Duration;

/// The name and the namespace of the sandbox's pod, which no cluster knows.
const POD_NAME: &str = "nodestrap-check";
/// Both cgroup drivers take a slice for the parent, and systemd's takes nothing else.
const CGROUP_PARENT: &str = "system.slice";
/// The value of `NamespaceMode` that shares the machine's namespace.
const NODE_NAMESPACE: i32 = 2;

#[derive(Message)]
struct RunRequest {
    #[prost(message, tag = "1")]
    config: Option<SandboxConfig>,
    #[prost(string, tag = "2")]
    runtime_handler: String,
}

#[derive(Message)]
struct SandboxConfig {
    #[prost(message, tag = "1")]
    metadata: Option<Metadata>,
    #[prost(message, tag = "8")]
    linux: Option<LinuxConfig>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    uid: String,
    #[prost(string, tag = "3")]
    namespace: String,
}

#[derive(Message)]
struct LinuxConfig {
    #[prost(string, tag = "1")]
    cgroup_parent: String,
    #[prost(message, tag = "2")]
    security_context: Option<SecurityContext>,
}

#[derive(Message)]
struct SecurityContext {
    #[prost(message, tag = "1")]
    namespaces: Option<Namespaces>,
}

#[derive(Message)]
struct Namespaces {
    #[prost(int32, tag = "1")]
    network: i32,
}

/// The reply of RunPodSandbox, an item of ListPodSandbox, and the request of StopPodSandbox and RemovePodSandbox.
#[derive(Clone, Message)]
pub(super) struct SandboxId {
    #[prost(string, tag = "1")]
    pub id: String,
}

impl Cri {
    /// Starts a sandbox with a runtime handler within `limit`, and removes it.
    ///
    /// It uses the machine's network, since most network plugins refuse a pod that the API server does not know.
    pub async fn try_sandbox(&self, handler: &str, limit: Duration) -> Result<()> {
        // The runtime refuses a second sandbox with the same UID, and a killed run may have left one.
        let uid = format!("{POD_NAME}-{:016x}", fastrand::u64(..));
        let metadata = Metadata { name: POD_NAME.into(), uid, namespace: POD_NAME.into() };
        let security_context = SecurityContext { namespaces: Some(Namespaces { network: NODE_NAMESPACE }) };
        let linux = LinuxConfig { cgroup_parent: CGROUP_PARENT.into(), security_context: Some(security_context) };
        let config = SandboxConfig { metadata: Some(metadata), linux: Some(linux) };
        let request = RunRequest { config: Some(config), runtime_handler: handler.into() };
        let sandbox: SandboxId = within(limit, self.call("RuntimeService/RunPodSandbox", request)).await?;

        // kubelet removes the sandbox of any pod that it does not know. So a failure here leaves nothing behind for
        // long, and may only mean that kubelet was at it first.
        if let Err(error) = within(limit, self.remove_sandbox(sandbox)).await {
            tracing::info!("kubelet is left to remove the sandbox {POD_NAME}: {}", report::describe(&error));
        }
        Ok(())
    }

    pub(super) async fn remove_sandbox(&self, sandbox: SandboxId) -> Result<()> {
        self.call::<()>("RuntimeService/StopPodSandbox", sandbox.clone()).await?;
        self.call("RuntimeService/RemovePodSandbox", sandbox).await
    }
}
