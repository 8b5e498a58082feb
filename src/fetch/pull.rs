//! Pulls images ahead of their pods.

use super::credential_providers::Providers;
use crate::facts::node_files;
use crate::host::cri::{self, Cri, Login};
use crate::host::{files::Root, process};
use crate::net::{Attempt, retry};
use crate::report;
use crate::service::Backoff;
use anyhow::{Context, Result, anyhow};
use futures_util::StreamExt;
use nodestrap_core::config::Config;
use nodestrap_core::image::{Reference, reference::server_of};
use nodestrap_core::model::finding::Code;
use nodestrap_core::plan::{ContainerPull, images};
use std::cell::LazyCell;
use std::time::Duration;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout_at};

const CONCURRENT_PULLS: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// containerd's words for a login that a registry refuses. CRI has no status code for that.
const REFUSALS: [&str; 4] = ["401 Unauthorized", "403 Forbidden", "pull access denied", "no basic auth credentials"];

/// Has containerd pull images, several at a time and all within `limit`. Each image comes back with whether it had to
/// be fetched, or why it could not be.
pub async fn all<'a>(
    cri: &Cri,
    config: &Config,
    images: &'a [String],
    limit: Duration,
) -> Vec<(&'a String, Result<bool>)> {
    let deadline = Instant::now() + limit;
    let last_try = deadline - limit / 2;
    let puller = &Puller { cri, config, providers: LazyCell::new(read_providers), last_try, deadline };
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

/// Whether nodestrap's pulls can sign in to any registry, which containerd's own pull of the sandbox image cannot.
pub fn has_logins(config: &Config) -> bool {
    let kubelet = node_files::current_kubelet_service(&Root::default());
    let has_providers = kubelet.is_ok_and(|unit| unit.args().last("image-credential-provider-config").is_some());
    has_providers || !config.images.auth.is_empty()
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
    /// A failed pull is tried again until this time, which leaves the last try time to finish.
    last_try: Instant,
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
        self.pull_patiently(image).await?;
        tracing::info!("pulled {image} in {:.1?}", started.elapsed());
        Ok(true)
    }

    /// Tries to pull, with growing pauses, for as long as the registry may yet recover.
    async fn pull_patiently(&self, image: &str) -> Result<()> {
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        loop {
            let outcome = timeout_at(self.deadline, self.pull_with_each_login(image)).await;
            let Err(error) = outcome.map_err(|_| anyhow!("no answer before the deadline"))? else { return Ok(()) };
            let pause = backoff.jittered_pause();
            if is_final(&error) || Instant::now() + pause > self.last_try {
                return Err(error);
            }
            sleep(pause).await;
        }
    }

    /// A pull can carry only one login, so they are tried in turn, the configured one first. If that login is for a
    /// mirror and the pull fails, the registry itself may still accept a credential provider's. The pull is anonymous
    /// only if there is no login at all.
    async fn pull_with_each_login(&self, image: &str) -> Result<()> {
        let reference: Reference = image.parse().map_err(anyhow::Error::msg)?;
        let registry_host = server_of(&reference.registry);

        let mut last_failure = None;
        if let Some(login) = configured_login(self.config, image) {
            let is_for_mirror = login.host != registry_host;
            let result = self.cri.pull(image, Some(login)).await;
            if result.is_ok() || !is_for_mirror {
                return result;
            }
            last_failure = result.err();
        }
        for account in self.providers.accounts(&reference).await {
            let login = Login { host: registry_host, username: &account.username, password: account.password.expose() };
            match self.cri.pull(image, Some(login)).await {
                Ok(()) => return Ok(()),
                Err(error) => last_failure = Some(error),
            }
        }
        match last_failure {
            Some(error) => Err(error),
            None => self.cri.pull(image, None).await,
        }
    }
}

/// Whether the registry has answered that it lacks the image or refuses the login, which waiting does not change.
fn is_final(error: &anyhow::Error) -> bool {
    let message = format!("{error:#}");
    cri::code_of(error) == Some(cri::NOT_FOUND) || REFUSALS.iter().any(|refusal| message.contains(refusal))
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
