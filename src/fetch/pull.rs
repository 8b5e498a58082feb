//! Pulls images ahead of their pods.

use crate::host::cri::{self, Cri};
use crate::clients::{Attempt, credential_providers::Providers, files::Root, process, retry};
use nodestrap_core::config::Config;
use nodestrap_core::image::{Reference, reference::server_of};
use nodestrap_core::model::{error::describe, finding::Code};
use nodestrap_core::plan::images;
use anyhow::{Context, Result};
use futures_util::StreamExt;
use std::{cell::Cell, cell::LazyCell, time::Duration};
use tokio::{process::Command, time::Instant};

const AT_ONCE: usize = 4;
const TRIES: u32 = 5;

/// The login for an image's registry, or else for one of its mirrors.
fn login<'a>(config: &'a Config, image: &str) -> Option<[&'a str; 3]> {
    let registry = image.split('/').next()?;
    let mirrors = images::endpoints(config, registry).into_iter().map(|(_, endpoint)| endpoint);
    let login = [registry].into_iter().chain(mirrors).find_map(|place| images::login(config, place))?;
    Some([server_of(&login.registry), &login.username, login.password.expose()])
}

/// A pull carries one login. The configured one goes first; where that is a mirror's, a provider's may follow.
async fn with_each_login(
    cri: &Cri,
    image: &str,
    configured: Option<[&str; 3]>,
    providers: &LazyCell<Providers>,
) -> Result<()> {
    let reference: Reference = image.parse().map_err(anyhow::Error::msg)?;
    let (server, mut failure) = (server_of(&reference.registry), None);
    if let Some([host, ..]) = configured {
        match cri.pull(image, configured).await {
            Err(error) if host != server => failure = Some(error),
            result => return result,
        }
    }
    match (providers.account(&reference).await, failure) {
        (Some(account), _) => cri.pull(image, Some([server, &account.username, account.password.expose()])).await,
        (None, Some(error)) => Err(error),
        (None, None) => cri.pull(image, None).await,
    }
}

/// Returns whether the image had to be fetched.
async fn pull(
    cri: &Cri,
    config: &Config,
    providers: &LazyCell<Providers>,
    image: &str,
    deadline: Instant,
) -> Result<bool> {
    retry(deadline, || async { Ok(cri.ping().await?) }).await.context("containerd does not answer")?;
    if cri.image(image).await?.is_some() {
        return Ok(false);
    }
    tracing::info!("pulling {image}");
    let (started, tries) = (Instant::now(), Cell::new(0));
    let configured = login(config, image);
    let attempt = || async {
        tries.set(tries.get() + 1);
        with_each_login(cri, image, configured, providers).await.map_err(|error| match cri::code_of(&error) {
            Some(cri::NOT_FOUND) => Attempt::Final(error),
            _ if tries.get() >= TRIES => Attempt::Final(error),
            _ => Attempt::Again(error),
        })
    };
    retry(deadline, attempt).await?;
    tracing::info!("pulled {image} in {:.1?}", started.elapsed());
    Ok(true)
}

/// Several at a time. Each image comes back with whether it was fetched, or why it could not be.
pub async fn all<'a>(
    cri: &Cri,
    config: &Config,
    images: &'a [String],
    limit: Duration,
) -> Vec<(&'a String, Result<bool>)> {
    let deadline = Instant::now() + limit;
    let providers: &LazyCell<Providers> =
        &LazyCell::new(|| crate::facts::node_files::credential_providers(&Root::default()));
    futures_util::stream::iter(images)
        .map(|image| async move { (image, pull(cri, config, providers, image, deadline).await) })
        .buffered(AT_ONCE)
        .collect()
        .await
}

/// For `apply`, where a failed pull is no reason to stop: kubelet will try by itself.
pub async fn or_warn(socket: Option<&String>, config: &Config, images: &[String], limit: Duration) {
    let Some(socket) = socket else { return };
    for (image, result) in all(&Cri(socket.into()), config, images, limit).await {
        if let Err(error) = result {
            Code::PullFailed.found(format!("cannot pull {image}: {}", describe(&error))).log();
        }
    }
}

/// Has docker or podman fetch kubelet's image, while the old kubelet still runs.
pub async fn own_image((client, image): &(Vec<String>, String), limit: Duration) {
    let run = async |words: &[&str]| {
        process::run(Command::new(&client[0]).args(&client[1..]).args(words).arg(image), limit).await
    };
    if run(&["image", "inspect"]).await.is_err() {
        tracing::info!("pulling {image}");
        if let Err(error) = run(&["pull", "--quiet"]).await {
            Code::PullFailed.found(format!("cannot pull {image}: {}", describe(&error))).log();
        }
    }
}

#[test]
fn a_login_is_given_only_for_its_own_host() {
    let config = serde_json::from_value(serde_json::json!({"images": {
        "mirror": [
            {"registry": "*", "endpoints": ["https://open.test", "https://all.test:5000/v2/cache"]},
            {"registry": "quay.io", "endpoints": ["https://open.test"]},
        ],
        "auth": (["index.docker.io", "docker.io.mirror.test", "all.test:5000"])
            .map(|registry| serde_json::json!({"registry": registry, "username": "u", "password": "not-shown"})),
    }}))
    .unwrap();
    let host = |image| login(&config, image).map(|[host, ..]| host);
    assert_eq!(host("docker.io/library/a:1"), Some("registry-1.docker.io"));
    assert_eq!(host("docker.io.mirror.test/a:1"), Some("docker.io.mirror.test"));
    assert_eq!(host("ghcr.io/a:1"), Some("all.test:5000"));
    assert_eq!(host("quay.io/a:1"), None);
}
