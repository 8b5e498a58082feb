//! Whether an image exists for a platform, asked the way containerd would ask: each mirror, then the registry.

use crate::clients::credential_providers::{Account, Providers};
use crate::clients::{files::Root, http, registry::Registry, tls};
use nodestrap_core::config::{Config, Mirror};
use nodestrap_core::image::{Reference, reference::server_of, resolver::without_arch};
use nodestrap_core::model::{cert::Cert, error::describe, error::nearest};
use nodestrap_core::plan::images::{endpoints, has_path, login};
use anyhow::Result;

pub enum Presence {
    /// With the URL that has it.
    Found(String),
    /// With what does exist.
    Missing(String),
    Unknown(String),
}

async fn connect(
    root: &Root,
    config: &Config,
    endpoint: &str,
    mirror: Option<(&Mirror, &str)>,
    account: Option<Account>,
) -> Result<Registry> {
    let endpoint = endpoint.trim_end_matches('/');
    let mut builder = http::builder(&http::own_environment(
        config.environment.get("containerd").or(config.environment.get("default")),
    ));
    if let Some((mirror, _)) = mirror {
        for cert in
            mirror.ca_file.as_ref().map(|path| Cert::bundle(&root.required(path)?)).transpose()?.unwrap_or_default()
        {
            builder = builder.tls_certs_merge([reqwest::Certificate::from_der(&cert.der)?]);
        }
        if let (Some(cert), Some(key)) = (&mirror.client_cert, &mirror.client_key) {
            let (cert, key) = (root.required(cert)?, root.required(key)?);
            tls::identity(&cert, &key)?;
            builder = builder.identity(reqwest::Identity::from_pem(format!("{cert}\n{key}").as_bytes())?);
        }
    }
    let login = account.map(|account| (account.username, account.password.expose().into()));
    let base = if has_path(endpoint) { endpoint.into() } else { format!("{endpoint}/v2") };
    // Loading the system's CAs takes a while, and other images' requests are under way on this thread.
    let client =
        tokio::task::spawn_blocking(|| builder.connect_timeout(std::time::Duration::from_secs(10)).build()).await??;
    Ok(Registry::new(client, base, mirror.map(|(_, registry)| registry.into()), login))
}

pub async fn check(root: &Root, config: &Config, providers: &Providers, image: &Reference, arch: &str) -> Presence {
    let registry = image.registry.as_str();
    let mirrors = endpoints(config, registry).into_iter();
    let mut places: Vec<_> =
        mirrors.map(|(mirror, endpoint)| (endpoint.to_owned(), Some((mirror, registry)))).collect();
    places.push((format!("https://{}", server_of(registry)), None));
    // containerd falls back to plain HTTP for this machine, and for no other.
    if format!("http://{registry}").parse().is_ok_and(|url| nodestrap_core::model::proxy_env::is_local(&url)) {
        places.push((format!("http://{registry}"), None));
    }
    let (mut missing, mut failures) = (None, Vec::new());
    for (endpoint, mirror) in places {
        let ask = async {
            let account = match login(config, &endpoint) {
                Some(login) => Some(Account { username: login.username.clone(), password: login.password.clone() }),
                None if mirror.is_none() => providers.account(image).await,
                None => None,
            };
            let place = connect(root, config, &endpoint, mirror, account).await?;
            let architectures = place.architectures(image).await?;
            anyhow::Ok((place, architectures))
        };
        match ask.await {
            Ok((place, Some(architectures))) if architectures.iter().any(|known| known == arch) => {
                return Presence::Found(place.base);
            }
            // containerd takes the first manifest that it finds, and looks no further.
            Ok((place, Some(others))) => {
                return Presence::Missing(format!(
                    "it is not built for {arch}, only for {}{}",
                    others.join(", "),
                    suggest(&place, image, arch).await
                ));
            }
            Ok((place, None)) if missing.is_none() => {
                missing = Some(format!("it is not at {endpoint}{}", suggest(&place, image, arch).await))
            }
            Ok(_) => {}
            Err(error) => failures.push(format!("{endpoint}: {}", describe(&error))),
        }
    }
    match missing {
        Some(text) => Presence::Missing([text].into_iter().chain(failures).collect::<Vec<_>>().join("; ")),
        None => Presence::Unknown(failures.join("; ")),
    }
}

async fn suggest(place: &Registry, image: &Reference, arch: &str) -> String {
    let (tags, wanted) = (place.tags(image).await.unwrap_or_default(), image.version());
    let mut related: Vec<&str> = tags
        .iter()
        .map(String::as_str)
        .filter(|tag| *tag != wanted && without_arch(tag) == without_arch(wanted))
        .collect();
    related.sort_by_key(|tag| (!tag.ends_with(arch), *tag));
    if !related.is_empty() {
        return format!("; these tags exist: {} (see [[images.arch-rule]])", related.join(", "));
    }
    let renamed = Reference { path: format!("{}-{arch}", without_arch(&image.path)), ..image.clone() };
    if renamed != *image && place.architectures(&renamed).await.is_ok_and(|found| found.is_some()) {
        return format!("; {renamed} exists (see [[images.arch-rule]])");
    }
    nearest(wanted, tags.iter().map(String::as_str).filter(|tag| *tag != wanted))
        .map(|tag| format!("; the nearest tag is {tag}"))
        .unwrap_or_default()
}
