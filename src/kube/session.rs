//! Turns a kubeconfig into an HTTP client and headers, and keeps both up to date as credentials rotate.

use super::credential_plugin;
use super::environment::ClientEnvironment;
use super::kubeconfig::{Source, pem};
use super::transport::Transport;
use crate::host::files::Root;
use crate::report;
use anyhow::{Context, Result};
use jiff::Timestamp;
use nodestrap_core::model::kubeconfig::{Kubeconfig, PluginCredential};
use nodestrap_core::model::{finding::Code, proxy_env::Environment, text::base64};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use std::time::{Duration, Instant};
use tokio::sync::Mutex;
use url::Url;

/// A session is used for this long before the kubeconfig and its files are read again.
const REREAD_AFTER: Duration = Duration::from_secs(2);

/// All that a request needs, from one reading of the kubeconfig.
#[derive(Clone)]
pub struct Session {
    pub client: reqwest::Client,
    /// The server's URL, without a final slash.
    pub server: String,
    pub proxy: Option<Url>,
    /// The login, unless that is by certificate, and whom to impersonate.
    pub headers: HeaderMap,
    /// Of the transport that `client` was made from. While it stays the same, the next session takes over the client.
    fingerprint: String,
    read_at: Instant,
    plugin_credential: Option<PluginCredential>,
}

/// Holds the current session, and opens the next when that is due.
pub struct Sessions {
    source: Source,
    root: Root,
    environment: ClientEnvironment,
    /// Stays locked while a session is opened, so that requests which start together run a plugin only once.
    current: Mutex<Option<Session>>,
}

impl Sessions {
    pub fn new(source: Source, root: Root, environment: ClientEnvironment) -> Self {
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
        // Boxed, or each of a drain's hundreds of requests would carry room for opening a session.
        let opened = Box::pin(self.open(current.as_ref())).await;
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
        let environment = self.environment.read(&self.root);
        let mut headers = impersonation_headers(&kubeconfig)?;
        let mut transport = Transport { proxy: kubeconfig.proxy(&environment), ..Transport::default() };
        let mut plugin_credential = None;
        if kubeconfig.uses_tls() {
            transport.ca = pem(&self.root, kubeconfig.ca.as_ref())?;
            transport.is_insecure = kubeconfig.is_insecure;
            transport.server_name.clone_from(&kubeconfig.server_name);
            plugin_credential = self.plugin_credential(&kubeconfig, &transport, &environment, previous).await?;
            let from_plugin = plugin_credential.clone().unwrap_or_default();
            (transport.cert, transport.key) = match &kubeconfig.cert {
                Some(cert) => (pem(&self.root, Some(cert))?, pem(&self.root, kubeconfig.key.as_ref())?),
                None => (from_plugin.cert, from_plugin.key),
            };
            if let Some(login) = self.authorization(&kubeconfig, from_plugin.token)? {
                headers.insert(AUTHORIZATION, login);
            }
        } else {
            // Plain HTTP gets no credentials, and needs no CA.
            transport.is_insecure = true;
        }

        let fingerprint = transport.fingerprint();
        let client = match previous {
            Some(previous) if previous.fingerprint == fingerprint => previous.client.clone(),
            _ => transport.client(&self.root, &environment)?,
        };
        let server = kubeconfig.base_url();
        let read_at = Instant::now();
        Ok(Session { client, server, proxy: transport.proxy, headers, fingerprint, read_at, plugin_credential })
    }

    /// The credential of the kubeconfig's plugin, if it uses one. The plugin runs only if the previous session
    /// has no credential that is still fresh.
    async fn plugin_credential(
        &self,
        kubeconfig: &Kubeconfig,
        transport: &Transport,
        environment: &Environment,
        previous: Option<&Session>,
    ) -> Result<Option<PluginCredential>> {
        let Some(plugin) = kubeconfig.plugin_in_use() else {
            if let Some(provider) = &kubeconfig.auth_provider
                && !kubeconfig.has_own_credentials()
            {
                let summary = format!("the kubeconfig logs in by the auth-provider {provider}; use an exec plugin");
                return Err(Code::CredentialsFile.found(summary).into());
            }
            return Ok(None);
        };
        if let Some(credential) = previous.and_then(|session| session.plugin_credential.as_ref())
            && credential.is_fresh(Timestamp::now())
        {
            return Ok(Some(credential.clone()));
        }
        let request = plugin.request(kubeconfig, transport.ca.as_deref());
        match credential_plugin::run(plugin, &request, &self.root, environment).await {
            Ok(credential) => Ok(Some(credential)),
            Err(error) => Err(Code::ExecFailed.found(report::describe(&error)).into()),
        }
    }

    /// The `Authorization` header, if the login is by token or by password.
    fn authorization(&self, kubeconfig: &Kubeconfig, plugin_token: Option<String>) -> Result<Option<HeaderValue>> {
        let inline_token = kubeconfig.token.as_ref().map(|token| token.expose().to_owned());
        // A token file is renewed, so it counts before the token beside it, for as long as it can be read.
        let token = match kubeconfig.token_file.as_ref().map(|path| self.root.required(path)) {
            Some(Ok(text)) => Some(text.trim().to_owned()),
            Some(Err(error)) if inline_token.is_none() => return Err(error),
            _ => inline_token.or(plugin_token),
        };
        let text = match (token, &kubeconfig.basic_auth) {
            (Some(token), _) => format!("Bearer {token}"),
            (None, Some(login)) => {
                let pair = format!("{}:{}", login.username, login.password.expose());
                format!("Basic {}", base64(pair.as_bytes()))
            }
            (None, None) => return Ok(None),
        };
        let mut header = HeaderValue::try_from(text).context("the kubeconfig's token holds a control character")?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

fn impersonation_headers(kubeconfig: &Kubeconfig) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, text) in kubeconfig.impersonation.headers() {
        let value = HeaderValue::try_from(text).with_context(|| format!("the kubeconfig's value for {name}"))?;
        headers.append(HeaderName::try_from(name)?, value);
    }
    Ok(headers)
}
