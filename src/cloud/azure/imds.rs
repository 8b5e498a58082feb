//! A client for Azure's instance metadata service.

use crate::cloud::metadata::{self, disabled, unreadable_body};
use crate::net::{Attempt, http};
use anyhow::{Result, anyhow};
use nodestrap_core::model::limits;
use reqwest::{RequestBuilder, StatusCode, header::CONTENT_TYPE};
use serde_json::json;
use std::{cell::Cell, time::Duration};
use tokio::time::{Instant, sleep_until};

pub const DOCUMENT_PATH: &str = "/metadata/instance";
pub const EVENTS_PATH: &str = "/metadata/scheduledevents";
/// With `extended`, the service fails where it would otherwise answer with a part of the document.
const DOCUMENT_QUERY: &str = "api-version=2021-10-01&extended=true";
const EVENTS_QUERY: &str = "api-version=2020-07-01";

/// A VM may make five requests a second in all. At three, `apply` and the agent's polls together stay below that.
const SHORTEST_GAP: Duration = Duration::from_millis(334);
const REQUEST_LIMIT: Duration = Duration::from_secs(3);
/// The first request for scheduled events switches that service on, which may take two minutes.
const FIRST_EVENTS_LIMIT: Duration = Duration::from_secs(130);

pub struct Imds {
    client: reqwest::Client,
    endpoint: String,
    next_request_at: Cell<Instant>,
    are_events_on: Cell<bool>,
}

impl Imds {
    pub fn new(endpoint: String) -> Result<Self> {
        let next_request_at = Cell::new(Instant::now());
        Ok(Self { client: http::direct()?, endpoint, next_request_at, are_events_on: Cell::new(false) })
    }

    pub async fn document(&self) -> Result<Vec<u8>, Attempt> {
        let url = format!("{}{DOCUMENT_PATH}?{DOCUMENT_QUERY}", self.endpoint);
        self.send(self.client.get(url).timeout(REQUEST_LIMIT), DOCUMENT_PATH).await
    }

    pub async fn events(&self) -> Result<Vec<u8>> {
        let limit = if self.are_events_on.get() { REQUEST_LIMIT } else { FIRST_EVENTS_LIMIT };
        let reply = self.send(self.client.get(self.events_url()).timeout(limit), EVENTS_PATH).await;
        let body = reply.map_err(|failure| self.explain(failure.into_error()))?;
        self.are_events_on.set(true);
        Ok(body)
    }

    /// Starts an event, on every VM that it names.
    pub async fn approve(&self, event_id: &str) -> Result<()> {
        let body = json!({"StartRequests": [{"EventId": event_id}]}).to_string();
        let request = self.client.post(self.events_url()).header(CONTENT_TYPE, "application/json").body(body);
        let reply = self.send(request.timeout(REQUEST_LIMIT), EVENTS_PATH).await;
        reply.map(drop).map_err(Attempt::into_error)
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        metadata::explain(&self.endpoint, error)
    }

    fn events_url(&self) -> String {
        format!("{}{EVENTS_PATH}?{EVENTS_QUERY}", self.endpoint)
    }

    async fn send(&self, request: RequestBuilder, path: &str) -> Result<Vec<u8>, Attempt> {
        let now = Instant::now();
        let turn = self.next_request_at.get().max(now);
        self.next_request_at.set(turn + SHORTEST_GAP);
        if turn > now {
            sleep_until(turn).await;
        }

        let response = request.header("Metadata", "true").send().await.map_err(anyhow::Error::from)?;
        let status = response.status();
        // The body is read whatever the status, since only then can the connection be used again.
        let body = http::body(response, &limits::METADATA_REPLY).await;
        let unexpected = || anyhow!("{path} got {status}");
        match status {
            StatusCode::OK => body.map_err(unreadable_body),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Err(disabled(format!("{} refuses {path} ({})", self.endpoint, status.as_u16())))
            }
            StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED => Err(Attempt::Final(unexpected())),
            // Here 404 and 410 mean that the service is not ready yet.
            _ => Err(Attempt::Again(unexpected())),
        }
    }
}
