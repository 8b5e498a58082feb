//! Credential plugins: what a kubeconfig says of one, what it is told, and what it answers.

use super::Kubeconfig;
use crate::model::{json, text};
use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

/// A credential is replaced this long before it expires, so that it does not run out during a request.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

/// A credential plugin: a program that prints a token or a certificate.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exec {
    pub api_version: String,
    /// A path, or a name without a slash, which is looked for on `PATH`.
    pub command: String,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<Variable>>,
    /// The kubeconfig's advice for when the program is missing.
    pub install_hint: Option<String>,
    /// Whether the plugin is told which cluster it logs in to.
    pub provide_cluster_info: Option<bool>,
    /// `Never`, `IfAvailable` or `Always`: whether the plugin needs a terminal.
    pub interactive_mode: Option<String>,
    /// The settings that the cluster's entry holds for its plugin, or null.
    #[serde(skip)]
    pub cluster_settings: Value,
}

/// An environment variable for a credential plugin.
#[derive(Clone, Deserialize)]
pub struct Variable {
    pub name: String,
    #[serde(default)]
    pub value: String,
}

/// What a plugin has answered: a token, or a client certificate and its key in PEM, or both.
#[derive(Clone, Default)]
pub struct PluginCredential {
    pub token: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    /// None if it is good until the server refuses it.
    expires: Option<Timestamp>,
}

impl PluginCredential {
    /// Whether it can be used again at `now`, in place of running the plugin.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|expires| expires > now + RENEWAL_MARGIN)
    }
}

impl Exec {
    /// The ExecCredential that the plugin finds in `KUBERNETES_EXEC_INFO`. `ca` is the PEM of the kubeconfig's CA.
    pub fn request(&self, kubeconfig: &Kubeconfig, ca: Option<&str>) -> Value {
        let mut spec = json!({"interactive": false});
        if self.provide_cluster_info == Some(true) {
            let mut cluster = json!({
                "server": kubeconfig.server,
                "tls-server-name": kubeconfig.server_name,
                "insecure-skip-tls-verify": kubeconfig.is_insecure.then_some(true),
                "certificate-authority-data": ca.map(|pem| text::base64(pem.as_bytes())),
                "proxy-url": kubeconfig.proxy_url.as_ref().map(|url| url.as_str().trim_end_matches('/')),
            });
            json::drop_nulls(&mut cluster);
            cluster["config"] = self.cluster_settings.clone();
            spec["cluster"] = cluster;
        }
        json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec})
    }

    /// Reads what the plugin has printed, and refuses what kubelet would. No error quotes it, since it is a secret.
    pub fn read_reply(&self, output: &str) -> Result<PluginCredential> {
        let command = &self.command;
        let reply = json::yaml(output).unwrap_or_default();
        let status = &reply["status"];
        if !status.is_object() {
            bail!("{command} printed no ExecCredential");
        }
        if reply["apiVersion"] != self.api_version.as_str() {
            bail!("{command} did not answer in {}, the apiVersion of its kubeconfig", self.api_version);
        }
        let field = |name: &str| super::non_empty(&status[name]);
        let credential = PluginCredential {
            token: field("token"),
            cert: field("clientCertificateData"),
            key: field("clientKeyData"),
            expires: field("expirationTimestamp").and_then(|text| text.parse().ok()),
        };
        if credential.cert.is_some() != credential.key.is_some() {
            bail!("{command} printed only one of a certificate and its key");
        }
        if credential.token.is_none() && credential.cert.is_none() {
            bail!("{command} printed neither a token nor a certificate");
        }
        Ok(credential)
    }
}
