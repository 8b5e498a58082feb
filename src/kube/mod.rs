//! A small Kubernetes client. It reads its kubeconfig again as time goes by, so rotated credentials are picked up.

pub mod connection_failure;
mod credential_plugin;
pub mod discovery;
pub mod drain;
mod environment;
mod kubeconfig;
mod list;
pub mod server_versions;
mod session;
mod transport;

use crate::host::files::Root;
use crate::net::http;
use anyhow::{Context, Result};
use connection_failure::Route;
use environment::ClientEnvironment;
pub use kubeconfig::{Source, load, pem};
use nodestrap_core::kube::Node;
use nodestrap_core::model::{limits, proxy_env::Environment, text::excerpt};
use reqwest::{Method, Response, StatusCode, header};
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
    /// The first of its detailed causes, which for an eviction names the PodDisruptionBudget.
    pub cause: Option<String>,
    /// How long the server asks to be left alone.
    pub retry_after: Option<Duration>,
}

impl Refusal {
    /// Takes the message from the reply's Status object or, from a health endpoint, names the checks that fail.
    async fn read(response: Response) -> Self {
        let status = response.status().as_u16();
        // Like client-go, this reads only a number of seconds, which is the form that the API server sends.
        let retry_after = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = retry_after.and_then(|text| text.parse().ok()).map(Duration::from_secs);
        let body = http::body(response, &limits::API_REPLY).await.unwrap_or_default();
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = match reply["message"].as_str() {
            Some(message) => excerpt(message, MESSAGE_LIMIT),
            None => http::failing_checks(&body),
        };
        let cause = reply["details"]["causes"][0]["message"].as_str().map(|cause| excerpt(cause, MESSAGE_LIMIT));
        Self { status, message, cause, retry_after }
    }
}

/// The HTTP status behind an error, if the API server answered at all.
pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.status)
}

/// The `Retry-After` of the answer behind a result, if that is a refusal and has one.
pub fn retry_after<T>(result: &Result<T>) -> Option<Duration> {
    result.as_ref().err()?.downcast_ref::<Refusal>()?.retry_after
}

/// A client for the API server of one kubeconfig.
pub struct Kube {
    sessions: Sessions,
}

impl Kube {
    /// `environment` chooses the HTTP proxy, and is given to credential plugins.
    pub fn new(source: Source, root: &Root, environment: &Environment) -> Self {
        Self { sessions: Sessions::new(source, root.clone(), ClientEnvironment::Given(environment.clone())) }
    }

    /// A client with kubelet's whole environment, as its unit gives it, and with `proxies` laid over that.
    pub fn as_kubelet(source: Source, root: &Root, proxies: &Environment) -> Self {
        Self { sessions: Sessions::new(source, root.clone(), ClientEnvironment::KubeletAnd(proxies.clone())) }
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
        let mut request = session.client.request(method.clone(), url).headers(session.headers).timeout(limit);
        if method == Method::PATCH {
            request = request.header("Content-Type", "application/strategic-merge-patch+json");
        }
        if let Some(body) = body {
            request = request.json(body);
        }

        // After a dead connection or refused credentials, the next request starts afresh.
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                self.sessions.discard().await;
                return Err(error.without_url()).context(Route { server: session.server, proxy: session.proxy });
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
        self.send::<IgnoredAny>(Method::PATCH, &patch_path(name), Some(patch)).await?;
        Ok(())
    }

    /// As `patch_node`, but returns the Node as it is afterwards.
    pub async fn patched_node(&self, name: &str, patch: &Value) -> Result<Node> {
        self.send(Method::PATCH, &patch_path(name), Some(patch)).await
    }
}

fn patch_path(node_name: &str) -> String {
    format!("/api/v1/nodes/{node_name}?fieldManager={MANAGER}")
}
