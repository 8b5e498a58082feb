//! Callers' connections, bounded so that idle and slow ones cannot starve a probe.

use super::Proxy;
use crate::net::serve;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::cell::{Cell, RefCell};
use std::{collections::BTreeMap, convert::Infallible, rc::Rc, time::Duration};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsAcceptor;

pub const MOST_CONNECTIONS: usize = 1024;
/// The largest request head.
pub const HEADER_BYTES: usize = 8192;
/// The time for a whole request head, counted from the connection's start or its last reply.
pub const HEADER_TIME: Duration = Duration::from_secs(10);

/// The proxy takes this many connections however few file descriptors it may have.
const FEWEST_CONNECTIONS: usize = 16;
/// File descriptors kept for everything else: the API server, the metrics listener and the certificates' files.
const RESERVED_DESCRIPTORS: usize = 192;
/// How often connections are checked against `HEADER_TIME`. One sweep spares every request a timer of its own.
const SWEEP_PAUSE: Duration = Duration::from_secs(1);
/// At a stop, the time beyond `proxy.timeout` for the last answers to be written.
const STOP_MARGIN: Duration = Duration::from_secs(1);
const SWEEP_PAUSE_WHILE_STOPPING: Duration = Duration::from_millis(20);

/// Since when a connection has waited for its caller. `None` while a probe is being answered.
type IdleSince = Cell<Option<Instant>>;

struct Connection {
    idle_since: Rc<IdleSince>,
    /// Aborting the task that serves the connection closes it.
    task: AbortHandle,
}

/// The open connections. Their IDs count up, so the lowest is the oldest.
#[derive(Default)]
struct Connections {
    by_id: RefCell<BTreeMap<u64, Connection>>,
}

impl Connections {
    fn count(&self) -> usize {
        self.by_id.borrow().len()
    }

    /// Closes every connection that has waited for its caller for at least `limit`.
    fn close_idle(&self, limit: Duration) {
        self.by_id.borrow_mut().retain(|_, connection| {
            let is_overdue = connection.idle_since.get().is_some_and(|since| since.elapsed() >= limit);
            if is_overdue {
                connection.task.abort();
            }
            !is_overdue
        });
    }

    /// Closes the connection that has waited longest for its caller or, if all are being answered, the oldest.
    fn make_room(&self) {
        let mut by_id = self.by_id.borrow_mut();
        let idle = by_id.iter().filter_map(|(id, connection)| Some((connection.idle_since.get()?, *id)));
        let longest_idle = idle.min().map(|(_, id)| id);
        let oldest = by_id.keys().next().copied();
        let Some(id) = longest_idle.or(oldest) else { return };
        if let Some(connection) = by_id.remove(&id) {
            connection.task.abort();
        }
    }
}

/// Serves callers until `stop` ends, and then lets the probes under way get their answers.
pub(super) async fn serve(socket: TcpListener, proxy: Rc<Proxy>, stop: impl Future<Output = ()>) {
    let connections = Rc::new(Connections::default());
    let capacity = connection_capacity();
    // As a task of its own, accepting takes turns with the connections' tasks, so a burst of callers cannot hold up the
    // answers.
    let accepting = tokio::task::spawn_local(accept_callers(socket, proxy.clone(), connections.clone(), capacity));
    let sweep = async {
        loop {
            sleep(SWEEP_PAUSE).await;
            connections.close_idle(HEADER_TIME);
        }
    };
    tokio::select! {
        () = stop => {}
        () = sweep => {}
    }

    accepting.abort();
    let deadline = Instant::now() + proxy.settings.timeout.duration + STOP_MARGIN;
    while connections.count() > 0 && Instant::now() < deadline {
        sleep(SWEEP_PAUSE_WHILE_STOPPING).await;
        // Closes every connection but those whose probe is still being answered.
        connections.close_idle(Duration::ZERO);
    }
}

/// How many connections fit, after asking for all the file descriptors that this process may have.
fn connection_capacity() -> usize {
    let Ok((soft_limit, hard_limit)) = getrlimit(Resource::RLIMIT_NOFILE) else { return MOST_CONNECTIONS };
    let limit = match setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit) {
        Ok(()) => hard_limit,
        Err(_) => soft_limit,
    };
    let descriptors = usize::try_from(limit).unwrap_or(usize::MAX);
    descriptors.saturating_sub(RESERVED_DESCRIPTORS).clamp(FEWEST_CONNECTIONS, MOST_CONNECTIONS)
}

/// Starts a task for each caller. At `capacity`, a new caller takes the place of an old one, since it may be a probe.
async fn accept_callers(socket: TcpListener, proxy: Rc<Proxy>, connections: Rc<Connections>, capacity: usize) {
    for id in 0.. {
        let stream = serve::accept(&socket).await;
        let is_full = connections.count() >= capacity;
        if is_full {
            connections.make_room();
        }
        spawn_connection(id, stream, proxy.clone(), &connections);
        if is_full {
            // The aborted task gives up its file descriptor only when it gets a turn.
            tokio::task::yield_now().await;
        }
    }
}

/// Serves a caller in a new task, which is listed in `connections` for as long as it runs.
fn spawn_connection(id: u64, stream: TcpStream, proxy: Rc<Proxy>, connections: &Rc<Connections>) {
    let idle_since = Rc::new(Cell::new(Some(Instant::now())));
    let task = tokio::task::spawn_local({
        let connections = connections.clone();
        let idle_since = idle_since.clone();
        async move {
            let tls = proxy.certs.borrow().server_config();
            match tls {
                None => serve_http(stream, &proxy, &idle_since).await,
                // Boxed, so that the tasks of plain connections do not carry the large state of TLS around.
                Some(tls) => Box::pin(serve_https(stream, TlsAcceptor::from(tls), &proxy, &idle_since)).await,
            }
            connections.by_id.borrow_mut().remove(&id);
        }
    });
    connections.by_id.borrow_mut().insert(id, Connection { idle_since, task: task.abort_handle() });
}

async fn serve_https(stream: TcpStream, acceptor: TlsAcceptor, proxy: &Proxy, idle_since: &IdleSince) {
    if let Ok(stream) = acceptor.accept(stream).await {
        serve_http(stream, proxy, idle_since).await;
    }
}

/// Answers a caller's requests until the connection ends, and keeps `idle_since` up to date meanwhile.
async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin, proxy: &Proxy, idle_since: &IdleSince) {
    let service = service_fn(|request| async {
        idle_since.set(None);
        let reply = proxy.answer(request).await;
        idle_since.set(Some(Instant::now()));
        Ok::<_, Infallible>(reply)
    });
    let mut builder = http1::Builder::new();
    // A caller may close its sending side and still wait for the answer.
    builder.half_close(true);
    // The sweep enforces `HEADER_TIME`, so hyper needs no timer.
    builder.header_read_timeout(None);
    builder.max_buf_size(HEADER_BYTES).writev(false);
    // A connection that breaks is its caller's concern, and logging it would let any caller fill the journal.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}
