//! Serves a service's Prometheus metrics.

use crate::net::serve::{self, Reply, reply};
use anyhow::Result;
use hyper::StatusCode;
use prometheus_client::{encoding::prometheus_text, metrics::family::Family, registry::Registry};
use std::net::SocketAddr;

/// A metric with one label. A sample is chosen by `&[(LABEL, VALUE)]`.
pub type Labelled<Value, Metric> = Family<[(&'static str, Value); 1], Metric>;

/// Serves `/metrics` in the background until the process ends. `collect` is called for each scrape.
pub fn spawn_server(address: SocketAddr, collect: impl Fn() -> Registry + 'static) -> Result<()> {
    let listener = serve::bind(address)?;
    serve::spawn(listener, move |request| {
        let response = match request.uri().path() {
            "/metrics" => encode(&collect()),
            _ => reply(StatusCode::NOT_FOUND, "not found\n"),
        };
        std::future::ready(response)
    });
    Ok(())
}

fn encode(registry: &Registry) -> Reply {
    let mut body = String::new();
    if prometheus_text::encode(&mut body, registry).is_err() {
        return reply(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics\n");
    }
    reply(StatusCode::OK, body)
}
