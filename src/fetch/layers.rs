//! An image's layers, from its registry or a mirror. Every manifest and layer is checked against its digest.

use super::places::Search;
use super::presence::Checker;
use super::registry::Registry;
use super::transfer::{Meter, Miss, Transfer, miss_of};
use crate::net::http;
use anyhow::{Context, Result, anyhow, ensure};
use nodestrap_core::components::is_hash;
use nodestrap_core::image::{Reference, hosts::Host};
use nodestrap_core::model::{json, limits, paths, sha256};
use reqwest::StatusCode;
use serde_json::Value;
use std::path::Path;

/// One layer of an image.
pub struct Layer {
    pub sha256: String,
    pub media_type: String,
}

/// A registry or one of its mirrors, as a place to ask.
struct Place(Host);

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.url.fmt(formatter)
    }
}

/// One image, asked for as containerd would ask: each mirror and then the registry, with each login in turn.
pub struct ImageReader<'a> {
    checker: &'a Checker<'a>,
    image: &'a Reference,
    places: Vec<Place>,
}

impl<'a> ImageReader<'a> {
    pub fn new(checker: &'a Checker<'a>, image: &'a Reference) -> Result<Self> {
        let mut hosts = checker.hosts.of(&image.registry)?;
        hosts.retain(|host| host.resolves_tags || image.digest.is_some());
        Ok(Self { checker, image, places: hosts.into_iter().map(Place).collect() })
    }

    /// The digest of what the image's tag names now.
    pub async fn digest(&self) -> Result<String> {
        let manifest = self.manifest_bytes(self.image.version(), None).await?;
        Ok(format!("sha256:{}", sha256(&manifest)))
    }

    /// The layers for one architecture, the top one first. The image must have a digest.
    pub async fn layers(&self, arch: &str) -> Result<Vec<Layer>> {
        let mut manifest = self.manifest(self.image.version()).await?;
        if manifest["manifests"].is_array() {
            let is_for_machine =
                |entry: &&Value| entry["platform"]["os"] == "linux" && entry["platform"]["architecture"] == arch;
            let entry = json::items(&manifest["manifests"]).iter().find(is_for_machine);
            let entry = entry.with_context(|| format!("the image is not built for the architecture {arch}"))?;
            manifest = self.manifest(entry["digest"].as_str().unwrap_or_default()).await?;
        }
        let layer = |entry: &Value| {
            let sha256 = hash_of(entry["digest"].as_str().unwrap_or_default())?.to_owned();
            Ok(Layer { sha256, media_type: entry["mediaType"].as_str().unwrap_or_default().to_owned() })
        };
        json::items(&manifest["layers"]).iter().rev().map(layer).collect()
    }

    pub async fn download(&self, layer: &Layer, target: &Path, meter: &Meter) -> Result<()> {
        let stall_limit = self.checker.config.components.stall_timeout.duration;
        let transfer = Transfer { sha256: &layer.sha256, target, stall_limit, meter };
        let path = format!("blobs/sha256:{}", layer.sha256);
        let ask = async |registry: &Registry| {
            transfer.over_http(async |offset| registry.open(self.image, &path, offset).await).await
        };
        self.first(Some(&layer.sha256), ask).await
    }

    async fn manifest(&self, digest: &str) -> Result<Value> {
        let bytes = self.manifest_bytes(digest, Some(hash_of(digest)?)).await?;
        serde_json::from_slice(&bytes).context("the image's manifest is not JSON")
    }

    async fn manifest_bytes(&self, tag_or_digest: &str, expected: Option<&str>) -> Result<Vec<u8>> {
        let path = format!("manifests/{tag_or_digest}");
        let ask = async |registry: &Registry| {
            let response = registry.ask(self.image, &path).await.map_err(Miss::Passing)?;
            match response.status() {
                StatusCode::OK => {}
                status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                    let why = anyhow!("{status}: the image does not exist, or needs a login in [[images.auth]]");
                    return Err(Miss::Refused(why));
                }
                status => return Err(miss_of(status)),
            }
            let bytes = http::body(response, &limits::REGISTRY_REPLY).await.map_err(Miss::Passing)?;
            let actual = sha256(&bytes);
            if expected.is_some_and(|expected| expected != actual) { Err(Miss::WrongHash(actual)) } else { Ok(bytes) }
        };
        self.first(expected, ask).await
    }

    /// What `ask` gives for the first place and login with which it succeeds.
    async fn first<T>(&self, sha256: Option<&str>, ask: impl AsyncFn(&Registry) -> Result<T, Miss>) -> Result<T> {
        let with_each_login = async |Place(host): &Place| {
            let registries = self.checker.clients_for(host, self.image).await.map_err(Miss::Refused)?;
            let mut outcome = Err(Miss::Refused(anyhow!("it was not asked")));
            for registry in &registries {
                outcome = ask(registry).await;
                if !matches!(outcome, Err(Miss::Refused(_) | Miss::Passing(_))) {
                    break;
                }
            }
            outcome
        };
        Search { sha256, directory: paths::STORE }.first(&self.places, with_each_login).await
    }
}

/// The hash in a digest, which goes into a URL and so must be no other text.
fn hash_of(digest: &str) -> Result<&str> {
    let hash = digest.strip_prefix("sha256:").unwrap_or_default();
    ensure!(is_hash(hash), "the image has a digest that is no sha256");
    Ok(hash)
}
