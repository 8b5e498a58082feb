//! Asks the API server. Identical probes share the request that is in flight, and never one that has ended, so no
//! probe gets a cached answer.

use super::link::{Answer, Link};
use crate::net::{http::failing_checks, tls};
use crate::report::{self, describe};
use anyhow::{Context, Result};
use futures_util::future::{FutureExt, LocalBoxFuture, Shared, WeakShared};
use http_body_util::Empty;
use hyper::{Request, StatusCode, header, header::HeaderValue};
use nodestrap_core::config::Proxy as Settings;
use nodestrap_core::model::finding::Code;
use nodestrap_core::route::PATHS;
use rustls::{ClientConfig, pki_types::ServerName};
use std::cell::{Cell, RefCell};
use std::{borrow::Cow, collections::BTreeMap, rc::Rc, sync::Arc, time::Duration};
use tokio::{sync::Semaphore, time::Instant};

/// How many requests with a query or for a single check may be in flight. Callers can make up any number of different
/// ones, so sharing alone does not bound them.
const MOST_CUSTOM_REQUESTS: usize = 8;
/// A connection that has been idle for this long is not used again.
const LONGEST_IDLE: Duration = Duration::from_secs(60);
const HTTPS_PORT: u16 = 443;

/// The path and query of a request to the API server.
type Target = Cow<'static, str>;
type PendingAnswer = LocalBoxFuture<'static, Answer>;

/// The API server, with the connections to it and the requests in flight.
pub struct Upstream {
    /// `HOST:PORT`.
    address: String,
    host_header: HeaderValue,
    /// The name that the API server's certificate must hold.
    server_name: ServerName<'static>,
    timeout: Duration,
    tls: RefCell<Arc<ClientConfig>>,
    idle_links: RefCell<Vec<IdleLink>>,
    /// The references are weak, so that a request is cancelled when its last caller goes.
    in_flight: RefCell<BTreeMap<Target, WeakShared<PendingAnswer>>>,
    custom_request_slots: Semaphore,
    requests_sent: Cell<u64>,
    /// The last outcome for each plain path that has been asked for. The plain paths are `PATHS`: /healthz, /readyz and
    /// /livez, with no query and no single check.
    health: RefCell<BTreeMap<&'static str, Health>>,
}

struct IdleLink {
    link: Box<Link>,
    since: Instant,
}

#[derive(Clone, PartialEq)]
enum Health {
    Healthy,
    /// The cause is kept without its digits, since a timestamp in it would make every failure seem a new one.
    Failing {
        status: StatusCode,
        cause_without_digits: String,
    },
}

/// Takes a request out of `Upstream::in_flight` when it ends, even by being cancelled.
struct InFlightGuard {
    upstream: Rc<Upstream>,
    target: Target,
}

impl InFlightGuard {
    /// Makes the request, and holds the guard for as long as that takes.
    async fn fetch(self) -> Answer {
        self.upstream.fetch(&self.target).await
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.upstream.in_flight.borrow_mut().remove(&self.target);
    }
}

impl Upstream {
    pub fn new(settings: &Settings, tls: Arc<ClientConfig>) -> Result<Self> {
        let url = &settings.upstream.value;
        let host = url.host_str().context("the upstream has no host")?;
        let address = format!("{host}:{}", url.port().unwrap_or(HTTPS_PORT));
        Ok(Self {
            host_header: address.parse()?,
            server_name: tls::server_name(settings.server_name.as_deref().unwrap_or(host))?,
            address,
            timeout: settings.timeout.duration,
            tls: RefCell::new(tls),
            idle_links: RefCell::default(),
            in_flight: RefCell::default(),
            custom_request_slots: Semaphore::new(MOST_CUSTOM_REQUESTS),
            requests_sent: Cell::new(0),
            health: RefCell::default(),
        })
    }

    /// Switches to new certificates. Connections made with the old ones finish their request and are then dropped.
    pub fn use_tls(&self, tls: Arc<ClientConfig>) {
        self.tls.replace(tls);
        self.idle_links.borrow_mut().clear();
    }

    pub fn requests_sent(&self) -> u64 {
        self.requests_sent.get()
    }

