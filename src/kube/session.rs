//! Turns a kubeconfig into an HTTP client and a token, and keeps both up to date as credentials rotate.

use super::credential_plugin::{self, PluginCredential};
use super::kubeconfig::{Source, pem};
use crate::host::files::Root;
use crate::net::{http, tls};
use crate::report;
use anyhow::{Context, Result};
use nodestrap_core::model::{cert::Cert, finding::Code, kubeconfig::Kubeconfig, proxy_env::Environment, sha256};
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// A session is used for this long before the kubeconfig and its files are read again.
const REREAD_AFTER: Duration = Duration::from_secs(2);

/// All that a request needs, from one reading of the kubeconfig.
#[derive(Clone)]
pub struct Session {
    pub client: reqwest::Client,
    /// The server's URL, without a final slash.
    pub server: String,
    pub token: Option<String>,
    /// A hash of the TLS settings that `client` was made from. While it stays the same, the next session takes over
    /// the client, with its open connections.
    tls_fingerprint: String,
    read_at: Instant,
    plugin_credential: Option<PluginCredential>,
}

/// Holds the current session, and opens the next when that is due.
pub struct Sessions {
    source: Source,
    root: Root,
    environment: Environment,
    /// Stays locked while a session is opened, so that requests which start together run a plugin only once.
    current: Mutex<Option<Session>>,
}

impl Sessions {
    pub fn new(source: Source, root: Root, environment: Environment) -> Self {
        Self { source, root, environment, current: Mutex::new(None) }
    }

    /// The session to use for a request now.
    pub async fn current(&self) -> Result<Session> {
        let mut current = self.current.lock().await;
        if let Some(session) = current.as_ref()
            && session.read_at.elapsed() < REREAD_AFTER
        {
            return Ok(session.clone());
        }
        let opened = self.open(current.as_ref()).await;
        match opened {
            Ok(session) => {
                *current = Some(session.clone());
                Ok(session)
            }
            Err(error) => {
                // The files may be half way through a rotation, and the previous credentials still good.
                let Some(previous) = current.as_mut() else { return Err(error) };
                previous.read_at = Instant::now();
                Ok(previous.clone())
            }
        }
    }

    /// Makes the next request use a new connection and newly fetched credentials.
    pub async fn discard(&self) {
        *self.current.lock().await = None;
    }

    /// Reads the kubeconfig, and takes over from `previous` whatever is still good.
    async fn open(&self, previous: Option<&Session>) -> Result<Session> {
        let kubeconfig = self.source.read(&self.root)?;
        let plugin_credential = self.plugin_credential(&kubeconfig, previous).await?;
        let from_plugin = plugin_credential.clone().unwrap_or_default();

        let inline_token = kubeconfig.token.as_ref().map(|token| token.expose().to_owned());
        let token = match &kubeconfig.token_file {
            Some(path) => Some(self.root.required(path)?.trim().to_owned()),
            None => from_plugin.token.or(inline_token),
        };
        let tls_settings = TlsSettings {
            ca: pem(&self.root, kubeconfig.ca.as_ref())?,
            cert: pem(&self.root, kubeconfig.cert.as_ref())?.or(from_plugin.cert),
            key: pem(&self.root, kubeconfig.key.as_ref())?.or(from_plugin.key),
            server_name: kubeconfig.server_name,
        };
        let tls_fingerprint = tls_settings.fingerprint();
        let client = match previous {
            Some(previous) if previous.tls_fingerprint == tls_fingerprint => previous.client.clone(),
            _ => tls_settings.client(&self.environment)?,
        };
        let server = kubeconfig.server.trim_end_matches('/').to_owned();
        Ok(Session { client, server, token, tls_fingerprint, read_at: Instant::now(), plugin_credential })
    }

    /// The credential of the kubeconfig's plugin, if it has one. The plugin runs only if the previous session
    /// has no credential that is still fresh.
    async fn plugin_credential(
        &self,
        kubeconfig: &Kubeconfig,
        previous: Option<&Session>,
    ) -> Result<Option<PluginCredential>> {
        let Some(plugin) = &kubeconfig.exec else { return Ok(None) };
        if let Some(credential) = previous.and_then(|session| session.plugin_credential.as_ref())
            && credential.is_fresh()
        {
            return Ok(Some(credential.clone()));
        }
        match credential_plugin::run(plugin, &self.root, &self.environment).await {
            Ok(credential) => Ok(Some(credential)),
            Err(error) => Err(Code::ExecFailed.found(report::describe(&error)).into()),
        }
    }
}

/// What an HTTP client is made from. The certificates and the key are PEM.
struct TlsSettings {
    ca: Option<String>,
    cert: Option<String>,
    key: Option<String>,
    /// The name to expect in the server's certificate, if that is not the host of its URL.
    server_name: Option<String>,
}

impl TlsSettings {
    fn fingerprint(&self) -> String {
        let all = json!([self.ca, self.cert, self.key, self.server_name]);
        sha256(all.to_string().as_bytes())
    }

    /// `environment` chooses the HTTP proxy.
    fn client(&self, environment: &Environment) -> Result<reqwest::Client> {
        let identity = match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => Some(tls::identity(cert, key).context("the client certificate")?),
            _ => None,
        };
        let ca = self.ca.as_deref().context("the kubeconfig names no CA")?;
        let roots = Cert::bundle(ca).context("the kubeconfig's CA")?;
        let mut tls_config = tls::client(&roots, self.server_name.as_deref(), identity)?;
        // HTTP/2 lets a whole node's evictions share one connection.
        tls_config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let builder = http::builder(environment).redirect(reqwest::redirect::Policy::none());
        Ok(builder.tls_backend_preconfigured(tls_config).build()?)
    }
}
