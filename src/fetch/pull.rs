//! Pulls images ahead of their pods.

use super::credential_providers::Providers;
use crate::host::cri::{self, Cri, Login};
use crate::host::{files::Root, process};
use crate::net::{Attempt, retry};
use crate::report;
use anyhow::{Context, Result};
use futures_util::StreamExt;
use nodestrap_core::config::Config;
use nodestrap_core::image::{Reference, reference::server_of};
use nodestrap_core::model::finding::Code;
use nodestrap_core::plan::{ContainerPull, images};
use std::cell::{Cell, LazyCell};
use std::time::Duration;
use tokio::{process::Command, time::Instant};

const CONCURRENT_PULLS: usize = 4;
const MAX_TRIES: u32 = 5;

/// Has containerd pull images, several at a time and all within `limit`. Each image comes back with whether it had to
/// be fetched, or why it could not be.
pub async fn all<'a>(
    cri: &Cri,
    config: &Config,
    images: &'a [String],
    limit: Duration,
) -> Vec<(&'a String, Result<bool>)> {
    let deadline = Instant::now() + limit;
    let puller = &Puller { cri, config, providers: LazyCell::new(read_providers), deadline };
    futures_util::stream::iter(images)
        .map(|image| async move { (image, puller.pull_if_absent(image).await) })
        .buffered(CONCURRENT_PULLS)
        .collect()
        .await
}

/// As [`all`], for `apply`, where a failed pull is no reason to stop: kubelet will try by itself. Without a socket the
/// runtime is not containerd, and nothing is pulled.
pub async fn or_warn(socket: Option<&String>, config: &Config, images: &[String], limit: Duration) {
    let Some(socket) = socket else { return };
    for (image, result) in all(&Cri(socket.into()), config, images, limit).await {
        if let Err(error) = result {
            warn_of_failure(image, &error);
        }
    }
}

/// Has docker or podman fetch kubelet's image, while the old kubelet still runs.
pub async fn kubelet_image(pull: &ContainerPull, limit: Duration) {
    let is_present = run_engine(pull, &["image", "inspect"], limit).await.is_ok();
    if is_present {
        return;
    }
    tracing::info!("pulling {}", pull.image);
    if let Err(error) = run_engine(pull, &["pull", "--quiet"], limit).await {
        warn_of_failure(&pull.image, &error);
    }
}

/// Runs a subcommand of docker or podman on kubelet's image.
async fn run_engine(pull: &ContainerPull, subcommand: &[&str], limit: Duration) -> Result<String> {
    let (program, global_options) = pull.client.split_first().context("no container engine is named")?;
    let mut command = Command::new(program);
    command.args(global_options).args(subcommand).arg(&pull.image);
    process::run(&mut command, limit).await
}

fn warn_of_failure(image: &str, error: &anyhow::Error) {
    report::log(&Code::PullFailed.found(format!("cannot pull {image}: {}", report::describe(error))));
}

fn read_providers() -> Providers {
    let running_machine = Root::default();
    Providers::of_kubelet(&running_machine)
}

/// What the pulls of one batch share.
struct Puller<'a> {
    cri: &'a Cri,
    config: &'a Config,
    /// kubelet's credential providers. Their config is read only if an image has to be fetched.
    providers: LazyCell<Providers>,
    deadline: Instant,
}

impl Puller<'_> {
    /// Returns whether the image had to be fetched.
    async fn pull_if_absent(&self, image: &str) -> Result<bool> {
        // containerd may have been restarted a moment ago.
        let ping = || async { self.cri.ping().await.map_err(Attempt::Again) };
        retry(self.deadline, ping).await.context("containerd does not answer")?;
        let is_present = self.cri.image(image).await?.is_some();
        if is_present {
            return Ok(false);
        }

        tracing::info!("pulling {image}");
        let started = Instant::now();
        let tries = Cell::new(0);
        let attempt = || async {
            tries.set(tries.get() + 1);
            self.pull_with_each_login(image).await.map_err(|error| {
                let does_not_exist = cri::code_of(&error) == Some(cri::NOT_FOUND);
                if does_not_exist || tries.get() >= MAX_TRIES { Attempt::Final(error) } else { Attempt::Again(error) }
            })
        };
        retry(self.deadline, attempt).await?;
        tracing::info!("pulled {image} in {:.1?}", started.elapsed());
        Ok(true)
    }

    /// A pull can carry only one login, so they are tried in turn, the configured one first. If that login is for a
    /// mirror and the pull fails, the registry itself may still accept a credential provider's. The pull is anonymous
    /// only if there is no login at all.
    async fn pull_with_each_login(&self, image: &str) -> Result<()> {
        let reference: Reference = image.parse().map_err(anyhow::Error::msg)?;
        let registry_host = server_of(&reference.registry);

        let mut mirror_failure = None;
        if let Some(login) = configured_login(self.config, image) {
            let is_for_mirror = login.host != registry_host;
            let result = self.cri.pull(image, Some(login)).await;
            if result.is_ok() || !is_for_mirror {
                return result;
            }
            mirror_failure = result.err();
        }
        let provided_account = self.providers.account(&reference).await;
        if let Some(account) = provided_account {
            let login = Login { host: registry_host, username: &account.username, password: account.password.expose() };
            return self.cri.pull(image, Some(login)).await;
        }
        match mirror_failure {
            Some(error) => Err(error),
            None => self.cri.pull(image, None).await,
        }
    }
}

/// The login in `[[images.auth]]` for an image's registry, or else for one of its mirrors.
fn configured_login<'a>(config: &'a Config, image: &str) -> Option<Login<'a>> {
    let registry = image.split('/').next()?;
    let mirrors = images::endpoints(config, registry).into_iter().map(|(_, endpoint)| endpoint);
    let login = [registry].into_iter().chain(mirrors).find_map(|place| images::login(config, place))?;
    Some(Login { host: server_of(&login.registry), username: &login.username, password: login.password.expose() })
}

#[cfg(test)]
mod tests {
    use super::configured_login;
    use nodestrap_core::config::{layer::Layer, merge::merge};

    const CONFIG: &str = r#"
        [images]
        mirror = [
            { registry = "*", endpoints = ["https://open.test", "https://all.test:5000/v2/cache"] },
            { registry = "quay.io", endpoints = ["https://open.test"] },
        ]
        auth = [
            { registry = "index.docker.io", username = "u", password = "not-shown" },
            { registry = "docker.io.mirror.test", username = "u", password = "not-shown" },
            { registry = "all.test:5000", username = "u", password = "not-shown" },
        ]
    "#;

    #[test]
    fn a_login_is_given_only_for_its_own_host() {
        let config = merge(&[Layer::from_toml("a.toml", CONFIG).unwrap()]).unwrap();
        let host = |image| configured_login(&config, image).map(|login| login.host);
        assert_eq!(host("docker.io/library/a:1"), Some("registry-1.docker.io"));
        assert_eq!(host("docker.io.mirror.test/a:1"), Some("docker.io.mirror.test"));
        assert_eq!(host("ghcr.io/a:1"), Some("all.test:5000"));
        assert_eq!(host("quay.io/a:1"), None);
    }
}
