//! Runs the user's hooks for a notice.

use super::Agent;
use crate::host::process;
use crate::net::http;
use crate::report::describe;
use anyhow::Result;
use nodestrap_core::agent::{rehearsal::HookRun, report::hook_payload};
use nodestrap_core::config::{Hook, HookTarget};
use nodestrap_core::model::{notice::Notice, proxy_env::Environment};
use serde_json::Value;
use std::{cell::RefCell, rc::Rc};

impl Agent<'_> {
    /// Starts every hook and waits for none, so that no hook can delay the drain.
    pub(super) fn start_hooks(&self, notice: &Notice) {
        let instance_id = self.instance.as_ref().map(|instance| instance.id.as_str());
        let payload = hook_payload(notice, &self.runtime.name, instance_id);
        for (index, hook) in self.config.agent.hook.iter().enumerate() {
            let hook = hook.clone();
            let payload = payload.clone();
            // This process's proxy variables, with those of the config's `[environment.default]` laid over them.
            let proxies = http::own_environment(self.config.environment.get("default"));
            let run = Rc::new(RefCell::new(HookRun { index, outcome: None }));
            if notice.is_rehearsal() {
                self.rehearsed_hooks.borrow_mut().push(Rc::clone(&run));
            }
            tokio::task::spawn_local(async move {
                let outcome = run_hook(&hook, &payload, proxies).await.map_err(|error| describe(&error));
                if let Err(cause) = &outcome {
                    tracing::warn!("agent.hook[{index}] failed: {cause}");
                }
                run.borrow_mut().outcome = Some(outcome);
            });
        }
    }
}

/// Hands the payload to a hook's program or URL. `proxies` holds the variables that choose an HTTP proxy for the URL.
async fn run_hook(hook: &Hook, payload: &Value, proxies: Environment) -> Result<()> {
    match &hook.target {
        HookTarget::Command { program, arguments } => {
            let mut command = tokio::process::Command::new(program);
            command.args(arguments).env("NODESTRAP_NOTICE", payload.to_string());
            process::run_aloud(&mut command, hook.timeout.duration).await?;
        }
        HookTarget::Url(url) => {
            // Building a client loads the system's CAs, which would block the thread that the drain runs on.
            let client = tokio::task::spawn_blocking(move || http::builder(&proxies).build()).await??;
            let response = client.post(url.expose()).json(payload).timeout(hook.timeout.duration).send().await;
            // The URL is a secret, so it is kept out of the error.
            response.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
        }
    }
    Ok(())
}
