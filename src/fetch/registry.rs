//! Asks an OCI registry, or a mirror of one, what it holds.

mod challenge;

use super::http;
use nodestrap_core::image::Reference;
use nodestrap_core::model::{json, limits};
use anyhow::{Context, Result, bail};
use challenge::bearer_challenge;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use std::{cell::RefCell, collections::BTreeMap, time::Duration};

const ACCEPT: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const TIMEOUT: Duration = Duration::from_secs(15);

pub struct Registry {
    client: Client,
    /// The URL up to and with `/v2`.
    pub base: String,
    /// For a mirror, the registry that it stands in for.
    namespace: Option<String>,
    login: Option<(String, String)>,
    token: RefCell<Option<String>>,
}

impl Registry {
    pub fn new(client: Client, base: String, namespace: Option<String>, login: Option<(String, String)>) -> Self {
        Self { client, base, namespace, login, token: RefCell::default() }
    }

    /// The Linux architectures that an image has, or none if there is no such image.
    pub async fn architectures(&self, image: &Reference) -> Result<Option<Vec<String>>> {
        let Some(manifest) = self.get(image, &format!("manifests/{}", image.version())).await? else { return Ok(None) };
        let platforms = match manifest["config"]["digest"].as_str() {
            // A single manifest names no platform; its config does.
            Some(digest) => {
                vec![self.get(image, &format!("blobs/{digest}")).await?.context("the image's config is missing")?]
            }
            None => json::items(&manifest["manifests"]).iter().map(|entry| entry["platform"].clone()).collect(),
        };
        let linux = platforms.iter().filter(|platform| platform["os"] == "linux");
        Ok(Some(linux.filter_map(|platform| Some(platform["architecture"].as_str()?.to_owned())).collect()))
    }

    pub async fn tags(&self, image: &Reference) -> Result<Vec<String>> {
        let reply = self.get(image, "tags/list").await?.unwrap_or_default();
        Ok(json::items(&reply["tags"]).iter().filter_map(|tag| Some(tag.as_str()?.to_owned())).collect())
    }

    async fn get(&self, image: &Reference, rest: &str) -> Result<Option<Value>> {
        let query = self.namespace.as_ref().map(|registry| format!("?ns={registry}")).unwrap_or_default();
        let request = || {
            self.client
                .get(format!("{}/{}/{rest}{query}", self.base, image.path))
                .header("Accept", ACCEPT)
                .timeout(TIMEOUT)
        };
        let known = self.token.borrow().clone();
        let mut response = known.iter().fold(request(), RequestBuilder::bearer_auth).send().await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let header =
                response.headers().get("www-authenticate").and_then(|value| value.to_str().ok()).unwrap_or_default();
            response = match bearer_challenge(header) {
                Some(challenge) => request().bearer_auth(self.fetch_token(&challenge, image).await?),
                None => self.with_login(request()),
            }
            .send()
            .await?;
        }
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            _ => read(response).await.map(Some),
        }
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        self.login.iter().fold(request, |request, (user, password)| request.basic_auth(user, Some(password)))
    }

    async fn fetch_token(&self, challenge: &BTreeMap<String, String>, image: &Reference) -> Result<String> {
        let mut url: url::Url =
            challenge.get("realm").and_then(|realm| realm.parse().ok()).context("the challenge names no realm")?;
        if self.login.is_some() && self.base.starts_with("https:") && url.scheme() != "https" {
            bail!("the registry asks for the password over plain HTTP, at {url}");
        }
        let scope = challenge.get("scope").cloned().unwrap_or_else(|| format!("repository:{}:pull", image.path));
        url.query_pairs_mut().extend_pairs(challenge.get_key_value("service")).append_pair("scope", &scope);
        let reply = read(self.with_login(self.client.get(url).timeout(TIMEOUT)).send().await?).await?;
        let token =
            reply["token"].as_str().or(reply["access_token"].as_str()).context("the token service gave no token")?;
        self.token.replace(Some(token.into()));
        Ok(token.into())
    }
}

async fn read(response: Response) -> Result<Value> {
    match response.status() {
        StatusCode::OK => serde_json::from_slice(&http::body(response, &limits::REGISTRY_REPLY).await?)
            .context("the reply is not JSON"),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            bail!("{status}: the image does not exist, or needs a login in [[images.auth]]")
        }
        status => bail!("the registry answered {status}"),
    }
}
