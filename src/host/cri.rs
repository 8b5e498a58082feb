//! The container runtime's gRPC interface: four unary calls over its socket.

use super::within;
use nodestrap_core::model::{limits, text::excerpt};
use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use std::{path::PathBuf, time::Duration};

const QUICK: Duration = Duration::from_secs(5);
pub const UNIMPLEMENTED: u32 = 12;
pub const NOT_FOUND: u32 = 5;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Status {
    pub code: u32,
    message: String,
}

pub fn code_of(error: &anyhow::Error) -> Option<u32> {
    error.downcast_ref::<Status>().map(|status| status.code)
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
struct StatusReply {
    #[prost(btree_map = "string, string", tag = "2")]
    info: std::collections::BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Cri(pub PathBuf);

impl Cri {
    /// Succeeds once the runtime itself answers, which is later than its unit being active.
    pub async fn ping(&self) -> Result<()> {
        within(QUICK, self.call::<()>("RuntimeService/Version", ())).await
    }

    /// The CRI plugin's settings in force, or null if the runtime does not tell them.
    pub async fn settings(&self) -> Result<serde_json::Value> {
        let reply: StatusReply =
            within(QUICK, self.call("RuntimeService/Status", StatusRequest { verbose: true })).await?;
        Ok(reply.info.get("config").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
    }

    pub async fn image(&self, name: &str) -> Result<Option<Image>> {
        let request = ImageRequest { image: Some(ImageSpec { image: name.into() }), auth: None };
        Ok(within(QUICK, self.call::<ImageReply>("ImageService/ImageStatus", request)).await?.image)
    }

    /// Takes as long as the download does: the caller sets the deadline. A login is a host, which alone gets
    /// it, a user and a password.
    pub async fn pull(&self, name: &str, login: Option<[&str; 3]>) -> Result<()> {
        let auth = login.map(|[host, username, password]| Auth {
            username: username.into(),
            password: password.into(),
            server_address: format!("https://{host}"),
        });
        self.call("ImageService/PullImage", ImageRequest { image: Some(ImageSpec { image: name.into() }), auth }).await
    }

    async fn call<T: Message + Default>(&self, method: &str, message: impl Message) -> Result<T> {
        let stream = tokio::net::UnixStream::connect(&self.0)
            .await
            .with_context(|| format!("cannot connect to {}", self.0.display()))?;
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        // A gRPC message follows one byte that says "not compressed" and four of length.
        let frame = [&[0][..], &u32::try_from(message.encoded_len())?.to_be_bytes(), &message.encode_to_vec()].concat();
        let request = hyper::Request::post(format!("http://localhost/runtime.v1.{method}"))
            .header("content-type", "application/grpc");
        let (head, body) =
            sender.send_request(request.header("te", "trailers").body(Full::<Bytes>::from(frame))?).await?.into_parts();
        let body = Limited::new(body, limits::REGISTRY_REPLY.bytes)
            .collect()
            .await
            .map_err(|error| anyhow!("the runtime's reply: {error}"))?;
        let field = |name: &str| {
            body.trailers().unwrap_or(&head.headers).get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
        };
        match field("grpc-status").parse().context("the runtime's reply has no status")? {
            0 => Ok(T::decode(body.to_bytes().get(5..).unwrap_or_default())?),
            code => Err(Status { code, message: excerpt(field("grpc-message"), 600) }.into()),
        }
    }
}
