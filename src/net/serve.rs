//! Listening sockets, and a plain HTTP server for small, trusted jobs: metrics and the simulator.

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{convert::Infallible, net::SocketAddr, rc::Rc, sync::Arc, time::Duration};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;

/// How many connections the kernel may hold that have not been accepted yet.
const BACKLOG: u32 = 4096;
const MOST_CONNECTIONS: usize = 128;
/// The size of a connection's buffer, and so the limit on a request's head.
const BUFFER_BYTES: usize = 16 * 1024;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(20);

pub type Reply = Response<Full<Bytes>>;

/// A reply in plain text.
pub fn reply(status: StatusCode, body: impl Into<Bytes>) -> Reply {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

/// Listens on an address, even if connections of a process that has just ended still linger there.
pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("cannot listen on {address}"))
}

/// Waits for the next connection, through any failures to accept one.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // Without this option the connection still works, only with more delay.
                let _ = stream.set_nodelay(true);
                return stream;
            }
            // The process is most likely out of file descriptors, and the pause lets some connections close.
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
        }
    }
}

/// Answers requests with `handle`, in the background, until the process ends.
pub fn spawn<F: Future<Output = Reply> + 'static>(
    listener: TcpListener,
    handle: impl Fn(Request<Incoming>) -> F + 'static,
) {
    let handle = Rc::new(handle);
    let free_slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    spawn_local(async move {
        // A slot is taken before each accept, so connections past the limit wait in the kernel's backlog.
        while let Ok(slot) = free_slots.clone().acquire_owned().await {
            let stream = accept(&listener).await;
            let handle = handle.clone();
            spawn_local(async move {
                let service = service_fn(|request| handle(request).map(Ok::<_, Infallible>));
                // A connection that fails concerns only its own client.
                let _ = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .max_buf_size(BUFFER_BYTES)
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
                drop(slot);
            });
        }
    });
}
