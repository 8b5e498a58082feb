//! Answers health probes by asking kube-apiserver with a client certificate. It can ask nothing else: the allow-list is
//! `nodestrap_core::route`.

mod certs;
mod link;
pub mod listener;
mod metrics;
pub mod mint;
pub mod sidecar;
mod upstream;

use crate::host::files::Root;
use crate::net::serve::{self, Reply, reply};
use crate::net::within;
use crate::service::{self, supervisor};
use anyhow::{Context, Result, ensure};
use certs::Certs;
use hyper::{Request, StatusCode, header};
use nodestrap_core::config::Proxy as Settings;
use nodestrap_core::route::{Route, route};
use std::{cell::RefCell, collections::BTreeMap, net::SocketAddr, rc::Rc, time::Duration};
use tokio::net::TcpListener;
use upstream::Upstream;

/// How often the certificates' files are checked for a rotation.
const RELOAD_PAUSE: Duration = Duration::from_secs(2);

/// What all connections share. They all run on one thread.
struct Proxy {
    settings: Settings,
    upstream: Rc<Upstream>,
    certs: RefCell<Certs>,
    /// How many replies were sent with each HTTP status.
    replies_by_status: RefCell<BTreeMap<u16, u64>>,
}

/// Serves probes until a stop signal comes.
pub async fn run(settings: Settings, root: &Root) -> Result<()> {
    let stop = supervisor::stop_signal()?;
    let certs = Certs::load(&settings, root)?;
    let upstream = Rc::new(Upstream::new(&settings, certs.client_config())?);
    let socket = open_socket(settings.listen)?;
    let proxy =
        Rc::new(Proxy { settings, upstream, certs: RefCell::new(certs), replies_by_status: RefCell::default() });
    if let Some(address) = proxy.settings.metrics_listen {
        let proxy = proxy.clone();
        service::metrics::spawn_server(address, move || metrics::collect(&proxy))?;
    }
    tracing::info!("serving the health of {} on {}", proxy.settings.upstream, socket.local_addr()?);

    // Units that are ordered after the proxy may probe it at once, so it is ready only now that its certificates are
    // loaded and it listens.
    supervisor::ready();
    supervisor::feed_watchdog();
    tokio::select! {
        () = listener::serve(socket, proxy.clone(), stop) => Ok(()),
        () = proxy.follow_rotations(root) => Ok(()),
    }
}

/// Asks the API server for its health once, as the proxy would. It fails unless the server answers and lets it in.
pub async fn try_upstream(settings: &Settings, root: &Root) -> Result<()> {
    let certs = Certs::load(settings, root)?;
    let upstream = Upstream::new(settings, certs.client_config())?;
    let answer = within(settings.timeout.duration, upstream.exchange("/healthz")).await?;
    ensure!(!answer.status.is_client_error(), "it answers {}", answer.status);
    Ok(())
}

/// The socket that systemd passed, or else a new one on `address`.
fn open_socket(address: SocketAddr) -> Result<TcpListener> {
    let passed = listenfd::ListenFd::from_env().take_tcp_listener(0).context("the socket from systemd")?;
    let Some(socket) = passed else { return serve::bind(address) };
    socket.set_nonblocking(true)?;
    Ok(TcpListener::from_std(socket)?)
}

impl Proxy {
    /// Puts changed certificates to use. It never ends.
    async fn follow_rotations(&self, root: &Root) {
        loop {
            tokio::time::sleep(RELOAD_PAUSE).await;
            let mut certs = self.certs.borrow_mut();
            let has_changed = certs.refresh(&self.settings, root);
            if has_changed {
                self.upstream.use_tls(certs.client_config());
            }
        }
    }

    /// Answers one request, and counts the reply.
    async fn answer<B>(&self, request: Request<B>) -> Reply {
        let uri = request.uri();
        let response = match route(request.method().as_str(), uri.path(), uri.query(), &self.settings) {
            Route::Own => reply(StatusCode::OK, "ok"),
            Route::NotFound => reply(StatusCode::NOT_FOUND, "not found\n"),
            Route::WrongMethod => {
                let mut response = reply(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD\n");
                response.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static("GET, HEAD"));
                response
            }
            Route::Upstream(target) => {
                let answer = self.upstream.ask(target).await;
                reply(answer.status, answer.body)
            }
        };
        *self.replies_by_status.borrow_mut().entry(response.status().as_u16()).or_default() += 1;
        response
    }
}
