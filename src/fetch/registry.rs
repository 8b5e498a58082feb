//! Asks an OCI registry, or a mirror of one, what it holds.

use super::credential_providers::Account;
use super::transfer::from_offset;
use crate::net::http;
use anyhow::{Context, Result, bail};
use nodestrap_core::image::{Reference, challenge::bearer_challenge};
use nodestrap_core::model::{json, limits};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use std::{cell::RefCell, collections::BTreeMap, time::Duration};
use url::Url;

/// The media types of an index and of a single manifest, in OCI's and in Docker's spelling.
const ACCEPT: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const REQUEST_LIMIT: Duration = Duration::from_secs(15);

/// A client for one registry or mirror.
pub struct Registry {
    client: Client,
    /// The URL up to and with `/v2`.
    pub base: String,
    /// For a mirror, the registry that it stands in for.
    namespace: Option<String>,
    account: Option<Account>,
    /// The bearer token last issued, which is tried first on the next request.
    token: RefCell<Option<String>>,
}

impl Registry {
    pub fn new(client: Client, base: String, namespace: Option<String>, account: Option<Account>) -> Self {
        Self { client, base, namespace, account, token: RefCell::default() }
    }

    /// The Linux architectures that an image has, or none if there is no such image.
    pub async fn architectures(&self, image: &Reference) -> Result<Option<Vec<String>>> {
        let manifest_path = format!("manifests/{}", image.version());
        let Some(manifest) = self.get(image, &manifest_path).await? else { return Ok(None) };
        let platforms = match manifest["config"]["digest"].as_str() {
            // A single manifest names no platform; its config does.
            Some(digest) => {
                let config = self.get(image, &format!("blobs/{digest}")).await?;
                vec![config.context("the image's config is missing")?]
            }
            None => json::items(&manifest["manifests"]).iter().map(|entry| entry["platform"].clone()).collect(),
        };
        let architectures = platforms
            .iter()
            .filter(|platform| platform["os"] == "linux")
            .filter_map(|platform| platform["architecture"].as_str())
            .map(str::to_owned)
            .collect();
        Ok(Some(architectures))
    }

    /// The tags in an image's repository.
    pub async fn tags(&self, image: &Reference) -> Result<Vec<String>> {
        let reply = self.get(image, "tags/list").await?.unwrap_or_default();
        Ok(json::items(&reply["tags"]).iter().filter_map(Value::as_str).map(str::to_owned).collect())
    }

    /// The JSON at `path` below an image's repository, or none for a 404.
    async fn get(&self, image: &Reference, path: &str) -> Result<Option<Value>> {
        let response = self.ask(image, path).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        read_json(response).await.map(Some)
    }

    /// Asks for something small at `path` below an image's repository. The whole reply must come within a deadline.
    pub async fn ask(&self, image: &Reference, path: &str) -> Result<Response> {
        self.send(image, || self.request(image, path).timeout(REQUEST_LIMIT)).await
    }

    /// Asks for a blob from `offset` on. It may be of any size, so the caller sets the deadlines.
    pub async fn open(&self, image: &Reference, path: &str, offset: u64) -> Result<Response> {
        let sent = self.send(image, || from_offset(self.request(image, path), offset)).await;
        // Registries redirect to a blob store, with a signature in the URL.
        sent.map_err(|error| {
            error.downcast::<reqwest::Error>().map_or_else(|other| other, |error| error.without_url().into())
        })
    }

    /// Sends the request that `build` makes, and again after signing in if the registry asks for that.
    async fn send(&self, image: &Reference, build: impl Fn() -> RequestBuilder) -> Result<Response> {
        let mut request = build();
        let last_token = self.token.borrow().clone();
        if let Some(token) = last_token {
            request = request.bearer_auth(token);
        }
        let mut response = request.send().await?;

        if response.status() == StatusCode::UNAUTHORIZED {
            let header = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
            let signed_in = match bearer_challenge(header.unwrap_or_default()) {
                Some(challenge) => {
                    let token = self.fetch_token(&challenge, image).await?;
                    build().bearer_auth(token)
                }
                None => self.with_password(build()),
            };
            response = signed_in.send().await?;
        }
        Ok(response)
    }

    /// A request without credentials.
    fn request(&self, image: &Reference, path: &str) -> RequestBuilder {
        let mut url = format!("{}/{}/{path}", self.base, image.path);
        if let Some(registry) = &self.namespace {
            url += &format!("?ns={registry}");
        }
        self.client.get(url).header("Accept", ACCEPT)
    }

    /// Adds basic authentication, if there is an account.
    fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.account {
            Some(account) => request.basic_auth(&account.username, Some(account.password.expose())),
            None => request,
        }
    }

    /// Gets a bearer token from the token service that the registry's challenge names, and keeps it.
    async fn fetch_token(&self, challenge: &BTreeMap<String, String>, image: &Reference) -> Result<String> {
        let realm = challenge.get("realm").and_then(|realm| Url::parse(realm).ok());
        let mut url = realm.context("the challenge names no realm")?;
        // A password that is meant for an HTTPS registry must not travel unencrypted to its token service.
        let drops_tls = self.base.starts_with("https:") && url.scheme() != "https";
        if self.account.is_some() && drops_tls {
            bail!("the registry asks for the password over plain HTTP, at {url}");
        }
        if let Some(service) = challenge.get("service") {
            url.query_pairs_mut().append_pair("service", service);
        }
        let scope = challenge.get("scope").cloned().unwrap_or_else(|| format!("repository:{}:pull", image.path));
        url.query_pairs_mut().append_pair("scope", &scope);

        let request = self.with_password(self.client.get(url).timeout(REQUEST_LIMIT));
        let response = request.send().await?;
        let reply = read_json(response).await?;
        // The token protocol allows either name; the second is OAuth 2's.
        let token = reply["token"].as_str().or(reply["access_token"].as_str());
        let token = token.context("the token service gave no token")?.to_owned();
        self.token.replace(Some(token.clone()));
        Ok(token)
    }
}

/// The body of a reply with status 200. Any other status is an error.
async fn read_json(response: Response) -> Result<Value> {
    let status = response.status();
    match status {
        StatusCode::OK => {
            let body = http::body(response, &limits::REGISTRY_REPLY).await?;
            serde_json::from_slice(&body).context("the reply is not JSON")
        }
        // Many registries also give these statuses for a missing repository, so as not to reveal private ones.
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            bail!("{status}: the image does not exist, or needs a login in [[images.auth]]")
        }
        _ => bail!("the registry answered {status}"),
    }
}
