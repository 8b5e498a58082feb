//! Whether an image exists for a platform, asked the way containerd would ask: each mirror, then the registry.

use super::credential_providers::{Account, Providers};
use super::registry::Registry;
use crate::host::files::Root;
use crate::net::{http, tls};
use crate::report;
use anyhow::Result;
use nodestrap_core::config::{Config, Mirror};
use nodestrap_core::image::{Reference, reference::server_of, resolver::without_arch};
use nodestrap_core::model::{cert::Cert, error::nearest, proxy_env};
use nodestrap_core::plan::images;
use reqwest::ClientBuilder;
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

/// One address at which containerd would look for an image.
struct Endpoint<'a> {
    url: String,
    /// None for the image's own registry.
    mirror: Option<&'a Mirror>,
}

pub async fn check(root: &Root, config: &Config, providers: &Providers, image: &Reference, arch: &str) -> Presence {
    let mut first_miss = None;
    let mut failures = Vec::new();
    for endpoint in endpoints_for(config, &image.registry) {
        let ask = async {
            let account = account_for(config, providers, &endpoint, image).await;
            let registry = connect(root, config, &endpoint, image, account).await?;
            let architectures = registry.architectures(image).await?;
            anyhow::Ok((registry, architectures))
        };
        match ask.await {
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
                    first_miss = Some(format!("it is not at {}{hint}", endpoint.url));
                }
            }
            Err(error) => failures.push(format!("{}: {}", endpoint.url, report::describe(&error))),
        }
    }
    match first_miss {
        Some(miss) => Presence::Missing([vec![miss], failures].concat().join("; ")),
        None => Presence::Unknown(failures.join("; ")),
    }
}

/// The endpoints for a registry's images, in the order in which containerd tries them.
fn endpoints_for<'a>(config: &'a Config, registry: &str) -> Vec<Endpoint<'a>> {
    let mut endpoints = Vec::new();
    for (mirror, url) in images::endpoints(config, registry) {
        endpoints.push(Endpoint { url: url.to_owned(), mirror: Some(mirror) });
    }
    endpoints.push(Endpoint { url: format!("https://{}", server_of(registry)), mirror: None });
    // containerd falls back to plain HTTP for this machine, and for no other.
    let plain_url = format!("http://{registry}");
    if plain_url.parse().is_ok_and(|url| proxy_env::is_local(&url)) {
        endpoints.push(Endpoint { url: plain_url, mirror: None });
    }
    endpoints
}

/// The configured login for an endpoint, or else a credential provider's. A provider's login is meant for the image's
/// own registry, so no mirror gets it.
async fn account_for(
    config: &Config,
    providers: &Providers,
    endpoint: &Endpoint<'_>,
    image: &Reference,
) -> Option<Account> {
    match images::login(config, &endpoint.url) {
        Some(login) => Some(Account { username: login.username.clone(), password: login.password.clone() }),
        None if endpoint.mirror.is_none() => providers.account(image).await,
        None => None,
    }
}

/// Makes a client for an endpoint, with the HTTP proxy and the certificates that containerd would use.
async fn connect(
    root: &Root,
    config: &Config,
    endpoint: &Endpoint<'_>,
    image: &Reference,
    account: Option<Account>,
) -> Result<Registry> {
    let containerd_environment = config.environment.get("containerd").or(config.environment.get("default"));
    let mut builder = http::builder(&http::own_environment(containerd_environment)).connect_timeout(CONNECT_LIMIT);
    let mut namespace = None;
    if let Some(mirror) = endpoint.mirror {
        builder = with_mirror_certificates(builder, root, mirror)?;
        namespace = Some(image.registry.clone());
    }
    // Loading the system's CAs takes a while, and other images' requests are under way on this thread.
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;

    let url = endpoint.url.trim_end_matches('/');
    // containerd takes an endpoint that has a path as it is written, and adds the API's root to any other.
    let base = if images::has_path(url) { url.to_owned() } else { format!("{url}/v2") };
    Ok(Registry::new(client, base, namespace, account))
}

/// Adds a mirror's CA to those of the system, and its client certificate.
fn with_mirror_certificates(mut builder: ClientBuilder, root: &Root, mirror: &Mirror) -> Result<ClientBuilder> {
    if let Some(path) = &mirror.ca_file {
        for cert in Cert::bundle(&root.required(path)?)? {
            builder = builder.tls_certs_merge([reqwest::Certificate::from_der(&cert.der)?]);
        }
    }
    if let (Some(cert_path), Some(key_path)) = (&mirror.client_cert, &mirror.client_key) {
        let cert = root.required(cert_path)?;
        let key = root.required(key_path)?;
        // Only for its check, which says more plainly than reqwest what is wrong with the pair.
        tls::identity(&cert, &key)?;
        builder = builder.identity(reqwest::Identity::from_pem(format!("{cert}\n{key}").as_bytes())?);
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
