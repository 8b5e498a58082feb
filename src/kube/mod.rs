//! A small Kubernetes client. It reads its kubeconfig again as time goes by, so rotated credentials are picked up.

use super::{files::Root, http, process, tls};
use nodestrap_core::model::kubeconfig::{Exec, Kubeconfig, Pem};
use nodestrap_core::model::proxy_env::Environment;
use nodestrap_core::model::{cert::Cert, error::describe, finding::Code, limits, secret, sha256, text::excerpt};
use anyhow::{Context, Result};
use jiff::Timestamp;
use reqwest::{Method, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// The name under which the API server records our changes.
pub const MANAGER: &str = "nodestrap";
const TIMEOUT: Duration = Duration::from_secs(10);
const REREAD: Duration = Duration::from_secs(2);

/// The API server's own refusal.
#[derive(Debug, thiserror::Error)]
#[error("the API server answered {status}: {message}")]
pub struct Refusal {
    pub status: u16,
    pub message: String,
}

pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.status)
}

pub enum Source {
    File(String),
    Fixed(Box<Kubeconfig>),
}

pub struct Kube {
    source: Source,
    root: Root,
    environment: Environment,
    session: tokio::sync::Mutex<Option<Session>>,
}

#[derive(Clone)]
struct Session {
    client: reqwest::Client,
    server: String,
    token: Option<String>,
    /// Of everything that the client was made from.
    fingerprint: String,
    read_at: Instant,
    /// A plugin's `status`, and when it runs out.
    plugin: Option<(Value, Option<Timestamp>)>,
}

pub fn load(root: &Root, path: &str) -> Result<Kubeconfig> {
    Kubeconfig::parse(&root.required(path)?, path).with_context(|| path.to_owned())
}

pub fn pem(root: &Root, pem: Option<&Pem>) -> Result<Option<String>> {
    Ok(match pem {
        Some(Pem::File(path)) => Some(root.required(path)?),
        Some(Pem::Inline(text)) => Some(text.clone()),
        None => None,
    })
}

impl Kube {
    /// `environment` chooses the HTTP proxy, and is given to credential plugins.
    pub fn new(source: Source, root: &Root, environment: &Environment) -> Self {
        Self { source, root: root.clone(), environment: environment.clone(), session: None.into() }
    }

    /// Gets the credentials ready, without asking the server anything.
    pub async fn sign_in(&self) -> Result<()> {
        self.session().await.map(drop)
    }

    async fn session(&self) -> Result<Session> {
        let mut slot = self.session.lock().await;
        if let Some(session) = slot.as_ref().filter(|session| session.read_at.elapsed() < REREAD) {
            return Ok(session.clone());
        }
        match (self.open(slot.as_ref()).await, slot.as_mut()) {
            (Ok(session), _) => Ok(slot.insert(session).clone()),
            // Files may be half way through a rotation, and the old credentials still good.
            (Err(_), Some(old)) => {
                old.read_at = Instant::now();
                Ok(old.clone())
            }
            (Err(error), None) => Err(error),
        }
    }

