//! Asks the API server. Identical probes share the request that is in flight, and never one that has ended.

use super::route::PATHS;
use crate::clients::{http::failing_checks, tls};
use nodestrap_core::config::Proxy as Settings;
use nodestrap_core::model::{error::describe, finding::Code, limits};
use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures_util::future::{FutureExt, LocalBoxFuture, WeakShared};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper::{Request, StatusCode, header, header::HeaderValue};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, pki_types::ServerName};
use std::cell::{Cell, RefCell};
use std::{borrow::Cow, collections::BTreeMap, rc::Rc, sync::Arc, time::Duration};
use tokio::{net::TcpStream, sync::Semaphore, time::Instant};

/// Requests with a query or for a single check, of which callers can make up any number.
const MOST_VARIED: usize = 8;
const LONGEST_IDLE: Duration = Duration::from_secs(60);

type Answer = (StatusCode, Bytes);

/// Driven by whoever uses it, which spares every request two hops between tasks.
struct Link {
    sender: http1::SendRequest<Empty<Bytes>>,
    connection: http1::Connection<TokioIo<tokio_rustls::client::TlsStream<TcpStream>>, Empty<Bytes>>,
    tls: Arc<ClientConfig>,
}

pub struct Upstream {
    address: String,
    host: HeaderValue,
    name: ServerName<'static>,
    timeout: Duration,
    tls: RefCell<Arc<ClientConfig>>,
    idle: RefCell<Vec<(Box<Link>, Instant)>>,
    /// Weak, so that a request ends with its last caller.
    flights: RefCell<BTreeMap<Cow<'static, str>, WeakShared<LocalBoxFuture<'static, Answer>>>>,
    varied: Semaphore,
    requests: Cell<u64>,
    /// How each plain path last failed; none if it did not.
    failures: RefCell<BTreeMap<&'static str, Option<String>>>,
}

