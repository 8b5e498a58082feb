//! A client for EC2's instance metadata service (IMDS). It speaks version 2 only, in which each request carries a
//! session token.

use super::endpoint::DISABLED_VARIABLE;
use crate::cloud::metadata::{self, QUOTED_LENGTH, disabled, unreadable_body};
use crate::net::{Attempt, http};
use crate::report;
use anyhow::{Result, anyhow};
use nodestrap_core::model::finding::{Code, Finding};
use nodestrap_core::model::{limits, text::excerpt};
use reqwest::{StatusCode, header::HeaderValue};
use std::time::Duration;
use tokio::{sync::Mutex, time::Instant};

pub const TOKEN_PATH: &str = "/latest/api/token";
pub const TOKEN_HEADER: &str = "x-aws-ec2-metadata-token";
pub const TOKEN_TTL_HEADER: &str = "x-aws-ec2-metadata-token-ttl-seconds";
/// The longest life that the service gives a token.
pub const LONGEST_TOKEN_TTL_SECONDS: u32 = 21600;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const HOP_LIMIT_PROBE_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Imds {
    client: reqwest::Client,
    /// None when metadata is switched off.
    endpoint: Option<String>,
    token: Mutex<Option<HeaderValue>>,
    last_token_failure: Mutex<Option<TokenFailure>>,
}

/// Why no token came before a deadline.
struct TokenFailure {
    deadline: Instant,
    cause: Finding,
}

impl Imds {
    pub fn new(endpoint: Option<String>) -> Result<Self> {
        Ok(Self { client: http::direct()?, endpoint, token: Mutex::default(), last_token_failure: Mutex::default() })
    }

