//! Listening sockets, and a plain HTTP server for small, trusted jobs: metrics and the simulator.

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::errno::Errno;
use nix::sys::socket::{setsockopt, sockopt::Ipv6V6Only};
use std::net::{Ipv4Addr, SocketAddr};
use std::{collections::VecDeque, convert::Infallible, io, rc::Rc, time::Duration};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, spawn_local, yield_now};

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
        let (socket, address) = socket_for(address)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("cannot listen on {address}"))
}

/// A socket for an address, and the address to bind it to. As in Go, `[::]` stands for every address of both families,
/// whatever `net.ipv6.bindv6only` says, and for every IPv4 address on a kernel without IPv6.
fn socket_for(address: SocketAddr) -> io::Result<(TcpSocket, SocketAddr)> {
    if address.is_ipv4() {
        return Ok((TcpSocket::new_v4()?, address));
    }
    if !address.ip().is_unspecified() {
        return Ok((TcpSocket::new_v6()?, address));
    }
    match TcpSocket::new_v6() {
        Ok(socket) => {
            setsockopt(&socket, Ipv6V6Only, &false)?;
            Ok((socket, address))
        }
        Err(error) if error.raw_os_error() == Some(Errno::EAFNOSUPPORT as i32) => {
            Ok((TcpSocket::new_v4()?, (Ipv4Addr::UNSPECIFIED, address.port()).into()))
        }
        Err(error) => Err(error),
    }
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
    spawn_local(async move {
        // The tasks of the open connections, the oldest first.
        let mut connections = VecDeque::<JoinHandle<()>>::new();
        loop {
            let stream = accept(&listener).await;
            connections.retain(|task| !task.is_finished());
            // The oldest connection makes room for a new one, or idle callers could keep all others out.
            if connections.len() >= MOST_CONNECTIONS
                && let Some(oldest) = connections.pop_front()
            {
                oldest.abort();
                // The aborted task gives up its file descriptor only when it gets a turn.
                yield_now().await;
            }
            let handle = handle.clone();
            connections.push_back(spawn_local(async move {
                let service = service_fn(|request| handle(request).map(Ok::<_, Infallible>));
                // A connection that fails concerns only its own client.
                let _ = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .max_buf_size(BUFFER_BYTES)
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            }));
        }
    });
}