    /// Whether the last answer was a success, for each plain path that has been asked for.
    pub fn health_by_path(&self) -> BTreeMap<&'static str, bool> {
        self.health.borrow().iter().map(|(path, health)| (*path, *health == Health::Healthy)).collect()
    }

    /// Gets the answer for a target, by joining the request that is in flight for it or else by starting one.
    pub async fn ask(self: &Rc<Self>, target: Target) -> Answer {
        let in_flight = self.in_flight.borrow().get(&target).and_then(WeakShared::upgrade);
        let request = in_flight.unwrap_or_else(|| self.start_shared_request(target));
        request.await
    }

    fn start_shared_request(self: &Rc<Self>, target: Target) -> Shared<PendingAnswer> {
        let guard = InFlightGuard { upstream: self.clone(), target: target.clone() };
        let request = guard.fetch().boxed_local().shared();
        // `downgrade` gives `None` only for a future that has finished, and this one has not been polled yet.
        if let Some(weak) = request.downgrade() {
            self.in_flight.borrow_mut().insert(target, weak);
        }
        request
    }

    /// Asks the API server within the timeout. If it gives no answer, the result is the proxy's own 502 or 504.
    async fn fetch(&self, target: &str) -> Answer {
        let plain_path = PATHS.into_iter().find(|path| *path == target);
        let exchange = async {
            // Sharing bounds the few plain paths to one request each, so only other targets wait for a slot.
            let _slot = match plain_path {
                Some(_) => None,
                None => Some(self.custom_request_slots.acquire().await?),
            };
            self.exchange(target).await
        };
        let (answer, connection_error) = match tokio::time::timeout(self.timeout, exchange).await {
            Ok(Ok(answer)) => (answer, None),
            Ok(Err(error)) => {
                let body = "cannot reach the API server\n".into();
                (Answer { status: StatusCode::BAD_GATEWAY, body }, Some(error))
            }
            Err(_timed_out) => {
                // Whatever silenced this connection, such as a lost NAT entry, has most likely silenced the idle ones.
                self.idle_links.borrow_mut().clear();
                let body = "the API server did not answer in time\n".into();
                (Answer { status: StatusCode::GATEWAY_TIMEOUT, body }, None)
            }
        };
        if let Some(path) = plain_path {
            self.record_and_log_health(path, &answer, connection_error.as_ref());
        }
        answer
    }

    /// Notes the outcome for a path, and logs it if it differs from the one before.
    fn record_and_log_health(&self, path: &'static str, answer: &Answer, connection_error: Option<&anyhow::Error>) {
        let status = answer.status;
        if status.is_success() {
            let has_changed = self.update_health(path, Health::Healthy);
            if has_changed {
                tracing::info!("{path} is healthy");
            }
            return;
        }
        let cause = match connection_error {
            Some(error) => describe(error),
            None => failing_checks(&answer.body),
        };
        let cause_without_digits = cause.replace(|c: char| c.is_ascii_digit(), "");
        let has_changed = self.update_health(path, Health::Failing { status, cause_without_digits });
        if has_changed {
            report::log(&Code::UpstreamUnwell.found(format!("{path} gives {}: {cause}", status.as_u16())));
        }
    }

    /// Stores the path's health, and returns whether it has changed.
    fn update_health(&self, path: &'static str, health: Health) -> bool {
        let previous = self.health.borrow_mut().insert(path, health.clone());
        previous != Some(health)
    }

    /// Sends the request on an idle connection, or else on a new one.
    pub(super) async fn exchange(&self, target: &str) -> Result<Answer> {
        // The server may have closed an idle connection meanwhile, so a failure on one does not count, and the
        // request is sent again on a new one.
        if let Some(link) = self.take_idle_link()
            && let Ok(answer) = self.send(link, target).await
        {
            return Ok(answer);
        }
        // Boxed, so that the future of the usual request does not carry the handshake's large state around.
        Box::pin(self.send_on_new_link(target)).await
    }

    /// The connection that was used last, unless it has been idle for too long.
    fn take_idle_link(&self) -> Option<Box<Link>> {
        let idle = self.idle_links.borrow_mut().pop()?;
        if idle.since.elapsed() < LONGEST_IDLE { Some(idle.link) } else { None }
    }

    async fn send_on_new_link(&self, target: &str) -> Result<Answer> {
        let stream = Link::dial(&self.address).await?;
        let tls = self.tls.borrow().clone();
        let link = Link::handshake(stream, self.server_name.clone(), tls).await?;
        self.send(link, target).await
    }

    /// Sends the request on a connection, and keeps the connection for the next one if it is still good.
    async fn send(&self, mut link: Box<Link>, target: &str) -> Result<Answer> {
        self.requests_sent.set(self.requests_sent.get() + 1);
        let request = Request::get(target)
            .header(header::HOST, self.host_header.clone())
            .header(header::USER_AGENT, const { HeaderValue::from_static("nodestrap-proxy") })
            .body(Empty::new())?;
        let answer = link.send(request).await?;
        // If the certificates have rotated during the request, the connection has the old ones and is not kept.
        if link.is_reusable(&self.tls.borrow()) {
            self.idle_links.borrow_mut().push(IdleLink { link, since: Instant::now() });
        }
        Ok(answer)
    }
}
