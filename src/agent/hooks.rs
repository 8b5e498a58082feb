//! Tells others of notices: the Node's condition, Events, and the user's hooks.

use super::{Agent, Quiet};
use crate::clients::{http, kube, process};
use nodestrap_core::config::services::Hook;
use nodestrap_core::model::{error::describe, notice::Notice};
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

const CONDITION: &str = "InterruptionNotice";

impl Agent<'_> {
    pub(super) async fn report(&self) {
        let (mut wanted, quiet, mut unsent) = (self.want.subscribe(), Quiet::default(), Vec::new());
        loop {
            let want = wanted.borrow_and_update().clone();
            unsent.extend(self.fresh.take());
            let tell = async {
                while let Some(notice) = unsent.last() {
                    self.event("Warning", notice.source.reason(), &notice.to_string()).await?;
                    unsent.pop();
                }
                // "No notice" is said only once every source has been heard.
                if want.notices.is_empty() && want.known.len() < nodestrap_core::model::notice::Source::ALL.len() {
                    Ok(())
                } else {
                    self.set_condition(&want.notices).await
                }
            };
            let pause = if quiet.check("report to the API server", tell.await).is_some() { 3600 } else { 3 };
            let _ = tokio::time::timeout(Duration::from_secs(pause), wanted.changed()).await;
        }
    }

    /// Starts the hooks and does not wait for them.
    pub(super) fn start_hooks(&self, notice: &Notice) {
        let mut payload = json!(notice);
        payload["node"] = self.runtime.name.clone().into();
        payload["instance-id"] = self.instance.as_ref().map(|instance| instance.instance_id.clone()).into();
        // For chat services, which show this field.
        payload["text"] = format!("{}: {notice}", self.runtime.name).into();
        for (index, hook) in self.config.agent.hook.iter().cloned().enumerate() {
            let (payload, proxies) = (payload.clone(), http::own_environment(self.config.environment.get("default")));
            tokio::task::spawn_local(async move {
                run(&hook, &payload, &proxies)
                    .await
                    .unwrap_or_else(|error| tracing::warn!("agent.hook[{index}] failed: {}", describe(&error)));
            });
        }
    }

    /// A core Event: a node may not create those of events.k8s.io.
    pub(super) async fn event(&self, kind: &str, reason: &str, message: &str) -> Result<()> {
        let (name, now) = (&self.runtime.name, format!("{:.0}", jiff::Timestamp::now()));
        let event = json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": {"kind": "Node", "name": name, "uid": name},
            "source": {"component": "nodestrap", "host": name},
            "type": kind, "reason": reason, "message": message, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        self.kube.post("/api/v1/namespaces/default/events", &event).await.map(drop)
    }

    async fn set_condition(&self, notices: &[Notice]) -> Result<()> {
        let (status, reason) = notices.first().map_or(("False", "NoNotice"), |notice| ("True", notice.source.reason()));
        let message = notices.iter().map(Notice::to_string).collect::<Vec<_>>().join("; ");
        let node = self.kube.node(&self.runtime.name).await?;
        let old = kube::condition(&node, CONDITION);
        if old["reason"] == reason && old["message"].as_str().unwrap_or_default() == message {
            return Ok(());
        }
        let now = format!("{:.0}", jiff::Timestamp::now());
        let condition = json!({"type": CONDITION, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": now, "lastTransitionTime": now});
        self.kube
            .patch_node(&format!("{}/status", self.runtime.name), &json!({"status": {"conditions": [condition]}}))
            .await
    }
}

async fn run(hook: &Hook, payload: &Value, proxies: &nodestrap_core::model::proxy_env::Environment) -> Result<()> {
    if let [program, arguments @ ..] = hook.command.as_slice() {
        process::run_aloud(
            tokio::process::Command::new(program).args(arguments).env("NODESTRAP_NOTICE", payload.to_string()),
            hook.timeout.0,
        )
        .await?;
    }
    if let Some(url) = &hook.url {
        // Loading the system's CAs takes a while, and this thread is the drain's too.
        let proxies = proxies.clone();
        let client = tokio::task::spawn_blocking(move || http::builder(&proxies).build()).await??;
        let response = client.post(url.expose()).json(payload).timeout(hook.timeout.0).send().await;
        response.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
    }
    Ok(())
}
