//! Answers health probes by asking kube-apiserver with a client certificate. It can ask nothing else.

mod certs;
pub mod listener;
pub mod mint;
mod route;
pub mod sidecar;
mod upstream;

use crate::net::serve::{self, Reply, metric, reply};
use crate::clients::{files::Root, memory, supervisor};
use nodestrap_core::config::{Proxy as Settings, check::listen_address};
use anyhow::{Context, Result};
use certs::Certs;
use hyper::{Request, StatusCode, header};
use route::Route;
use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};
use upstream::Upstream;

const RELOAD_EVERY: Duration = Duration::from_secs(2);

struct Proxy {
    settings: Settings,
    upstream: Rc<Upstream>,
    certs: RefCell<Certs>,
    /// By status.
    replies: RefCell<BTreeMap<u16, u64>>,
}

pub async fn run(settings: Settings, root: &Root) -> Result<()> {
    let stop = supervisor::stop_signal()?;
    let certs = Certs::load(&settings, root)?;
    let upstream = Rc::new(Upstream::new(&settings, certs.client())?);
    let socket = match listenfd::ListenFd::from_env().take_tcp_listener(0).context("the socket from systemd")? {
        Some(socket) => socket.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(socket))?,
        None => serve::bind(listen_address(&settings.listen).context("proxy.listen is not an address")?)?,
    };
    let proxy = Rc::new(Proxy { settings, upstream, certs: certs.into(), replies: RefCell::default() });
    let for_metrics = proxy.clone();
    serve::metrics(proxy.settings.metrics_listen.as_deref().and_then(listen_address), move || for_metrics.metrics())?;
    tracing::info!("serving the health of {} on {}", proxy.settings.upstream, socket.local_addr()?);
    supervisor::ready();
    supervisor::feed_watchdog();
    memory::shed_start_up_pages();
    let reload = async {
        loop {
            tokio::time::sleep(RELOAD_EVERY).await;
            let mut certs = proxy.certs.borrow_mut();
            if certs.refresh(&proxy.settings, root) {
                proxy.upstream.use_tls(certs.client());
            }
        }
    };
    tokio::select! { () = listener::serve(socket, proxy.clone(), stop) => Ok(()), () = reload => Ok(()) }
}

impl Proxy {
    async fn answer<B>(&self, request: Request<B>) -> Reply {
        let response = match route::route(request.method(), request.uri(), &self.settings) {
            Route::Own => reply(StatusCode::OK, "ok"),
            Route::NotFound => reply(StatusCode::NOT_FOUND, "not found\n"),
            Route::WrongMethod => {
                let mut response = reply(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n");
                response.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static("GET, HEAD"));
                response
            }
            Route::Upstream(target) => {
                let (status, body) = self.upstream.ask(target).await;
                reply(status, body)
            }
        };
        *self.replies.borrow_mut().entry(response.status().as_u16()).or_default() += 1;
        response
    }

    fn metrics(&self) -> String {
        let replies = self.replies.borrow();
        let certs = self.certs.borrow();
        [
            metric(
                "proxy_requests_total",
                "Probes answered.",
                replies.iter().map(|(status, count)| (format!("code=\"{status}\""), count)),
            ),
            metric(
                "proxy_upstream_requests_total",
                "Requests sent to the API server.",
                [(String::new(), self.upstream.requests())],
            ),
            metric(
                "proxy_upstream_healthy",
                "Whether the last answer was a success.",
                self.upstream
                    .health()
                    .into_iter()
                    .map(|(path, is_well)| (format!("path=\"{path}\""), u8::from(is_well))),
            ),
            metric(
                "proxy_certificate_expiry_seconds",
                "When each certificate ends, since 1970.",
                certs.ends().into_iter().map(|(role, end)| (format!("role=\"{role}\""), end.as_second())),
            ),
        ]
        .concat()
    }
}