    /// None when metadata is switched off.
    pub fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }

    /// Reads a path below /latest, with retries until the deadline. None means only that the path does not exist.
    pub async fn get(&self, path: &str, deadline: Instant) -> Result<Option<Vec<u8>>> {
        if let Some(endpoint) = self.endpoint() {
            self.wait_for_token(endpoint, deadline).await?;
        }
        metadata::retry(deadline, || self.attempt(path)).await.map_err(|error| self.explain(error))
    }

    /// Like `get`, but without retries.
    pub async fn get_once(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.attempt(path).await.map_err(|failure| self.explain(failure.into_error()))
    }

    /// The trimmed text of an item below /latest/meta-data.
    pub async fn item(&self, name: &str, deadline: Instant) -> Result<Option<String>> {
        let Some(bytes) = self.get(&format!("meta-data/{name}"), deadline).await? else { return Ok(None) };
        match std::str::from_utf8(&bytes) {
            Ok(text) => Ok(Some(text.trim().to_owned())),
            Err(_) => Err(self.garbled(name, &String::from_utf8_lossy(&bytes))),
        }
    }

    /// The error for a reply `text` that is not what the item `name` should hold.
    pub fn garbled(&self, name: &str, text: &str) -> anyhow::Error {
        self.explain(anyhow!("{name} is garbled: {:?}", excerpt(text, QUOTED_LENGTH)))
    }

    /// Makes an error a finding that names the endpoint, unless it is already a more exact finding.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        metadata::explain(self.endpoint().unwrap_or_default(), error)
    }

    /// Retries until there is a token. Of many concurrent callers with one deadline only the first asks, and the others
    /// share its failure. If each asked in turn, the later ones would have no time left, and report only a timeout.
    async fn wait_for_token(&self, endpoint: &str, deadline: Instant) -> Result<()> {
        let mut last_failure = self.last_token_failure.lock().await;
        if let Some(failure) = last_failure.as_ref()
            && failure.deadline == deadline
        {
            return Err(failure.cause.clone().into());
        }
        let refused_token = None;
        let outcome = metadata::retry(deadline, || self.token(endpoint, refused_token)).await;
        if let Err(error) = outcome {
            let cause = report::finding_in(&self.explain(error), Code::MetadataUnreachable);
            *last_failure = Some(TokenFailure { deadline, cause: cause.clone() });
            return Err(cause.into());
        }
        Ok(())
    }

    /// The token in use, or a new one if there is none or the service has `refused` it. Concurrent callers wait for the
    /// same request.
    async fn token(&self, endpoint: &str, refused: Option<&HeaderValue>) -> Result<HeaderValue, Attempt> {
        let mut current = self.token.lock().await;
        if let Some(token) = current.as_ref()
            && Some(token) != refused
        {
            return Ok(token.clone());
        }
        let token = self.request_token(endpoint).await?;
        *current = Some(token.clone());
        Ok(token)
    }

    async fn request_token(&self, endpoint: &str) -> Result<HeaderValue, Attempt> {
        let request = self
            .client
            .put(format!("{endpoint}{TOKEN_PATH}"))
            .header(TOKEN_TTL_HEADER, LONGEST_TOKEN_TTL_SECONDS)
            .timeout(REQUEST_TIMEOUT);
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                // The service sends only the token's reply with a low IP hop limit, which may not reach a container.
                // So if that reply times out while another request is answered, the hop limit is the cause.
                let is_past_hop_limit = error.is_timeout() && self.answers_without_token(endpoint).await;
                if is_past_hop_limit {
                    let summary = format!("{endpoint} answers, but the reply with its token never arrives");
                    return Err(Attempt::Again(Code::MetadataHopLimit.found(summary).into()));
                }
                return Err(Attempt::Again(error.into()));
            }
        };
        match response.status() {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN => return Err(disabled(format!("{endpoint} refuses to give a token (403)"))),
            status => return Err(unexpected_status(status, "the request for an IMDSv2 token")),
        }
        let body = http::body(response, &limits::METADATA_REPLY).await?;
        let mut token = HeaderValue::from_bytes(body.trim_ascii()).map_err(|_| anyhow!("the token is garbled"))?;
        token.set_sensitive(true);
        Ok(token)
    }

    async fn answers_without_token(&self, endpoint: &str) -> bool {
        self.client.get(format!("{endpoint}/latest/")).timeout(HOP_LIMIT_PROBE_TIMEOUT).send().await.is_ok()
    }

    /// One try at a path below /latest. If the service refuses the token, which has then expired, the try includes one
    /// more request with a new token.
    async fn attempt(&self, path: &str) -> Result<Option<Vec<u8>>, Attempt> {
        let Some(endpoint) = self.endpoint() else {
            return Err(disabled(format!("{DISABLED_VARIABLE} is set")));
        };
        let mut refused_token = None;
        loop {
            let token = self.token(endpoint, refused_token.as_ref()).await?;
            let request = self.client.get(format!("{endpoint}/latest/{path}")).header(TOKEN_HEADER, &token);
            let response = request.timeout(REQUEST_TIMEOUT).send().await.map_err(anyhow::Error::from)?;
            let status = response.status();
            // The body is read whatever the status, since only then can the connection be used again.
            let body = http::body(response, &limits::METADATA_REPLY).await;
            match status {
                StatusCode::OK => return body.map(Some).map_err(unreadable_body),
                StatusCode::NOT_FOUND => return Ok(None),
                StatusCode::UNAUTHORIZED if refused_token.is_none() => refused_token = Some(token),
                StatusCode::FORBIDDEN => return Err(disabled(format!("{endpoint} refuses {path} (403)"))),
                status => return Err(unexpected_status(status, path)),
            }
        }
    }
}

fn unexpected_status(status: StatusCode, request: &str) -> Attempt {
    let error = anyhow!("{request} got {status}");
    // A 401 counts as temporary because it refuses only one token, and the next try can get another.
    let is_temporary = status.is_server_error()
        || matches!(status, StatusCode::UNAUTHORIZED | StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    if is_temporary { Attempt::Again(error) } else { Attempt::Final(error) }
}
