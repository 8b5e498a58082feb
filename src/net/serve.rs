//! A plain HTTP server for small, trusted jobs: metrics and the simulator.

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{convert::Infallible, rc::Rc, sync::Arc, time::Duration};
use tokio::net::{TcpListener, TcpStream};

pub type Reply = Response<Full<Bytes>>;

pub fn reply(status: StatusCode, body: impl Into<Bytes>) -> Reply {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(hyper::header::CONTENT_TYPE, hyper::header::HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

pub fn bind(address: std::net::SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    listen().with_context(|| format!("cannot listen on {address}"))
}

pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let _ = stream.set_nodelay(true);
                return stream;
            }
            // Out of descriptors, most likely: let some close.
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

/// Serves in the background until the process ends.
pub fn spawn<F: Future<Output = Reply> + 'static>(
    listener: TcpListener,
    handle: impl Fn(Request<Incoming>) -> F + 'static,
) {
    let (handle, room) = (Rc::new(handle), Arc::new(tokio::sync::Semaphore::new(128)));
    tokio::task::spawn_local(async move {
        while let Ok(permit) = room.clone().acquire_owned().await {
            let (stream, handle) = (accept(&listener).await, handle.clone());
            tokio::task::spawn_local(async move {
                let service = service_fn(|request| futures_util::FutureExt::map(handle(request), Ok::<_, Infallible>));
                let _ = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .max_buf_size(16 * 1024)
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
                drop(permit);
            });
        }
    });
}

/// Serves Prometheus metrics at /metrics, if an address is given.
pub fn metrics(address: Option<std::net::SocketAddr>, render: impl Fn() -> String + 'static) -> Result<()> {
    if let Some(address) = address {
        spawn(bind(address)?, move |request| {
            std::future::ready(match request.uri().path() {
                "/metrics" => reply(StatusCode::OK, render()),
                _ => reply(StatusCode::NOT_FOUND, "not found\n"),
            })
        });
    }
    Ok(())
}

/// One metric in Prometheus' text format. Each sample has its labels, as `a="b"` or empty. A name ending in `_total` is a counter.
pub fn metric<V: std::fmt::Display>(name: &str, help: &str, samples: impl IntoIterator<Item = (String, V)>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let mut text = format!("# HELP nodestrap_{name} {help}\n# TYPE nodestrap_{name} {kind}\n");
    for (labels, value) in samples {
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        text += &format!("nodestrap_{name}{labels} {value}\n");
    }
    text
}
