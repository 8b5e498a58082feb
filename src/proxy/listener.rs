//! Callers' connections, bounded so that idle and slow ones cannot starve a probe.

use super::Proxy;
use crate::net::serve;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::cell::{Cell, RefCell};
use std::{collections::BTreeMap, convert::Infallible, rc::Rc, time::Duration};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::{net::TcpListener, task::AbortHandle, time::Instant};

pub const MOST_CONNECTIONS: usize = 1024;
pub const HEADER_BYTES: usize = 8192;
/// For a whole request head, counted from the connection's start or its last reply.
pub const HEADER_TIME: Duration = Duration::from_secs(10);

/// Since when a connection has waited for its caller; none while a probe is being answered.
type Waiting = Rc<Cell<Option<Instant>>>;

#[derive(Default)]
struct Connections(RefCell<BTreeMap<u64, (Waiting, AbortHandle)>>);

impl Connections {
    fn close_where(&self, is_due: impl Fn(u64, Option<Instant>) -> bool) {
        self.0.borrow_mut().retain(|id, (waiting, task)| {
            let is_due = is_due(*id, waiting.get());
            if is_due {
                task.abort();
            }
            !is_due
        });
    }

    /// Closes the one that has waited longest for its caller, or else the oldest.
    fn make_room(&self) {
        let victim = self
            .0
            .borrow()
            .iter()
            .min_by_key(|(id, (waiting, _))| (waiting.get().is_none(), waiting.get(), **id))
            .map(|(id, _)| *id);
        self.close_where(|id, _| Some(id) == victim);
    }

    fn len(&self) -> usize {
        self.0.borrow().len()
    }
}

/// How many connections fit, after asking for all the descriptors that this process may have.
fn capacity() -> usize {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return MOST_CONNECTIONS };
    let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
    usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(192).clamp(16, MOST_CONNECTIONS)
}

pub(super) async fn serve(socket: TcpListener, proxy: Rc<Proxy>, stop: impl Future<Output = ()>) {
    let (connections, capacity) = (Rc::new(Connections::default()), capacity());
    // A task of its own takes turns with the connections' tasks, so a burst of callers cannot hold up the answers.
    let accepting = tokio::task::spawn_local({
        let (connections, proxy) = (connections.clone(), proxy.clone());
        async move {
            for id in 0.. {
                let stream = serve::accept(&socket).await;
                let is_full = connections.len() >= capacity;
                if is_full {
                    connections.make_room();
                }
                let waiting: Waiting = Rc::new(Some(Instant::now()).into());
                let (all, proxy, own) = (connections.clone(), proxy.clone(), waiting.clone());
                let task = tokio::task::spawn_local(async move {
                    let tls = proxy.certs.borrow().server();
                    match tls {
                        None => converse(stream, &proxy, &own).await,
                        Some(tls) => {
                            let secure = async {
                                converse(tokio_rustls::TlsAcceptor::from(tls).accept(stream).await.ok()?, &proxy, &own)
                                    .await
                            };
                            Box::pin(secure).await
                        }
                    };
                    all.0.borrow_mut().remove(&id);
                });
                connections.0.borrow_mut().insert(id, (waiting, task.abort_handle()));
                if is_full {
                    tokio::task::yield_now().await;
                }
            }
        }
    });
    let sweep = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            connections.close_where(|_, since| since.is_some_and(|since| since.elapsed() >= HEADER_TIME));
        }
    };
    tokio::select! { () = stop => {}, () = sweep => {} }

    // Probes under way get their answers, and a moment for those to be written.
    accepting.abort();
    let deadline = Instant::now() + proxy.settings.timeout.0 + Duration::from_secs(1);
    while connections.len() > 0 && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(20)).await;
        connections.close_where(|_, since| since.is_some());
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, proxy: &Proxy, waiting: &Waiting) -> Option<()> {
    let service = service_fn(|request| async {
        waiting.set(None);
        let reply = proxy.answer(request).await;
        waiting.set(Some(Instant::now()));
        Ok::<_, Infallible>(reply)
    });
    // A caller may close its sending side and still wait for the answer.
    let mut settings = http1::Builder::new();
    settings.half_close(true).max_buf_size(HEADER_BYTES).header_read_timeout(None).writev(false);
    settings.serve_connection(TokioIo::new(stream), service).await.ok()
}
