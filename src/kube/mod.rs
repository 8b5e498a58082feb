//! A small Kubernetes client. It reads its kubeconfig again as time goes by, so rotated credentials are picked up.

pub mod connection_failure;
mod credential_plugin;
pub mod discovery;
mod kubeconfig;
mod session;

use crate::host::files::Root;
use crate::net::http;
use anyhow::{Context, Result};
pub use kubeconfig::{Source, load, pem};
use nodestrap_core::kube::Node;
use nodestrap_core::model::{limits, proxy_env::Environment, text::excerpt};
use reqwest::{Method, Response, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use session::Sessions;
use std::time::Duration;

/// The field manager: the name under which the API server records our changes.
pub const MANAGER: &str = "nodestrap";
const REQUEST_LIMIT: Duration = Duration::from_secs(10);
/// The most characters of the API server's own message that an error repeats.
const MESSAGE_LIMIT: usize = 500;

/// An answer from the API server with a status other than success.
#[derive(Debug, thiserror::Error)]
#[error("the API server answered {status}: {message}")]
pub struct Refusal {
    pub status: u16,
    pub message: String,
}

impl Refusal {
    /// Takes the message from the reply's Status object or, from a health endpoint, names the checks that fail.
    async fn read(response: Response) -> Self {
        let status = response.status().as_u16();
        let body = http::body(response, &limits::API_REPLY).await.unwrap_or_default();
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = match reply["message"].as_str() {
            Some(message) => excerpt(message, MESSAGE_LIMIT),
            None => http::failing_checks(&body),
        };
        Self { status, message }
    }
}

/// The HTTP status behind an error, if the API server answered at all.
pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.status)
}

/// A client for the API server of one kubeconfig.
pub struct Kube {
    sessions: Sessions,
}

impl Kube {
    /// `environment` chooses the HTTP proxy, and is given to credential plugins.
    pub fn new(source: Source, root: &Root, environment: &Environment) -> Self {
        Self { sessions: Sessions::new(source, root.clone(), environment.clone()) }
    }

    /// Gets the credentials ready, without asking the server anything.
    pub async fn sign_in(&self) -> Result<()> {
        self.sessions.current().await?;
        Ok(())
    }

    /// Sends a request and leaves the reply's body to the caller. Any status but success is a [`Refusal`].
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>, limit: Duration) -> Result<Response> {
        let session = self.sessions.current().await?;
        let url = format!("{}{path}", session.server);
        let mut request = session.client.request(method.clone(), url).timeout(limit);
        if method == Method::PATCH {
            request = request.header("Content-Type", "application/strategic-merge-patch+json");
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        if let Some(token) = &session.token {
            request = request.bearer_auth(token);
        }

        // After a dead connection or refused credentials, the next request starts afresh.
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                self.sessions.discard().await;
                return Err(error.without_url()).with_context(|| format!("cannot reach {}", session.server));
            }
        };
        if response.status() == StatusCode::UNAUTHORIZED {
            self.sessions.discard().await;
        }
        if !response.status().is_success() {
            return Err(Refusal::read(response).await.into());
        }
        Ok(response)
    }

    /// Sends a request and parses the JSON of its reply.
    pub async fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Result<T> {
        let response = self.request(method, path, body, REQUEST_LIMIT).await?;
        let reply = http::body(response, &limits::API_REPLY).await?;
        serde_json::from_slice(&reply).with_context(|| format!("the API server's reply to {path} is garbled"))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, None).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.send(Method::POST, path, Some(body)).await
    }

    pub async fn node(&self, name: &str) -> Result<Node> {
        self.get(&format!("/api/v1/nodes/{name}")).await
    }

    /// Applies a strategic merge patch. To patch the Node's status, end `name` in `/status`.
    pub async fn patch_node(&self, name: &str, patch: &Value) -> Result<()> {
        let path = format!("/api/v1/nodes/{name}?fieldManager={MANAGER}");
        self.send::<IgnoredAny>(Method::PATCH, &path, Some(patch)).await?;
        Ok(())
    }
}
