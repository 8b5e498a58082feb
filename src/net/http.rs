//! What all HTTP clients share: an explicit choice of proxy, and bounded replies.

use nodestrap_core::model::limits::Limit;
use nodestrap_core::model::proxy_env::{Environment, is_proxy_variable, proxy_for};
use anyhow::{Result, bail};
use reqwest::{Client, ClientBuilder, Proxy, Response};
use std::time::Duration;

/// A client that trusts the system's CAs and takes the proxy that `environment` names.
pub fn builder(environment: &Environment) -> ClientBuilder {
    // An error only says that it is installed already.
    let _ = (*super::tls::provider()).clone().install_default();
    let environment = environment.clone();
    Client::builder()
        .user_agent(concat!("nodestrap/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(5))
        .no_proxy()
        .proxy(Proxy::custom(move |url| proxy_for(&environment, url)))
}

/// A client for plain HTTP to this machine or its metadata service: no proxy, no redirect, and no CAs to load.
pub fn direct() -> Result<Client> {
    Ok(builder(&Environment::new())
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .build()?)
}

/// The proxy variables of this process, under those given.
pub fn own_environment(over: Option<&Environment>) -> Environment {
    let own =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    own.filter(|(name, _)| is_proxy_variable(name)).chain(over.cloned().unwrap_or_default()).collect()
}

pub async fn body(mut response: Response, limit: &Limit) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > limit.bytes {
            bail!("the reply is {}", limit.message());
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
        let reply = body(response, &nodestrap_core::model::limits::HEALTH_REPLY).await.unwrap_or_default();
        bail!("{url} answered {status}: {}", failing_checks(&reply));
    }
    Ok(())
}

/// The failing checks of a Kubernetes health reply, or else its start.
pub fn failing_checks(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let failing: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next()).collect();
    nodestrap_core::model::text::excerpt(
        &if failing.is_empty() { text.to_string() } else { format!("failing: {}", failing.join(", ")) },
        300,
    )
}
