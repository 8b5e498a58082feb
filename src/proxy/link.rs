//! One TLS connection to the API server, which carries one request at a time.

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::client::conn::http1;
use hyper::{Request, Response, StatusCode, body::Incoming};
use hyper_util::rt::TokioIo;
use nodestrap_core::model::limits;
use rustls::{ClientConfig, pki_types::ServerName};
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// What a probe is told. None of the API server's headers are passed on.
#[derive(Clone)]
pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

pub struct Link {
    sender: http1::SendRequest<Empty<Bytes>>,
    /// The certificates with which the connection was made.
    tls: Arc<ClientConfig>,
}

impl Link {
    /// Opens the TCP connection for [`Link::handshake`].
    pub async fn dial(address: &str) -> Result<TcpStream> {
        let stream = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Sets up TLS and HTTP. The link is boxed because it is large, and moves in and out of a pool at every request.
    pub async fn handshake(stream: TcpStream, name: ServerName<'static>, tls: Arc<ClientConfig>) -> Result<Box<Self>> {
        let stream = TlsConnector::from(tls.clone()).connect(name, stream).await?;
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(limits::HEALTH_REPLY.bytes)
            .writev(false)
            .handshake(TokioIo::new(stream))
            .await?;
        // The task does the reading and writing, and ends when the connection closes or the link is dropped.
        tokio::task::spawn_local(connection);
        Ok(Box::new(Self { sender, tls }))
    }

    /// Sends a request and reads the whole answer. After an error, the link must not be used again.
    pub async fn send(&mut self, request: Request<Empty<Bytes>>) -> Result<Answer> {
        self.sender.ready().await?;
        let response = self.sender.send_request(request).await?;
        read_answer(response).await
    }

    /// Whether the link may carry another request: it is open, and was made with the certificates now in use.
    pub fn is_reusable(&self, current_tls: &Arc<ClientConfig>) -> bool {
        !self.sender.is_closed() && Arc::ptr_eq(&self.tls, current_tls)
    }
}

/// Reads a response's body, up to the limit for a health reply.
async fn read_answer(response: Response<Incoming>) -> Result<Answer> {
    let status = response.status();
    match Limited::new(response.into_body(), limits::HEALTH_REPLY.bytes).collect().await {
        Ok(body) => Ok(Answer { status, body: body.to_bytes() }),
        Err(error) if error.is::<LengthLimitError>() => Err(anyhow!("the reply is {}", limits::HEALTH_REPLY.message())),
        Err(error) => Err(anyhow!(error)),
    }
}
