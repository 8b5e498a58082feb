//! The container runtime's gRPC interface (CRI): a few unary calls over its socket. The messages declare only the
//! fields that nodestrap uses, under their numbers in Kubernetes' `cri-api`.

mod pods;
mod sandbox;

pub use pods::Pod;

use crate::net::within;
use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nodestrap_core::model::{limits, text::excerpt};
use prost::Message;
use std::{path::PathBuf, time::Duration};

/// The timeout of the calls that only ask something.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// The most characters of the runtime's error message that are kept.
const MESSAGE_LENGTH: usize = 600;

/// A gRPC message follows a header: one byte that says whether it is compressed, and four of length.
const FRAME_HEADER_BYTES: usize = 5;
const NOT_COMPRESSED: u8 = 0;

// gRPC's status codes.
const OK: u32 = 0;
pub const NOT_FOUND: u32 = 5;
pub const UNIMPLEMENTED: u32 = 12;

/// The runtime's own refusal of a call.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Status {
    pub code: u32,
    message: String,
}

/// The gRPC status code of a failed call. None if the runtime did not answer at all.
pub fn code_of(error: &anyhow::Error) -> Option<u32> {
    error.downcast_ref::<Status>().map(|status| status.code)
}

/// The credentials for a pull.
#[derive(Clone, Copy)]
pub struct Login<'a> {
    /// The only registry host to which the runtime may send them.
    pub host: &'a str,
    pub username: &'a str,
    pub password: &'a str,
}

#[derive(Message)]
struct ImageSpec {
    #[prost(string, tag = "1")]
    image: String,
}

#[derive(Message)]
struct Auth {
    #[prost(string, tag = "1")]
    username: String,
    #[prost(string, tag = "2")]
    password: String,
    #[prost(string, tag = "4")]
    server_address: String,
}

/// The request of both ImageStatus and PullImage.
#[derive(Message)]
struct ImageRequest {
    #[prost(message, tag = "1")]
    image: Option<ImageSpec>,
    #[prost(message, tag = "2")]
    auth: Option<Auth>,
}

#[derive(Message)]
pub struct Image {
    /// kubelet's garbage collection leaves a pinned image alone.
    #[prost(bool, tag = "8")]
    pub pinned: bool,
}

#[derive(Message)]
struct ImageReply {
    #[prost(message, tag = "1")]
    image: Option<Image>,
}

#[derive(Message)]
struct StatusRequest {
    #[prost(bool, tag = "1")]
    verbose: bool,
}

#[derive(Message)]
struct Condition {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(bool, tag = "2")]
    is_met: bool,
    #[prost(string, tag = "4")]
    message: String,
}

#[derive(Message)]
struct Conditions {
    #[prost(message, repeated, tag = "1")]
    list: Vec<Condition>,
}

#[derive(Message)]
struct StatusReply {
    #[prost(message, tag = "1")]
    conditions: Option<Conditions>,
    #[prost(btree_map = "string, string", tag = "2")]
    info: std::collections::BTreeMap<String, String>,
}

/// What the runtime says of itself.
pub struct RuntimeStatus {
    /// The CRI plugin's settings in force, or null if the runtime does not tell them.
    pub settings: serde_json::Value,
    /// Why it cannot give pods a network, if it cannot.
    pub network_fault: Option<String>,
}

/// A client of the runtime that listens on this socket.
#[derive(Clone)]
pub struct Cri(pub PathBuf);

impl Cri {
    /// Succeeds once the runtime itself answers, which is later than its unit being active.
    pub async fn ping(&self) -> Result<()> {
        within(QUERY_TIMEOUT, self.call::<()>("RuntimeService/Version", ())).await
    }

    pub async fn status(&self) -> Result<RuntimeStatus> {
        self.status_within(QUERY_TIMEOUT).await
    }

    pub async fn status_within(&self, limit: Duration) -> Result<RuntimeStatus> {
        let reply: StatusReply =
            within(limit, self.call("RuntimeService/Status", StatusRequest { verbose: true })).await?;
        let settings = reply.info.get("config").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let conditions = reply.conditions.unwrap_or_default().list;
        let unmet = conditions.into_iter().find(|condition| condition.kind == "NetworkReady" && !condition.is_met);
        Ok(RuntimeStatus { settings, network_fault: unmet.map(|condition| condition.message) })
    }

    /// None if the runtime does not have the image.
    pub async fn image(&self, name: &str) -> Result<Option<Image>> {
        let request = ImageRequest { image: Some(ImageSpec { image: name.into() }), auth: None };
        let reply: ImageReply = within(QUERY_TIMEOUT, self.call("ImageService/ImageStatus", request)).await?;
        Ok(reply.image)
    }

    /// Takes as long as the download does: the caller sets the deadline.
    pub async fn pull(&self, name: &str, login: Option<Login<'_>>) -> Result<()> {
        let auth = login.map(|login| Auth {
            username: login.username.into(),
            password: login.password.into(),
            server_address: format!("https://{}", login.host),
        });
        let request = ImageRequest { image: Some(ImageSpec { image: name.into() }), auth };
        self.call("ImageService/PullImage", request).await
    }

    /// Makes one gRPC call, on a connection of its own.
    async fn call<T: Message + Default>(&self, method: &str, message: impl Message) -> Result<T> {
        let stream = tokio::net::UnixStream::connect(&self.0)
            .await
            .with_context(|| format!("cannot connect to {}", self.0.display()))?;
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        // hyper moves no bytes unless this future is polled.
        tokio::spawn(connection);
        let request = hyper::Request::post(format!("http://localhost/runtime.v1.{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(Full::<Bytes>::from(frame(&message)?))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, limits::REGISTRY_REPLY.bytes)
            .collect()
            .await
            .map_err(|error| anyhow!("the runtime's reply: {error}"))?;
        // The status is in the trailers, or in the headers of a reply that has no message.
        check_status(body.trailers().unwrap_or(&head.headers))?;
        let framed = body.to_bytes();
        Ok(T::decode(framed.get(FRAME_HEADER_BYTES..).unwrap_or_default())?)
    }
}

/// A message behind gRPC's header.
fn frame(message: &impl Message) -> Result<Vec<u8>> {
    let length = u32::try_from(message.encoded_len())?;
    let mut framed = vec![NOT_COMPRESSED];
    framed.extend(length.to_be_bytes());
    framed.extend(message.encode_to_vec());
    Ok(framed)
}

/// Fails with the runtime's `Status`, unless that says the call succeeded.
fn check_status(fields: &hyper::HeaderMap) -> Result<()> {
    let field = |name: &str| fields.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let code: u32 = field("grpc-status").parse().context("the runtime's reply has no status")?;
    if code != OK {
        return Err(Status { code, message: excerpt(field("grpc-message"), MESSAGE_LENGTH) }.into());
    }
    Ok(())
}