/// Takes a flight off the list when it ends, however it ends.
struct Flight(Rc<Upstream>, Cow<'static, str>);

impl Drop for Flight {
    fn drop(&mut self) {
        self.0.flights.borrow_mut().remove(&self.1);
    }
}

impl Upstream {
    pub fn new(settings: &Settings, tls: Arc<ClientConfig>) -> Result<Self> {
        let url: url::Url = settings.upstream.parse()?;
        let host = url.host_str().context("the upstream has no host")?;
        let address = format!("{host}:{}", url.port().unwrap_or(443));
        Ok(Self {
            host: address.parse()?,
            name: tls::server_name(settings.server_name.as_deref().unwrap_or(host))?,
            address,
            timeout: settings.timeout.0,
            tls: tls.into(),
            idle: RefCell::default(),
            flights: RefCell::default(),
            varied: Semaphore::new(MOST_VARIED),
            requests: 0.into(),
            failures: RefCell::default(),
        })
    }

    /// Connections made with the old certificate finish their request and are then dropped.
    pub fn use_tls(&self, tls: Arc<ClientConfig>) {
        self.tls.replace(tls);
        self.idle.borrow_mut().clear();
    }

    pub fn requests(&self) -> u64 {
        self.requests.get()
    }

    pub fn health(&self) -> Vec<(&'static str, bool)> {
        self.failures.borrow().iter().map(|(path, failure)| (*path, failure.is_none())).collect()
    }

    pub async fn ask(self: &Rc<Self>, target: Cow<'static, str>) -> Answer {
        let current = self.flights.borrow().get(&target).and_then(WeakShared::upgrade);
        let shared = current.unwrap_or_else(|| {
            let flight = Flight(self.clone(), target.clone());
            let shared = async move { flight.0.fly(&flight.1).await }.boxed_local().shared();
            self.flights.borrow_mut().extend(shared.downgrade().map(|weak| (target, weak)));
            shared
        });
        shared.await
    }

    async fn fly(&self, target: &str) -> Answer {
        let plain = PATHS.into_iter().find(|path| *path == target);
        let exchange = async {
            let _turn = if plain.is_none() { Some(self.varied.acquire().await?) } else { None };
            self.exchange(target).await
        };
        let (answer, cause) = match tokio::time::timeout(self.timeout, exchange).await {
            Ok(Ok(answer)) => (answer, None),
            Ok(Err(error)) => {
                ((StatusCode::BAD_GATEWAY, "cannot reach the API server\n".into()), Some(describe(&error)))
            }
            Err(_) => ((StatusCode::GATEWAY_TIMEOUT, "the API server did not answer in time\n".into()), None),
        };
        if let Some(path) = plain {
            let failure = (!answer.0.is_success())
                .then(|| format!("{}: {}", answer.0.as_u16(), cause.unwrap_or_else(|| failing_checks(&answer.1))));
            // Compared without the numbers in its cause, which may be the time.
            let kind =
                failure.as_ref().map(|text| format!("{}{}", answer.0, text.replace(|c: char| c.is_ascii_digit(), "")));
            if self.failures.borrow_mut().insert(path, kind.clone()) != Some(kind) {
                match failure {
                    Some(failure) => Code::UpstreamUnwell.found(format!("{path} gives {failure}")).log(),
                    None => tracing::info!("{path} is healthy"),
                }
            }
        }
        answer
    }

    async fn exchange(&self, target: &str) -> Result<Answer> {
        let kept = self.idle.borrow_mut().pop().filter(|(_, since)| since.elapsed() < LONGEST_IDLE);
        // The server may have closed a kept connection meanwhile, which says nothing of its health.
        if let Some((link, _)) = kept
            && let Ok(answer) = self.send(link, target).await
        {
            return Ok(answer);
        }
        // Boxed, so that the usual path does not carry the handshake's state around.
        Box::pin(async { self.send(self.connect().await?, target).await }).await
    }

    async fn connect(&self) -> Result<Box<Link>> {
        let stream =
            TcpStream::connect(&self.address).await.with_context(|| format!("cannot connect to {}", self.address))?;
        stream.set_nodelay(true)?;
        let tls = self.tls.borrow().clone();
        let stream = tokio_rustls::TlsConnector::from(tls.clone()).connect(self.name.clone(), stream).await?;
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(limits::HEALTH_REPLY.bytes)
            .writev(false)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok(Box::new(Link { sender, connection, tls }))
    }

    async fn send(&self, mut link: Box<Link>, target: &str) -> Result<Answer> {
        self.requests.set(self.requests.get() + 1);
        let request = Request::get(target)
            .header(header::HOST, self.host.clone())
            .header(header::USER_AGENT, const { HeaderValue::from_static("nodestrap-proxy") });
        let request = request.body(Empty::new())?;
        let (Link { sender, connection, .. }, mut is_open) = (&mut *link, true);
        let reply = sender.send_request(request);
        let mut read = std::pin::pin!(async {
            let (head, body) = reply.await?.into_parts();
            let body = Limited::new(body, limits::HEALTH_REPLY.bytes).collect().await;
            let body = body.map_err(|error| {
                if error.is::<http_body_util::LengthLimitError>() {
                    anyhow!("the reply is {}", limits::HEALTH_REPLY.message())
                } else {
                    anyhow!(error)
                }
            })?;
            anyhow::Ok((head.status, body.to_bytes()))
        });
        let answer = std::future::poll_fn(|context| {
            is_open = is_open && connection.poll_unpin(context).is_pending();
            match read.as_mut().poll(context) {
                std::task::Poll::Pending if !is_open => {
                    Err(anyhow!("the connection was closed before the reply")).into()
                }
                poll => poll,
            }
        });
        let answer = answer.await?;
        if is_open && Arc::ptr_eq(&link.tls, &self.tls.borrow()) {
            self.idle.borrow_mut().push((link, Instant::now()));
        }
        Ok(answer)
    }
}
