//! A scripted IMDSv2 on loopback, for trying nodestrap and rehearsing interruptions.

pub mod scenario;

use crate::net::serve::{self, Reply, reply};
use nodestrap_core::model::error::bad;
use anyhow::Result;
use hyper::{Method, Request, StatusCode, body::Incoming};
use scenario::Scenario;
use std::{net::SocketAddr, rc::Rc, time::Duration, time::Instant};

pub struct Simulator {
    scenario: Scenario,
    user_data: Option<Vec<u8>>,
    delay: Duration,
    token: String,
    started: (Instant, jiff::Timestamp),
}

/// Serves in the background, and returns the endpoint's URL. Every reply is held back by `delay`.
pub fn start(scenario: Scenario, address: SocketAddr, user_data: Option<Vec<u8>>, delay: Duration) -> Result<String> {
    if !address.ip().is_loopback() {
        return Err(bad!("the simulator serves on loopback only; give an address such as 127.0.0.1:1338"));
    }
    let listener = serve::bind(address)?;
    let url = format!("http://{}", listener.local_addr()?);
    let token = std::iter::repeat_with(fastrand::alphanumeric).take(40).collect();
    let simulator =
        Rc::new(Simulator { scenario, user_data, delay, token, started: (Instant::now(), jiff::Timestamp::now()) });
    serve::spawn(listener, move |request| {
        let simulator = simulator.clone();
        async move {
            if !simulator.delay.is_zero() {
                tokio::time::sleep(simulator.delay).await;
            }
            simulator.answer(&request)
        }
    });
    Ok(url)
}

impl Simulator {
    fn answer(&self, request: &Request<Incoming>) -> Reply {
        let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
        let path = request.uri().path();
        if (request.method(), path) == (&Method::PUT, "/latest/api/token") {
            const TTL: &str = "x-aws-ec2-metadata-token-ttl-seconds";
            return match header(TTL).and_then(|ttl| ttl.parse::<u32>().ok()) {
                _ if header("x-forwarded-for").is_some() => reply(StatusCode::FORBIDDEN, ""),
                Some(ttl @ 1..=21600) => {
                    let mut response = reply(StatusCode::OK, self.token.clone());
                    response.headers_mut().insert(TTL, ttl.into());
                    response
                }
                _ => reply(StatusCode::BAD_REQUEST, ""),
            };
        }
        if header("x-aws-ec2-metadata-token") != Some(&self.token) {
            return reply(StatusCode::UNAUTHORIZED, "");
        }
        let items = self.scenario.items(self.started.0.elapsed(), self.started.1);
        let body = match path.strip_prefix("/latest/") {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
                return reply(StatusCode::METHOD_NOT_ALLOWED, "");
            }
            Some("user-data" | "user-data/") => self.user_data.clone(),
            Some("dynamic/instance-identity/document") => Some(scenario::identity(&items).into()),
            Some(path) => {
                path.strip_prefix("meta-data/").and_then(|name| scenario::item_or_listing(&items, name)).map(Into::into)
            }
            None => None,
        };
        body.map_or_else(|| reply(StatusCode::NOT_FOUND, "404 - Not Found"), |body| reply(StatusCode::OK, body))
    }
}
