//! What all HTTP clients share: an explicit choice of proxy, and bounded replies.

use anyhow::{Result, bail};
use nodestrap_core::model::limits::{self, Limit};
use nodestrap_core::model::proxy_env::{Environment, is_proxy_variable, proxy_for};
use nodestrap_core::model::text::excerpt;
use reqwest::{Client, ClientBuilder, Proxy, Response, redirect};
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The most characters of a failed health check's reply that a message quotes.
const QUOTED_REPLY_LENGTH: usize = 300;

/// A client that trusts the system's CAs and takes the proxy that `environment` names.
pub fn builder(environment: &Environment) -> ClientBuilder {
    // reqwest needs a default crypto provider for the process. Installing it fails only if that was done before.
    let _ = (*super::tls::provider()).clone().install_default();
    let environment = environment.clone();
    Client::builder()
        .user_agent(concat!("nodestrap/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // This keeps reqwest from reading the process's proxy variables itself.
        .no_proxy()
        .proxy(Proxy::custom(move |url| proxy_for(&environment, url)))
}

/// A client for plain HTTP to this machine or its metadata service: no proxy, no redirect, and no CAs to load.
pub fn direct() -> Result<Client> {
    let builder = builder(&Environment::new()).no_proxy().tls_certs_only([]).redirect(redirect::Policy::none());
    Ok(builder.build()?)
}

/// The proxy variables of this process, with `overrides` laid over them.
pub fn own_environment(overrides: Option<&Environment>) -> Environment {
    let mut environment = Environment::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string())
            && is_proxy_variable(&name)
        {
            environment.insert(name, value);
        }
    }
    if let Some(overrides) = overrides {
        environment.extend(overrides.clone());
    }
    environment
}

/// A reply that is past its limit. It holds the words for that limit.
#[derive(Debug, thiserror::Error)]
#[error("the reply is {0}")]
pub struct ReplyTooLarge(String);

/// Reads a reply's body, and fails as soon as it passes the limit.
pub async fn body(mut response: Response, limit: &Limit) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > limit.bytes {
            return Err(ReplyTooLarge(limit.message()).into());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// One health check: only a 2xx status passes.
pub async fn probe(client: &Client, url: &str, limit: Duration) -> Result<()> {
    let response = client.get(url).timeout(limit).send().await?;
    let status = response.status();
    if !status.is_success() {
        let reply = body(response, &limits::HEALTH_REPLY).await.unwrap_or_default();
        bail!("{url} answered {status}: {}", failing_checks(&reply));
    }
    Ok(())
}

/// Names the failing checks of a Kubernetes health reply, which has a line such as `[-]etcd failed` for each. Of any
/// other reply, it gives the start.
pub fn failing_checks(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let failing: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next()).collect();
    if failing.is_empty() {
        return excerpt(&text, QUOTED_REPLY_LENGTH);
    }
    excerpt(&format!("failing: {}", failing.join(", ")), QUOTED_REPLY_LENGTH)
}
