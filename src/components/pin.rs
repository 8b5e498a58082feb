//! Looks up the hashes and digests that the config's components need.

use super::registries;
use crate::fetch::layers::ImageReader;
use crate::fetch::sites::{Document, Sites};
use crate::host::files::Root;
use crate::report;
use anyhow::{Context, Result};
use futures_util::future::join_all;
use nodestrap_core::components::{ARCHITECTURES, Component, checksums};
use nodestrap_core::config::{Choice, Config, Supply};
use nodestrap_core::image::Reference;
use nodestrap_core::model::{limits, paths};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use url::Url;

/// Each component's table as the user wrote it, with its `sha256`, or with its `image` at a digest.
pub type Tables = BTreeMap<Component, Map<String, Value>>;

/// A component must be published for `arch`. For the other architectures, a missing hash is only a warning.
pub async fn look_up(root: &Root, config: &Config, arch: &str) -> Result<Tables> {
    let sites = Sites::new(root, config)?;
    let pin_one = async |choice: &Choice| {
        let pinned = match &choice.supply {
            Supply::File { url, .. } => {
                hashes(&sites, config, choice, url, arch).await.map(|hashes| ("sha256", hashes))
            }
            Supply::Image { image, .. } => {
                with_digest(root, config, choice, image, arch).await.map(|image| ("image", json!(image)))
            }
        };
        pinned.with_context(|| format!("cannot pin {} {}", choice.component, choice.version))
    };
    let choices = &config.components.choices;
    let results = join_all(choices.values().map(pin_one)).await;

    let mut tables = Tables::new();
    let mut outcomes = Vec::new();
    for (component, result) in choices.keys().zip(results) {
        let written = &config.origins.merged["components"][component.name()];
        let mut table = written.as_object().cloned().unwrap_or_default();
        outcomes.push(result.map(|(key, value)| drop(table.insert(key.to_owned(), value))));
        tables.insert(*component, table);
    }
    super::first_failure(outcomes)?;
    Ok(tables)
}

/// The value of `sha256`: a table by architecture, or one hash if the URL is the same for all.
async fn hashes(sites: &Sites<'_>, config: &Config, choice: &Choice, template: &str, arch: &str) -> Result<Value> {
    let hash_for = async |arch: &str| hash_of(sites, choice.component, &choice.url(config, template, arch)?).await;
    if !template.contains("{arch}") {
        return Ok(json!(hash_for(arch).await?));
    }
    let others: Vec<&str> = ARCHITECTURES.into_iter().filter(|other| *other != arch).collect();
    let (own, of_others) = tokio::join!(hash_for(arch), join_all(others.iter().map(|other| hash_for(other))));
    let mut hashes = BTreeMap::from([(arch, own?)]);
    for (other, hash) in others.into_iter().zip(of_others) {
        match hash {
            Ok(hash) => drop(hashes.insert(other, hash)),
            Err(error) => tracing::warn!(
                "{} has no hash for {other}, which only {other} nodes need: {}",
                choice.component,
                report::describe(&error)
            ),
        }
    }
    Ok(json!(hashes))
}

async fn hash_of(sites: &Sites<'_>, component: Component, url: &Url) -> Result<String> {
    let name = paths::file_name(url.path());
    let read = |document: Document| {
        let hash = checksums::hash_in(&document.bytes, name)?;
        if document.url.scheme() == "http" {
            let host = document.url.host_str().unwrap_or_default();
            tracing::warn!(
                "the hash of {name} came from {host} over plain HTTP, so anyone on the way could have changed it"
            );
        }
        Ok(hash)
    };
    sites.read(&checksums::url_for(component, url), &limits::CHECKSUMS, read).await
}

/// The image's template with the digest that its tag has now. An image that names only a digest stays as it is.
async fn with_digest(root: &Root, config: &Config, choice: &Choice, template: &str, arch: &str) -> Result<String> {
    let written = choice.image(config, template, arch)?;
    if written.tag.is_none() && written.digest.is_some() {
        return Ok(template.to_owned());
    }
    let image = Reference { digest: None, ..written };
    let digest = ImageReader::new(&registries(root, config, arch)?, &image)?.digest().await?;
    let name = template.split('@').next().unwrap_or(template);
    Ok(format!("{name}@{digest}"))
}
