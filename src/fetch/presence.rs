//! Whether an image exists for a platform, asked the way containerd would ask: each mirror, then the registry.

use super::credential_providers::{Account, Providers};
use super::hosts::HostFinder;
use super::registry::Registry;
use crate::host::files::Root;
use crate::net::{http, tls};
use crate::report;
use anyhow::{Context, Result, anyhow};
use nodestrap_core::config::Config;
use nodestrap_core::image::{Reference, hosts::Host, resolver::without_arch};
use nodestrap_core::model::{cert::Cert, error::nearest};
use nodestrap_core::plan::images;
use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Client, ClientBuilder};
use std::time::Duration;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

pub enum Presence {
    /// With the URL that has it.
    Found(String),
    /// With the reason, and what does exist.
    Missing(String),
    /// No endpoint gave an answer; with the error of each.
    Unknown(String),
}

/// What the checks of one batch of images share.
pub struct Checker<'a> {
    pub root: &'a Root,
    pub config: &'a Config,
    pub hosts: HostFinder<'a>,
    pub providers: Providers,
    pub arch: &'a str,
}

impl Checker<'_> {
    pub async fn check(&self, image: &Reference) -> Presence {
        let hosts = match self.hosts.of(&image.registry) {
            Ok(hosts) => hosts,
            Err(error) => return Presence::Unknown(report::describe(&error)),
        };
        let arch = self.arch;
        let mut first_miss = None;
        let mut failures = Vec::new();
        for host in &hosts {
            if !host.resolves_tags && image.digest.is_none() {
                failures
                    .push(format!("{}: it lacks the capability `resolve`, so containerd asks it for no tag", host.url));
                continue;
            }
            match self.ask_with_each_login(host, image).await {
                Ok((registry, Some(architectures))) => {
                    if architectures.iter().any(|built| built == arch) {
                        return Presence::Found(registry.base);
                    }
                    // containerd takes the first manifest that it finds, and looks no further.
                    let built_for = architectures.join(", ");
                    let hint = suggest(&registry, image, arch).await;
                    return Presence::Missing(format!("it is not built for {arch}, only for {built_for}{hint}"));
                }
                Ok((registry, None)) => {
                    if first_miss.is_none() {
                        let hint = suggest(&registry, image, arch).await;
                        first_miss = Some(format!("it is not at {}{hint}", host.url));
                    }
                }
                Err(error) => failures.push(format!("{}: {}", host.url, report::describe(&error))),
            }
        }
        match first_miss {
            Some(miss) => Presence::Missing([vec![miss], failures].concat().join("; ")),
            None => Presence::Unknown(failures.join("; ")),
        }
    }

    /// Asks a host for an image's architectures, with one login after another until it shows the image, as kubelet does.
    async fn ask_with_each_login(&self, host: &Host, image: &Reference) -> Result<(Registry, Option<Vec<String>>)> {
        let mut answer = Err(anyhow!("it was not asked"));
        for registry in self.clients_for(host, image).await? {
            answer = registry.architectures(image).await.map(|architectures| (registry, architectures));
            if matches!(answer, Ok((_, Some(_)))) {
                break;
            }
        }
        answer
    }

    /// A client of a host for each login to try, in order. Where there is none, it is one without a login.
    pub(super) async fn clients_for(&self, host: &Host, image: &Reference) -> Result<Vec<Registry>> {
        let client = self.client_for(host).await?;
        let mut logins: Vec<Option<Account>> = self.accounts_for(host, image).await.into_iter().map(Some).collect();
        if logins.is_empty() {
            logins.push(None);
        }
        let namespace = host.is_mirror.then(|| image.registry.clone());
        let with_login = |login| Registry::new(client.clone(), host.api_root.clone(), namespace.clone(), login);
        Ok(logins.into_iter().map(with_login).collect())
    }

    /// The configured login for a host, or else those of the credential providers. A provider's login is meant for the
    /// image's own registry, so no mirror gets it.
    async fn accounts_for(&self, host: &Host, image: &Reference) -> Vec<Account> {
        match images::login(self.config, &host.url) {
            Some(login) => vec![Account { username: login.username.clone(), password: login.password.clone() }],
            None if !host.is_mirror => self.providers.accounts(image).await,
            None => Vec::new(),
        }
    }

    /// A client with the HTTP proxy, the certificates and the headers that containerd would use for a host.
    async fn client_for(&self, host: &Host) -> Result<Client> {
        let environments = &self.config.environment;
        let environment = http::own_environment(environments.get("containerd").or(environments.get("default")));
        let builder = http::builder(&environment)
            .connect_timeout(CONNECT_LIMIT)
            .default_headers(headers_of(host)?)
            .tls_danger_accept_invalid_certs(host.skips_verification);
        let builder = with_certificates(builder, self.root, host)?;
        // Loading the system's CAs takes a while, and other images' requests are under way on this thread.
        Ok(tokio::task::spawn_blocking(|| builder.build()).await??)
    }
}

/// The headers that hosts.toml gives a host. Their values are masked in all later output, as they are often logins.
fn headers_of(host: &Host) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in &host.headers {
        report::remember_variable(name, value);
        let wrong = || format!("the header {name:?} in hosts.toml cannot be sent");
        headers.append(HeaderName::try_from(name).with_context(wrong)?, value.parse().with_context(wrong)?);
    }
    Ok(headers)
}

/// Adds a host's CAs to those of the system, and its client certificate.
fn with_certificates(mut builder: ClientBuilder, root: &Root, host: &Host) -> Result<ClientBuilder> {
    for path in &host.ca_files {
        for cert in Cert::bundle(&root.required(path)?)? {
            builder = builder.tls_certs_merge([reqwest::Certificate::from_der(&cert.der)?]);
        }
    }
    if let Some((cert_path, key_path)) = &host.client {
        let cert = root.required(cert_path)?;
        let key = root.required(key_path)?;
        // Only for its check, which says more plainly than reqwest what is wrong with the pair.
        tls::identity(&cert, &key)?;
        let both = if cert_path == key_path { cert } else { format!("{cert}\n{key}") };
        builder = builder.identity(reqwest::Identity::from_pem(both.as_bytes())?);
    }
    Ok(builder)
}

/// What the user may have meant by an image that is missing, as a clause to append to the reason. It may be empty.
async fn suggest(registry: &Registry, image: &Reference, arch: &str) -> String {
    let wanted_tag = image.version();
    let tags = registry.tags(image).await.unwrap_or_default();
    let other_tags: Vec<&str> = tags.iter().map(String::as_str).filter(|tag| *tag != wanted_tag).collect();

    // Some projects put the architecture in the tag, as in `v1-arm64`. Tags for `arch` are sorted first.
    let mut arch_tags: Vec<&str> =
        other_tags.iter().copied().filter(|tag| without_arch(tag) == without_arch(wanted_tag)).collect();
    arch_tags.sort_by_key(|tag| (!tag.ends_with(arch), *tag));
    if !arch_tags.is_empty() {
        return format!("; these tags exist: {} (see [[images.arch-rule]])", arch_tags.join(", "));
    }

    // Others put it in the repository's name, as in `pause-arm64`.
    let renamed = Reference { path: format!("{}-{arch}", without_arch(&image.path)), ..image.clone() };
    if renamed != *image {
        let lookup = registry.architectures(&renamed).await;
        let renamed_exists = matches!(lookup, Ok(Some(_)));
        if renamed_exists {
            return format!("; {renamed} exists (see [[images.arch-rule]])");
        }
    }

    match nearest(wanted_tag, other_tags) {
        Some(tag) => format!("; the nearest tag is {tag}"),
        None => String::new(),
    }
}
