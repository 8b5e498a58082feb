//! Runs the `exec` credential plugin of a kubeconfig, as kubectl and kubelet do.

use crate::host::{files::Root, process};
use crate::report;
use anyhow::{Result, bail};
use jiff::Timestamp;
use nodestrap_core::model::{kubeconfig::Exec, proxy_env::Environment};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;
use tokio::process::Command;

const PLUGIN_LIMIT: Duration = Duration::from_secs(30);
/// A credential is replaced this long before it expires, so that it does not run out during a request.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

/// The `status` of a plugin's ExecCredential: a token, or a client certificate and its key in PEM.
#[derive(Clone, Default)]
pub struct PluginCredential {
    pub token: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    /// None if it is good until the server refuses it.
    expires: Option<Timestamp>,
}

impl PluginCredential {
    /// Whether it can be used again, in place of running the plugin.
    pub fn is_fresh(&self) -> bool {
        self.expires.is_none_or(|expires| expires > Timestamp::now() + RENEWAL_MARGIN)
    }
}

/// Runs a plugin with `environment`, and with its own variables on top of that.
pub async fn run(plugin: &Exec, root: &Root, environment: &Environment) -> Result<PluginCredential> {
    // A command that is no file below the root, such as the bare name `aws`, is left for the system to find.
    let below_root = root.follow(&plugin.command);
    let program = if below_root.is_file() { below_root } else { PathBuf::from(&plugin.command) };
    let exec_info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});

    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten());
    command.envs(environment);
    command.env("KUBERNETES_EXEC_INFO", exec_info.to_string());
    for variable in plugin.env.iter().flatten() {
        // If the variable holds a secret, that is masked in all later output.
        report::remember_variable(&variable.name, &variable.value);
        command.env(&variable.name, &variable.value);
    }
    let output = process::run(&mut command, PLUGIN_LIMIT).await?;

    let reply: Value = serde_json::from_str(&output).unwrap_or_default();
    let status = &reply["status"];
    if !status.is_object() {
        bail!("{} printed no ExecCredential", plugin.command);
    }
    let field = |name: &str| status[name].as_str().map(str::to_owned);
    Ok(PluginCredential {
        token: field("token"),
        cert: field("clientCertificateData"),
        key: field("clientKeyData"),
        expires: field("expirationTimestamp").and_then(|text| text.parse().ok()),
    })
}
