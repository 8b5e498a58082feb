//! EC2's instance metadata service, version 2 only.

use super::{Attempt, http, retry};
use nodestrap_core::model::{error::bad, error::describe, finding::Code, limits, text::excerpt};
use anyhow::{Result, anyhow};
use reqwest::{StatusCode, header::HeaderValue};
use std::{sync::Arc, time::Duration};
use tokio::{sync::Mutex, time::Instant};

pub const ENDPOINT_VARIABLE: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Imds {
    client: reqwest::Client,
    /// None when metadata is switched off.
    endpoint: Option<String>,
    token: Arc<Mutex<Option<HeaderValue>>>,
    /// Why no token came before a deadline.
    first_token: Arc<Mutex<Option<(Instant, nodestrap_core::model::finding::Finding)>>>,
}

/// The endpoint that the SDKs' variables choose, or none if they switch metadata off.
pub fn endpoint(variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>> {
    if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    let mode = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE").map(|mode| mode.to_lowercase());
    Ok(Some(match (variable(ENDPOINT_VARIABLE), mode.as_deref()) {
        (Some(url), _) if url::Url::parse(&url).is_ok_and(|url| url.scheme() == "http") => {
            url.trim_end_matches('/').into()
        }
        (Some(url), _) => return Err(bad!("{ENDPOINT_VARIABLE} is {url:?}; set it to an http:// URL")),
        (None, None | Some("ipv4")) => "http://169.254.169.254".into(),
        (None, Some("ipv6")) => "http://[fd00:ec2::254]".into(),
        (None, Some(other)) => return Err(bad!("{ENDPOINT_VARIABLE}_MODE is {other:?}; set it to IPv4 or IPv6")),
    }))
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Imds {
    pub fn new(endpoint: Option<String>) -> Result<Self> {
        Ok(Self { client: http::direct()?, endpoint, token: Arc::default(), first_token: Arc::default() })
    }

    pub fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }

    /// The token in use, or a new one. Concurrent callers wait for the same request.
    async fn token(&self, endpoint: &str, refused: Option<&HeaderValue>) -> Result<HeaderValue, Attempt> {
        let mut current = self.token.lock().await;
        if let Some(token) = current.as_ref().filter(|token| Some(*token) != refused) {
            return Ok(token.clone());
        }
        let request = self
            .client
            .put(format!("{endpoint}/latest/api/token"))
            .header("X-aws-ec2-metadata-token-ttl-seconds", "21600");
        let response = match request.timeout(REQUEST_TIMEOUT).send().await {
            Ok(response) => response,
            // A hop limit drops only the token's reply, so a request without a token is still answered.
            Err(error) if error.is_timeout() && self.answers_without_token(endpoint).await => {
                return Err(Attempt::Again(
                    Code::MetadataHopLimit
                        .found(format!("{endpoint} answers, but the reply with its token never arrives"))
                        .into(),
                ));
            }
            Err(error) => return Err(Attempt::Again(error.into())),
        };
        match response.status() {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN => {
                return Err(Attempt::Final(
                    Code::MetadataDisabled.found(format!("{endpoint} refuses to give a token (403)")).into(),
                ));
            }
            status => return Err(failure(status, "the request for an IMDSv2 token")),
        }
        let body = http::body(response, &limits::METADATA_REPLY).await?;
        let mut token = HeaderValue::from_bytes(body.trim_ascii()).map_err(|_| anyhow!("the token is garbled"))?;
        token.set_sensitive(true);
        Ok(current.insert(token).clone())
    }

    async fn answers_without_token(&self, endpoint: &str) -> bool {
        self.client.get(format!("{endpoint}/latest/")).timeout(REQUEST_TIMEOUT / 4).send().await.is_ok()
    }

    async fn attempt(&self, path: &str) -> Result<Option<Vec<u8>>, Attempt> {
        let switched_off = || Attempt::Final(Code::MetadataDisabled.found("AWS_EC2_METADATA_DISABLED is set").into());
        let endpoint = self.endpoint().ok_or_else(switched_off)?;
        let mut refused = None;
        loop {
            let token = self.token(endpoint, refused.as_ref()).await?;
            let request =
                self.client.get(format!("{endpoint}/latest/{path}")).header("X-aws-ec2-metadata-token", &token);
            let response = request.timeout(REQUEST_TIMEOUT).send().await.map_err(anyhow::Error::from)?;
            // Reading the body of a 404 too is what lets the connection be used again.
            let (status, body) = (response.status(), http::body(response, &limits::METADATA_REPLY).await);
            match status {
                StatusCode::OK => {
                    // A reply that was cut off may come whole next time; one past the limit will not.
                    return body.map(Some).map_err(|error| {
                        if error.is::<reqwest::Error>() { Attempt::Again(error) } else { Attempt::Final(error) }
                    });
                }
                StatusCode::NOT_FOUND => return Ok(None),
                StatusCode::UNAUTHORIZED if refused.is_none() => refused = Some(token),
                StatusCode::FORBIDDEN => {
                    return Err(Attempt::Final(
                        Code::MetadataDisabled.found(format!("{endpoint} refuses {path} (403)")).into(),
                    ));
                }
                status => return Err(failure(status, path)),
            }
        }
    }

    /// One try at a path below /latest. None means that the item does not exist, and nothing else does.
    pub async fn once(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.attempt(path).await.map_err(|(Attempt::Again(error) | Attempt::Final(error))| self.explain(error))
    }

    pub async fn get(&self, path: &str, deadline: Instant) -> Result<Option<Vec<u8>>> {
        // Of many concurrent callers one waits for the token, so that all of them can name the cause if it never comes.
        if let Some(endpoint) = self.endpoint() {
            let mut failure = self.first_token.lock().await;
            if let Some((_, finding)) = failure.as_ref().filter(|(until, _)| *until == deadline) {
                return Err(finding.clone().into());
            }
            if let Err(error) = retry(deadline, || self.token(endpoint, None)).await {
                return Err(failure
                    .insert((deadline, Code::MetadataUnreachable.or_within(&self.explain(error))))
                    .1
                    .clone()
                    .into());
            }
        }
        retry(deadline, || self.attempt(path)).await.map_err(|error| self.explain(error))
    }

    /// An item below /latest/meta-data.
    pub async fn item(&self, name: &str, deadline: Instant) -> Result<Option<String>> {
        let Some(bytes) = self.get(&format!("meta-data/{name}"), deadline).await? else { return Ok(None) };
        let text =
            String::from_utf8(bytes).map_err(|error| self.garbled(name, &String::from_utf8_lossy(error.as_bytes())))?;
        Ok(Some(text.trim().to_owned()))
    }

    pub fn garbled(&self, name: &str, text: &str) -> anyhow::Error {
        self.explain(anyhow!("{name} is garbled: {:?}", excerpt(text, 80)))
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<nodestrap_core::model::finding::Finding>() {
            return error;
        }
        let endpoint = self.endpoint().unwrap_or_default();
        Code::MetadataUnreachable
            .found(format!("cannot read instance metadata at {endpoint}: {}", describe(&error)))
            .into()
    }
}

fn failure(status: StatusCode, what: &str) -> Attempt {
    let error = anyhow!("{what} got {status}");
    if status.is_server_error() || matches!(status.as_u16(), 401 | 408 | 429) {
        Attempt::Again(error)
    } else {
        Attempt::Final(error)
    }
}

#[test]
fn the_endpoint_follows_the_sdk_s_variables() {
    let with = |pairs: &[(&str, &str)]| {
        endpoint(|name| pairs.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, value)| value.to_string()))
    };
    assert_eq!(with(&[]).unwrap().unwrap(), "http://169.254.169.254");
    assert_eq!(with(&[("_MODE", "IPv6")]).unwrap().unwrap(), "http://[fd00:ec2::254]");
    assert_eq!(with(&[("_MODE", "IPv6"), ("_ENDPOINT", "http://[::1]:9/")]).unwrap().unwrap(), "http://[::1]:9");
    assert_eq!(with(&[("_DISABLED", "TRUE")]).unwrap(), None);
    assert!(with(&[("_MODE", "v5")]).is_err() && with(&[("_ENDPOINT", "localhost:1")]).is_err());
}