    async fn open(&self, old: Option<&Session>) -> Result<Session> {
        let config = match &self.source {
            Source::File(path) => load(&self.root, path)?,
            Source::Fixed(config) => (**config).clone(),
        };
        let soon = Timestamp::now() + Duration::from_secs(60);
        let plugin = match (&config.exec, old.and_then(|old| old.plugin.clone())) {
            (Some(_), Some((status, expiry))) if expiry.is_none_or(|expiry| expiry > soon) => Some((status, expiry)),
            (Some(exec), _) => {
                Some(self.run_plugin(exec).await.map_err(|error| Code::ExecFailed.found(describe(&error)))?)
            }
            (None, _) => None,
        };
        let given = |key: &str| plugin.as_ref().and_then(|(status, _)| status[key].as_str()).map(str::to_owned);
        let token = match &config.token_file {
            Some(path) => Some(self.root.required(path)?.trim().to_owned()),
            None => given("token").or(config.token.as_ref().map(|token| token.expose().to_owned())),
        };
        let ca = pem(&self.root, config.ca.as_ref())?;
        let cert = pem(&self.root, config.cert.as_ref())?.or(given("clientCertificateData"));
        let key = pem(&self.root, config.key.as_ref())?.or(given("clientKeyData"));
        let fingerprint = sha256(json!([ca, cert, key, config.server_name]).to_string().as_bytes());
        let client = match old.filter(|old| old.fingerprint == fingerprint) {
            Some(old) => old.client.clone(),
            None => {
                let identity = cert
                    .zip(key)
                    .map(|(cert, key)| tls::identity(&cert, &key))
                    .transpose()
                    .context("the client certificate")?;
                let roots = Cert::bundle(&ca.context("the kubeconfig names no CA")?).context("the kubeconfig's CA")?;
                let mut settings = tls::client(&roots, config.server_name.as_deref(), identity)?;
                // HTTP/2 lets a whole node's evictions share one connection.
                settings.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
                let builder = http::builder(&self.environment).redirect(reqwest::redirect::Policy::none());
                builder.tls_backend_preconfigured(settings).build()?
            }
        };
        Ok(Session {
            client,
            server: config.server.trim_end_matches('/').into(),
            token,
            fingerprint,
            read_at: Instant::now(),
            plugin,
        })
    }

    async fn run_plugin(&self, exec: &Exec) -> Result<(Value, Option<Timestamp>)> {
        let below_root = self.root.follow(&exec.command);
        let mut command =
            tokio::process::Command::new(if below_root.is_file() { below_root } else { exec.command.clone().into() });
        let info = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
        command.args(exec.args.iter().flatten()).envs(&self.environment).env("KUBERNETES_EXEC_INFO", info.to_string());
        for variable in exec.env.iter().flatten() {
            secret::remember_variable(&variable.name, &variable.value);
            command.env(&variable.name, &variable.value);
        }
        let output = process::run(&mut command, Duration::from_secs(30)).await?;
        let status = serde_json::from_str::<Value>(&output)
            .ok()
            .map(|credential| credential["status"].clone())
            .filter(Value::is_object);
        let status = status.with_context(|| format!("{} printed no ExecCredential", exec.command))?;
        let expiry = status["expirationTimestamp"].as_str().and_then(|text| text.parse().ok());
        Ok((status, expiry))
    }

    /// Any status but success is a `Refusal`.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>, limit: Duration) -> Result<Response> {
        let session = self.session().await?;
        let mut request = session.client.request(method.clone(), format!("{}{path}", session.server)).timeout(limit);
        if method == Method::PATCH {
            request = request.header("Content-Type", "application/strategic-merge-patch+json");
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        if let Some(token) = &session.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await;
        // Start afresh after a dead connection or refused credentials.
        if response.as_ref().map_or(true, |response| response.status() == 401) {
            self.session.lock().await.take();
        }
        let response = response
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("cannot reach {}", session.server))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = http::body(response, &limits::API_REPLY).await.unwrap_or_default();
        let message = serde_json::from_slice::<Value>(&body)
            .ok()
            .and_then(|reply| Some(excerpt(reply["message"].as_str()?, 500)));
        Err(Refusal { status: status.as_u16(), message: message.unwrap_or_else(|| http::failing_checks(&body)) }.into())
    }

    pub async fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Result<T> {
        let reply = http::body(self.request(method, path, body, TIMEOUT).await?, &limits::API_REPLY).await?;
        serde_json::from_slice(&reply).with_context(|| format!("the API server's reply to {path} is garbled"))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, None).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.send(Method::POST, path, Some(body)).await
    }

    pub async fn node(&self, name: &str) -> Result<Value> {
        self.get(&format!("/api/v1/nodes/{name}")).await
    }

    /// `name` may end in `/status`.
    pub async fn patch_node(&self, name: &str, patch: &Value) -> Result<()> {
        let path = format!("/api/v1/nodes/{name}?fieldManager={MANAGER}");
        self.send::<serde::de::IgnoredAny>(Method::PATCH, &path, Some(patch)).await.map(drop)
    }
}

/// One of a Node's conditions, or null.
pub fn condition<'a>(node: &'a Value, kind: &str) -> &'a Value {
    nodestrap_core::model::json::items(&node["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}
